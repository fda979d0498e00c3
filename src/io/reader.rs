//! Reading a table from a file of any supported format, whole or in blocks.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::time::Instant;

use super::{ColumnSums, Input, Limit, ReadOptions, RowSource, Table, block_rows, parts};
use crate::diagnostic::{Result, bail};

impl Table {
    /// Reads delimited text, Parquet or `.npy`, any of which may be gzipped. The content decides
    /// the format, not the name. `-` is standard input. A folder of such files, or a pattern like
    /// `data/*.parquet`, is one table, and its folders such as `year=2020` become columns.
    pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let started = Instant::now();
        TableReader::open(path, options)?.read_all(started)
    }

    /// As [`Table::read`], from a stream. `name` stands for it in messages.
    pub fn from_reader(
        reader: impl Read + Send + 'static,
        name: &str,
        options: &ReadOptions,
    ) -> Result<Self> {
        let started = Instant::now();
        TableReader::new(Input::new(reader, name), options)?.read_all(started)
    }
}

/// Reads a file as a series of small tables, in constant memory.
///
/// A row reads the same as with [`Table::read`], and errors give its place in the whole file. The
/// series ends after an error.
pub struct TableReader {
    source: Option<RowSource>,
    /// The file's columns and its notices so far, without rows.
    pub(super) template: Table,
    has_rows: bool,
    totals: ColumnSums,
}

impl TableReader {
    /// Opens a file, as for [`Table::read`], and reads as far as its column names.
    pub fn open(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let (source, template) = parts::open(path.as_ref(), options)?;
        Ok(Self { source: Some(source), template, has_rows: false, totals: ColumnSums::default() })
    }

    /// What was skipped, renamed or guessed in the part of the file that has been read.
    pub fn notices(&self) -> Vec<String> {
        self.template.notices()
    }

    pub(super) fn new(input: Input, options: &ReadOptions) -> Result<Self> {
        let (source, template) = parts::open_file(input, options)?;
        Ok(Self { source: Some(source), template, has_rows: false, totals: ColumnSums::default() })
    }

    fn read_all(mut self, started: Instant) -> Result<Table> {
        let mut table = self.template.clone();
        while self.read_more(&mut table)? {}
        self.totals.refuse(&table).map(|()| Table { reading: started.elapsed(), ..table })
    }

    fn read_more(&mut self, table: &mut Table) -> Result<bool> {
        let Some(mut source) = self.source.take() else { return Ok(false) };
        let more = source(table)?;
        Limit::ROWS.check(table.rows()).map_err(|error| error.within(table.name()))?;
        self.has_rows |= table.rows() > 0;
        if !more && !self.has_rows {
            bail!(Data, (table.name()) ": there are column names but no rows");
        }
        self.source = more.then_some(source);
        Ok(more)
    }
}

impl Iterator for TableReader {
    type Item = Result<Table>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut block, mut outcome) = (self.template.emptied(), Ok(true));
        while matches!(outcome, Ok(true)) && block.rows() < block_rows(block.columns.len()) {
            outcome = self.read_more(&mut block);
        }
        self.template.notices.merge(std::mem::take(&mut block.notices));
        if let Err(error) = self.totals.refuse(&block) {
            (outcome, self.source) = (outcome.and(Err(error)), None);
        } else if block.are_lines {
            self.totals.add(&block);
        }
        outcome.map(|_| (block.rows() > 0).then_some(block)).transpose()
    }
}

impl fmt::Debug for TableReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TableReader({:?})", self.template)
    }
}
