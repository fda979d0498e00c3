//! Columns that name people or records. As features they would decide by who someone is.

use rayon::prelude::*;

use crate::data::cells::Cells;
use crate::io::words_of;

const ID_WORDS: [&str; 6] = ["id", "ids", "uuid", "guid", "identifier", "ssn"];
/// These are ids with one of the [`ENDINGS`], as in `userid` or `AccountNo`.
const BEARERS: &str = "account applicant application borrower case client cust customer emp \
    employee loan member order patient person record respondent row serial student subject user";
const ENDINGS: [&str; 6] = ["id", "key", "no", "nr", "num", "number"];
/// Fewer values that repeat are taken for categories, such as those of `region_id`.
const FEWEST_REPEATED: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ids {
    Unique,
    Repeated,
}

pub(super) fn is_named_as_id(name: &str) -> bool {
    let folded = words_of(name);
    let (mut words, joined) = (folded.split(' '), folded.replace(' ', ""));
    let is_bearer = |start: &str| BEARERS.split(' ').any(|bearer| bearer == start);
    [words.next(), words.next_back()].iter().flatten().any(|word| ID_WORDS.contains(word))
        || ENDINGS.iter().filter_map(|ending| joined.strip_suffix(ending)).any(is_bearer)
}

impl Ids {
    /// `None` unless the column's name and its values both say that it holds ids: texts or whole
    /// numbers, with more different values than each has rows.
    pub fn among(cells: &Cells<'_>, rows: &[u32]) -> Option<Self> {
        let all = || rows.iter().map(|&row| row as usize);
        let is_fraction = |row| cells.number(row).is_finite() && cells.number(row).fract() != 0.0;
        if !is_named_as_id(cells.name) || all().any(is_fraction) {
            return None;
        }
        let present = all().filter(|&row| !cells.number(row).is_nan());
        let mut values: Vec<u64> = present.map(|row| cells.column.identity(row)).collect();
        values.par_sort_unstable();
        let (rows, distinct) = (values.len(), values.chunk_by(|a, b| a == b).count());
        match distinct {
            2.. if distinct == rows => Some(Self::Unique),
            FEWEST_REPEATED.. if distinct >= rows.isqrt() => Some(Self::Repeated),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_of_ids_are_told_from_words_that_end_alike() {
        let ids = "ID id_student CustomerID customer.id userid LoanNo row-number SK_ID uuid";
        for name in ids.split(' ') {
            assert!(super::is_named_as_id(name), "{name}");
        }
        for name in "paid valid GRID idle amount_paid number_of_loans education-num".split(' ') {
            assert!(!super::is_named_as_id(name), "{name}");
        }
    }
}
