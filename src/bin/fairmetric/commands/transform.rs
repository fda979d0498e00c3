//! `fairmetric transform`

use std::path::{Path, PathBuf};

use fairmetric::{Form, LfrModel, MetricModel, Model, RetrievalModel, Transformed};

use super::stream::{Block, Sink, StreamFlags};
use crate::console::Console;
use crate::failure::{Outcome, bail};
use crate::flags::Needs;
use crate::table_writer::{OutputColumn, TableWriter};

#[derive(clap::Args)]
pub struct Args {
    /// A fair representation or a metric
    model: PathBuf,
    /// The rows; leave it out for a metric that was fitted without a table
    data: Option<PathBuf>,
    /// What a fair representation releases [default: code]
    #[arg(long = "as", value_name = "FORM")]
    form: Option<Form>,
    /// Seeds --as drawn
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write each row's numbers as one list column of this name, as vector stores take it. Outside
    /// Parquet and --json its elements are columns
    #[arg(long, value_name = "NAME")]
    list_column: Option<String>,
    /// The list or columns that a metric for search maps, where DATA has several embeddings
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    features: Vec<String>,
    /// Write 32-bit floats, which take half the room. A metric for search always does
    #[arg(long)]
    float32: bool,
    #[command(flatten)]
    stream: StreamFlags,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let model = Model::load(&args.model)?;
    let inputs: Vec<&Path> =
        std::iter::once(&args.model).chain(&args.data).map(PathBuf::as_path).collect();
    let mut sink = args.stream.output.sink(&inputs, console)?;
    if args.float32 {
        let Some(writer) = &mut sink.writer else { bail!(usage, "--float32 with --json needs -o") };
        writer.is_f32 = true;
    }
    match &model {
        Model::Lfr(_) | Model::Metric(_) if !args.features.is_empty() => {
            bail!(usage, "--features is only for a metric for search")
        }
        Model::Lfr(model) => release(args, model, sink),
        Model::Metric(model) if args.form.is_none() => embed(args, model, sink),
        Model::Retrieval(model) if args.form.is_none() => unit_vectors(args, model, sink),
        _ => bail!(usage, "--as is only for fair representations"),
    }
}

fn block(list: Option<&str>, result: Transformed, are_codes: bool) -> Block {
    if let Some(name) = list {
        let columns = vec![(name.to_owned(), OutputColumn::Lists(result.values))];
        return Block { columns, notices: result.notices };
    }
    let columns = result.values.columns().into_iter().map(|values| match are_codes {
        true => OutputColumn::Integers(values.iter().map(|&code| code as i64).collect()),
        false => OutputColumn::Numbers(values.to_vec()),
    });
    let columns = result.columns.into_iter().zip(columns).collect();
    Block { columns, notices: result.notices }
}

fn release(args: &Args, model: &LfrModel, mut sink: Sink) -> Outcome {
    let Some(data) = &args.data else { bail!(usage, "a fair representation needs DATA") };
    let form = args.form.unwrap_or_default();
    if !matches!(form, Form::Code | Form::OneHot) {
        sink.warn(&format!(
            "--as {form} is outside the certificate, which covers only --as code and one-hot; \
             a classifier may recover the sensitive column from this output"
        ));
    } else if !args.stream.keep.is_empty() {
        let notice = "the certificate covers the code alone, not together with --keep columns";
        sink.console.notices([notice]);
    }
    args.stream.stream(sink, data, Needs::default().with_lfr(model), |table| {
        let result = match form {
            Form::Drawn => model.draw(table, args.seed)?,
            _ => model.transform(table, form)?,
        };
        Ok(block(
            args.list_column.as_deref(),
            result,
            matches!(form, Form::Code | Form::Drawn | Form::OneHot),
        ))
    })
}

/// They come as a vector store takes them: in `f32`, in Parquet as one list, and with their ids.
fn unit_vectors(args: &Args, model: &RetrievalModel, mut sink: Sink) -> Outcome {
    let Some(data) = &args.data else { bail!(usage, "a metric for search needs DATA") };
    sink.writer.iter_mut().for_each(|writer| writer.is_f32 = true);
    let is = |format: fn(&TableWriter) -> bool| sink.writer.as_ref().is_some_and(format);
    let list = match &args.features[..] {
        [list] => list,
        _ => model.list().unwrap_or("embedding"),
    };
    let usual = is(TableWriter::has_lists).then_some(list);
    let keeps_ids = args.stream.keep.is_empty() && !is(TableWriter::is_array);
    args.stream.stream(sink, data, Needs::of_retrieval(model), |table| {
        let vectors = model.transform_features(table, &args.features)?;
        let mut block = block(args.list_column.as_deref().or(usual), vectors, false);
        let ids = model.ids_in(table).into_iter().filter(|_| keeps_ids);
        let kept =
            ids.filter_map(|id| Some((id.to_owned(), OutputColumn::Text(table.text(id).ok()?))));
        block.columns.splice(..0, kept);
        Ok(block)
    })
}

fn embed(args: &Args, model: &MetricModel, mut sink: Sink) -> Outcome {
    if let Some(data) = &args.data {
        return args.stream.stream(sink, data, Needs::default().with_metric(model), |table| {
            Ok(block(args.list_column.as_deref(), model.transform(table)?, false))
        });
    }
    let mut points = block(args.list_column.as_deref(), model.transform_items()?, false);
    if !args.stream.keep.is_empty() {
        bail!(usage, "--keep needs DATA");
    }
    let items = model.items().unwrap_or_default();
    // An array has no room for text.
    if sink.writer.as_ref().is_some_and(TableWriter::is_array) {
        let notice = "the array's rows are the items in the order of `features` in inspect --json";
        sink.console.notices([notice]);
    } else {
        points.columns.insert(0, ("item".to_owned(), OutputColumn::Text(items.to_vec())));
    }
    sink.write(points, items.len())?;
    sink.finish(&[])
}
