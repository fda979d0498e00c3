//! Rows below the header that describe the columns, as survey tools write them.

use foldhash::HashSet;

use super::dialect::{HEADING_ROWS, Row};
use crate::io::{is_numeric, is_word};

const MOST_ROWS: usize = 5;

/// How many of the first rows cannot be data: each has only words that its columns never have again,
/// above a column of numbers or two of a few categories.
pub(super) fn count(header: &Row, body: &[Row]) -> usize {
    let top = MOST_ROWS.min(body.len().div_ceil(2));
    let rest = &body[top..body.len().min(HEADING_ROWS)];
    let below = |column: usize| rest.iter().map(move |row| row.cell(column));
    let weight = |column: usize| {
        let count = |is: fn(&str) -> bool| below(column).filter(|cell| is(cell)).count();
        let words = count(is_word);
        let are_few = words >= 30 && 5 * HashSet::from_iter(below(column)).len() <= words;
        if count(is_numeric) > 10 * words { 2 } else { usize::from(are_few) }
    };
    let describes = |row: &&Row| {
        let filled = || (0..row.cells.len()).filter(|&column| !row.cell(column).is_empty());
        let is_new_word = |column: usize| {
            let cell = row.cell(column);
            is_word(cell)
                && cell.contains(char::is_alphabetic)
                && below(column).all(|own| own != cell)
        };
        row.cells != header.cells
            && row.cells.len() == header.cells.len()
            && filled().all(is_new_word)
            && filled().map(weight).sum::<usize>() >= 2
    };
    body[..top].iter().take_while(describes).count()
}
