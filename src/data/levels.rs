//! A column's distinct values as categories, whichever way each is spelled.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::column::{Cell, Column, EXACT_DIGITS};
use super::number::{Notation, Value, spell};
use super::spelling::{fold, quoted, trim};
use crate::diagnostic::Notices;

/// How the category of missing cells is shown.
pub(super) const MISSING: &str = "(missing)";

/// What makes two cells one category. Keys sort numbers first, by size, and the missing one last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Key {
    Number(i64),
    Text(String),
    Missing,
}

impl Key {
    /// The key of a level's name, or of a value that a user typed.
    pub fn of(name: &str) -> Self {
        Self::in_notation(trim(name), Notation::Point)
    }

    pub fn number(number: f64) -> Self {
        // The integer that sorts as the number does.
        let bits = number.to_bits() as i64;
        Self::Number(bits ^ ((bits >> 63) & i64::MAX))
    }

    fn in_notation(spelling: &str, notation: Notation) -> Self {
        let is_long_id =
            spelling.len() > EXACT_DIGITS && spelling.bytes().all(|b| b.is_ascii_digit());
        match Value::of(spelling, notation) {
            Value::Missing => Self::Missing,
            Value::Number(number) if !is_long_id => Self::number(number),
            // A level's name is read back with a decimal point, and must give the same key.
            _ if notation != Notation::Point => Self::in_notation(spelling, Notation::Point),
            _ => Self::Text(fold(spelling)),
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        let Self::Number(bits) = self else { return None };
        Some(f64::from_bits((bits ^ ((bits >> 63) & i64::MAX)) as u64))
    }

    pub fn is_boolean(&self) -> bool {
        matches!(self, Self::Text(text) if text == "true" || text == "false")
    }
}

#[derive(Clone, Debug)]
pub(super) struct Level {
    pub key: Key,
    /// A number's shortest form, or the commonest spelling of a text.
    pub name: String,
    pub rows: usize,
}

/// The levels that occur in the given rows, in the order of their keys. `None` if there are more
/// than `limit`, which is found out before much memory is taken.
pub(super) fn tally(
    column: &Column,
    rows: impl Iterator<Item = usize>,
    limit: usize,
) -> Option<Vec<Level>> {
    let mut entries = vec![0; column.entries().len()];
    let mut numbers = HashMap::<u64, usize>::default();
    for row in rows {
        match column.cell(row) {
            Cell::Entry(entry) => entries[entry as usize] += 1,
            Cell::Number(_) if numbers.len() > limit => return None,
            Cell::Number(number) => *numbers.entry(number.to_bits()).or_default() += 1,
        }
    }
    let numbers =
        numbers.into_iter().map(|(bits, rows)| (Key::number(f64::from_bits(bits)), "", rows));
    let entries = (column.entries().iter().zip(entries).filter(|&(_, rows)| rows > 0))
        .map(|(spelling, rows)| (Key::in_notation(spelling, column.notation()), spelling, rows));

    // Ties between spellings go by sort order, so that the order of the rows does not matter.
    let mut merged = BTreeMap::new();
    for (key, spelling, rows) in numbers.chain(entries) {
        let candidate = (rows, Reverse(spelling));
        let (total, commonest) = merged.entry(key).or_insert((0, candidate));
        *total += rows;
        *commonest = candidate.max(*commonest);
        if merged.len() > limit {
            return None;
        }
    }
    let level = |(key, (rows, (_, Reverse(spelling)))): (Key, (usize, (usize, Reverse<&str>)))| {
        let name = match &key {
            Key::Missing => MISSING.to_owned(),
            _ => key.as_number().map_or_else(|| spelling.to_owned(), spell),
        };
        Level { key, name, rows }
    };
    Some(merged.into_iter().map(level).collect())
}

/// The levels of a whole column, without the missing one.
pub(super) fn present_levels(column: &Column, limit: usize) -> Option<Vec<Level>> {
    let mut levels = tally(column, 0..column.len(), limit.saturating_add(1))?;
    levels.pop_if(|level| level.key == Key::Missing);
    (levels.len() <= limit).then_some(levels)
}

/// Finds each row's place in a list of levels.
pub(super) struct Lookup<'a> {
    column: &'a Column,
    entries: Vec<u32>,
    numbers: HashMap<u64, u32>,
    unseen: u32,
}

impl<'a> Lookup<'a> {
    /// `levels` are names, with `None` for the missing one. A cell that is none of them gets their
    /// count as its code. One notice tells of cells that are spelled unlike their level.
    pub fn new<'l>(
        column: &'a Column,
        column_name: &str,
        levels: impl IntoIterator<Item = Option<&'l str>>,
        notices: &mut Notices,
    ) -> Self {
        let names: Vec<_> = levels.into_iter().collect();
        let keys: Vec<_> = names.iter().map(|name| name.map_or(Key::Missing, Key::of)).collect();
        let codes: HashMap<&Key, u32> = keys.iter().zip(0..).collect();
        let unseen = keys.len() as u32;
        let code = |spelling| codes.get(&Key::in_notation(spelling, column.notation())).copied();
        let lookup = Self {
            column,
            entries: column.entries().iter().map(|entry| code(entry).unwrap_or(unseen)).collect(),
            numbers: (keys.iter().zip(0..))
                .filter_map(|(key, code)| Some((key.as_number()?.to_bits(), code)))
                .collect(),
            unseen,
        };
        if let Some((spelling, name)) = lookup.respelling(&names, &keys) {
            let (column, spelling, name) = (quoted(column_name), quoted(spelling), quoted(name));
            notices.push_once(
                format!("spellings in {column}"),
                format!(
                    "in {column}, spellings of one value are merged: {spelling} is read as {name}"
                )
                .into(),
            );
        }
        lookup
    }

    /// A cell that is spelled unlike its level. `1.0` or `TRUE` throughout is not worth a notice.
    fn respelling<'l>(
        &self,
        names: &[Option<&'l str>],
        keys: &[Key],
    ) -> Option<(&'a str, &'l str)> {
        let mut spellings = vec![0_u32; keys.len() + 1];
        self.entries.iter().for_each(|&code| spellings[code as usize] += 1);
        let has_plain_numbers = std::cell::LazyCell::new(|| {
            self.column
                .cells()
                .any(|cell| matches!(cell, Cell::Number(n) if n.fract() == 0.0 && n >= 0.0))
        });
        self.column.entries().iter().zip(&self.entries).find_map(|(spelling, &code)| {
            let name = names.get(code as usize).copied()?.filter(|&name| name != spelling)?;
            let matters = match &keys[code as usize] {
                _ if spellings[code as usize] > 1 => true,
                Key::Number(_) => *has_plain_numbers,
                key => !key.is_boolean(),
            };
            matters.then_some((spelling, name))
        })
    }

    #[inline(always)]
    pub fn code(&self, row: usize) -> u32 {
        match self.column.cell(row) {
            Cell::Entry(entry) => self.entries[entry as usize],
            Cell::Number(number) => {
                self.numbers.get(&number.to_bits()).copied().unwrap_or(self.unseen)
            }
        }
    }

    pub fn codes(&self) -> impl Iterator<Item = u32> {
        (0..self.column.len()).map(|row| self.code(row))
    }
}

/// Whether stored names are distinct values, none of them a mark for a missing one.
pub(super) fn are_distinct<'a>(names: impl IntoIterator<Item = Option<&'a str>>) -> bool {
    let mut seen = foldhash::HashSet::default();
    names.into_iter().all(|name| {
        let key = name.map(Key::of);
        key != Some(Key::Missing) && seen.insert(key)
    })
}
