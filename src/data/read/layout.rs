//! Finding the header and the first data row among a file's first rows.

use foldhash::{HashMap, HashSet};

use super::dialect::{LAYOUT_ROWS, Row, Sample};
use super::options::ReadOptions;
use super::records::Fault;
use crate::data::header::{ROW_LABELS, numbered};
use crate::data::number::{Notation, Value, is_numeric};
use crate::data::spelling::{fold, fold_name, is_missing, listed, quoted};
use crate::data::triplets::role_of;
use crate::diagnostic::Error;
use crate::diagnostic::Notices;

/// What kind of file is being read.
#[derive(Clone, Copy)]
pub(in crate::data) enum Expect<'a> {
    /// It has a header unless the options say otherwise.
    Table,
    /// It may have a header, and does if its first row holds these names.
    Triplets(&'a [String]),
}

pub(super) struct Layout {
    /// The name of each cell of a row. A column with no name and no values has `None`.
    pub names: Vec<Option<String>>,
    /// The header's cells, to recognise it again where files were joined.
    pub header: Vec<String>,
    /// Whether rows may go on with empty cells.
    pub is_padded: bool,
    /// The rows of the sample and the lines of the file that come before the data.
    pub rows_above: usize,
    pub lines_above: usize,
}

/// The rows of a sample and the columns that they fill.
struct Grid<'a> {
    rows: &'a [Row<'a>],
    width: usize,
    used: Vec<usize>,
}

impl Layout {
    /// `sample` has at least one row. `skipped` lines of the file came before it.
    pub fn find(
        sample: &Sample<'_>,
        options: &ReadOptions,
        expect: Expect<'_>,
        skipped: usize,
        notices: &mut Notices,
    ) -> Result<Self, Fault> {
        let grid = Grid::new(sample);
        let is_headless = options.no_header || !options.columns.is_empty();
        let mut first = if is_headless { grid.first_data_row() } else { grid.header_row() };
        let has_header = match expect {
            _ if is_headless => same_names(&grid.rows[first], &options.columns),
            Expect::Triplets(names) => grid.is_triplet_header(first, names, notices),
            Expect::Table if grid.is_data(first) => return Err(grid.no_header(first)),
            Expect::Table => true,
        };
        if !has_header {
            first = first.min(grid.first_data_row());
        }
        let (top, row) = (&grid.rows[0], &grid.rows[first]);
        if first > 0 {
            let (from, to) = (skipped + top.first_line, skipped + grid.rows[first - 1].last_line);
            let lines =
                if from == to { format!("line {from}") } else { format!("lines {from} to {to}") };
            let title = top.cells.iter().find(|cell| !cell.is_empty()).map_or("", |cell| cell);
            notices.push(format!("skipped {lines} above the table ({})", quoted(title)));
        }

        let rows_above = first + usize::from(has_header);
        let body = &sample.rows[rows_above..];
        let names = if is_headless || !has_header {
            let given = options.columns.len();
            let width =
                if (grid.extent()..=grid.width).contains(&given) { given } else { grid.extent() };
            let given = options.given_names(width);
            let given = given.map_err(|error| Fault { line: row.first_line, error })?;
            given
                .unwrap_or_else(|| (0..width).map(numbered).collect())
                .into_iter()
                .map(Some)
                .collect()
        } else {
            grid.names(row, body)
        };
        let padded =
            body.iter().filter(|row| row.cells.len() > names.len() && row.extent() <= names.len());
        Ok(Self {
            is_padded: padded.count() * 2 > body.len() || row.cells.len() > names.len(),
            names,
            header: row.cells.iter().filter(|_| has_header).map(|cell| cell.to_string()).collect(),
            rows_above,
            lines_above: if has_header { row.last_line } else { row.first_line - 1 },
        })
    }
}

fn same_names(row: &Row<'_>, names: &[String]) -> bool {
    row.extent() == names.len()
        && row.cells.iter().zip(names).all(|(cell, name)| fold_name(cell) == fold_name(name))
}

fn value(cell: &str) -> Value {
    Value::of(cell, Notation::LikelyPoint)
}

impl<'a> Grid<'a> {
    fn new(sample: &'a Sample<'a>) -> Self {
        let width = sample.usual_width().map_or(1, |(width, _)| width);
        let usual = || sample.rows.iter().filter(|row| row.cells.len() == width);
        let used = (0..width).filter(|&c| usual().any(|row| !row.cell(c).is_empty())).collect();
        Self { rows: &sample.rows[..sample.rows.len().min(LAYOUT_ROWS)], width, used }
    }

    fn extent(&self) -> usize {
        self.used.last().map_or(1, |last| last + 1)
    }

    fn below(&self, row: usize) -> impl Iterator<Item = &Row<'a>> {
        self.rows[row + 1..].iter().filter(|row| row.cells.len() == self.width)
    }

    /// Whether the rows below hold mostly numbers in this column.
    fn is_numeric_below(&self, row: usize, column: usize) -> bool {
        let balance = self.below(row).take(30).map(|row| match value(row.cell(column)) {
            Value::Missing => 0,
            Value::Text => -1,
            _ => 1,
        });
        balance.sum::<i32>() > 0
    }

    /// Whether the row has a word above a column of numbers.
    fn heads_numbers(&self, row: usize) -> bool {
        let is_word = |column| value(self.rows[row].cell(column)) == Value::Text;
        self.used.iter().any(|&column| is_word(column) && self.is_numeric_below(row, column))
    }

    /// The first row that is not a title. Anything that may be a damaged data row is left for the
    /// parser to refuse.
    fn first_data_row(&self) -> usize {
        let is_title = |(index, row): (usize, &Row<'_>)| {
            let is_comment = row.cell(0).starts_with('#') && row.cells.len() != self.width;
            let is_word = value(row.cell(0)) == Value::Text && row.extent() == 1;
            let is_short = row.cells.len() < self.width;
            is_comment || (is_word && self.extent() > 1 && (is_short || self.heads_numbers(index)))
        };
        self.rows.iter().enumerate().position(|row| !is_title(row)).unwrap_or(0)
    }

    /// The row that should hold the names: the first complete one if it is clearly a header, else
    /// the first that is more than half filled.
    fn header_row(&self) -> usize {
        // The first cell is empty above row labels.
        let is_complete = |row: &Row<'_>| {
            row.extent() <= self.width
                && self.used.iter().all(|&c| c == 0 || !row.cell(c).is_empty())
        };
        let complete = self.rows.iter().position(is_complete);
        let clear = complete.filter(|&row| self.heads_numbers(row) && !self.is_data(row));
        let half_filled = self.rows.iter().position(|row| row.filled() * 2 > self.used.len());
        clear.or(half_filled.into_iter().chain(complete).min()).unwrap_or(0)
    }

    /// Whether the row looks like those below it rather than like names.
    fn is_data(&self, index: usize) -> bool {
        let row = &self.rows[index];
        if self.is_default_header(index) {
            return false;
        }
        let is_alone = self.below(index).next().is_none();
        let numbers: Vec<usize> = (0..row.cells.len())
            .filter(|&c| is_numeric(row.cell(c)) && (is_alone || self.is_numeric_below(index, c)))
            .collect();
        if !numbers.is_empty() {
            return !self.are_numbered_names(index, &numbers);
        }
        let recurs = |&&column: &&usize| {
            let name = fold(row.cell(column));
            let mut others = self.below(index).filter(|other| other.cells != row.cells);
            !name.is_empty() && others.any(|other| fold(other.cell(column)) == name)
        };
        !self.heads_numbers(index)
            && self.used.iter().filter(recurs).count() * 2 >= self.used.len().max(1)
    }

    /// Names may be rising whole numbers, such as years, beside a word that heads other numbers.
    fn are_numbered_names(&self, index: usize, columns: &[usize]) -> bool {
        let names = columns.iter().map(|&column| self.rows[index].cell(column).parse::<u64>().ok());
        names.collect::<Option<Vec<_>>>().is_some_and(|names| names.is_sorted_by(|a, b| a < b))
            && self.heads_numbers(index)
    }

    /// Whether the row starts with the names that pandas gives by default, 0, 1, 2, …, and cannot
    /// be data: it leaves room for row labels, or stands above a column without whole numbers.
    fn is_default_header(&self, index: usize) -> bool {
        let row = &self.rows[index];
        let first = usize::from(row.cell(0).is_empty());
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

    fn no_header(&self, index: usize) -> Fault {
        let row = &self.rows[index];
        let cells = listed(row.cells.iter().map(|cell| &**cell));
        let message = format!(
            "this looks like data, not column names ({cells}); pass --no-header, name the columns \
             with --columns a,b,…, or pass --skip-rows if the header is further down"
        );
        Fault { line: row.first_line, error: Error::data(message) }
    }

    fn is_triplet_header(&self, index: usize, names: &[String], notices: &mut Notices) -> bool {
        let row = &self.rows[index];
        let folded: HashSet<String> = row.cells.iter().map(|cell| fold_name(cell)).collect();
        let is_named = !names.is_empty() && names.iter().all(|n| folded.contains(&fold_name(n)));
        if is_named || self.is_default_header(index) {
            return true;
        }
        let mut counts = HashMap::<&str, usize>::default();
        for cell in
            self.below(index).filter(|other| other.cells != row.cells).flat_map(|r| &r.cells)
        {
            *counts.entry(cell).or_default() += 1;
        }
        let names_an_item =
            |cell: &str| !cell.is_empty() && (is_numeric(cell) || counts.contains_key(cell));
        if row.cells.iter().any(|cell| names_an_item(cell)) {
            return self.used.len() > 4 && !self.is_data(index);
        }
        let roles = row.cells.iter().filter(|cell| role_of(cell).is_some()).count();
        if roles >= 2 || self.heads_numbers(index) || row.cell(0).is_empty() {
            return true;
        }
        // Where nearly every item recurs, three that do not are names.
        let singles = counts.values().filter(|&&count| count == 1).count();
        let is_header = singles * 10 < counts.values().sum() || self.used.len() > 4;
        let cells = listed(row.cells.iter().map(|cell| &**cell));
        notices.push(match is_header {
            true => format!("the first row ({cells}) is read as names; if it is a triplet, pass --no-header"),
            false => format!("the first row ({cells}) is read as a triplet; if it is a header, pass --skip-rows 1"),
        });
        is_header
    }

    fn names(&self, header: &Row<'_>, body: &[Row<'_>]) -> Vec<Option<String>> {
        // R's write.table quotes its row labels and gives them no cell in the header.
        let labels: HashSet<&str> = body.iter().map(|row| row.cell(0)).collect();
        let is_from_r = header.cells.len() + 1 == self.extent()
            && labels.len() == body.len()
            && body.iter().all(|row| row.starts_quoted && row.cell(0).parse::<u64>().is_ok());
        let shift = usize::from(is_from_r);
        let width = header.extent().max(self.extent().min(header.cells.len())) + shift;
        let name = |column: usize| match column.checked_sub(shift).map_or("", |c| header.cell(c)) {
            "" if body.iter().all(|row| row.cell(column).is_empty()) => None,
            "" if column == 0 => Some(ROW_LABELS.to_owned()),
            "" => Some(numbered(column)),
            name => Some(name.to_owned()),
        };
        (0..width).map(name).collect()
    }
}
