//! Lays a graph of expressions out as a chain of common table expressions. An expression that is read more
//! than once becomes a column, and a *stage* holds the columns that need only earlier ones.

use std::fmt;

use crate::diagnostic::{Result, bail};

/// Sets a reference apart in an expression's text. No name or text of SQL can hold it.
pub const MARK: char = '\0';
/// PostgreSQL's limit, which is the lowest.
const MAX_COLUMNS: usize = 1600;
/// How deeply expressions are nested at most. SQLite's parser has a stack of 100.
const MAX_DEPTH: usize = 6;
/// PostgreSQL compiles a query that it expects to be costly, which for these takes minutes. It expects
/// one row in 200 to pass each of these tests, which all rows do.
const FEW_ROWS: &str = "one + 1 = 2 AND one + 2 = 3 AND one + 3 = 4 AND one + 4 = 5";

#[derive(Clone, Copy, PartialEq)]
pub struct Reference(usize);

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{}{MARK}", self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It reads the table, as `t`.
    Source,
    /// It is long or deep, and so always a column.
    Large,
    Small,
}

#[derive(Default)]
pub struct Expressions(Vec<(String, Kind)>);

/// Every other piece of an expression's text is a reference.
fn references(text: &str) -> impl Iterator<Item = usize> {
    text.split(MARK).skip(1).step_by(2).map(|at| at.parse().expect("it is a reference"))
}

/// An expression with those that are read only once written into it.
#[derive(Clone, Default)]
struct Written {
    text: String,
    /// The columns that it reads.
    reads: Vec<usize>,
    depth: usize,
}

impl Written {
    fn new(text: &str, earlier: &[Self]) -> Self {
        let mut own = Self::default();
        let mut inner = references(text).map(|at| &earlier[at]);
        for piece in text.split(MARK).step_by(2) {
            own.text += piece;
            if let Some(inner) = inner.next() {
                own.text += &inner.text;
                own.reads.extend(&inner.reads);
                own.depth = own.depth.max(inner.depth + 1);
            }
        }
        own
    }
}

impl Expressions {
    pub fn add(&mut self, kind: Kind, text: String) -> Reference {
        self.0.push((text, kind));
        Reference(self.0.len() - 1)
    }

    /// The query that selects these items, each with its name, from a table.
    pub fn select(&self, items: &[String], table: &str) -> Result<String> {
        let mut uses = vec![0_usize; self.0.len()];
        items.iter().flat_map(|item| references(item)).for_each(|at| uses[at] += 1);
        for (at, (text, _)) in self.0.iter().enumerate().rev() {
            if uses[at] > 0 {
                references(text).for_each(|inner| uses[inner] += 1);
            }
        }
        // By expression: how it is read, and the stages that first and last hold it as a column.
        let (mut written, mut held) = (Vec::<Written>::new(), vec![[0_usize; 2]; self.0.len()]);
        let mut columns = Vec::new();
        for (at, (text, kind)) in self.0.iter().enumerate() {
            let own = if uses[at] > 0 { Written::new(text, &written) } else { Written::default() };
            let is_shared = !own.reads.is_empty() && (uses[at] > 1 || own.depth >= MAX_DEPTH);
            if uses[at] == 0 || (*kind == Kind::Small && !is_shared) {
                written.push(own);
                continue;
            }
            let before = own.reads.iter().map(|&inner| held[inner][0]).max().unwrap_or(0);
            own.reads.iter().for_each(|&inner| held[inner][1] = held[inner][1].max(before));
            held[at] = [before + 1; 2];
            let name = format!("v{}", columns.len());
            written.push(Written { text: name.clone(), reads: vec![at], depth: 0 });
            columns.push((at, name, own.text));
        }
        let last = held.iter().map(|[first, _]| *first).max().unwrap_or(0).max(2);
        let items = Vec::from_iter(items.iter().map(|item| Written::new(item, &written)));
        items.iter().flat_map(|item| &item.reads).for_each(|&at| held[at][1] = last);

        let mut stages = Vec::new();
        for stage in 1..=last {
            let is_held = |own: &&(usize, _, _)| (held[own.0][0]..=held[own.0][1]).contains(&stage);
            let (new, carried): (Vec<_>, Vec<_>) =
                columns.iter().filter(is_held).partition(|own| held[own.0][0] == stage);
            if new.len() + carried.len() >= MAX_COLUMNS || items.len() >= MAX_COLUMNS {
                bail!(Limit, "the query would need more columns than the limit of {MAX_COLUMNS}; export "
                    "the model as ONNX");
            }
            let carried = Vec::from_iter(carried.iter().map(|own| own.1.as_str()));
            let first = if stage == 1 { "1 AS one".to_owned() } else { carried.join(", ") };
            let new = new.iter().map(|(_, name, text)| format!("{text} AS {name}"));
            let list =
                Vec::from_iter(Some(first).filter(|own| !own.is_empty()).into_iter().chain(new));
            let from = match stage {
                1 => format!("{table} AS t"),
                2 => format!("fairmetric_1 WHERE {FEW_ROWS}"),
                _ => format!("fairmetric_{}", stage - 1),
            };
            let list = list.join(",\n    ");
            stages.push(format!(
                "fairmetric_{stage} AS MATERIALIZED (\n  SELECT\n    {list}\n  FROM {from}\n)"
            ));
        }
        // This adds no row, and gives PostgreSQL back a true estimate for joins with the result.
        let nothing = format!(
            "SELECT {} FROM {table} WHERE (SELECT 0) = 1",
            vec!["NULL"; items.len()].join(", ")
        );
        let items = Vec::from_iter(items.iter().map(|item| item.text.as_str())).join(",\n  ");
        Ok(format!(
            "WITH {}\nSELECT\n  {items}\nFROM fairmetric_{last}\nUNION ALL {nothing}\n",
            stages.join(", ")
        ))
    }
}
