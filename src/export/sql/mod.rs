//! A program as one SQL query. A value is an expression for each of its elements.

mod literals;
mod stages;

use std::ops::Range;

use foldhash::HashSet;
use ndarray::{ArrayView1, ArrayView2};

use self::literals::{ZERO, exact, rounded};
use self::stages::{Expressions, Kind, MARK, Reference};
use super::program::{Binary, Comparison, Finished, Number, Output, Program, Unary, free_name};
use super::spellings::Spellings;
use super::trees::Node;
use crate::diagnostic::{Notices, Result, bail};
use crate::io::quoted;

/// Leaves are whole numbers of these. PostgreSQL would take a fraction for a slow decimal.
const LEAF_UNITS: f64 = 1e9;
/// The terms in one pair of brackets. A database counts a longer sum as too deep.
const TERMS: usize = 64;

type Value = Vec<Reference>;

pub(super) struct Query {
    expressions: Expressions,
    zero: Reference,
    table: String,
    keep: Vec<String>,
    inputs: Vec<String>,
    /// A name or a text that SQL cannot hold.
    unwritable: Option<String>,
}

impl Query {
    pub fn new(table: &str, keep: &[String]) -> Result<Self> {
        let mut seen = HashSet::default();
        if table.split('.').chain(keep.iter().map(String::as_str)).any(str::is_empty) {
            bail!(Usage, [sql_table] " and " [keep] " take no empty name");
        } else if let Some(name) = keep.iter().find(|&name| !seen.insert(name)) {
            bail!(Usage, [keep] " names " (quoted(name)) " twice");
        }
        let mut expressions = Expressions::default();
        let zero = expressions.add(Kind::Small, ZERO.into());
        let (table, keep) = (table.to_owned(), keep.to_vec());
        Ok(Self { expressions, zero, table, keep, inputs: Vec::new(), unwritable: None })
    }

    /// Users' text, as a name or a literal.
    fn quote(&mut self, text: &str, quote: fn(&str) -> String) -> String {
        self.unwritable = self.unwritable.take().or(text.contains(MARK).then(|| text.to_owned()));
        quote(&text.replace(MARK, ""))
    }

    /// With its table, since SQLite would take a name that it does not know for a text.
    fn column(&mut self, name: &str) -> String {
        self.inputs.extend(self.inputs.iter().all(|own| own != name).then(|| name.to_owned()));
        format!("t.{}", self.quote(name, literals::name))
    }

    /// The different keys that the spellings have, each with its code.
    fn keys(&mut self, spellings: &Spellings) -> Vec<(String, usize)> {
        let mut seen = HashSet::default();
        let mut key = |text: &String| match (spellings.are_exact, text.is_ascii()) {
            (true, _) => self.quote(text, literals::text),
            (false, true) => self.quote(&text.to_ascii_lowercase(), literals::text),
            // Each database has its own idea of the lower case of other letters.
            (false, false) => format!("lower({})", self.quote(text, literals::text)),
        };
        let all = spellings.known.iter().map(|(text, code)| (key(text), *code));
        all.filter(|(key, _)| seen.insert(key.clone())).collect()
    }

    fn small(&mut self, text: String) -> Reference {
        self.expressions.add(Kind::Small, text)
    }

    /// An expression for each element of the longest value.
    fn each<const N: usize>(
        &mut self,
        of: [&Value; N],
        write: impl Fn([Reference; N]) -> String,
    ) -> Value {
        let length = of.iter().map(|own| own.len()).max().unwrap_or(0);
        (0..length).map(|at| self.small(write(of.map(|own| own[at % own.len()])))).collect()
    }

    fn total(&mut self, terms: impl Iterator<Item = String>) -> Reference {
        match Vec::from_iter(terms) {
            terms if terms.is_empty() => self.zero,
            terms => self.small(sum(&terms, " + ")),
        }
    }

    /// An output's columns, by name.
    fn output(&mut self, name: String, output: Output<Value>) -> Vec<(String, String)> {
        // In PostgreSQL, a sum of constants alone is a decimal.
        let double = |number: &Reference| format!("CAST({number} AS DOUBLE PRECISION)");
        match output {
            Output::Integer(code) => vec![(name, code[0].to_string())],
            Output::Number(number) => vec![(name, double(&number[0]))],
            Output::Point(point, names) => {
                names.into_iter().zip(point.iter().map(double)).collect()
            }
            Output::Label(class, labels) => {
                let case = |(at, label): (usize, &String)| {
                    format!(" WHEN {at} THEN {}", self.quote(label, literals::text))
                };
                let cases = String::from_iter(labels.iter().enumerate().map(case));
                vec![(name, format!("CASE {}{cases} END", class[0]))]
            }
        }
    }
}

fn sum(terms: &[String], plus: &str) -> String {
    if terms.len() <= TERMS {
        return format!("({})", terms.join(plus));
    }
    sum(&Vec::from_iter(terms.chunks(TERMS).map(|some| sum(some, plus))), plus)
}

/// Whether a text in lower case is a number. SQLite casts any other to one too, and has no patterns.
fn is_number(text: Reference) -> String {
    let exponent = format!("ltrim(ltrim({text}, '+-'), '0123456789.')");
    format!(
        "substr(ltrim({text}, '+-.'), 1, 1) BETWEEN '0' AND '9' AND substr({text}, 2, 1) NOT IN ('+', '-') \
         AND {text} NOT LIKE '%.%.%' AND ({exponent} = '' OR (rtrim({exponent}, '0123456789') IN ('e', 'e+', \
         'e-') AND rtrim({text}, '0123456789') <> {text}))"
    )
}

/// A binary search among the edges, for a number that is above the `first` so many.
fn search(number: Reference, edges: &[f64], first: usize) -> String {
    let (mut text, mut start) = (String::new(), 0);
    while start < edges.len() {
        let middle = start.midpoint(edges.len());
        let below = search(number, &edges[start..middle], first + start);
        text += &format!(" WHEN {number} <= {} THEN {below}", exact(edges[middle]));
        start = middle + 1;
    }
    if text.is_empty() {
        first.to_string()
    } else {
        format!("CASE{text} ELSE {} END", first + start)
    }
}

/// Only the smaller side of a test is nested, which keeps a tree shallow.
fn tree(mut node: &Node, bins: &Value) -> String {
    let mut text = String::new();
    loop {
        match node {
            Node::Leaf(value) => {
                let value = (f64::from(*value) * LEAF_UNITS).round() as i64;
                return if text.is_empty() {
                    format!("({value})")
                } else {
                    format!("CASE{text} ELSE {value} END")
                };
            }
            Node::Test { column, bin, is_ordered, sides } => {
                let smaller = usize::from(sides[1].leaves() < sides[0].leaves());
                let sign = if *is_ordered { ["<=", ">"] } else { ["=", "<>"] }[smaller];
                text += &format!(
                    " WHEN {} {sign} {bin} THEN {}",
                    bins[*column],
                    tree(&sides[smaller], bins)
                );
                node = &sides[1 - smaller];
            }
        }
    }
}

impl Program for Query {
    type Value = Value;
    const DIFFERENCES: &[&str] = &[
        "It is for SQLite 3.35 or later with its mathematical functions, DuckDB, and PostgreSQL 12 or later.",
        "For a table of over about 100,000 rows in PostgreSQL, first SET jit = off. Compiling the query \
        takes longer than running it.",
        "Numbers are doubles, whole numbers, or text with a decimal point and no marks for thousands. A \
        32-bit float is not the number that was written, and can fall in the next bin.",
        "A row that fairmetric would refuse, as for a word among numbers, a missing score or a group that \
        the model needs and does not know, gets NULL. PostgreSQL and DuckDB may fail on it instead.",
        "A category is matched without spaces around it or letter case, and with or without a final full \
        stop. One that is a number is matched by its value. SQLite knows the case of ASCII letters only.",
    ];

    fn number(&mut self, column: &str, missing: &Spellings) -> Number<Value> {
        let column = self.column(column);
        // A missing cell of any kind becomes `nan`, which is what the databases make of that number.
        let text = format!("COALESCE(lower(trim(CAST({column} AS TEXT))), 'nan')");
        let [cell, text] = [column, text].map(|own| self.expressions.add(Kind::Source, own));
        let marks = self.keys(missing).into_iter().map(|(key, _)| key).filter(|key| key != "'nan'");
        let marks = String::from_iter(marks.map(|key| key + ", ")) + "'nan'";
        // One column has both flags, since a query may only have so many.
        let state = format!(
            "CASE WHEN {text} IN ({marks}) THEN 1 WHEN {} THEN 0 ELSE 2 END",
            is_number(text)
        );
        let state = self.expressions.add(Kind::Large, state);
        // SQLite's text of a double has only 15 digits, so the value comes from the cell.
        let value = self
            .small(format!("CASE {state} WHEN 0 THEN CAST({cell} AS DOUBLE PRECISION) ELSE 0 END"));
        let [is_missing, is_unusable] = [1, 2]
            .map(|kind| vec![self.small(format!("CASE {state} WHEN {kind} THEN 1 ELSE 0 END"))]);
        Number { value: vec![value], is_missing, is_unusable }
    }

    fn category(&mut self, column: &str, spellings: &Spellings) -> Value {
        let (column, Spellings { null, other, numbers, .. }) = (self.column(column), spellings);
        let text = format!("trim(CAST({column} AS TEXT))");
        let text = if spellings.are_exact { text } else { format!("lower({text})") };
        let text = self.expressions.add(Kind::Source, text);
        let cases =
            self.keys(spellings).into_iter().map(|(key, code)| format!(" WHEN {key} THEN {code}"));
        let by_text = String::from_iter(cases);
        let by_number =
            numbers.iter().map(|&(own, code)| format!(" WHEN {} THEN {code}", exact(own)));
        let otherwise = match String::from_iter(by_number) {
            cases if cases.is_empty() => other.to_string(),
            // A longer number, or one with an exponent, could overflow.
            cases => format!(
                "CASE WHEN length({text}) < 30 AND {text} NOT LIKE '%e%' AND {} THEN CASE CAST({text} AS DOUBLE \
                 PRECISION){cases} ELSE {other} END ELSE {other} END",
                is_number(text)
            ),
        };
        let code = format!(
            "CASE WHEN {text} IS NULL THEN {null} ELSE CASE {text}{by_text} ELSE {otherwise} END END"
        );
        vec![self.expressions.add(Kind::Large, code)]
    }

    fn constant(&mut self, values: &[f64]) -> Value {
        // Only single numbers are compared with others.
        let write = |&own: &f64| if values.len() == 1 { Some(exact(own)) } else { rounded(own) };
        let texts = values.iter().map(write);
        texts
            .map(|text| text.filter(|own| own != ZERO).map_or(self.zero, |own| self.small(own)))
            .collect()
    }

    fn unary(&mut self, step: Unary, of: &Value) -> Value {
        self.each([of], |[x]| match step {
            Unary::Abs => format!("abs({x})"),
            Unary::Exp => format!("exp({x})"),
            Unary::Ln => format!("ln({x})"),
            Unary::Sqrt => format!("sqrt({x})"),
            Unary::Square => format!("power({x}, 2)"),
        })
    }

    fn binary(&mut self, a: &Value, step: Binary, b: &Value) -> Value {
        let sign = match step {
            Binary::Add => '+',
            Binary::Subtract => '-',
            Binary::Multiply => '*',
            Binary::Divide => '/',
        };
        self.each([a, b], |[a, b]| format!("({a} {sign} {b})"))
    }

    fn choose(&mut self, how: Comparison, [a, b]: [&Value; 2], [yes, no]: [&Value; 2]) -> Value {
        let sign = if let Comparison::Less = how { '<' } else { '=' };
        self.each([a, b, yes, no], |[a, b, yes, no]| {
            format!("CASE WHEN {a} {sign} {b} THEN {yes} ELSE {no} END")
        })
    }

    fn add_all(&mut self, values: &[Value]) -> Value {
        let (length, zero) = (values.iter().map(Vec::len).max().unwrap_or(0), self.zero);
        let terms = |at: usize| {
            values.iter().map(move |own| own[at % own.len()]).filter(move |&own| own != zero)
        };
        (0..length).map(|at| self.total(terms(at).map(|own| own.to_string()))).collect()
    }

    fn join(&mut self, values: &[Value]) -> Value {
        values.concat()
    }

    fn pick(&mut self, from: &Value, places: Range<usize>) -> Value {
        from[places].to_vec()
    }

    fn sum(&mut self, of: &Value) -> Value {
        vec![self.total(of.iter().map(ToString::to_string))]
    }

    fn least(&mut self, of: &Value) -> [Value; 2] {
        // SQLite has no LEAST.
        let mut left = of.clone();
        while left.len() > 1 {
            let others = left.split_off(left.len().div_ceil(2));
            left = self.choose(Comparison::Less, [&left, &others], [&left, &others]);
        }
        let cases = of.iter().enumerate().map(|(at, own)| format!(" WHEN {own} THEN {at}"));
        let place = format!("CASE {}{} END", left[0], String::from_iter(cases));
        [left, vec![self.expressions.add(Kind::Large, place)]]
    }

    fn product(&mut self, of: &Value, matrix: ArrayView2<'_, f64>) -> Value {
        let term = |(x, &weight): (&Reference, &f64)| Some(format!("{} * {x}", rounded(weight)?));
        let columns = matrix.columns().into_iter();
        columns.map(|weights| self.total(of.iter().zip(weights).filter_map(term))).collect()
    }

    fn look_up(&mut self, code: &Value, table: ArrayView2<'_, f64>) -> Value {
        let of_column = |column: ArrayView1<'_, f64>| {
            let are_whole = column.iter().all(|own| own.fract() == 0.0 && own.abs() < 1e6);
            let case = |(at, &own): (usize, &f64)| {
                let value = rounded(own).map(|text| if are_whole { own.to_string() } else { text });
                Some(format!(" WHEN {at} THEN {}", value?))
            };
            match String::from_iter(column.iter().enumerate().filter_map(case)) {
                cases if cases.is_empty() => self.zero,
                cases => self.small(format!(
                    "CASE {}{cases} ELSE {} END",
                    code[0],
                    if are_whole { "0" } else { ZERO }
                )),
            }
        };
        table.columns().into_iter().map(of_column).collect()
    }

    fn bin(&mut self, number: &Value, edges: &[f64]) -> Value {
        vec![self.expressions.add(Kind::Large, search(number[0], edges, 0))]
    }

    fn forests(&mut self, bins: &Value, forests: &[Vec<Node>]) -> Value {
        let of_forest = |trees: &Vec<Node>| {
            // Each run starts from a double, since whole numbers could overflow.
            let run = |trees: &[Node]| {
                let terms =
                    [ZERO.to_owned()].into_iter().chain(trees.iter().map(|own| tree(own, bins)));
                sum(&Vec::from_iter(terms), "\n      + ")
            };
            let runs = Vec::from_iter(trees.chunks(TERMS - 1).map(run));
            self.expressions.add(Kind::Large, format!("{} / {LEAF_UNITS}", sum(&runs, " + ")))
        };
        forests.iter().map(of_forest).collect()
    }

    fn finish(
        mut self,
        outputs: Vec<(String, Output<Value>)>,
        refused: &Value,
        notes: &[String],
        notices: &mut Notices,
    ) -> Result<Finished> {
        let (mut names, mut items) = (self.keep.clone(), Vec::new());
        for name in &names {
            let column = self.column(name);
            let kept = self.expressions.add(Kind::Source, column);
            items.push(format!("{kept} AS {}", self.quote(name, literals::name)));
        }
        for (name, output) in outputs {
            for (name, value) in self.output(name, output) {
                let name = free_name(&name, &names, notices);
                let quoted = self.quote(&name, literals::name);
                items.push(format!("CASE WHEN {} = 0 THEN {value} END AS {quoted}", refused[0]));
                names.push(name);
            }
        }
        let table = self.table.clone();
        let table = Vec::from_iter(table.split('.').map(|part| self.quote(part, literals::name)));
        if let Some(text) = &self.unwritable {
            bail!(Data, (quoted(text)) " holds a NUL character, which SQL cannot");
        }
        let query = self.expressions.select(&items, &table.join("."))?;
        let header = String::from_iter(notes.iter().map(|note| format!("-- {note}\n")));
        Ok(((header + &query).into_bytes(), [self.inputs, names]))
    }
}
