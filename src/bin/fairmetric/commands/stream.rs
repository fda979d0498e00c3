//! Carries a table through a model block by block, in constant memory.

use std::path::{Path, PathBuf};

use fairmetric::{Notices, OutputFile, Table, TableReader};
use serde_json::{Value, json};

use crate::console::Console;
use crate::failure::{Failure, Outcome};
use crate::flags::{Needs, ReadingFlags};
use crate::signals::{OUTPUT_KEPT, Signals};
use crate::table_writer::{OutputColumn, TableWriter};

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
pub struct Sink<'a> {
    console: &'a Console,
    signals: Signals,
    writer: Option<TableWriter>,
    columns: Vec<String>,
    rows: usize,
    warnings: Vec<String>,
    notices: Notices,
}

impl OutputFlags {
    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != Path::new("-"))
    }

    pub fn sink<'a>(&self, inputs: &[&Path], console: &'a Console) -> Outcome<Sink<'a>> {
        // A file is written through a temporary one, which a signal must not leave behind.
        let signals = Signals::default();
        let is_file = self.file().is_some_and(|path| path.is_file() || !path.exists());
        if is_file {
            signals.listen()?;
        }
        self.file().map_or(Ok(()), |path| OutputFile::check(path, inputs))?;
        let is_table = self.file().is_some() || !console.json;
        let writer = is_table
            .then(|| TableWriter::create(self.file().unwrap_or(Path::new("-")), self.exact_text))
            .transpose()?;
        if let Some(writer) = writer.as_ref().filter(|_| is_file) {
            signals.abandon_on_signal(writer.temporary.clone(), *console);
        }
        Ok(Sink {
            console,
            signals,
            writer,
            columns: Vec::new(),
            rows: 0,
            warnings: Vec::new(),
            notices: Notices::default(),
        })
    }
}

impl StreamFlags {
    pub fn stream(
        &self,
        mut sink: Sink<'_>,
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
                    return Err(Failure::usage(format!(
                        "--keep {name} would repeat a column of the output"
                    )));
                }
                let kept = match table.list(name) {
                    Some(lists) => OutputColumn::Lists(lists),
                    None => OutputColumn::Text(table.text(name)?),
                };
                block.columns.insert(place, (name.clone(), kept));
            }
            if table.skipped_rows() > 0 && self.keep.is_empty() {
                sink.warn(
                    "the skipped rows have no output, so it does not line up with the file; \
                     --keep copies an id column",
                );
            }
            sink.write(block, table.rows())?;
        }
        sink.finish(&reader.notices())
    }
}

impl Sink<'_> {
    /// Whether the output is an array, which has no room for text.
    pub fn is_array(&self) -> bool {
        self.writer.as_ref().is_some_and(TableWriter::is_array)
    }

    /// Numbers are then written as `f32`. It fails if the output is not a table.
    pub fn narrow(&mut self) -> Outcome {
        let refusal = || Failure::usage("--float32 with --json needs -o");
        self.writer.as_mut().ok_or_else(refusal)?.is_f32 = true;
        Ok(())
    }

    pub fn warn(&mut self, warning: &str) {
        if self.warnings.iter().all(|known| known != warning) {
            self.console.warnings([warning]);
            self.warnings.push(warning.to_owned());
        }
    }

    pub fn write(&mut self, Block { columns: block, notices }: Block, rows: usize) -> Outcome {
        notices.settled_warnings().iter().for_each(|warning| self.warn(warning));
        self.notices.merge(notices);
        self.columns = block.iter().map(|(name, _)| name.clone()).collect();
        let before = self.rows;
        self.rows += rows;
        if let Some(writer) = &mut self.writer {
            return writer.write(block, rows);
        }
        let cell = |column: &OutputColumn, row: usize| match column {
            OutputColumn::Numbers(values) => json!(values[row]),
            OutputColumn::Integers(values) => json!(values[row]),
            OutputColumn::Text(values) => json!(values[row]),
            OutputColumn::Lists(values) => json!(values.row(row).to_vec()),
        };
        let line = |row: usize| {
            let cells: Value = block.iter().map(|(_, column)| cell(column, row)).collect();
            format!("{}\n{cells}", if before + row == 0 { "{\"data\": [" } else { "," })
        };
        self.console.write((0..rows).map(line).collect::<String>().as_bytes())
    }

    pub fn finish(mut self, read_notices: &[String]) -> Outcome {
        // Ctrl-C also ends whatever pipes rows to us, and that looks like the table's end.
        if self.signals.received() {
            return Err(self.signals.failure(OUTPUT_KEPT));
        }
        self.notices.warnings().iter().for_each(|warning| self.warn(warning));
        let opening = match self.writer {
            Some(_) => "{",
            None if self.rows == 0 => "{\"data\": [], ",
            None => "\n], ",
        };
        let written = self.writer.map(TableWriter::finish).transpose()?.unwrap_or_default();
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
