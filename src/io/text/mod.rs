//! Delimited text, parsed in parallel straight into compact columns.

mod chunks;
mod dialect;
mod footer;
mod heading;
mod quoting;
mod recent;
mod records;

use std::cell::LazyCell;

use encoding_rs::Encoding;
use rayon::prelude::*;

use self::chunks::{Chunks, checked};
use self::dialect::{FirstRows, NOTATION_ROWS, TextRow};
use self::footer::Footer;
use self::heading::{Heading, TopOfFile};
use self::quoting::Syntax;
use self::records::{CsvRecords, Fault};
use super::{Input, ReadOptions, RowSource, Table, trim};
use crate::diagnostic::{Diagnostic, Error, Result, bail, message};

/// The text in flight is at most twice this, plus a chunk or two.
const BATCH_BYTES: usize = 16 << 20;

struct Parser {
    encoding: &'static Encoding,
    syntax: Syntax,
    /// Whether the user has said that quotes are quotes, whatever lies between them.
    trusts_quotes: bool,
    /// Whether each whole line is in quotes, as a spreadsheet saves a file that it did not split.
    is_wrapped: bool,
    heading: Heading,
}

/// Where the reading stands: after so many lines, the last so many of them empty.
#[derive(Default)]
struct Reached {
    lines: usize,
    empty_rows: usize,
}

/// A parsed chunk.
struct Piece {
    table: Table,
    /// The empty rows before its last data row.
    empty_rows: usize,
    end: Reached,
}

/// Reads up to the first data row, and adds the columns to `table`.
pub(super) fn open(
    input: Input,
    encoding: &'static Encoding,
    options: &ReadOptions,
    table: &mut Table,
) -> Result<RowSource> {
    let (name, mut chunks) = (input.name.clone(), Chunks::new(input));
    chunks.skip_lines(options.skip_rows)?;
    let declared = dialect::declared_delimiter(&String::from_utf8_lossy(chunks.head()?));
    chunks.skip_lines(declared.iter().len())?;
    let (skipped, notices) = (chunks.skipped, &mut table.notices);
    let placed = |fault: Fault| fault.placed(&name, skipped);
    let head = checked(chunks.head()?, encoding).map_err(placed)?;
    let line_of = |word| head.lines().position(|line| line.to_lowercase().starts_with(word));
    if let Some(data) = line_of("@attribute").and_then(|_| line_of("@data")) {
        bail!(Data, "{name} is an ARFF file; save the table as CSV, or read its rows with "
            [skip_rows = skipped + data + 1] " and " [columns]);
    }
    let given = options.delimiter.map(|delimiter| delimiter as u8).or(declared);
    let delimiter =
        given.map_or_else(|| dialect::guess_delimiter(head, options), Ok).map_err(placed)?;
    let syntax = Syntax::new(delimiter, options);
    let mut sample = FirstRows::new(head, syntax, NOTATION_ROWS);
    let is_one_cell =
        |row: &TextRow| row.cells.len() == 1 && row.cell(0).contains(delimiter as char);
    let is_wrapped = options.delimiter.is_some() && sample.rows.iter().all(is_one_cell);
    if is_wrapped {
        sample = FirstRows::new(&unwrapped(head), syntax, NOTATION_ROWS);
    }
    match (sample.rows.len(), sample.fault.take(), options.skip_rows) {
        (0, Some(fault), _) => return Err(placed(fault)),
        (0, _, 0) => bail!(Data, "{name} is empty"),
        (0, ..) => bail!(Data, "{name} is empty after the lines of "[skip_rows]),
        _ => {}
    }
    let heading = TopOfFile::new(&sample, options, skipped).heading(notices).map_err(placed)?;
    let (body, width) = (&sample.rows[heading.rows..], heading.names.len());
    let evidence = if options.decimal.is_some() { &[] } else { body };
    let notations = dialect::guess_notations(evidence, width, delimiter, notices);
    for (name, notation) in heading.names.iter().zip(notations) {
        let Some(name) = name else { continue };
        table.add(name, options.column(name, notation))?;
    }
    table.are_lines = true;
    chunks.skip_lines(heading.lines)?;
    chunks.footer = Footer::new(body, width, syntax).filter(|_| !is_wrapped);

    // A chunk fits the second-level cache, but grows with the columns to repay setting each one up.
    let bytes = options.chunk_bytes.unwrap_or((width << 10).clamp(256 << 10, 8 << 20));
    let parser =
        Parser { encoding, syntax, trusts_quotes: options.quote.is_some(), is_wrapped, heading };
    let (mut progress, mut ahead) = (Reached { lines: chunks.skipped, empty_rows: 0 }, None);
    Ok(Box::new(move |table| {
        let count = (8 * rayon::current_num_threads()).min(BATCH_BYTES / bytes).max(1);
        let mut read =
            || (0..count).map(|_| chunks.next(bytes, syntax)).collect::<Result<Vec<_>>>();
        let batch = ahead.take().unwrap_or_else(&mut read)?;
        let (next, appended) = rayon::join(read, || {
            let pieces = batch.par_iter().map(|chunk| parser.parse(chunk, table)).collect();
            append(table, pieces, &mut progress)
        });
        ahead = Some(next);
        chunks.notice.take().into_iter().for_each(|notice| table.notices.push(notice));
        appended.map(|()| !batch[0].is_empty())
    }))
}

fn unwrapped(text: &str) -> String {
    let inside = |line| trim(line).strip_prefix('"')?.strip_suffix('"');
    text.lines().map(|line| inside(line).unwrap_or(line).replace("\"\"", "\"") + "\n").collect()
}

/// Adds pieces in file order, so that the first fault is the one reported.
fn append(table: &mut Table, pieces: Vec<Result<Piece, Fault>>, at: &mut Reached) -> Result<()> {
    let mut rows = table.rows();
    for piece in &pieces {
        let placed = |fault: &Fault| fault.clone().placed(table.name(), at.lines);
        let Piece { table: piece, empty_rows: inner, end } = piece.as_ref().map_err(placed)?;
        table.places.append(&piece.places, rows, at.lines);
        // Empty rows count only once a data row follows them.
        let empty = inner + if piece.rows() > 0 { std::mem::take(&mut at.empty_rows) } else { 0 };
        (rows, at.lines) = (rows + piece.rows(), at.lines + end.lines);
        at.empty_rows += end.empty_rows;
        table.skipped_rows += empty + piece.skipped_rows;
        table.notices.merge(piece.notices.clone());
        table.notices.count(piece.skipped_rows, "repeat[s] of the header [was|were] skipped");
        table.notices.count(empty, "empty row[s] among the data [was|were] skipped");
    }
    table.columns.par_iter_mut().enumerate().for_each(|(index, column)| {
        pieces.iter().flatten().for_each(|piece| column.append(&piece.table.columns[index]));
    });
    Ok(())
}

impl Parser {
    /// Refuses a record whose `lines` are rows that two stray quotes have joined.
    fn refuse_swallowed(&self, lines: &[&str]) -> Result<()> {
        if !self.trusts_quotes && self.syntax.are_rows(lines, self.heading.names.len()) {
            bail!(Data, "a quoted cell runs from here over " (lines.len()) " lines that look like "
                "whole rows; remove the stray quotes" {", or if quotes are ordinary text in this "
                "file, pass " [quote = "none"] "; if it is truly one cell, pass " [quote = '"']});
        }
        Ok(())
    }

    /// The advice under which a ragged line would have the table's width, or else what to check.
    fn remedy(&self, line: &str) -> Diagnostic {
        let fits = |syntax| {
            let records = CsvRecords::parse(&format!("{line}\n"), syntax);
            records.list.first().is_some_and(|record| record.width == self.heading.names.len())
        };
        let setting = match self.syntax {
            own if fits(Syntax { escape: Some(b'\\'), ..own }) => message!([escape = '\\']),
            own if fits(Syntax { quote: Some(b'\''), ..own }) => message!([quote = '\'']),
            own if fits(Syntax { quote: None, ..own }) => message!([quote = "none"]),
            _ => return message!({", or check " [delimiter] " and " [skip_rows]}),
        };
        message!({"; it fits with " setting})
    }

    fn parse(&self, chunk: &[u8], template: &Table) -> Result<Piece, Fault> {
        let (mut piece, Heading { names, header, .. }) = (template.emptied(), &self.heading);
        let text = checked(chunk, self.encoding)?;
        let inside = self.is_wrapped.then(|| unwrapped(text));
        let text = inside.as_deref().unwrap_or(text);
        let raw_lines = LazyCell::new(|| Vec::from_iter(text.split_terminator('\n')));
        let named: Vec<usize> = (0..names.len()).filter(|&at| names[at].is_some()).collect();
        // A row of numbers may equal numbered names by chance.
        let may_repeat = header.len() > 1 && header.concat().contains(char::is_alphabetic);
        let (mut rows, mut inner, mut end) = (Vec::new(), 0, Reached::default());
        let records = CsvRecords::parse(text, self.syntax);
        for &at in &records.list {
            end.empty_rows += at.first_line - std::mem::replace(&mut end.lines, at.last_line) - 1;
            // In a single column, `""` is how a missing value differs from a blank line.
            let is_value = names.len() == 1 && at.starts_quoted;
            if !is_value && records.cells(at).all(str::is_empty) {
                end.empty_rows += 1;
            } else if may_repeat && records.cells(at).eq(header) {
                piece.skipped_rows += 1;
            } else {
                let own_lines = || &raw_lines[at.first_line - 1..at.last_line];
                let placed = |error: Error| Fault(at.first_line, error);
                if at.last_line > at.first_line {
                    self.refuse_swallowed(own_lines()).map_err(placed)?;
                }
                if at.width != names.len() || named.len() != names.len() {
                    let remedy = || self.remedy(own_lines()[0]);
                    self.heading.check(&records, at, remedy).map_err(placed)?;
                }
                piece.places.mark(rows.len(), at.first_line);
                rows.push(at.first_cell);
                inner += std::mem::take(&mut end.empty_rows);
            }
        }
        recent::store(&records, &rows, &named, &mut piece.columns);
        records.fault.map_or(Ok(()), Err)?;
        end.empty_rows += records.lines - end.lines;
        end.lines = records.lines;
        Ok(Piece { table: piece, empty_rows: inner, end })
    }
}
