//! Notes below a table. Anything that may be a damaged data row is left for the parser to refuse.

use foldhash::HashSet;
use memchr::memchr_iter;

use super::dialect::{HEADING_ROWS, TextRow};
use super::quoting::Syntax;
use super::records::{CsvRecord, CsvRecords};
use crate::io::{is_numeric, is_word, quoted, trim};

/// Notes are looked for within so many bytes and rows of the end.
pub(super) const FOOTER_BYTES: usize = 32 << 10;
const FOOTER_ROWS: usize = 50;
/// What a note has, as in `Source: HR` or `(400 rows)`, and a name or a code has not.
const MARKS: &str = ":#*(©`";

/// What a file's first rows tell of how a data row begins.
pub(super) struct Footer {
    syntax: Syntax,
    width: usize,
    /// The values of each column.
    values: Vec<HashSet<String>>,
    /// Those of [`MARKS`] that no first cell has.
    marks: Vec<char>,
    /// Whether some first cells have a space, and whether some start with a letter.
    has_spaces: bool,
    has_words: bool,
    /// Whether blank lines stand among the data, so that one sets nothing apart.
    has_gaps: bool,
}

impl Footer {
    /// `None` if a note could not be told from a row.
    pub fn new(body: &[TextRow], width: usize, syntax: Syntax) -> Option<Self> {
        let is_full = |row: &&TextRow| {
            row.cells.len() >= width && row.reach() <= width && 2 * row.filled() > width
        };
        let rows = Vec::from_iter(body.iter().filter(is_full));
        let first_cells = || rows.iter().map(|row| row.cell(0));
        let gaps = rows.windows(2).filter(|pair| pair[1].at.first_line > pair[0].at.last_line + 1);
        let of_column =
            |column| rows.iter().take(HEADING_ROWS).map(|row| row.cell(column).into()).collect();
        let is_unused = |&mark: &char| !first_cells().any(|cell| cell.contains(mark));
        (width > 1 && !rows.is_empty()).then(|| Self {
            syntax,
            width,
            values: (0..width).map(of_column).collect(),
            marks: MARKS.chars().filter(is_unused).collect(),
            has_spaces: first_cells().any(|cell| cell.contains(' ')),
            has_words: first_cells().any(|cell| cell.starts_with(char::is_alphabetic)),
            has_gaps: gaps.count() > 1,
        })
    }

    /// Takes any notes off a file's last `lines`, which begin with a record, and returns the notice.
    pub fn cut(&self, lines: &mut Vec<u8>) -> Option<String> {
        // Most files end in a data row, which spares parsing all this twice.
        let last = lines.trim_ascii_end().rsplit(|&byte| byte == b'\n').next()?;
        let last = CsvRecords::parse(&(String::from_utf8_lossy(last) + "\n"), self.syntax);
        if last.list.first().is_some_and(|&at| !self.may_be_note(&last, at)) {
            return None;
        }
        let records = CsvRecords::parse(&String::from_utf8_lossy(lines), self.syntax);
        let is_filled = |at: &CsvRecord| records.cells(*at).any(|cell| !cell.is_empty());
        let rows = Vec::from_iter(records.list.iter().copied().filter(is_filled));
        let tail = rows.iter().rev().take_while(|&&at| self.may_be_note(&records, at)).count();
        let first_cell = |row: usize| records.cells(rows[row]).next().unwrap_or_default();
        let opens = |&row: &usize| {
            let above = row.checked_sub(1).map_or(0, |above| rows[above].last_line);
            let is_apart = !self.has_gaps && rows[row].first_line > above + 1;
            is_apart
                || self.is_marked(first_cell(row))
                || (!self.has_spaces && first_cell(row).contains(' '))
        };
        let is_sound = records.fault.is_none() && tail <= FOOTER_ROWS;
        let first = (rows.len() - tail..rows.len()).find(opens).filter(|_| is_sound)?;
        // Rows of a group that comes last in a sorted table repeat its name, and notes do not repeat.
        if HashSet::from_iter((first..rows.len()).map(first_cell)).len() * 2 <= rows.len() - first {
            return None;
        }
        let ends = memchr_iter(b'\n', lines).take(rows[first].first_line - 1);
        lines.truncate(ends.last().map_or(0, |end| end + 1));
        let count = rows.len() - first;
        let unit = if count == 1 { "line" } else { "lines" };
        Some(format!("skipped {count} {unit} below the table ({})", quoted(first_cell(first))))
    }

    /// Whether a line begins as no data row does.
    fn is_marked(&self, first: &str) -> bool {
        first.contains(&self.marks[..])
            || (!self.has_words && first.starts_with(char::is_alphabetic) && first.contains(' '))
    }

    fn may_be_note(&self, records: &CsvRecords, record: CsvRecord) -> bool {
        let cells = Vec::from_iter(records.cells(record));
        let (first, filled) = (cells[0], cells.iter().filter(|cell| !cell.is_empty()).count());
        let is_known =
            |(cell, values): (&&str, &HashSet<String>)| !cell.is_empty() && values.contains(*cell);
        let is_in_other_dialect = [',', ';', '\t', '|', ' '].into_iter().any(|mark| {
            let parts = || first.split(mark).map(trim);
            parts().count() == self.width
                && (mark != ' ' || parts().filter(|part| is_numeric(part)).count() > 1)
        });
        // A comma splits a note too, but a few more cells after a plain name are data.
        let is_prose = filled == 1
            || (self.is_marked(first)
                && cells.iter().filter(|cell| is_numeric(cell)).count() < 2
                && 2 * filled <= self.width);
        filled == 0
            || (is_word(first)
                && is_prose
                && !is_in_other_dialect
                && !cells.iter().zip(&self.values).any(is_known))
    }
}
