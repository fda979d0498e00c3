//! A column's distinct values as categories, whichever way each is spelled.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::cells::{Cells, RowIter};
use super::key::{ValueKey, are_flags, finder, flag, is_code, is_number, shortest};
use crate::diagnostic::Notices;
use crate::io::{CellValue, Notation, Spellings, is_numeric, quoted};

/// A category's name: a number's shortest form, or the commonest spelling of a text. `None` is the
/// category of missing cells.
pub(crate) type Level = Option<String>;

/// Each row's place among some levels, or their count if it is none of them.
pub(crate) struct LevelCodes<'a>(Spellings<'a>, Vec<u32>);

impl LevelCodes<'_> {
    #[inline(always)]
    pub fn code(&self, row: usize) -> u32 {
        self.1[self.0.place(row)]
    }

    pub fn codes_into<'o>(&self, rows: &[u32], out: impl Iterator<Item = &'o mut u32>) {
        self.0.column.cells.map_into(rows, out, |cell| self.1[self.0.place_of(cell)]);
    }
}

/// The different spellings in some rows, apart from those of a missing cell.
pub(super) struct Mixture<'a> {
    /// How many of them are numbers.
    pub numbers: usize,
    pub words: Vec<Cow<'a, str>>,
    /// Whether at least as many rows have a number as have a word.
    pub is_mostly_numbers: bool,
    /// Whether they only say true or false.
    pub are_flags: bool,
}

impl<'a> Cells<'a> {
    /// As [`Column::spellings`](crate::io::Column::spellings), with a point for any decimal comma.
    fn spellings(&self, rows: impl RowIter, most: usize) -> Option<Spellings<'a>> {
        let mut found = self.column.spellings(rows, most)?;
        for text in &mut found.texts[..self.entries.len()] {
            let own = CellValue::of(text, self.column.notation);
            if matches!(own, CellValue::Number(_)) && own != CellValue::of(text, Notation::Point) {
                *text = text.replace('.', "").replace(',', ".").into();
            }
        }
        Some(found)
    }

    /// Those spellings that the rows have, each with its number of rows.
    fn used_spellings(
        &self,
        rows: impl RowIter,
        most: usize,
    ) -> Option<Vec<(Cow<'a, str>, usize)>> {
        let found = self.spellings(rows, most)?;
        Some(found.texts.into_iter().zip(found.rows).filter(|&(_, rows)| rows > 0).collect())
    }

    /// `None` if the rows hold more than so many distinct numbers.
    pub(super) fn mixture(&self, rows: impl RowIter, most: usize) -> Option<Mixture<'a>> {
        let mut used = self.used_spellings(rows, most)?;
        used.retain(|(text, _)| !self.is_missing(text));
        let are_flags = are_flags(used.iter().map(|(text, _)| text));
        let (numbers, words): (Vec<_>, Vec<_>) = used.into_iter().partition(|u| is_numeric(&u.0));
        let rows = |part: &[(_, usize)]| part.iter().map(|(_, rows)| rows).sum::<usize>();
        let is_mostly_numbers = rows(&numbers) >= rows(&words);
        let words = words.into_iter().map(|(text, _)| text).collect();
        Some(Mixture { numbers: numbers.len(), words, is_mostly_numbers, are_flags })
    }

    /// The levels that occur in the given rows, in the order of their keys, each with its rows. `None` if
    /// there are more than `limit`. In a column of codes, spellings of one number that are side by side
    /// stay apart.
    pub(super) fn levels(&self, rows: impl RowIter, limit: usize) -> Option<Vec<(Level, usize)>> {
        let used = self.used_spellings(rows, limit.saturating_add(1))?;
        (used.len() <= limit.saturating_mul(100)).then_some(())?;
        let is_flag = are_flags(used.iter().map(|u| &*u.0).filter(|text| !self.is_missing(text)));
        // The commonest spelling comes first. Ties go by sort order, not by the order of the rows.
        let sortable = |text, rows: usize| {
            let (key, rank) = match (ValueKey::of(text), flag(text)) {
                _ if self.is_missing(text) => (ValueKey::Missing, 0),
                (_, Some((_, truth))) if is_flag => (ValueKey::Text(truth.to_string()), rows),
                (key @ ValueKey::Number(..), _) => (key, 0),
                (key, _) => (key, rows),
            };
            (key, Reverse(rank), text, rows)
        };
        let mut sorted: Vec<_> = used.iter().map(|(text, rows)| sortable(&**text, *rows)).collect();
        sorted.sort_unstable();
        let shows_codes = |(key, _, text, _): &(ValueKey, _, &str, _)| match key {
            ValueKey::Number(..) => is_code(text),
            key => *key != ValueKey::Missing,
        };
        let are_codes = sorted.iter().any(shows_codes);
        let levels = sorted.chunk_by(|a, b| a.0 == b.0).flat_map(|same| {
            let rows = same.iter().map(|spelling| spelling.3).sum();
            match same {
                [(ValueKey::Missing, ..), ..] => vec![(None, rows)],
                [(ValueKey::Number(..), ..), _, ..] if are_codes => {
                    same.iter().map(|code| (Some(code.2.into()), code.3)).collect()
                }
                _ => vec![(Some(shortest(same[0].2)), rows)],
            }
        });
        Some(levels.collect::<Vec<_>>()).filter(|levels| levels.len() <= limit)
    }

    /// The names of those levels, without the missing one.
    pub(super) fn values(&self, rows: impl RowIter, limit: usize) -> Option<Vec<String>> {
        let values = self.levels(rows, limit.saturating_add(1))?.into_iter().filter_map(|l| l.0);
        Some(values.collect::<Vec<_>>()).filter(|values| values.len() <= limit)
    }

    /// The different cells of some rows, in sort order, and each row's place among them. Nothing is
    /// merged, since whoever is handed the column can tell `a` from `A` or `a `, and `1` from `1.0`.
    pub fn exactly(&self, rows: &[u32]) -> (Vec<String>, Vec<u32>) {
        let mut found = foldhash::HashMap::default();
        let mut numbers = Vec::with_capacity(rows.len());
        for &row in rows {
            let next = found.len();
            numbers.push(*found.entry(self.column.verbatim(row as usize)).or_insert(next));
        }
        let mut found = Vec::from_iter(found);
        found.sort_by_cached_key(|(text, _)| (ValueKey::of(text), text.clone()));
        let mut places = vec![0; found.len()];
        found.iter().zip(0..).for_each(|((_, number), place)| places[*number] = place);
        let names = found.into_iter().map(|(text, _)| text.into_owned()).collect();
        (names, numbers.into_iter().map(|number| places[number]).collect())
    }

    /// One notice tells of spellings that are merged or kept apart.
    pub fn lookup(&self, levels: &[Level], notices: &mut Notices) -> LevelCodes<'a> {
        // Only numbers have to be looked for in the rows.
        let rows = if self.column.cells.has_only_entries() { 0 } else { self.table.rows() };
        let found = self.spellings(0..rows, usize::MAX).expect("it has no limit");
        let names = || (0..levels.len()).filter_map(|at| Some((at, levels[at].as_deref()?)));
        let texts = || found.texts.iter().map(|text| &**text);
        let find = finder(names(), texts().filter(|text| !self.is_missing(text)));
        let missing = levels.iter().position(Option::is_none);
        let code = |text| find(text).or(missing.filter(|_| self.is_missing(text)));
        let codes: Vec<_> = texts().map(|text| code(text).unwrap_or(levels.len()) as u32).collect();

        let mut spellings = vec![0; levels.len() + 1];
        codes.iter().for_each(|&code| spellings[code as usize] += 1);
        let tell = |(text, &code): (&str, &u32)| {
            let name = levels.get(code as usize)?.as_deref()?;
            let (shown, short) = (quoted(text), shortest(text));
            // `1.0` or `TRUE` throughout is not worth a notice.
            let matters =
                spellings[code as usize] > 1 || (flag(text).is_none() && !is_number(text));
            match name == text {
                true => (short != text).then(|| format!("kept apart: {shown} is not `{short}`")),
                false => matters.then(|| format!("merged: {shown} is read as {}", quoted(name))),
            }
        };
        if let Some(what) = texts().zip(&codes).find_map(tell) {
            let topic = format!("in {}, spellings of one value are", quoted(self.name));
            notices.push_once(topic.clone(), format!("{topic} {what}").into());
        }
        drop(find);
        LevelCodes(found, codes)
    }
}
