//! From the raw columns to a row's features and group, as the encoder reads them.

use ndarray::{Array2, aview1};

use super::program::Binary::{Add, Divide, Multiply, Subtract};
use super::program::Comparison::{Equal, Less};
use super::program::{Number, Program, Unary};
use super::spellings::Spellings;
use crate::data::encoder::bins::Bins;
use crate::data::encoder::numeric::{CUT, KNEE, Numeric, Tails};
use crate::data::split::{RowSplit, Test};
use crate::data::{Encoder, MissingMarks, Sensitive};
use crate::io::trim;

/// As in [`Features`](crate::data::Features). Each value is one number.
pub(super) struct Row<V> {
    pub dense: Vec<V>,
    pub codes: Vec<V>,
    /// Flags for what `predict` would refuse.
    pub faults: Vec<V>,
}

pub(super) fn encode<P: Program>(program: &mut P, encoder: &Encoder) -> Row<P::Value> {
    let mut row = Row { dense: Vec::new(), codes: Vec::new(), faults: Vec::new() };
    let (mut indicators, mut binned) = (Vec::new(), Vec::new());
    for (at, column) in encoder.numeric.iter().enumerate() {
        let cell = number(program, &column.name, &encoder.missing);
        row.dense.push(feature(program, column, &cell));
        indicators.extend(column.missing_indicator.then(|| cell.is_missing.clone()));
        binned.extend(column.bins.as_ref().map(|bins| bin(program, bins, &cell)));
        row.faults.push(cell.is_unusable);
        row.faults.extend((encoder.score == Some(at)).then_some(cell.is_missing));
    }
    for column in &encoder.categorical {
        let spellings = Spellings::of_levels(&column.levels, &encoder.missing);
        row.codes.push(program.category(&column.name, &spellings));
    }
    row.dense.extend(indicators);
    row.codes.extend(binned);
    row
}

fn number<P: Program>(program: &mut P, column: &str, marks: &MissingMarks) -> Number<P::Value> {
    let mut cell = program.number(column, &Spellings::of_levels(&[None], marks));
    let sentinels = marks.iter().flatten().filter_map(|mark| trim(mark).parse::<f64>().ok());
    for sentinel in sentinels.filter(|own| own.is_finite()) {
        let yes = program.constant(&[1.0]);
        cell.is_missing = program.when(&cell.value, Equal, sentinel, [&yes, &cell.is_missing]);
    }
    cell
}

fn feature<P: Program>(program: &mut P, column: &Numeric, cell: &Number<P::Value>) -> P::Value {
    let Some(mean) = column.mean else { return program.with_constant(&cell.value, Multiply, 0.0) };
    let mean = program.constant(&[mean]);
    let filled = program.when(&cell.is_missing, Equal, 1.0, [&mean, &cell.value]);
    let centred = program.with_constant(&filled, Subtract, column.center);
    let z = program.with_constant(&centred, Divide, column.scale);
    if column.tails == Tails::Linear {
        return z;
    }
    let size = program.unary(Unary::Abs, &z);
    if column.tails == Tails::Cut {
        let [cut, zero] = [CUT, 0.0].map(|own| program.constant(&[own]));
        return program.choose(Less, [&cut, &size], [&zero, &z]);
    }
    // A database may take the logarithm even where it is not chosen.
    let beyond = program.at_least(&size, KNEE);
    let beyond = program.with_constant(&beyond, Subtract, KNEE - 1.0);
    let tail = program.unary(Unary::Ln, &beyond);
    let tail = program.with_constant(&tail, Add, KNEE);
    let lower = program.with_constant(&tail, Multiply, -1.0);
    let tail = program.when(&z, Less, 0.0, [&lower, &tail]);
    program.when(&size, Less, KNEE, [&z, &tail])
}

/// Between these edges the code is constant: a frequent value has one just below it and one on it.
fn bin<P: Program>(program: &mut P, bins: &Bins, cell: &Number<P::Value>) -> P::Value {
    let around = bins.values.iter().flat_map(|&value| [value.next_down().max(f64::MIN), value]);
    let mut edges = Vec::from_iter(around.chain(bins.upper_edges.iter().copied()));
    edges.sort_by(f64::total_cmp);
    edges.dedup();
    let codes = edges.iter().chain([&f64::INFINITY]).map(|&edge| bins.code(edge) as usize);
    let place = program.bin(&cell.value, &edges);
    let (code, none) = (mapped(program, &place, codes), program.constant(&[bins.len() as f64]));
    program.when(&cell.is_missing, Equal, 1.0, [&none, &code])
}

/// The whole number at a code's place.
pub(super) fn mapped<P: Program>(
    program: &mut P,
    code: &P::Value,
    to: impl Iterator<Item = usize>,
) -> P::Value {
    let table = Vec::from_iter(to.map(|own| own as f64));
    program.look_up(code, aview1(&table).insert_axis(ndarray::Axis(1)))
}

/// A code's row of the table, or zeros for the code after the last.
pub(super) fn or_zeros<P: Program>(
    program: &mut P,
    code: &P::Value,
    mut table: Array2<f64>,
) -> P::Value {
    table.push_row(aview1(&vec![0.0; table.ncols()])).expect("it is as wide");
    program.look_up(code, table.view())
}

/// The row's place among the model's `groups`. Any other row is in the first, and has a fault.
pub(super) fn group<P: Program>(
    program: &mut P,
    (sensitive, groups): (&Sensitive, &[String]),
    marks: &MissingMarks,
    faults: &mut Vec<P::Value>,
) -> P::Value {
    // The names that begin some group's, split by split. The code after them is for none.
    let (mut names, mut code) = (vec![String::new()], program.constant(&[0.0]));
    for (index, split) in sensitive.splits.iter().enumerate() {
        let (part, values) = (part(program, split, marks, faults), split.names());
        let (parts, is_last) = (values.len() + 2, index + 1 == sensitive.splits.len());
        let name = |at: usize| {
            let (before, part) = (names.get(at / parts)?, at % parts);
            let is_known = part < values.len() || (sensitive.each && part == values.len());
            is_known.then(|| sensitive.name(before, index, values.get(part).map(|own| &**own)))
        };
        let all = Vec::from_iter((0..(names.len() + 1) * parts).map(name));
        let begins =
            |name: &&String| groups.iter().any(|group| group.starts_with(&format!("{name} & ")));
        names = if is_last {
            groups.to_vec()
        } else {
            all.iter().flatten().filter(begins).cloned().collect()
        };
        let place = |own: &Option<String>| names.iter().position(|name| Some(name) == own.as_ref());
        let first = program.with_constant(&code, Multiply, parts as f64);
        let crossed = program.binary(&first, Add, &part);
        code = mapped(program, &crossed, all.iter().map(|own| place(own).unwrap_or(names.len())));
    }
    faults.push(program.flag(&code, Equal, groups.len() as f64));
    mapped(program, &code, (0..groups.len()).chain([0]))
}

/// The place among the split's names. Their count is for a missing value, and the next for an unseen one.
fn part<P: Program>(
    program: &mut P,
    split: &RowSplit,
    marks: &MissingMarks,
    faults: &mut Vec<P::Value>,
) -> P::Value {
    let mut among = |values: Vec<String>| {
        let levels = Vec::from_iter(values.into_iter().map(Some).chain([None]));
        program.category(&split.column, &Spellings::of_levels(&levels, marks))
    };
    match &split.test {
        Test::Values(values) => among(values.clone()),
        Test::Equals(value, others) => {
            let code = among([value].into_iter().chain(others).cloned().collect());
            mapped(program, &code, [0].into_iter().chain(others.iter().map(|_| 1)).chain([2, 1]))
        }
        &Test::Compare(sign, limit) => {
            let cell = number(program, &split.column, marks);
            let edge = if ["<", ">="].contains(&sign) { limit.next_down() } else { limit };
            let (part, missing) = (program.bin(&cell.value, &[edge]), program.constant(&[2.0]));
            faults.push(cell.is_unusable);
            program.when(&cell.is_missing, Equal, 1.0, [&missing, &part])
        }
    }
}
