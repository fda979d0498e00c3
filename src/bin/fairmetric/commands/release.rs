//! `fairmetric release`

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;

use fairmetric::ndarray::{Axis, s};
use fairmetric::{
    Encoding, Model, OutputFile, Placement, ReleaseParams, ReleasedCells, ReleasedRows, RunOptions,
    Table,
};
use rayon::prelude::*;

use super::stream::{OutputFlags, SKIPPED_ROWS};
use crate::console::{Console, to_json};
use crate::failure::{Failure, Outcome, bail};
use crate::flags::{Needs, ReadingFlags, columns_in, single_stdin};
use crate::release_summary::describe;
use crate::rescue::is_same_file;
use crate::table_writer::{OutputColumn, TableWriter};

/// Cells that are written at once.
const BLOCK_CELLS: usize = 1 << 20;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// The table: delimited text (gzipped or not), Parquet or .npy, or a folder or quoted pattern of such
    /// parts; `-` is standard input
    data: PathBuf,
    #[command(flatten)]
    params: ReleaseParams,
    /// Take the distance between two rows from this metric
    #[arg(long, value_name = "MODEL")]
    metric: Option<PathBuf>,
    #[command(flatten)]
    output: OutputFlags,
    /// Write a report, as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Seeds the clusters
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    reading: ReadingFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let inputs: Vec<&Path> =
        [&args.data].into_iter().chain(&args.metric).map(PathBuf::as_path).collect();
    args.check_files(&inputs, console)?;
    let (params, needs) = args.params()?;
    let mut sink = args.output.sink(&inputs, console)?;
    let table = args.reading.table(&args.data, &needs)?;
    let (run, bar) =
        console.with_progress(RunOptions::from(args.placement.clone()).seed(args.seed));
    let release = params.run(run).release(&table);
    bar.finish_and_clear();
    let mut release = release.inspect_err(|error| console.announce(error.earlier()))?;
    if table.skipped_rows() > 0 && release.summary.copied.is_empty() {
        release.summary.notices.add_warning(SKIPPED_ROWS);
    }
    console.announce(&release.summary.notices);
    drop(table);

    let started = Instant::now();
    write(&release.rows, sink.writer.as_mut().expect("only --json without -o has none"))?;
    console.notices(sink.commit()?);
    release.summary.add_seconds(started.elapsed().as_secs_f64());
    let summary = &release.summary;
    args.html.iter().try_for_each(|html| OutputFile::save(html, summary.html().as_bytes()))?;
    match args.output.file() {
        Some(file) => console.result(
            || to_json(summary),
            || format!("{}\nSaved {}\n", describe(summary), file.display()),
        ),
        None => {
            console.aside(&describe(summary));
            Ok(())
        }
    }
}

impl Args {
    fn check_files(&self, inputs: &[&Path], console: &Console) -> Outcome {
        single_stdin(inputs)?;
        if console.json && self.output.file().is_none() {
            bail!(usage, "--json needs -o for the table");
        }
        let Some(html) = &self.html else { return Ok(()) };
        let output = self.output.file().unwrap_or(Path::new("-"));
        if is_same_file(html, output) {
            return Err(Failure::usage("--html and -o name the same file"));
        }
        Ok(OutputFile::check(html, inputs)?)
    }

    /// The params, and what they need of the table.
    fn params(&self) -> Outcome<(ReleaseParams, Needs)> {
        let mut params = self.params.clone();
        let encoding =
            (Encoding::new().features(&params.features).categorical(&params.categorical))
                .ignore(&params.ignore);
        let roles = params.sensitive.iter().chain(&params.target).flat_map(columns_in);
        let mut needs = Needs::of(&encoding).text(roles).text(&params.id).text(&params.keep);
        if let Some(path) = &self.metric {
            let metric = Model::load(path)?.into_metric()?;
            needs = needs.text(metric.text_columns()).numbers(metric.columns());
            params = params.metric(metric);
        }
        params.check()?;
        Ok((params, needs.reading_all_named()))
    }
}

fn write(released: &ReleasedRows, writer: &mut TableWriter) -> Outcome {
    let copy = |(name, cells): &(String, ReleasedCells)| match cells {
        ReleasedCells::Copied(table) => copied(table, name, writer.has_types()).map(Some),
        _ => Ok(None),
    };
    let copies = released.columns.iter().map(copy).collect::<Outcome<Vec<_>>>()?;
    let width = |(_, cells): &(String, ReleasedCells)| {
        if let ReleasedCells::Lists(own) = cells { own.ncols() } else { 1 }
    };
    let step = BLOCK_CELLS.div_ceil(released.columns.iter().map(width).sum());
    for (first, clusters) in (0..).step_by(step).zip(released.cluster_of.chunks(step)) {
        let at = Vec::from_iter(clusters.iter().map(|&cluster| cluster as usize));
        let column = |((name, cells), copy): (&(String, ReleasedCells), &Option<OutputColumn>)| {
            let column = match cells {
                ReleasedCells::Numbers(values) => {
                    OutputColumn::Numbers(at.iter().map(|&at| values[at]).collect())
                }
                ReleasedCells::Lists(lists) => OutputColumn::Lists(lists.select(Axis(0), &at)),
                ReleasedCells::Categories { codes, texts, .. } => OutputColumn::Categories(
                    texts.clone(),
                    at.iter().map(|&at| codes[at]).collect(),
                ),
                ReleasedCells::Copied(_) => {
                    part(copy.as_ref().expect("it was copied"), first..first + at.len())
                }
            };
            (name.clone(), column)
        };
        writer.write(released.columns.par_iter().zip(&copies).map(column).collect(), at.len())?;
    }
    Ok(())
}

/// Where the format has types, a column of plain numbers stays one.
fn copied(table: &Table, name: &str, has_types: bool) -> Outcome<OutputColumn> {
    if let Some(lists) = table.list(name) {
        return Ok(OutputColumn::Lists(lists));
    }
    let texts = table.text(name)?;
    let integer = |text: &String| text.parse().ok().filter(|own: &i64| own.to_string() == *text);
    let number = |text: &String| match text.parse::<f64>() {
        _ if text.is_empty() => Some(f64::NAN),
        parsed => parsed
            .ok()
            .filter(|own| own.abs() < 1e15 && own.to_string() == text.trim_end_matches(".0")),
    };
    let integers = || texts.iter().map(integer).collect::<Option<_>>().map(OutputColumn::Integers);
    let numbers = || texts.iter().map(number).collect::<Option<_>>().map(OutputColumn::Numbers);
    let typed = has_types.then(|| integers().or_else(numbers)).flatten();
    Ok(typed.unwrap_or(OutputColumn::Text(texts)))
}

fn part(column: &OutputColumn, rows: Range<usize>) -> OutputColumn {
    match column {
        OutputColumn::Numbers(values) => OutputColumn::Numbers(values[rows].to_vec()),
        OutputColumn::Integers(values) => OutputColumn::Integers(values[rows].to_vec()),
        OutputColumn::Text(values) => OutputColumn::Text(values[rows].to_vec()),
        OutputColumn::Categories(texts, codes) => {
            OutputColumn::Categories(texts.clone(), codes[rows].to_vec())
        }
        OutputColumn::Lists(lists) => OutputColumn::Lists(lists.slice(s![rows, ..]).to_owned()),
    }
}
