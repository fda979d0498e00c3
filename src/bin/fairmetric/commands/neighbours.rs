//! `fairmetric neighbours`

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fairmetric::{MetricModel, Model, Placement, RetrievalModel, RunOptions, Table};

use super::stream::{Block, OutputFlags};
use crate::console::Console;
use crate::failure::{Failure, Outcome, bail};
use crate::flags::{Needs, ReadingFlags, failure_beside, single_stdin};
use crate::table_writer::OutputColumn;

/// Lines that are written at once.
const BLOCK: usize = 1 << 16;

#[derive(clap::Args)]
pub struct Args {
    /// A metric
    model: PathBuf,
    /// The rows to search; leave it out for a metric that was fitted without a table
    data: Option<PathBuf>,
    /// The rows to find neighbours for, or without DATA a list of items [default: each of its own]
    #[arg(long, value_name = "FILE")]
    queries: Option<PathBuf>,
    /// How many neighbours to find for each
    #[arg(short = 'k', long, value_name = "N", default_value_t = 10)]
    neighbours: usize,
    /// Name rows by this column [default: as the metric's own answers did, else by number from 0]
    #[arg(long, value_name = "COL", requires = "data")]
    id: Option<String>,
    /// Name the queries by this column [default: as the metric's own judgements did, else as the rows]
    #[arg(long, value_name = "COL", requires = "data", requires = "queries")]
    query_id: Option<String>,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    reading: ReadingFlags,
}

enum Metric {
    Rows(Box<MetricModel>),
    Retrieval(Box<RetrievalModel>),
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let files = [&args.model].into_iter().chain(&args.data).chain(&args.queries);
    let inputs: Vec<&Path> = files.map(PathBuf::as_path).collect();
    single_stdin(&inputs)?;
    let model = match Model::load(&args.model)? {
        Model::Retrieval(model) => Metric::Retrieval(model.into()),
        other => Metric::Rows(other.into_metric()?.into()),
    };
    let (needs, base, items) = match &model {
        Metric::Rows(own) => {
            (Needs::default().with_metric(own).text(own.id()), own.index_base(), own.items())
        }
        Metric::Retrieval(own) => (Needs::of_retrieval(own), own.index_base(), None),
    };
    let mut sink = args.output.sink(&inputs, console)?;
    let needs = needs.text(&args.id).text(&args.query_id);
    let read = |path: &PathBuf| args.reading.table(path, &needs);
    let table = args.data.as_ref().map(read).transpose()?;
    let queries = args.queries.as_ref().filter(|_| table.is_some()).map(read).transpose()?;
    let (own_id, own_query_id) = match &model {
        Metric::Rows(own) => (own.id(), None),
        Metric::Retrieval(own) => (
            table.as_ref().and_then(|table| own.document_id_in(table)),
            queries.as_ref().and_then(|queries| own.query_id_in(queries)),
        ),
    };
    let id = args.id.as_deref().or(own_id);
    let names = match (&table, id) {
        (Some(table), Some(id)) if args.id.is_some() => Some(table.text(id)?),
        (Some(table), _) => id.and_then(|id| table.text(id).ok()),
        (None, _) => items.map(<[String]>::to_vec),
    };
    // New rows may have no id yet.
    let query_names = match (&queries, &args.query_id) {
        (Some(queries), Some(id)) => Some(queries.text(id)?),
        (Some(queries), None) => {
            own_query_id.into_iter().chain(id).find_map(|id| queries.text(id).ok())
        }
        (None, _) => names.clone(),
    };
    let listed = match (&args.queries, items) {
        (Some(path), Some(items)) => Some(listed_items(path, items, &args.reading)?),
        _ => None,
    };
    for (table, names) in [(&table, &names), (&queries, &query_names)] {
        if names.is_none() && table.as_ref().is_some_and(|table| table.skipped_rows() > 0) {
            sink.warn(
                "the row numbers do not count the rows that were skipped; name the rows by --id",
            );
        }
    }

    let run = RunOptions::from(args.placement.clone());
    let mut found = match (&model, &table) {
        (Metric::Rows(own), _) => {
            own.neighbours(table.as_ref(), queries.as_ref(), args.neighbours, &run)?
        }
        (Metric::Retrieval(own), Some(table)) => {
            own.neighbours(table, queries.as_ref(), args.neighbours, &run)?
        }
        (Metric::Retrieval(_), None) => {
            bail!(usage, "a metric for search needs the documents as DATA")
        }
    };
    let count = found.rows.ncols();
    let asked = listed.unwrap_or_else(|| (0..found.rows.nrows()).collect());
    let named = |names: &Option<Vec<String>>, rows: Vec<usize>| match names {
        Some(names) => OutputColumn::Text(rows.into_iter().map(|row| names[row].clone()).collect()),
        None => OutputColumn::Integers(rows.into_iter().map(|row| (row + base) as i64).collect()),
    };
    for asked in asked.chunks(BLOCK.div_ceil(count)) {
        let places = || asked.iter().flat_map(|&query| (0..count).map(move |rank| [query, rank]));
        let columns = [
            ("query", named(&query_names, places().map(|at| at[0]).collect())),
            ("rank", OutputColumn::Integers(places().map(|at| at[1] as i64 + 1).collect())),
            ("neighbour", named(&names, places().map(|at| found.rows[at]).collect())),
            ("distance", OutputColumn::Numbers(places().map(|at| found.distances[at]).collect())),
        ];
        let columns = columns.map(|(name, column)| (name.to_owned(), column)).into();
        let notices = std::mem::take(&mut found.notices);
        sink.write(Block { columns, notices }, asked.len() * count)?;
    }
    sink.finish(&[])
}

/// The places among `items` of the names in a file's first column, which may have a header.
fn listed_items(path: &Path, items: &[String], reading: &ReadingFlags) -> Outcome<Vec<usize>> {
    let options = reading.beside().no_header(true).text_columns(["c1"]);
    let names = Table::read(path, &options).map_err(failure_beside)?.text("c1")?;
    let places: HashMap<&String, usize> = items.iter().zip(0..).collect();
    let has_header = names.len() > 1
        && ["item", "query", "name", "id"].contains(&&*names[0].to_lowercase())
        && !places.contains_key(&names[0]);
    let place = |name: &String| {
        let unknown = || format!("{}: {name:?} is not one of the metric's items", path.display());
        places.get(name).copied().ok_or_else(|| Failure::failed(unknown()))
    };
    names[usize::from(has_header)..].iter().map(place).collect()
}
