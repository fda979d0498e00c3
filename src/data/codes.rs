//! Values that look like data and stand for none, such as Stata's `.` or an age of 8888. Among groups,
//! labels or decisions they would change every figure without a sign.

use super::cells::{Cells, Remedy, RowIter};
use crate::diagnostic::{Diagnostic, Result, message};
use crate::io::{Column, is_numeric, spell, strings};

/// A survey has a few codes, such as 997, 998 and 999, at either end of a scale.
const MOST_CODES: usize = 4;
/// More values than this are no column of groups or labels, which other checks say.
const MOST_VALUES: usize = 65_536;

/// A number, how many rows have it, and the first of them.
#[derive(Clone, Copy)]
struct Frequency {
    value: f64,
    rows: usize,
    first: usize,
}

/// Counts a row's value if it is among the `highest` few, which are kept from the highest down.
#[inline]
fn count_highest(highest: &mut Vec<Frequency>, value: f64, row: usize) {
    const KEPT: usize = 2 * MOST_CODES + 1;
    if highest.get(KEPT - 1).is_some_and(|lowest| value < lowest.value) {
        return;
    }
    let at = highest.partition_point(|own| own.value > value);
    match highest.get_mut(at) {
        Some(own) if own.value == value => own.rows += 1,
        _ => highest.insert(at, Frequency { value, rows: 1, first: row }),
    }
    highest.truncate(KEPT);
}

impl Cells<'_> {
    /// Refuses words in a column that is otherwise numbers.
    pub(crate) fn refuse_words(&self, rows: impl RowIter, remedy: Remedy) -> Result<()> {
        if self.column.is_literal || !self.entries.contains(&f64::INFINITY) {
            return Ok(());
        }
        let Some(found) = self.mixture(rows.clone(), MOST_VALUES) else { return Ok(()) };
        // Stata and SAS also have `.a` to `.z`.
        let is_mark = |text: &str| {
            !text.contains(char::is_alphanumeric) || (text.len() == 2 && text.starts_with('.'))
        };
        // Beside one number, a word must be the other value.
        let are_numbers = (found.numbers > 0 && found.words.iter().all(|word| is_mark(word)))
            || (found.numbers > 1 && found.is_mostly_numbers);
        if found.words.is_empty() || !are_numbers || found.are_flags {
            return Ok(());
        }
        let words = strings(found.words.into_iter().take(2 * MOST_CODES));
        let has_word = |&row: &usize| words.iter().any(|word| *word == self.column.text(row));
        let first = rows.clone().find(has_word).unwrap_or(0);
        let advice = self.advice_on_codes(first, &words, remedy);
        Err(self.error(first, message!("is a word in a column that is otherwise numbers" advice)))
    }

    /// Refuses values that many rows have and that lie far outside the rest, since a comparison with
    /// `limit` would count them all on one side.
    pub fn refuse_far_codes(&self, rows: impl RowIter, limit: f64, remedy: Remedy) -> Result<()> {
        let (mut high, mut low, mut count) = (Vec::new(), Vec::new(), 0);
        let numbers = rows.map(|row| (row, self.number(row)));
        for (row, value) in numbers.filter(|(_, value)| value.is_finite()) {
            count_highest(&mut high, value, row);
            count_highest(&mut low, -value, row);
            count += 1;
        }
        low.iter_mut().for_each(|own| own.value = -own.value);
        let many = (count / 50).clamp(2, 5);
        // Whether the first few at one end are codes, if the rest run from the next one to `other`.
        let are_codes = |end: &[Frequency], few: usize, other: f64| {
            let Some(nearest) = end[..few].last().map(|own| own.value) else { return true };
            let (edge, gap) = (end[few].value, (nearest - end[few].value).abs());
            let span = (edge - other).abs();
            let is_odd_sign = nearest < 0.0 && edge >= 0.0 && gap > (span / 4.0).max(1.0);
            // A rule such as `income>0` is about the far value itself.
            let is_meant = (limit - nearest).abs() < (limit - edge).abs();
            let are_common = end[..few].iter().any(|own| own.rows >= many);
            (gap > 2.0 * span || is_odd_sign) && !is_meant && are_common
        };
        let codes = |above, below| high.iter().take(above).chain(low.iter().take(below));
        let fits = |&(above, below): &(usize, usize)| {
            // Among a few values, any two clusters would pass for a scale and its codes.
            let are_usual = codes(above, below).all(|own| looks_like_code(own.value));
            let fewest = if are_usual { 2 } else { above + below + 1 };
            high.len() >= above + below + fewest
                && are_codes(&high, above, low[below].value)
                && are_codes(&low, below, high[above].value)
        };
        let counts = || 0..=MOST_CODES;
        let choices = counts().flat_map(|above| counts().map(move |below| (above, below)));
        let most = choices.filter(fits).max_by_key(|(above, below)| above + below);
        let Some((above, below)) = most.filter(|_| !self.column.is_literal) else { return Ok(()) };
        let Some(commonest) = codes(above, below).max_by_key(|own| own.rows) else { return Ok(()) };
        let codes = Vec::from_iter(codes(above, below).map(|own| spell(own.value)));
        let advice = self.advice_on_codes(commonest.first, &codes, remedy);
        let problem = message!("is in " (commonest.rows) " rows, far outside the rest, which run from "
            (spell(low[below].value)) " to " (spell(high[above].value)) advice);
        Err(self.error(commonest.first, problem))
    }

    /// One of the `codes` is in this `row`.
    fn advice_on_codes(&self, row: usize, codes: &[String], remedy: Remedy) -> Diagnostic {
        // `missing` holds in every column, and 0 is a true value in many.
        let has_it =
            |other: &Column| (0..other.len()).any(|own| other.cell(own) == self.column.cell(row));
        let is_elsewhere = matches!(codes, [code] if code.len() == 1 && is_numeric(code))
            && self.table.columns.iter().filter(|&column| has_it(column)).count() > 1;
        let marks = self.with_marks(codes);
        let advice = match remedy {
            Remedy::RemoveRows => message!("remove those rows"),
            _ if is_elsewhere => message!("empty those cells"),
            Remedy::SetMissing => message!("empty those cells or set " marks),
            Remedy::FitAgain => message!("empty those cells or fit again with " marks),
        };
        message!("; if it means no value, " advice "; if it is a true value, say so with "
            [literal = self.name])
    }
}

/// Whether a number is written as surveys write their codes: negative, or as 9, 97 and 8888 are.
fn looks_like_code(number: f64) -> bool {
    number < 0.0 || spell(number).bytes().all(|digit| matches!(digit, b'7'..=b'9'))
}
