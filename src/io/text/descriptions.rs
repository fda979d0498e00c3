//! Rows below the header that describe the columns, as survey tools write them.

use foldhash::HashSet;

use super::dialect::{HEADING_ROWS, TextRow};
use crate::io::{is_numeric, is_word};

const MOST_ROWS: usize = 5;

/// How many of the first rows cannot be data: each has words that its columns never have again, above
/// columns of numbers or of a few categories.
pub(super) fn count(header: &TextRow, body: &[TextRow]) -> usize {
    let top = MOST_ROWS.min(body.len().div_ceil(2));
    let rest = &body[top..body.len().min(HEADING_ROWS)];
    let below = |column: usize| rest.iter().map(move |row| row.cell(column));
    let weight = |column: usize| {
        let count = |is: fn(&str) -> bool| below(column).filter(|cell| is(cell)).count();
        let words = count(is_word);
        let are_few = words >= 30 && 5 * HashSet::from_iter(below(column)).len() <= words;
        if count(is_numeric) > 10 * words { 2 } else { usize::from(are_few) }
    };
    let describes = |row: &&TextRow| {
        let filled = || (0..row.cells.len()).filter(|&column| !row.cell(column).is_empty());
        let is_new = |column: usize| below(column).all(|own| own != row.cell(column));
        let has_letters = |column: &usize| {
            is_word(row.cell(*column)) && row.cell(*column).contains(char::is_alphabetic)
        };
        let words = || filled().filter(has_letters);
        // A question may be called `2020`.
        if row.cells == header.cells
            || row.cells.len() != header.cells.len()
            || 3 * words().count() < 2 * filled().count()
            || !filled().all(is_new)
        {
            return false;
        }
        // One word, such as `Withheld`, is more likely a code for a missing value.
        let telling = HashSet::from_iter(
            words().filter(|&column| weight(column) > 0).map(|column| row.cell(column)),
        );
        let is_all_words = words().count() == row.cells.len();
        telling.len() > 1 || (is_all_words && words().map(weight).sum::<usize>() > 1)
    };
    body[..top].iter().take_while(describes).count()
}
