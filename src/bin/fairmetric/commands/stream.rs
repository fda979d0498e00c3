//! Carries a table through a model block by block, in constant memory.

use std::path::{Path, PathBuf};

use fairmetric::{Notices, OutputFile, Table, TableReader};
use serde_json::{Value, json};

use crate::console::Console;
use crate::failure::{Outcome, bail};
use crate::flags::{Needs, ReadingFlags};
use crate::signals::{OUTPUT_KEPT, Signals};
use crate::table_writer::{OutputColumn, TableWriter};

pub const SKIPPED_ROWS: &str = "the skipped rows have no output, so it does not line up with the file; \
    --keep copies an id column";

/// What a model made of some rows.
pub struct Block {
    pub columns: Vec<(String, OutputColumn)>,
    pub notices: Notices,
}

#[derive(clap::Args)]
pub struct OutputFlags {
    /// Where to write: CSV, or by its ending .tsv, .csv.gz, .parquet or .npy [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write text exactly, even where a spreadsheet would run it as a formula
    #[arg(long)]
    exact_text: bool,
}

#[derive(clap::Args)]
pub struct StreamFlags {
    #[command(flatten)]
    pub output: OutputFlags,
    /// Copy these columns, such as an id, to the output
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub keep: Vec<String>,
    #[command(flatten)]
    pub reading: ReadingFlags,
}

/// Rows on their way out: to a table, or under `--json` without `-o` into the JSON object.
#[derive(Default)]
pub struct Sink {
    pub console: Console,
    signals: Signals,
    pub writer: Option<TableWriter>,
    columns: Vec<String>,
    rows: usize,
    warnings: Vec<String>,
    notices: Notices,
}

impl OutputFlags {
    /// `None` for standard output.
    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != Path::new("-"))
    }

    pub fn sink(&self, inputs: &[&Path], console: &Console) -> Outcome<Sink> {
        // A file is written through a temporary one, which a signal must not leave behind.
        let signals = Signals::default();
        let (file, stdout) = (self.file(), Path::new("-"));
        let is_file = file.is_some_and(|path| path.is_file() || !path.exists());
        if is_file {
            signals.listen()?;
        }
        file.map_or(Ok(()), |path| OutputFile::check(path, inputs))?;
        let path = file.or((!console.json).then_some(stdout));
        let writer = path.map(|path| TableWriter::create(path, self.exact_text)).transpose()?;
        if let Some(writer) = writer.as_ref().filter(|_| is_file) {
            signals.abandon_on_signal(writer.temporary.clone(), *console);
        }
        Ok(Sink { console: *console, signals, writer, ..Sink::default() })
    }
}

impl StreamFlags {
    pub fn stream(
        &self,
        mut sink: Sink,
        data: &Path,
        needs: Needs,
        apply: impl Fn(&Table) -> Outcome<Block>,
    ) -> Outcome {
        let mut reader = TableReader::open(data, &self.reading.options(&needs.text(&self.keep)))?;
        for table in reader.by_ref() {
            let table = table?;
            let mut block = apply(&table)?;
            for (place, name) in self.keep.iter().enumerate() {
                if block.columns.iter().any(|(taken, _)| taken == name) {
                    bail!(usage, "--keep {name} would repeat a column of the output");
                }
                let kept = match table.list(name) {
                    Some(lists) => OutputColumn::Lists(lists),
                    None => OutputColumn::Text(table.text(name)?),
                };
                block.columns.insert(place, (name.clone(), kept));
            }
            if table.skipped_rows() > 0 && self.keep.is_empty() {
                sink.warn(SKIPPED_ROWS);
            }
            sink.write(block, table.rows())?;
        }
        sink.finish(&reader.notices())
    }
}

impl Sink {
    pub fn warn(&mut self, warning: &str) {
        if self.warnings.iter().all(|known| known != warning) {
            self.console.warnings([warning]);
            self.warnings.push(warning.to_owned());
        }
    }

    pub fn write(&mut self, block: Block, rows: usize) -> Outcome {
        let Block { columns, notices } = block;
        notices.settled_warnings().iter().for_each(|warning| self.warn(warning));
        self.notices.merge(notices);
        self.columns = columns.iter().map(|(name, _)| name.clone()).collect();
        let before = self.rows;
        self.rows += rows;
        if let Some(writer) = &mut self.writer {
            return writer.write(columns, rows);
        }
        let cell = |column: &OutputColumn, row: usize| match column {
            OutputColumn::Numbers(values) => json!(values[row]),
            OutputColumn::Integers(values) => json!(values[row]),
            OutputColumn::Text(values) => json!(values[row]),
            OutputColumn::Categories(texts, codes) => json!(texts[codes[row] as usize]),
            OutputColumn::Lists(values) => json!(values.row(row).to_vec()),
        };
        let line = |row: usize| {
            let cells: Value = columns.iter().map(|(_, column)| cell(column, row)).collect();
            format!("{}\n{cells}", if before + row == 0 { "{\"data\": [" } else { "," })
        };
        self.console.write((0..rows).map(line).collect::<String>().as_bytes())
    }

    /// Puts any table in its place, and returns notices about it.
    pub fn commit(&mut self) -> Outcome<Vec<String>> {
        // Ctrl-C also ends whatever pipes rows to us, and that looks like the table's end.
        if self.signals.received() {
            return Err(self.signals.failure(OUTPUT_KEPT));
        }
        Ok(self.writer.take().map(TableWriter::finish).transpose()?.unwrap_or_default())
    }

    pub fn finish(mut self, read_notices: &[String]) -> Outcome {
        let opening = match self.writer {
            Some(_) => "{",
            None if self.rows == 0 => "{\"data\": [], ",
            None => "\n], ",
        };
        let written = self.commit()?;
        self.notices.warnings().iter().for_each(|warning| self.warn(warning));
        let notices = [read_notices, &self.notices.messages(), &written].concat();
        self.console.notices(&notices);
        if !self.console.json {
            return Ok(());
        }
        let (columns, rows) = (json!(self.columns), self.rows);
        let (warnings, notices) = (json!(self.warnings), json!(notices));
        let rest = format!(
            "{opening}\"columns\": {columns}, \"rows\": {rows}, \"warnings\": {warnings}, \
             \"notices\": {notices}}}\n"
        );
        self.console.write(rest.as_bytes())
    }
}
