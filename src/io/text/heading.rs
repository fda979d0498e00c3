//! Finding the header and the first data row among a file's first rows.

use foldhash::{HashMap, HashSet};

use super::dialect::{FirstRows, HEADING_ROWS, TextRow};
use super::records::{CsvRecord, CsvRecords, Fault};
use crate::diagnostic::{Diagnostic, Notices, Result, bail, error, message};
use crate::io::{
    ROW_LABELS, ReadOptions, fold, fold_name, heads_judgements, is_missing, is_numeric, is_word,
    listed, numbered, place_in_triplet, quoted, says_similar,
};

const MOST_DESCRIPTIONS: usize = 5;

/// What stands above a file's data.
pub(super) struct Heading {
    /// The name of each cell of a row. A column with no name and no values has `None`.
    pub names: Vec<Option<String>>,
    /// The header's cells, to recognise it again where files were joined.
    pub header: Vec<String>,
    /// Whether rows may go on with empty cells.
    pub is_padded: bool,
    /// The rows of the sample and the lines of the file that come before the data.
    pub rows: usize,
    pub lines: usize,
}

/// The rows of a sample and the columns that they fill.
pub(super) struct TopOfFile<'a> {
    sample: &'a [TextRow],
    /// Those among which the header is looked for.
    rows: &'a [TextRow],
    width: usize,
    used: Vec<usize>,
    options: &'a ReadOptions,
    skipped: usize,
}

impl Heading {
    /// Refuses a row of another length than the table, or with a value where no column is. `remedy` gives
    /// the advice on a wrong length.
    pub fn check(
        &self,
        records: &CsvRecords,
        record: CsvRecord,
        remedy: impl Fn() -> Diagnostic,
    ) -> Result<()> {
        let (found, width, cells) = (record.width, self.names.len(), || records.cells(record));
        let is_padding = self.is_padded && cells().skip(width).all(str::is_empty);
        let mut named = self.names.iter().zip(cells()).zip(1..);
        let advice = match named.find(|((name, cell), _)| name.is_none() && !cell.is_empty()) {
            _ if found < width => "complete the row or remove it",
            _ if found > width && !is_padding => "a cell that holds the delimiter needs quotes",
            Some(((_, v), at)) => bail!(Data, (quoted(v)) " is in column {at}, which has no name"),
            None => return Ok(()),
        };
        let remedy = remedy();
        bail!(Data, "the row has {found} cell" (if found == 1 { "" } else { "s" }) ", but the "
            "table has {width} columns; {advice}" remedy)
    }
}

impl<'a> TopOfFile<'a> {
    /// `sample` has at least one row. `skipped` lines of the file came before it.
    pub fn new(sample: &'a FirstRows, options: &'a ReadOptions, skipped: usize) -> Self {
        let (rows, width) = (&sample.rows[..sample.rows.len().min(HEADING_ROWS)], sample.width());
        let usual = || sample.rows.iter().filter(|row| row.cells.len() == width);
        let used = (0..width).filter(|&c| usual().any(|row| !row.cell(c).is_empty())).collect();
        Self { sample: &sample.rows, rows, width, used, options, skipped }
    }

    pub fn heading(&self, notices: &mut Notices) -> Result<Heading, Fault> {
        let (rows, given) = (self.rows, &self.options.columns);
        let is_headless = self.options.no_header || !given.is_empty();
        let first = if is_headless { self.first_data_row() } else { self.header_row() };
        let top = rows[first].cells[..rows[first].reach()].iter().map(|cell| fold_name(cell));
        let has_header = match &self.options.answers {
            _ if is_headless => top.eq(given.iter().map(|name| fold_name(name))),
            Some(names) if self.options.are_judgements => {
                self.is_judgement_header(first, names, notices)
            }
            Some(names) => self.is_triplet_header(first, names, notices),
            None if self.is_data(first) => {
                let error = error!(Data, "this looks like data, not column names ("
                    (listed(&rows[first].cells)) "); pass " [no_header] ", name the columns "
                    "with " [columns = "a,b,c"] ", or pass " [skip_rows] " if the header is "
                    "further down");
                return Err(Fault(rows[first].at.first_line, error));
            }
            None => true,
        };
        let first = if has_header { first } else { first.min(self.first_data_row()) };
        if let [top, ..] = &rows[..first] {
            let from = self.skipped + top.at.first_line;
            let to = self.skipped + rows[first - 1].at.last_line;
            let lines = if from == to { format!(" {from}") } else { format!("s {from} to {to}") };
            let title = top.cells.iter().find(|cell| !cell.is_empty()).map_or("", |cell| cell);
            notices.push(format!("skipped line{lines} above the table ({})", quoted(title)));
        }

        let (row, mut above) = (&rows[first], first + usize::from(has_header));
        if has_header {
            above += self.rows_below_header(first, notices)?;
        }
        let body = &self.sample[above..];
        let names: Vec<_> = if is_headless || !has_header {
            let fits = (self.reach()..=self.width).contains(&given.len());
            let own = (0..if fits { given.len() } else { self.reach() }).map(numbered);
            let names = self.options.names(own).map_err(|error| Fault(row.at.first_line, error))?;
            names.into_iter().map(Some).collect()
        } else {
            self.names(row, body)
        };
        let is_long = |row: &TextRow| row.cells.len() > names.len();
        let padded = body.iter().filter(|row| is_long(row) && row.reach() <= names.len());
        let is_padded = padded.count() * 2 > body.len() || is_long(row);
        let header = if has_header { row.cells.clone() } else { Vec::new() };
        let lines =
            if has_header { self.sample[above - 1].at.last_line } else { row.at.first_line - 1 };
        Ok(Heading { names, header, is_padded, rows: above, lines })
    }

    /// How many rows to pass over below the header. Rows that cannot be data must be asked for, since one
    /// of them may be the header that was meant.
    fn rows_below_header(&self, index: usize, notices: &mut Notices) -> Result<usize, Fault> {
        let (header, body) = (&self.sample[index], &self.sample[index + 1..]);
        let found = count_descriptions(header, body);
        let count = self.options.skip_after_header.unwrap_or(0);
        if self.options.skip_after_header.is_none() && found > 0 {
            let line = body[0].at.first_line;
            let cells = body[0].cells.iter().filter(|cell| !cell.is_empty());
            let rows = if found == 1 { "it".into() } else { format!("the first {found} rows") };
            let above = self.skipped + line - 1;
            let take = message!({ "; if it is the true header, take it with "[skip_rows = above] });
            let as_header = if found == 1 { take } else { "".into() };
            let error = error!(Data, "this row seems to describe the columns (" (listed(cells))
                "); remove {rows}" {", or pass " [skip_after_header = found]
                "; if it is data, pass " [skip_after_header = 0]} as_header);
            return Err(Fault(line, error));
        } else if count > body.len() {
            let error = error!(Data, [skip_after_header] " can pass over at most " (body.len()) " rows here");
            return Err(Fault(header.at.first_line, error));
        } else if found < count && body[count - 1].cells.iter().any(|cell| is_numeric(cell)) {
            notices.push(message!([skip_after_header] " passed over a row that looks like data: "
                (listed(&body[count - 1].cells))));
        }
        Ok(count)
    }

    fn reach(&self) -> usize {
        self.used.last().map_or(1, |last| last + 1)
    }

    fn below(&self, row: usize) -> impl Iterator<Item = &TextRow> {
        self.rows[row + 1..].iter().filter(|row| row.cells.len() == self.width)
    }

    /// The cells below a row, except in repeats of it.
    fn others(&self, row: usize) -> impl Iterator<Item = &TextRow> {
        self.below(row).filter(move |other| other.cells != self.rows[row].cells)
    }

    /// Whether the rows below hold mostly numbers in this column.
    fn is_numeric_below(&self, row: usize, column: usize) -> bool {
        let vote = |cell| i32::from(is_numeric(cell)) - i32::from(is_word(cell));
        self.below(row).take(30).map(|row| vote(row.cell(column))).sum::<i32>() > 0
    }

    /// Whether the row has a word above a column of numbers.
    fn heads_numbers(&self, row: usize) -> bool {
        self.used.iter().any(|&c| is_word(self.rows[row].cell(c)) && self.is_numeric_below(row, c))
    }

    /// The first row that is not a title. Anything that may be a damaged data row is left for the
    /// parser to refuse.
    fn first_data_row(&self) -> usize {
        let is_title = |(index, row): (usize, &TextRow)| {
            let is_comment = row.cell(0).starts_with('#') && row.cells.len() != self.width;
            let is_lone_word = is_word(row.cell(0)) && row.reach() == 1 && self.reach() > 1;
            let is_short = row.cells.len() < self.width;
            is_comment || (is_lone_word && (is_short || self.heads_numbers(index)))
        };
        self.rows.iter().enumerate().position(|row| !is_title(row)).unwrap_or(0)
    }

    /// The row that should hold the names: the first complete one if it is clearly a header, else
    /// the first that is more than half filled.
    fn header_row(&self) -> usize {
        // The first cell is empty above row labels.
        let is_filled =
            |row: &TextRow| self.used.iter().all(|&c| c == 0 || !row.cell(c).is_empty());
        let complete = self.rows.iter().position(|row| row.reach() <= self.width && is_filled(row));
        let clear = complete.filter(|&row| self.heads_numbers(row) && !self.is_data(row));
        let half_filled = self.rows.iter().position(|row| row.filled() * 2 > self.used.len());
        clear.or(half_filled.into_iter().chain(complete).min()).unwrap_or(0)
    }

    /// Whether the row looks like those below it rather than like names.
    fn is_data(&self, index: usize) -> bool {
        let (row, is_alone) = (&self.rows[index], self.below(index).next().is_none());
        let has_numbers = |column| is_alone || self.is_numeric_below(index, column);
        let numbers = (0..row.cells.len()).filter(|&c| is_numeric(row.cell(c)) && has_numbers(c));
        let whole: Option<Vec<u64>> = numbers.map(|column| row.cell(column).parse().ok()).collect();
        let recurs = |&&column: &&usize| {
            let name = fold(row.cell(column));
            !name.is_empty() && self.others(index).any(|other| fold(other.cell(column)) == name)
        };
        let half_recur = || self.used.iter().filter(recurs).count() * 2 >= self.used.len().max(1);
        match whole.as_deref() {
            _ if self.is_default_header(index) => false,
            Some([]) => !self.heads_numbers(index) && half_recur(),
            // Names may be rising whole numbers, such as years, beside a word that heads numbers.
            Some(whole) => !(whole.is_sorted_by(|a, b| a < b) && self.heads_numbers(index)),
            None => true,
        }
    }

    /// Whether the row starts with the names that pandas gives by default, 0, 1, 2, …, and cannot
    /// be data: it leaves room for row labels, or stands above a column without whole numbers.
    fn is_default_header(&self, index: usize) -> bool {
        let (row, first) = (&self.rows[index], usize::from(self.rows[index].cell(0).is_empty()));
        let counts_up = |&column: &usize| row.cell(column) == (column - first).to_string();
        let end = first + (first..row.cells.len()).take_while(counts_up).count();
        let is_not_whole = |column: usize| {
            let cells = || self.below(index).map(|row| row.cell(column));
            cells().any(|cell| !is_missing(cell)) && cells().all(|c| c.parse::<i64>().is_err())
        };
        end - first > 1 + first
            && !row.cells[end..].iter().any(|cell| is_numeric(cell))
            && (first == 1 || (first..end).any(is_not_whole))
    }

    /// Most queries and documents come once, so only a name or a word above numbers shows a header. `names`
    /// are the columns that the user chose, if any.
    fn is_judgement_header(&self, index: usize, names: &[String], notices: &mut Notices) -> bool {
        let cells = &self.rows[index].cells;
        let is_name = |cell: &String| {
            heads_judgements(cell) || names.iter().any(|name| fold_name(name) == fold_name(cell))
        };
        let is_header = cells.iter().any(is_name)
            || cells[0].is_empty()
            || self.heads_numbers(index)
            || self.is_default_header(index);
        if !is_header && cells.iter().zip(0..).all(|(cell, at)| cell.parse() == Ok(at)) {
            notices.push(format!(
                "the first row ({}) is read as a pair; if it is pandas' default header, remove it",
                listed(cells)
            ));
        }
        is_header
    }

    /// `names` are the columns that the user chose, if any.
    fn is_triplet_header(&self, index: usize, names: &[String], notices: &mut Notices) -> bool {
        let (cells, is_wide) = (&self.rows[index].cells, self.used.len() > 4);
        let is_here = |name: &String| cells.iter().any(|cell| fold_name(cell) == fold_name(name));
        let mut counts = HashMap::<&str, usize>::default();
        // A verdict may repeat a name without being an item: `left` under `chosen`, or `same`.
        let holds_verdicts = |&column: &usize| {
            let below = Vec::from_iter(self.others(index).map(|row| row.cell(column)));
            let is_name = |cell: &&&str| is_word(cell) && cells.iter().any(|name| name == *cell);
            let names_columns = self.used.len() > 3
                && !below.contains(&self.rows[index].cell(column))
                && 4 * below.iter().filter(is_name).count() > below.len();
            names_columns
                || below.iter().all(|cell| says_similar(cell).is_some() || is_missing(cell))
        };
        for column in (0..self.width).filter(|column| !holds_verdicts(column)) {
            let below = self.others(index).map(|row| row.cell(column));
            below.for_each(|cell| *counts.entry(cell).or_default() += 1);
        }
        let is_item = |cell: &str| is_numeric(cell) || counts.contains_key(cell);
        let customary = cells.iter().filter_map(|cell| place_in_triplet(cell)).count();
        if (!names.is_empty() && names.iter().all(is_here)) || self.is_default_header(index) {
            return true;
        } else if cells.iter().any(|cell| !cell.is_empty() && is_item(cell)) {
            let recurring = cells.iter().filter(|cell| counts.contains_key(cell.as_str())).count();
            return is_wide && !self.is_data(index) && 2 * recurring <= cells.len();
        } else if customary >= 2 || self.heads_numbers(index) || cells[0].is_empty() {
            return true;
        }
        // Where nearly every item recurs, three that do not are names.
        let singles = counts.values().filter(|&&count| count == 1).count();
        let (is_header, cells) = (singles * 10 < counts.values().sum() || is_wide, listed(cells));
        let reading = match is_header {
            true => message!("names; if it is a triplet, pass "[no_header]),
            false => message!("a triplet; if it is a header, pass "[skip_rows = 1]),
        };
        notices.push(message!("the first row ({cells}) is read as " reading));
        is_header
    }

    fn names(&self, header: &TextRow, body: &[TextRow]) -> Vec<Option<String>> {
        // R's write.table quotes its row labels and gives them no cell in the header.
        let labels: HashSet<&str> = body.iter().map(|row| row.cell(0)).collect();
        let is_labelled =
            |row: &TextRow| row.at.starts_quoted && row.cell(0).parse::<u64>().is_ok();
        let is_short = header.cells.len() + 1 == self.reach();
        let shift =
            usize::from(is_short && labels.len() == body.len() && body.iter().all(is_labelled));
        let name = |column: usize| match column.checked_sub(shift).map_or("", |c| header.cell(c)) {
            "" if body.iter().all(|row| row.cell(column).is_empty()) => None,
            "" if column == 0 => Some(ROW_LABELS.to_owned()),
            "" => Some(numbered(column)),
            name => Some(name.to_owned()),
        };
        (0..header.reach().max(self.reach().min(header.cells.len())) + shift).map(name).collect()
    }
}

/// How many of the first rows describe the columns, as survey tools write them. Each has words that its
/// columns never have again, above columns of numbers or of a few categories.
fn count_descriptions(header: &TextRow, body: &[TextRow]) -> usize {
    let top = MOST_DESCRIPTIONS.min(body.len().div_ceil(2));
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
        let has_letters = |cell: &str| is_word(cell) && cell.contains(char::is_alphabetic);
        let words = || filled().filter(|&column| has_letters(row.cell(column)));
        // A question may be called `2020`.
        if row.cells == header.cells
            || row.cells.len() != header.cells.len()
            || 3 * words().count() < 2 * filled().count()
            || !filled().all(is_new)
        {
            return false;
        }
        // One word, such as `Withheld`, is more likely a code for a missing value.
        let telling = words().filter(|&column| weight(column) > 0).map(|column| row.cell(column));
        let is_all_words = words().count() == row.cells.len();
        HashSet::from_iter(telling).len() > 1
            || (is_all_words && words().map(weight).sum::<usize>() > 1)
    };
    body[..top].iter().take_while(describes).count()
}
