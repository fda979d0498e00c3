//! Reading a table from a file of any supported format, whole or in blocks.

mod chunks;
mod dialect;
mod input;
mod layout;
mod npy;
mod options;
mod pages;
mod parquet;
mod records;
mod text;

use std::fmt;
use std::io::Read;
use std::path::Path;

use input::Format;
pub(super) use input::Input;
pub(super) use layout::Expect;
pub use options::ReadOptions;

use super::table::{Table, check_rows};
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};

/// A block ends once it has this many rows, or this many cells.
const BLOCK_ROWS: usize = 1 << 15;
const BLOCK_CELLS: usize = 1 << 21;

/// The rows that a block of a table this wide should have.
fn block_rows(columns: usize) -> usize {
    BLOCK_ROWS.min(BLOCK_CELLS / columns.max(1))
}

/// An open file whose columns are known.
trait Source: Send {
    /// Adds some of the next rows to `table`. Returns false, having added none, at the end.
    fn read_more(&mut self, table: &mut Table, notices: &mut Notices) -> Result<bool>;
}

impl Table {
    /// Reads delimited text, Parquet or `.npy`, any of which may be gzipped. The content decides
    /// the format, not the name. `-` is standard input.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        TableReader::open(path, options)?.read_all()
    }

    /// As [`Table::read`], from a stream. `name` stands for it in messages.
    ///
    /// ```
    /// use fairmetric::{ReadOptions, Table};
    ///
    /// let export = "Survey 2024\n\nheight;city\n1,75;Lyon\n1,6;Graz\n";
    /// let table = Table::from_reader(export.as_bytes(), "survey.csv", &ReadOptions::new())?;
    /// assert_eq!(table.column_names(), ["height", "city"]);
    /// assert_eq!(table.text("height")?, ["1.75", "1.6"]);
    /// # Ok::<(), fairmetric::Error>(())
    /// ```
    pub fn from_reader(
        reader: impl Read + Send + 'static,
        name: &str,
        options: &ReadOptions,
    ) -> Result<Self> {
        TableReader::new(Input::stream(reader, name), options, Expect::Table)?.read_all()
    }
}

/// Reads a file as a series of small tables, in constant memory.
///
/// A row reads the same as with [`Table::read`], and errors give its place in the whole file. The
/// series ends after an error.
pub struct TableReader {
    source: Option<Box<dyn Source>>,
    template: Table,
    notices: Notices,
    messages: Vec<String>,
    has_rows: bool,
}

impl TableReader {
    /// Opens a file, as for [`Table::read`], and reads as far as its column names.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        Self::new(Input::open(path.as_ref())?, options, Expect::Table)
    }

    /// What was skipped, renamed or guessed in the part of the file that has been read.
    pub fn notices(&self) -> &[String] {
        &self.messages
    }

    pub(super) fn new(input: Input, options: &ReadOptions, expect: Expect<'_>) -> Result<Self> {
        options.validate()?;
        let mut template = Table::named(input.name());
        let mut notices = Notices::default();
        let source: Box<dyn Source> = match input.identify(options)? {
            Format::Text(text) => Box::new(text::TextSource::open(
                text,
                options,
                expect,
                &mut template,
                &mut notices,
            )?),
            Format::Parquet(file) => {
                Box::new(parquet::ParquetSource::open(file, options, &mut template, &mut notices)?)
            }
            Format::Npy(file) => Box::new(npy::NpySource::open(file, options, &mut template)?),
        };
        template.notices.drain(..).for_each(|notice| notices.push(notice));
        let messages = notices.messages();
        Ok(Self { source: Some(source), template, notices, messages, has_rows: false })
    }

    /// The file's columns, without rows.
    pub(super) fn template(&self) -> &Table {
        &self.template
    }

    fn read_all(mut self) -> Result<Table> {
        let mut table = self.template.emptied();
        while self.read_more(&mut table)? {}
        table.notices = self.notices.messages();
        Ok(table)
    }

    fn read_more(&mut self, table: &mut Table) -> Result<bool> {
        let Some(mut source) = self.source.take() else { return Ok(false) };
        let more = source.read_more(table, &mut self.notices)?;
        check_rows(table.rows()).map_err(|error| error.within(table.name()))?;
        self.has_rows |= table.rows() > 0;
        if !more && !self.has_rows {
            return Err(Error::data("there are column names but no rows").within(table.name()));
        }
        self.source = more.then_some(source);
        Ok(more)
    }
}

impl Iterator for TableReader {
    type Item = Result<Table>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut block = self.template.emptied();
        let mut outcome = Ok(true);
        while matches!(outcome, Ok(true)) && block.rows() < block_rows(block.columns.len()) {
            outcome = self.read_more(&mut block);
        }
        self.messages = self.notices.messages();
        outcome.map(|_| (block.rows() > 0).then_some(block)).transpose()
    }
}

impl fmt::Debug for TableReader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TableReader").field("table", &self.template).finish_non_exhaustive()
    }
}
