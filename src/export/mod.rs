//! Hands a model to other runtimes. `rows` and `model` write down what `predict` does, once, as the steps
//! of a `program`, and `onnx` and `sql` each spell those steps.

mod model;
mod onnx;
mod program;
mod rows;
mod spellings;
mod sql;
mod trees;

use std::path::Path;

use serde::Serialize;

use self::model::Outcome;
use self::onnx::Graph;
use self::program::Program;
use self::sql::Query;
use crate::data::Encoder;
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::OutputFile;
use crate::lfr::LfrModel;
use crate::model_file::Model;
use crate::options::options;

options! {
    /// Exports a model as an ONNX graph or as one SQL query, from the raw columns to its outputs.
    ///
    /// ```
    /// use fairmetric::{ExportOptions, LfrParams, Model, ReadOptions, Table};
    ///
    /// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
    /// let fit = LfrParams::new().sensitive("age>25").target("credit").fit(&table)?;
    /// let export = ExportOptions::new().table("loans").sql(&Model::from(fit.model))?;
    /// assert_eq!(export.outputs, ["code", "probability", "prediction"]);
    /// # Ok::<(), fairmetric::Error>(())
    /// ```
    #[command(next_help_heading = None)]
    pub struct ExportOptions {
        /// For SQL: the table or view to read, as NAME or SCHEMA.NAME. Default: data.
        #[arg(long, value_name = "NAME")]
        table: Option<String>,
        /// For SQL: copies these columns, such as an id, to the result.
        #[arg(long, value_name = "COLS", value_delimiter = ',')]
        keep: Vec<String>,
    }
}

/// An exported model. It serialises without its bytes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Export {
    /// The file.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// The columns that it reads.
    pub inputs: Vec<String>,
    /// The columns that it gives.
    pub outputs: Vec<String>,
    /// The model's [`digest`](Model::digest), which the file states too.
    pub digest: String,
    /// The probability from which a decision is positive, if there is such a decision.
    pub threshold: Option<f64>,
    /// Reasons not to trust the model, and what to know of the file.
    #[serde(flatten)]
    pub notices: Notices,
}

impl ExportOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes ONNX or SQL, by the path's ending, atomically.
    pub fn save(&self, model: &Model, path: impl AsRef<Path>) -> Result<Export> {
        let path = path.as_ref();
        let export = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("onnx") => self.onnx(model)?,
            Some("sql") => self.sql(model)?,
            _ => bail!(Usage, (path.display()) ": the name of an export must end in .onnx or .sql"),
        };
        OutputFile::save(path, &export.bytes).map(|()| export)
    }

    /// A graph with an input for each column, by its name.
    pub fn onnx(&self, model: &Model) -> Result<Export> {
        if self.table.is_some() || !self.keep.is_empty() {
            bail!(Usage, [sql_table] " and " [keep] " are for SQL, and an ONNX graph reads no table");
        }
        export(model, Graph::new(&model.lists()))
    }

    /// One `SELECT` for SQLite, DuckDB and PostgreSQL.
    pub fn sql(&self, model: &Model) -> Result<Export> {
        let mut export =
            export(model, Query::new(self.table.as_deref().unwrap_or("data"), &self.keep)?)?;
        if self.keep.is_empty() {
            export
                .notices
                .warn(message!("a database may give the rows in any order, and nothing in the "
                "result says whose they are; " [keep] " copies an id column"));
        }
        Ok(export)
    }
}

fn export<P: Program>(model: &Model, mut program: P) -> Result<Export> {
    let (mut notices, digest, mut threshold) = (Notices::default(), model.digest(), None);
    let outcome: Outcome<P> = match model {
        Model::Lfr(model) => {
            model.add_caveats(&mut notices);
            threshold = decisions(model, &mut notices);
            model::representation(&mut program, model)?
        }
        Model::Metric(model) => {
            model.add_caveats(&mut notices);
            model::metric(&mut program, model)?
        }
        Model::Retrieval(model) => {
            model.add_caveats(&mut notices);
            model.mention_side(&mut notices);
            model::retrieval(&mut program, model)
        }
    };
    let version = env!("CARGO_PKG_VERSION");
    let mut notes =
        vec![format!("Exported by fairmetric {version} from the model with the SHA-256 {digest}.")];
    notes.extend(
        threshold.map(|own| format!("A decision is positive from a probability of {own}.")),
    );
    notes.extend(P::DIFFERENCES.iter().chain(&differences(model)).map(|&note| note.to_owned()));
    let (bytes, [inputs, outputs]) =
        program.finish(outcome.outputs, &outcome.refused, &notes, &mut notices)?;
    Ok(Export { bytes, inputs, outputs, digest, threshold, notices })
}

/// The threshold, with warnings if the decisions are not those that the model's report shows.
fn decisions(model: &LfrModel, notices: &mut Notices) -> Option<f64> {
    let ([negative, positive], threshold) = (model.labels()?, model.settings.threshold);
    if let Some(fitted) = model.history.fitted_threshold {
        notices.warn(message!("the model was fitted at a threshold of {fitted}, so a report of this export's "
            "decisions needs an audit with " [threshold = threshold]));
    }
    for (label, is_positive) in [(negative, false), (positive, true)] {
        if model.prototype_scores().iter().all(|&score| (score >= threshold) == is_positive) {
            notices.warn(message!(
                "at a threshold of {threshold}, the export predicts `{label}` for everyone"
            ));
        }
    }
    Some(threshold)
}

/// Where an export of this model differs from the program, in either format.
fn differences(model: &Model) -> Vec<&'static str> {
    let has = |test: fn(&Encoder) -> bool| model.encoder().is_some_and(test);
    let notes = [
        (true, "Columns must have the very names that the model has for them."),
        (
            !matches!(model, Model::Retrieval(_)),
            "Any other spelling of a category counts as an unseen one, where fairmetric would also pass \
            over Unicode forms, repeated spaces and marks for thousands. A date is a category, and must be the same text.",
        ),
        (true, "Nothing here warns of missing cells, unseen categories or rows that have drifted."),
        (
            matches!(model, Model::Lfr(model) if model.settings.has_guide()),
            "The trees are summed in \
            64-bit floats, and by fairmetric in 32-bit ones, so a row within about 1e-6 of the boundary \
            between two codes can get the other.",
        ),
        (
            has(|encoder| !encoder.durations.is_empty()),
            "A duration must be given as a number of seconds.",
        ),
        (
            !model.lists().is_empty(),
            "In SQL, each element of a list is a column of its own, \
            such as v[0].",
        ),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}
