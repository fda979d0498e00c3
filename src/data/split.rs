//! One way to split the rows by a column, as in `sex`, `race=Black` or `age>25`.

use serde::{Deserialize, Serialize};

use super::cells::{Cells, Columns, RowIter};
use super::key::{ValueKey, flag, is_number, place_of};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{CellValue, Notation, listed, quoted, spell, strings, trim};

/// The part of a row whose value is missing.
pub(crate) const NO_GROUP: u16 = u16::MAX;
/// The values of a column. Their codes, with one for "unseen", fit a `u16`.
pub(crate) const MAX_LEVELS: usize = 65_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RowSplit {
    pub column: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Test {
    /// A part for each value. These are the ones seen in training.
    Values(Vec<String>),
    /// One value against the rest, and any codes that are the same number spelled otherwise.
    Equals(String, Vec<String>),
    /// `>`, `>=`, `<` or `<=`, and a number.
    Compare(#[serde(deserialize_with = "sign")] Sign, f64),
}

type Sign = &'static str;
const SIGNS: [Sign; 4] = [">=", "<=", ">", "<"];

fn sign<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Sign, D::Error> {
    let text = String::deserialize(from)?;
    SIGNS.into_iter().find(|&sign| sign == text).ok_or_else(|| serde::de::Error::custom("no sign"))
}

impl RowSplit {
    /// The column that a spec names, and what follows the name.
    pub fn parse<'a, 's>(columns: &Columns<'a>, spec: &'s str) -> Result<(Cells<'a>, &'s str)> {
        // A column's own name may hold these signs, so the longest name that exists wins.
        let signs = || spec.match_indices(['=', '<', '>']).map(|(position, _)| position);
        let named = signs().chain([spec.len()]).rfind(|&end| columns.table.has(&spec[..end]));
        let (name, rest) = spec.split_at(named.or(signs().next()).unwrap_or(spec.len()));
        Ok((columns.get(name)?, rest))
    }

    /// The split by `=VALUE` or by a comparison. `role` is for messages.
    pub(super) fn by_rule(cells: &Cells<'_>, rule: &str, role: &str) -> Result<Self> {
        let (about, column) = (cells.about(role), cells.name.to_owned());
        if let Some(sign) = SIGNS.into_iter().find(|sign| rule.starts_with(sign)) {
            let limit = CellValue::of(trim(&rule[sign.len()..]), Notation::LikelyPoint);
            let CellValue::Number(number) = limit else {
                bail!(Usage, "{about} must be compared with a number, as in 'age>25'");
            };
            return Ok(Self { column, test: Test::Compare(sign, number) });
        }
        // A value that is asked for by name is never missing, even if it is `NA`.
        let unmarked = Cells::new(cells.table, cells.index, &Some([].into()));
        let Some(mut values) = unmarked.values(0..cells.table.rows(), MAX_LEVELS) else {
            bail!(Limit, "{about} has more values than the limit of {MAX_LEVELS}");
        };
        // `race==Black` is a programmer's `race=Black`.
        let wanted = [Some(&rule[1..]), rule.strip_prefix("==")].into_iter().flatten();
        let Some(place) = wanted.filter_map(|wanted| place_of(wanted, &values)).next() else {
            bail!(Data, "{about} has no value " (quoted(&rule[1..])) "; it has " (listed(&values)));
        };
        let value = values.remove(place);
        values.retain(|other| ValueKey::of(other) == ValueKey::of(&value));
        Ok(Self { column, test: Test::Equals(value, values) })
    }

    /// Refuses codes for a missing value that would count as values. A word that the split names shows
    /// that its column holds words.
    pub(super) fn refuse_codes(&self, columns: &Columns<'_>, rows: impl RowIter) -> Result<()> {
        let cells = columns.get(&self.column)?;
        let is_plain = |value: &String| is_number(value) || flag(value).is_some();
        let names_no_word = match &self.test {
            Test::Compare(_, limit) => return cells.refuse_far_codes(rows, *limit, columns.remedy),
            Test::Equals(value, _) => is_number(value),
            Test::Values(values) => values.iter().all(is_plain),
        };
        if names_no_word { cells.refuse_words(rows, columns.remedy) } else { Ok(()) }
    }

    pub fn spec(&self) -> String {
        match &self.test {
            Test::Values(_) => self.column.clone(),
            Test::Equals(value, _) => format!("{}={value}", self.column),
            Test::Compare(sign, number) => format!("{}{sign}{}", self.column, spell(*number)),
        }
    }

    /// The names of the parts: of a comparison, the lower one first.
    pub fn names(&self) -> Vec<String> {
        match &self.test {
            Test::Values(values) => values.clone(),
            Test::Equals(value, _) => vec![value.clone(), format!("not {value}")],
            Test::Compare(sign, number) => {
                let signs = if [">", "<="].contains(sign) { ["<=", ">"] } else { ["<", ">="] };
                signs.map(|sign| format!("{}{sign}{}", self.column, spell(*number))).into()
            }
        }
    }

    /// Each row's place among the [`names`](Self::names), their count if it is none of them, or
    /// [`NO_GROUP`].
    pub(super) fn read(&self, cells: &Cells<'_>, notices: &mut Notices) -> Result<Vec<u16>> {
        let rows = 0..cells.table.rows();
        let (names, last) = match &self.test {
            Test::Values(values) => (values.clone(), values.len()),
            Test::Equals(value, others) => (strings([value].into_iter().chain(others)), 1),
            &Test::Compare(sign, limit) => {
                let advice = message!((quoted(&self.spec())) " needs numbers");
                let part = |row| match cells.number(row) {
                    f64::INFINITY => Err(cells.number_error(row, advice.clone())),
                    x if x.is_nan() => Ok(NO_GROUP),
                    x => Ok((x > limit || (x == limit && ["<", ">="].contains(&sign))).into()),
                };
                return rows.map(part).collect();
            }
        };
        let (missing, levels) = (names.len(), names.into_iter().map(Some).chain([None]));
        let lookup = cells.lookup(&Vec::from_iter(levels), notices);
        let part = |code| if code == missing { NO_GROUP } else { last.min(code) as u16 };
        Ok(rows.map(|row| part(lookup.code(row) as usize)).collect())
    }
}
