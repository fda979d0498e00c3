//! Delimited text, parsed in parallel straight into compact columns.

use std::borrow::Cow;

use rayon::prelude::*;

use super::Source;
use super::chunks::{Chunks, decode};
use super::dialect::{NOTATION_ROWS, Sample, declared_delimiter, guess_delimiter, guess_notations};
use super::input::{Charset, Text};
use super::layout::{Expect, Layout};
use super::options::ReadOptions;
use super::records::{Fault, Field, Records};
use crate::data::column::Column;
use crate::data::spelling::quoted;
use crate::data::table::{Places, Table};
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};

/// A chunk fits the second-level cache, but grows with the columns to repay setting each one up.
const CHUNK_BYTES: usize = 256 << 10;
const CHUNK_BYTES_PER_COLUMN: usize = 1 << 10;
/// The text in flight is at most twice this, plus a chunk or two.
const BATCH_BYTES: usize = 16 << 20;

/// Fields are gathered until there are this many, in at least this many rows.
const TILE_CELLS: usize = 1 << 10;
const TILE_ROWS: usize = 8;

const NOT_UTF8: &str =
    "the text is not UTF-8 and is read as Windows-1252; if that is wrong, set --encoding";

pub(super) struct TextSource {
    chunks: Chunks,
    chunk_bytes: usize,
    parser: Parser,
    /// The next batch, which was read while the last one was parsed.
    ahead: Option<Result<Vec<Vec<u8>>>>,
    progress: Progress,
}

struct Progress {
    lines: usize,
    /// Empty rows since the last data row. They matter only if another one follows.
    last_empty_rows: usize,
}

struct Parser {
    charset: Charset,
    delimiter: u8,
    layout: Layout,
}

/// A parsed chunk.
struct Piece {
    columns: Vec<Column>,
    places: Places,
    lines: usize,
    repeated_headers: usize,
    /// Empty rows before the last data row, and after it.
    inner_empty_rows: usize,
    last_empty_rows: usize,
    is_utf8: bool,
}

impl TextSource {
    /// Reads up to the first data row, and adds the columns to `table`.
    pub fn open(
        text: Text,
        options: &ReadOptions,
        expect: Expect<'_>,
        table: &mut Table,
        notices: &mut Notices,
    ) -> Result<Self> {
        let name = table.name().to_owned();
        let mut chunks = Chunks::new(text.stream, &name);
        chunks.skip_lines(options.skip_rows)?;
        let declared = declared_delimiter(&String::from_utf8_lossy(chunks.head()?));
        chunks.skip_lines(declared.iter().len())?;

        let skipped = chunks.skipped();
        let placed = |fault: Fault| fault.placed(&name, skipped);
        let head = decode(chunks.head()?, text.charset).map_err(placed)?;
        if let Cow::Owned(_) = head {
            notices.push(NOT_UTF8);
        }
        let delimiter = match options.delimiter.map(|delimiter| delimiter as u8).or(declared) {
            Some(delimiter) => delimiter,
            None => guess_delimiter(&head).map_err(placed)?,
        };
        let sample = Sample::new(&head, delimiter, NOTATION_ROWS);
        if sample.rows.is_empty() {
            let after = if options.skip_rows > 0 { " after the lines of --skip-rows" } else { "" };
            let empty = || Error::data(format!("{name} is empty{after}"));
            return Err(sample.fault.map_or_else(empty, placed));
        }
        let layout = Layout::find(&sample, options, expect, skipped, notices).map_err(placed)?;

        let (body, width) = (&sample.rows[layout.rows_above..], layout.names.len());
        let notations = match options.notation() {
            Some(notation) => vec![notation; width],
            None => guess_notations(body, width, delimiter, notices),
        };
        for (name, notation) in layout.names.iter().zip(notations) {
            if let Some(name) = name {
                table.add(name, options.column(name, notation))?;
            }
        }
        table.places.are_lines = true;

        chunks.skip_lines(layout.lines_above)?;
        let chunk_bytes = (width * CHUNK_BYTES_PER_COLUMN).clamp(CHUNK_BYTES, BATCH_BYTES / 2);
        Ok(Self {
            chunk_bytes: options.chunk_bytes.unwrap_or(chunk_bytes),
            parser: Parser { charset: text.charset, delimiter, layout },
            ahead: None,
            progress: Progress { lines: chunks.skipped(), last_empty_rows: 0 },
            chunks,
        })
    }
}

impl Source for TextSource {
    fn read_more(&mut self, table: &mut Table, notices: &mut Notices) -> Result<bool> {
        let Self { chunks, chunk_bytes, parser, ahead, progress } = self;
        let count = (2 * rayon::current_num_threads()).min(BATCH_BYTES / *chunk_bytes).max(1);
        let mut read_batch = || -> Result<Vec<_>> {
            let next = || chunks.next(*chunk_bytes, parser.delimiter).transpose();
            std::iter::from_fn(next).take(count).collect()
        };
        let batch = ahead.take().unwrap_or_else(&mut read_batch)?;
        if batch.is_empty() {
            return Ok(false);
        }
        let parse_batch = || {
            let pieces =
                batch.par_iter().map(|chunk| parser.parse(chunk, &table.columns)).collect();
            append(table, pieces, progress, notices)
        };
        let (next, appended) = rayon::join(read_batch, parse_batch);
        *ahead = Some(next);
        appended.map(|()| true)
    }
}

/// Adds pieces in file order, so that the first fault is the one reported.
fn append(
    table: &mut Table,
    pieces: Vec<Result<Piece, Fault>>,
    Progress { lines, last_empty_rows }: &mut Progress,
    notices: &mut Notices,
) -> Result<()> {
    let mut rows = table.rows();
    for piece in &pieces {
        let piece = piece.as_ref().map_err(|fault| fault.clone().placed(table.name(), *lines))?;
        table.places.append(&piece.places, rows, *lines);
        let added = piece.columns.first().map_or(0, Column::len);
        rows += added;
        *lines += piece.lines;
        if !piece.is_utf8 {
            notices.push(NOT_UTF8);
        }
        let (one, many) =
            ("repeat of the header was skipped", "repeats of the header were skipped");
        notices.count(piece.repeated_headers, one, many);
        let earlier = if added > 0 { std::mem::take(last_empty_rows) } else { 0 };
        *last_empty_rows += piece.last_empty_rows;
        let empty_rows = earlier + piece.inner_empty_rows;
        let (one, many) =
            ("empty row among the data was skipped", "empty rows among the data were skipped");
        notices.count(empty_rows, one, many);
        table.skipped_rows += empty_rows + piece.repeated_headers;
    }
    table.columns.par_iter_mut().enumerate().for_each(|(index, column)| {
        pieces.iter().flatten().for_each(|piece| column.append(&piece.columns[index]));
    });
    Ok(())
}

/// Moves some rows into their columns, a column at a time so that branches are predictable.
fn store(fields: &mut Vec<Field<'_>>, columns: &mut [Column]) {
    let width = columns.len();
    for (index, column) in columns.iter_mut().enumerate() {
        fields.chunks_exact(width).for_each(|row| column.push_text(&row[index].text()));
    }
    fields.clear();
}

impl Parser {
    fn parse(&self, chunk: &[u8], template: &[Column]) -> Result<Piece, Fault> {
        let text = decode(chunk, self.charset)?;
        let mut columns: Vec<_> = template.iter().map(Column::emptied).collect();
        let (mut places, mut rows, mut repeated_headers) = (Places::default(), 0, 0);
        let (mut records, mut fields) = (Records::new(&text, self.delimiter), Vec::new());
        let width = self.layout.names.len();
        let tile_cells = TILE_CELLS.max(TILE_ROWS * columns.len());
        let (mut start, mut inner_empty_rows, mut last_empty_rows) = (0, 0, 0);
        while let Some(line) = records.next(&mut fields)? {
            let row = &fields[start..];
            // In a single column, `""` is how a missing value differs from a blank line.
            let is_blank = row.iter().all(Field::is_empty) && !(width == 1 && row[0].is_quoted);
            if is_blank || self.is_header(row) {
                repeated_headers += usize::from(!is_blank);
                last_empty_rows += usize::from(is_blank);
                fields.truncate(start);
                continue;
            }
            if row.len() != width || columns.len() != width {
                self.keep_named(&mut fields, start).map_err(|error| Fault { line, error })?;
            }
            places.mark(rows, line);
            rows += 1;
            inner_empty_rows += std::mem::take(&mut last_empty_rows);
            if fields.len() >= tile_cells {
                store(&mut fields, &mut columns);
            }
            start = fields.len();
        }
        store(&mut fields, &mut columns);
        let is_utf8 = matches!(text, Cow::Borrowed(_));
        Ok(Piece {
            columns,
            places,
            lines: records.lines(),
            repeated_headers,
            inner_empty_rows,
            last_empty_rows,
            is_utf8,
        })
    }

    #[inline]
    fn is_header(&self, fields: &[Field<'_>]) -> bool {
        let header = &self.layout.header;
        header.len() > 1
            && header.len() == fields.len()
            && header.iter().zip(fields).all(|(name, field)| *name == field.text())
            // A row of numbers may equal numbered names by chance.
            && header.iter().any(|name| name.contains(char::is_alphabetic))
    }

    /// Drops the empty cells that belong to no column from the row at `start`, or refuses its length.
    fn keep_named(&self, tile: &mut Vec<Field<'_>>, start: usize) -> Result<()> {
        let fields = &tile[start..];
        let Layout { names, is_padded, .. } = &self.layout;
        let (found, width) = (fields.len(), names.len());
        if found < width
            || (found > width && !(*is_padded && fields[width..].iter().all(Field::is_empty)))
        {
            let advice = match found > width {
                true => "a cell that holds the delimiter needs quotes",
                false => "complete the row or remove it",
            };
            let cells = if found == 1 { "cell" } else { "cells" };
            return Err(Error::data(format!(
                "the row has {found} {cells}, but the table has {width} columns; {advice}, \
                 or check --delimiter and --skip-rows"
            )));
        }
        let stray = names.iter().zip(fields).position(|(name, f)| name.is_none() && !f.is_empty());
        if let Some(column) = stray {
            let (value, column) = (quoted(&fields[column].text()), column + 1);
            return Err(Error::data(format!("{value} is in column {column}, which has no name")));
        }
        let mut names = names.iter();
        tile.extract_if(start.., |_| names.next().is_none_or(Option::is_none)).for_each(drop);
        Ok(())
    }
}
