//! A fitted model of any kind.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use fairmetric::{
    Encoding, ExportOptions, Form, LfrModel, MetricModel, Model, Notices, Reason, RetrievalModel,
    RunOptions, Table, Term,
};
use numpy::{IntoPyArray, PyArray1, PyArray2, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::{PyTable, PyTriplets};
use crate::options::{self, Input};
use crate::work::{exception, interruptibly, json};

/// Places among a model's labels, of which there are at most 100.
type Classes<'py> = Bound<'py, PyArray1<i8>>;

type Matrix<'py, T> = Bound<'py, PyArray2<T>>;

/// The notices, and the warnings.
type Messages = (Vec<String>, Vec<String>);

/// What the methods that apply a model take.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Applying {
    form: Form,
    seed: u64,
    is_part: bool,
    n_neighbors: usize,
    features: Vec<String>,
}

/// `is_part` says that the rows are one partition of a frame.
fn messages(notices: &Notices, is_part: bool) -> Messages {
    (notices.messages(), notices.warnings_of(!is_part))
}

/// Only a whole frame has a last row that can be its total.
fn refuse_totals(table: Option<&Table>, is_part: bool) -> PyResult<()> {
    table.filter(|_| !is_part).map_or(Ok(()), Table::refuse_totals).map_err(exception)
}

/// The fair representation, or the engine's own error for another kind of model.
fn lfr(model: &Model) -> fairmetric::Result<Cow<'_, LfrModel>> {
    match model {
        Model::Lfr(model) => Ok(Cow::Borrowed(model)),
        other => other.clone().into_lfr().map(Cow::Owned),
    }
}

/// As [`lfr`], for a metric.
pub fn metric(model: &Model) -> fairmetric::Result<Cow<'_, MetricModel>> {
    match model {
        Model::Metric(model) => Ok(Cow::Borrowed(model)),
        other => other.clone().into_metric().map(Cow::Owned),
    }
}

#[pyclass(frozen, name = "Model", module = "fairmetric._engine")]
pub struct PyModel(pub Arc<Model>);

impl PyModel {
    pub fn of(model: impl Into<Model>) -> Self {
        Self(Arc::new(model.into()))
    }
}

#[pymethods]
impl PyModel {
    #[new]
    fn new(text: &str) -> PyResult<Self> {
        Model::from_json(text).map(Self::of).map_err(exception)
    }

    /// A pickle holds the model file's text, which later releases can read.
    fn __getnewargs__(&self) -> (String,) {
        (self.to_json(),)
    }

    fn reads_raw_values(&self) -> bool {
        self.0.reads_raw_values()
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| Model::load(path)).map(Self::of).map_err(exception)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(exception)
    }

    /// Writes ONNX or SQL by the path's ending, and returns what was written as JSON.
    fn export(&self, path: PathBuf, options: &Bound<'_, PyDict>) -> PyResult<String> {
        let asked: ExportOptions = options::read(options)?;
        options.py().detach(|| asked.save(&self.0, path)).map(|own| json(&own)).map_err(exception)
    }

    /// What the model holds, by the names of its accessors.
    fn parts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let parts = PyDict::new(py);
        macro_rules! set {
            ($($name:ident = $value:expr),+ $(,)?) => {{
                $(parts.set_item(stringify!($name), $value)?;)+
            }};
        }
        let Encoding { features, categorical, missing, scale, bins, .. } = self.0.encoding();
        set!(columns = features, text_columns = categorical, missing = missing, bins = bins);
        set!(scale = scale.unwrap_or_default().to_string());
        if let Model::Lfr(model) = &*self.0 {
            let idle = Term::ALL.iter().filter(|&&term| !model.has_term(term));
            set!(
                kind = "lfr",
                settings = json(model.settings()),
                features = model.features(),
                loss_curve = model.loss_curve().to_pyarray(py),
                idle_weights = idle.map(|term| term.setting).collect::<Vec<_>>(),
                groups = model.groups(),
                sensitive = model.sensitive(),
                sensitive_columns = model.sensitive_columns(),
                target = model.target(),
                score = model.score(),
                weight = model.weight(),
                labels = model.classes(),
                class_scores = model.class_scores().map(|scores| scores.to_pyarray(py)),
                prototypes = model.prototypes().to_pyarray(py),
                prototype_scores = model.prototype_scores().to_pyarray(py),
                alpha = model.alpha().to_pyarray(py),
                metric = model.metric().cloned().map(Self::of),
            );
        } else if let Model::Retrieval(model) = &*self.0 {
            set!(
                kind = "retrieval",
                settings = json(&model.settings()),
                columns = model.columns(),
                features = model.columns(),
                loss_curve = model.loss_curve().to_pyarray(py),
                map = model.kind().to_string(),
            );
        } else {
            let model = metric(&self.0).map_err(exception)?;
            let settings = serde_json::json!({ "kind": model.kind(), "cost": model.cost(), "loss": model.loss(), "prior": model.prior() });
            set!(
                kind = "metric",
                settings = json(&settings),
                features = model.features(),
                loss_curve = model.loss_curve().to_pyarray(py),
                items = model.items(),
                feature_weights = model.feature_weights().into_pyarray(py),
                components = model.components().map(|components| components.to_pyarray(py)),
                duality_gap = model.duality_gap(),
            );
        }
        Ok(parts)
    }

    fn output_columns(&self, options: &Bound<'_, PyDict>) -> PyResult<Vec<String>> {
        let Applying { form, .. } = options::read(options)?;
        Ok(match &*self.0 {
            Model::Lfr(model) => model.output_columns(form),
            Model::Retrieval(model) => model.output_columns(),
            other => metric(other).map_err(exception)?.output_columns(),
        })
    }

    /// A metric's matrix and offset on the columns as given.
    fn linear_map<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Matrix<'py, f64>, Bound<'py, PyArray1<f64>>)> {
        let map = match &*self.0 {
            Model::Retrieval(model) => model.linear_map(),
            other => metric(other).and_then(|model| model.linear_map()).map_err(exception)?,
        };
        Ok((map.matrix.into_pyarray(py), map.offset.into_pyarray(py)))
    }

    fn with_threshold(&self, threshold: f64) -> PyResult<Self> {
        let moved = lfr(&self.0).and_then(|model| model.into_owned().with_threshold(threshold));
        moved.map(Self::of).map_err(exception)
    }

    /// Each row's predicted class and its probability of each class, and the messages.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        table: &PyTable,
        is_part: bool,
        threads: usize,
    ) -> PyResult<(Classes<'py>, Bound<'py, PyArray2<f64>>, Messages)> {
        let (model, table) = (Arc::clone(&self.0), Arc::clone(&table.0));
        refuse_totals(Some(&table), is_part)?;
        let found =
            interruptibly(py, threads, Arc::default(), move || lfr(&model)?.predict(&table))?;
        let classes = PyArray1::from_iter(py, found.classes.into_iter().map(|class| class as i8));
        let messages = messages(&found.notices, is_part);
        Ok((classes, found.class_probabilities.into_pyarray(py), messages))
    }

    /// Each row's columns, with its values there.
    fn reasons(
        &self,
        py: Python<'_>,
        table: &PyTable,
        most: usize,
        threads: usize,
    ) -> PyResult<Vec<Vec<(String, String)>>> {
        let (model, table) = (Arc::clone(&self.0), Arc::clone(&table.0));
        let stop = Arc::default();
        let run = RunOptions::new().stop_flag(Arc::clone(&stop));
        let find = move || lfr(&model)?.reasons_with_values(&table, most, &run);
        let of_row =
            |row: Vec<Reason>| row.into_iter().map(|own| (own.column, own.value)).collect();
        Ok(interruptibly(py, threads, stop, find)?.into_iter().map(of_row).collect())
    }

    /// A metric's nearest rows to each query: their distances and positions, and the messages.
    fn neighbours<'py>(
        &self,
        table: Option<&PyTable>,
        queries: Option<&PyTable>,
        options: &Bound<'py, PyDict>,
        threads: usize,
    ) -> PyResult<(Matrix<'py, f64>, Matrix<'py, isize>, Messages)> {
        let [table, queries] = [table, queries].map(|own| own.map(|own| Arc::clone(&own.0)));
        let (py, model, stop) = (options.py(), Arc::clone(&self.0), Arc::default());
        let count = options::read::<Applying>(options)?.n_neighbors;
        let run = options::read::<RunOptions>(options)?.stop_flag(Arc::clone(&stop));
        let search = move || match (&*model, table.as_deref()) {
            (Model::Retrieval(model), Some(table)) => {
                model.neighbours(table, queries.as_deref(), count, &run)
            }
            (other, table) => metric(other)?.neighbours(table, queries.as_deref(), count, &run),
        };
        let found = interruptibly(py, threads, stop, search)?;
        let rows = found.rows.mapv(|row| row as isize).into_pyarray(py);
        Ok((found.distances.into_pyarray(py), rows, messages(&found.notices, false)))
    }

    /// Each comparison's distances and probability under a metric, and the messages.
    fn compare<'py>(
        &self,
        py: Python<'py>,
        table: Option<&PyTable>,
        answers: &PyTriplets,
        threads: usize,
    ) -> PyResult<(Matrix<'py, f64>, Bound<'py, PyArray1<f64>>, Messages)> {
        let (model, answers) = (Arc::clone(&self.0), Arc::clone(&answers.0));
        let table = table.map(|table| Arc::clone(&table.0));
        let predict = move || metric(&model)?.predict(table.as_deref(), &answers);
        let found = interruptibly(py, threads, Arc::default(), predict)?;
        let messages = messages(&found.notices, false);
        Ok((found.distances.into_pyarray(py), found.probabilities.into_pyarray(py), messages))
    }

    /// Each row's class, or -1 if it is missing.
    fn labels<'py>(&self, py: Python<'py>, table: &PyTable) -> PyResult<Classes<'py>> {
        let labels = py.detach(|| lfr(&self.0)?.read_classes(&table.0)).map_err(exception)?;
        let classes = labels.into_iter().map(|label| label.map_or(-1, |class| class as i8));
        Ok(PyArray1::from_iter(py, classes))
    }

    /// The rows of the table, or without one a metric's own items, and the messages.
    fn transform<'py>(
        &self,
        table: Option<&PyTable>,
        options: &Bound<'py, PyDict>,
        threads: usize,
    ) -> PyResult<(Bound<'py, PyArray2<f64>>, Messages)> {
        let (model, table) = (Arc::clone(&self.0), table.map(|table| Arc::clone(&table.0)));
        let Applying { form, seed, is_part, features, .. } = options::read(options)?;
        refuse_totals(table.as_deref(), is_part)?;
        let transform = move || match (&*model, table.as_deref()) {
            (Model::Lfr(model), Some(table)) if form == Form::Drawn => model.draw(table, seed),
            (Model::Lfr(model), Some(table)) => model.transform(table, form),
            (Model::Retrieval(model), Some(table)) => model.transform_features(table, &features),
            (other, Some(table)) => metric(other)?.transform(table),
            (other, None) => metric(other)?.transform_items(),
        };
        let found = interruptibly(options.py(), threads, Arc::default(), transform)?;
        Ok((found.values.into_pyarray(options.py()), messages(&found.notices, is_part)))
    }
}

fn model(value: &Bound<'_, PyAny>) -> PyResult<Model> {
    Ok(Model::clone(&value.cast::<PyModel>()?.get().0))
}

impl Input for LfrModel {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        model(value)?.into_lfr().map(Arc::new).map_err(exception)
    }
}

impl Input for RetrievalModel {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        model(value)?.into_retrieval().map(Arc::new).map_err(exception)
    }
}

impl Input for MetricModel {
    fn read(value: &Bound<'_, PyAny>) -> PyResult<Arc<Self>> {
        model(value)?.into_metric().map(Arc::new).map_err(exception)
    }
}
