//! The steps that a model is written down in. A *value* is a short vector of numbers for each row, and one
//! of length 1 goes with any other length.

use std::ops::Range;

use ndarray::ArrayView2;

use super::spellings::Spellings;
use super::trees::Node;
use crate::diagnostic::{Notices, Result, message};
use crate::io::quoted;

#[derive(Clone, Copy)]
pub(super) enum Unary {
    Abs,
    Exp,
    Ln,
    Sqrt,
    Square,
}

#[derive(Clone, Copy)]
pub(super) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Copy)]
pub(super) enum Comparison {
    Less,
    Equal,
}

/// A column of numbers. The flags are 0 or 1, and where one is set the value is 0.
pub(super) struct Number<V> {
    pub value: V,
    pub is_missing: V,
    pub is_unusable: V,
}

pub(super) enum Output<V> {
    Integer(V),
    Number(V),
    /// A place among these labels.
    Label(V, Vec<String>),
    /// Coordinates, with a name for each.
    Point(V, Vec<String>),
}

/// A file, and the names of its inputs and of its outputs.
pub(super) type Finished = (Vec<u8>, [Vec<String>; 2]);

pub(super) trait Program {
    type Value: Clone;
    /// What the format does otherwise than `predict`.
    const DIFFERENCES: &[&str];

    /// `missing` has the texts that stand for no number.
    fn number(&mut self, column: &str, missing: &Spellings) -> Number<Self::Value>;
    fn category(&mut self, column: &str, spellings: &Spellings) -> Self::Value;
    fn constant(&mut self, values: &[f64]) -> Self::Value;

    fn unary(&mut self, step: Unary, of: &Self::Value) -> Self::Value;
    fn binary(&mut self, a: &Self::Value, step: Binary, b: &Self::Value) -> Self::Value;
    /// The first of `either` where the comparison holds, and otherwise the second.
    fn choose(
        &mut self,
        how: Comparison,
        sides: [&Self::Value; 2],
        either: [&Self::Value; 2],
    ) -> Self::Value;
    fn add_all(&mut self, values: &[Self::Value]) -> Self::Value;

    /// None of them is a constant.
    fn join(&mut self, values: &[Self::Value]) -> Self::Value;
    fn pick(&mut self, from: &Self::Value, places: Range<usize>) -> Self::Value;
    fn sum(&mut self, of: &Self::Value) -> Self::Value;
    /// The least element, and the first place that has it.
    fn least(&mut self, of: &Self::Value) -> [Self::Value; 2];
    fn product(&mut self, of: &Self::Value, matrix: ArrayView2<'_, f64>) -> Self::Value;
    /// The row of the table that a code names.
    fn look_up(&mut self, code: &Self::Value, table: ArrayView2<'_, f64>) -> Self::Value;
    /// The number of the ascending edges that are below a number.
    fn bin(&mut self, number: &Self::Value, edges: &[f64]) -> Self::Value;
    /// Each forest's sum for the row's bins. No forest is empty.
    fn forests(&mut self, bins: &Self::Value, forests: &[Vec<Node>]) -> Self::Value;

    /// A row has no outputs where `refused` is above 0.
    fn finish(
        self,
        outputs: Vec<(String, Output<Self::Value>)>,
        refused: &Self::Value,
        notes: &[String],
        notices: &mut Notices,
    ) -> Result<Finished>;

    fn with_constant(&mut self, a: &Self::Value, step: Binary, b: f64) -> Self::Value {
        let b = self.constant(&[b]);
        self.binary(a, step, &b)
    }

    /// As [`choose`](Self::choose), against a constant.
    fn when(
        &mut self,
        a: &Self::Value,
        how: Comparison,
        b: f64,
        either: [&Self::Value; 2],
    ) -> Self::Value {
        let b = self.constant(&[b]);
        self.choose(how, [a, &b], either)
    }

    fn at_least(&mut self, a: &Self::Value, floor: f64) -> Self::Value {
        let floor = self.constant(&[floor]);
        self.choose(Comparison::Less, [a, &floor], [&floor, a])
    }

    /// 1 where the comparison holds, and otherwise 0.
    fn flag(&mut self, a: &Self::Value, how: Comparison, b: f64) -> Self::Value {
        let [yes, no] = [1.0, 0.0].map(|own| self.constant(&[own]));
        self.when(a, how, b, [&yes, &no])
    }
}

/// An output's name, with a prefix if a column has it. A database may not tell letter case.
pub(super) fn free_name(name: &str, taken: &[String], notices: &mut Notices) -> String {
    let mut free = name.to_owned();
    while taken.iter().any(|own| own.eq_ignore_ascii_case(&free)) {
        free.insert_str(0, "fair_");
    }
    if free != name {
        notices.warn(
            message!("a column is named " (quoted(name)) ", so that output is " (quoted(&free))),
        );
    }
    free
}
