//! Columns that name people or records. As features they would decide by who someone is.

use rayon::prelude::*;

use crate::data::cells::{Cells, Columns};
use crate::io::{is_in, words_of};

const ID_WORDS: [&str; 8] = ["id", "ids", "uid", "pid", "uuid", "guid", "identifier", "ssn"];
/// These may as well name a quantity, so they hold ids only if no value repeats.
const COUNTERS: [&str; 2] = ["index", "idx"];
/// These are ids with one of the [`ENDINGS`], as in `userid` or `AccountNo`.
const BEARERS: &str = "account acct app applicant application borrower case client cust customer emp \
    employee loan member order patient person record respondent row serial student subject user";
const ENDINGS: [&str; 8] = ["id", "key", "no", "nr", "nbr", "num", "number", "ref"];
/// Fewer values that repeat are taken for categories, such as those of `region_id`.
const FEWEST_REPEATED: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ids {
    Unique,
    Repeated,
}

pub(in crate::data) fn is_named_as_id(name: &str) -> bool {
    let folded = words_of(name);
    let (mut words, joined) = (folded.split(' '), folded.replace(' ', ""));
    let mut stems = ENDINGS.iter().filter_map(|ending| joined.strip_suffix(ending));
    [words.next(), words.next_back()].iter().flatten().any(|word| ID_WORDS.contains(word))
        || stems.any(|stem| is_in(BEARERS, stem))
}

/// Whether ids with this name would be those of people or of their records, and not of branches, say.
fn names_people(name: &str) -> bool {
    let joined = words_of(name).replace(' ', "");
    ID_WORDS.contains(&&*joined) || BEARERS.split(' ').any(|bearer| joined.contains(bearer))
}

impl Columns<'_> {
    /// The first column with people's ids that repeat among these rows.
    pub fn repeated_people(&self, rows: &[u32]) -> Option<usize> {
        self.table.header.names.iter().enumerate().position(|(at, name)| {
            let ids = || Ids::among(&Cells::new(self.table, at, &self.missing), rows);
            is_named_as_id(name) && names_people(name) && ids() == Some(Ids::Repeated)
        })
    }
}

impl Ids {
    /// `None` unless the column's name and its values both say that it holds ids: texts or whole
    /// numbers, with more different values than each has rows.
    pub fn among(cells: &Cells<'_>, rows: &[u32]) -> Option<Self> {
        let all = || rows.iter().map(|&row| row as usize);
        let is_fraction = |row| cells.number(row).is_finite() && cells.number(row).fract() != 0.0;
        let is_counter = COUNTERS.contains(&&*words_of(cells.name));
        if !(is_counter || is_named_as_id(cells.name)) || all().any(is_fraction) {
            return None;
        }
        let present = all().filter(|&row| !cells.number(row).is_nan());
        let mut values: Vec<u64> = present.map(|row| cells.column.identity(row)).collect();
        values.par_sort_unstable();
        let (rows, distinct) = (values.len(), values.chunk_by(|a, b| a == b).count());
        match distinct {
            2.. if distinct == rows => Some(Self::Unique),
            FEWEST_REPEATED.. if distinct >= rows.isqrt() && !is_counter => Some(Self::Repeated),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_of_ids_are_told_from_words_that_end_alike() {
        let ids = "ID id_student CustomerID customer.id userid LoanNo row-number SK_ID uuid uid \
            app_no customer_nbr application_ref";
        for name in ids.split(' ') {
            assert!(super::is_named_as_id(name), "{name}");
        }
        for name in "paid valid GRID idle amount_paid number_of_loans education-num".split(' ') {
            assert!(!super::is_named_as_id(name), "{name}");
        }
    }
}
