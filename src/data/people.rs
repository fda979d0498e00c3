//! The people behind a table's rows, where a column of ids says that some have several.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::cells::{Cells, Columns};
use crate::diagnostic::{Result, message};

/// Whose row this is.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Person {
    /// The first of their rows, which stands for them.
    pub first: u32,
    pub rows: u32,
}

/// By row of the table.
pub(crate) struct People {
    pub of_row: Vec<Person>,
    /// Each row's weight over its person's rows, so that every person counts once.
    pub weights: Vec<f64>,
}

impl<'a> Columns<'a> {
    pub fn ids(&self, column: &str) -> Result<Cells<'a>> {
        self.get(column).map_err(|error| error.within(message!([person_id])))
    }
}

impl Cells<'_> {
    /// The person of each of `rows`, by row of the table. Ids are equal only if spelled alike.
    pub fn people(&self, rows: &[u32]) -> Result<Vec<Person>> {
        let id = |row: u32| self.column.identity(row as usize);
        let mut by_id = HashMap::<u64, Person>::default();
        for &row in rows {
            if self.number(row as usize).is_nan() {
                return Err(self.error(row as usize, "is a missing id; every row needs one"));
            }
            by_id.entry(id(row)).or_insert(Person { first: row, rows: 0 }).rows += 1;
        }
        let mut people = vec![Person::default(); self.table.rows()];
        rows.iter().for_each(|&row| people[row as usize] = by_id[&id(row)]);
        Ok(people)
    }
}

impl People {
    /// `None` if everyone has one row. Any `weights` are by row of the table.
    pub fn new(of_row: Vec<Person>, weights: Option<&[f64]>) -> Option<Self> {
        of_row.iter().find(|person| person.rows > 1)?;
        let weight = |(row, person): (usize, &Person)| {
            weights.map_or(1.0, |weights| weights[row]) / f64::from(person.rows.max(1))
        };
        Some(Self { weights: of_row.iter().enumerate().map(weight).collect(), of_row })
    }
}
