//! Saves and opens models. Each version of the format has plain structs of its own, so that no change
//! to a live type can change a file.

mod load;
mod migrate;
mod store;
mod v1;
mod v2;

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::error::Category;
use sha2::{Digest, Sha256};

use crate::data::{Encoder, Encoding, ReadingRules};
use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::io::{Limit, OutputFile};
use crate::lfr::LfrModel;
use crate::lfr::model::space::Space;
use crate::metric::MetricModel;
use crate::retrieval::RetrievalModel;

/// The version of the model files that this release writes. It opens all earlier ones too.
pub const FORMAT_VERSION: u64 = 2;
const FORMAT_NAME: &str = "fairmetric-model";
/// The parts that a file may require: a guide's trees, a code within a gap that has no `max_gap`,
/// durations in seconds, attributes that are taken one by one, and another model's score.
const PARTS: [&str; 5] = ["guide", "default-gap", "durations", "each", "score"];

/// A model of any kind, as a model file holds it.
///
/// ```
/// use fairmetric::{MetricParams, Model, ReadOptions, Table};
///
/// let wine = Table::read("datasets/wine.csv", &ReadOptions::new())?;
/// let model = Model::from(MetricParams::new().labels("cultivar").fit(&wine)?.model);
/// assert_eq!(Model::from_json(&model.to_json())?, model);
/// # Ok::<(), fairmetric::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(
    clippy::large_enum_variant,
    reason = "a program holds few models, and boxes would clutter every match"
)]
pub enum Model {
    /// A fair representation.
    Lfr(LfrModel),
    /// A distance metric.
    Metric(MetricModel),
    /// A metric for search.
    Retrieval(RetrievalModel),
}

impl From<RetrievalModel> for Model {
    fn from(model: RetrievalModel) -> Self {
        Self::Retrieval(model)
    }
}

impl From<LfrModel> for Model {
    fn from(model: LfrModel) -> Self {
        Self::Lfr(model)
    }
}

impl From<MetricModel> for Model {
    fn from(model: MetricModel) -> Self {
        Self::Metric(model)
    }
}

/// A space alone, as a model file holds it, for the shards of a fit that has no model yet.
pub(crate) fn space_to_json(space: &Space) -> String {
    serde_json::to_string(&store::space(space)).expect("a space is plain data")
}

pub(crate) fn space_from_json(text: &str) -> Result<Space> {
    let (encoder, metric) = parse(text.as_bytes())?;
    load::space(encoder, metric)
}

/// What every version of the format starts with.
#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    format_version: Option<u64>,
    kind: Option<String>,
    /// From version 2: the parts of the file that change what the model predicts, and that a later
    /// release added. A reader ignores keys that it does not know, so it must refuse these.
    #[serde(default)]
    requires: Vec<String>,
}

impl Model {
    /// Opens a model file and checks all of it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with_version(path).map(|(model, _)| model)
    }

    /// As [`Model::load`], with the format version that the file has.
    #[doc(hidden)]
    pub fn load_with_version(path: impl AsRef<Path>) -> Result<(Self, u64)> {
        let path = path.as_ref();
        let unreadable = |error| Error::io(format_args!("read {}", path.display()), &error);
        let mut file = std::fs::File::open(path).map_err(unreadable)?;
        // A table given by mistake may be huge, so look at its start before reading it all.
        let mut bytes = Vec::new();
        file.by_ref().take(4096).read_to_end(&mut bytes).map_err(unreadable)?;
        let placed = |error: Error| error.within(path.display().to_string());
        if json_body(&bytes).starts_with(b"{") {
            let about = file.metadata().map_err(unreadable)?;
            let limit = if about.is_file() { Limit::MODEL } else { Limit::PIPED_MODEL };
            Limit::MODEL.check(about.len() as usize).map_err(placed)?;
            file.take(limit.0 as u64).read_to_end(&mut bytes).map_err(unreadable)?;
            limit.check(bytes.len()).map_err(placed)?;
        }
        let (mut model, version) = Model::parse(&bytes).map_err(placed)?;
        let file = match &mut model {
            Self::Lfr(model) => &mut model.history.file,
            Self::Metric(model) => &mut model.file,
            Self::Retrieval(model) => &mut model.file,
        };
        file.0 = Some(sha256(&bytes));
        Ok((model, version))
    }

    /// The SHA-256 of the file that it was opened from, or else of the one that [`save`](Self::save) writes.
    pub fn digest(&self) -> String {
        let file = match self {
            Self::Lfr(model) => &model.history.file,
            Self::Metric(model) => &model.file,
            Self::Retrieval(model) => &model.file,
        };
        file.0.clone().unwrap_or_else(|| sha256(self.to_json().as_bytes()))
    }

    /// Writes the model file atomically: whatever happens, `path` holds the old file or the new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, text) = (path.as_ref(), self.to_json());
        Limit::MODEL.check(text.len()).map_err(|error| error.within(path.display().to_string()))?;
        OutputFile::save(path, text.as_bytes())
    }

    /// The text of the model file.
    pub fn to_json(&self) -> String {
        let lfr = if let Self::Lfr(model) = self { Some(model) } else { None };
        let limits = lfr.and_then(|model| model.settings.constrained());
        let has = [
            lfr.is_some_and(|model| model.parameters.guide.is_some()),
            limits.is_some_and(|own| own.max_gap.is_none()),
            self.encoder().is_some_and(|encoder| !encoder.durations.is_empty()),
            limits.is_some_and(|own| own.each),
            lfr.is_some_and(|model| model.score().is_some()),
        ];
        let requires = PARTS.into_iter().zip(has).filter_map(|(part, has)| has.then_some(part));
        match self {
            Self::Lfr(model) => file_text("lfr", requires.collect(), store::lfr(model)),
            Self::Metric(model) => file_text("metric", requires.collect(), store::metric(model)),
            Self::Retrieval(model) => {
                file_text("retrieval", requires.collect(), store::retrieval(model))
            }
        }
    }

    /// Reads the text of a model file, and checks all of it.
    pub fn from_json(text: impl AsRef<[u8]>) -> Result<Self> {
        Self::parse(text.as_ref()).map(|(model, _)| model)
    }

    fn parse(text: &[u8]) -> Result<(Self, u64)> {
        let text = json_body(text);
        let foreign = || Error::new(ErrorKind::ModelFile, "this is not a fairmetric model file");
        match text.first() {
            None => bail!(ModelFile, "the model file is empty"),
            Some(b'{') => {}
            Some(_) => return Err(foreign()),
        }
        let header: Header = parse(text)?;
        let (Some(FORMAT_NAME), Some(version @ 1..)) =
            (header.format.as_deref(), header.format_version)
        else {
            return Err(foreign());
        };
        if version > FORMAT_VERSION {
            bail!(ModelFile, "the model has format version {version}, and this fairmetric reads "
                "up to {FORMAT_VERSION}; upgrade fairmetric");
        }
        if let Some(part) = header.requires.iter().find(|part| !PARTS.contains(&part.as_str())) {
            bail!(ModelFile, "the model requires `{part}`, which this fairmetric lacks; "
                "upgrade fairmetric");
        }
        let model = match (header.kind.as_deref().unwrap_or(""), version) {
            ("lfr", 1) => Self::Lfr(load::lfr(migrate::lfr(parse(text)?))?),
            ("lfr", _) => Self::Lfr(load::lfr(parse(text)?)?),
            ("metric", 1) => Self::Metric(load::metric(migrate::metric(parse(text)?))?),
            ("metric", _) => Self::Metric(load::metric(parse(text)?)?),
            ("retrieval", 2..) => Self::Retrieval(load::retrieval(parse(text)?)?),
            (kind, _) => bail!(ModelFile, "unknown kind of model `{kind}`"),
        };
        Ok((model, version))
    }

    pub(crate) fn encoder(&self) -> Option<&Encoder> {
        match self {
            Self::Lfr(model) => Some(model.schema.space.encoder()),
            Self::Metric(model) => model.encoder(),
            Self::Retrieval(_) => None,
        }
    }

    /// The list columns that it reads, and their lengths.
    pub(crate) fn lists(&self) -> Vec<(String, usize)> {
        match self {
            Self::Retrieval(model) => {
                Vec::from_iter(model.list().map(|name| (name.to_owned(), model.width())))
            }
            other => other.encoder().map(|encoder| encoder.lists.clone()).unwrap_or_default(),
        }
    }

    /// The options with which another fit would encode the same columns in the same way.
    #[doc(hidden)]
    pub fn encoding(&self) -> Encoding {
        let Some(own) = self.encoder() else { return Encoding::new() };
        let columns =
            Encoding { missing: own.missing.clone(), ..Encoding::new() }.features(own.columns());
        columns.categorical(own.text_columns()).scale(own.scale()).bins(own.bins)
    }

    /// Whether the model was fitted on durations and 32-bit floats as they are stored. A data frame's
    /// must then reach it in the same way.
    #[doc(hidden)]
    pub fn reads_raw_values(&self) -> bool {
        self.encoder().is_some_and(|encoder| encoder.rules == ReadingRules::Raw)
    }

    /// The fair representation, or an error if this is another kind of model.
    pub fn into_lfr(self) -> Result<LfrModel> {
        match self {
            Self::Lfr(model) => Ok(model),
            _ => bail!(Usage, "this is a metric, and a fair representation is needed"),
        }
    }

    /// The metric, or an error if this is another kind of model.
    pub fn into_metric(self) -> Result<MetricModel> {
        match self {
            Self::Metric(model) => Ok(model),
            Self::Lfr(_) => bail!(Usage, "this is a fair representation, and a metric is needed"),
            Self::Retrieval(_) => bail!(
                Usage,
                "this is a metric for search, which can transform and find neighbours; here one from comparisons or labels is needed"
            ),
        }
    }

    /// The metric for search, or an error if this is another kind of model.
    pub fn into_retrieval(self) -> Result<RetrievalModel> {
        match self {
            Self::Retrieval(model) => Ok(model),
            _ => {
                bail!(Usage, "this model was not fitted on " [queries] ", and a metric for search is needed")
            }
        }
    }
}

#[derive(Serialize)]
struct File<Body> {
    format: &'static str,
    format_version: u64,
    kind: &'static str,
    requires: Vec<&'static str>,
    #[serde(flatten)]
    body: Body,
}

fn file_text(kind: &'static str, requires: Vec<&'static str>, body: impl Serialize) -> String {
    let file = File { format: FORMAT_NAME, format_version: FORMAT_VERSION, kind, requires, body };
    serde_json::to_string_pretty(&file).expect("a model is plain data") + "\n"
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Skips the byte-order mark that some editors add.
fn json_body(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start()
}

fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|error| {
        let number = error.line();
        let line = text.split(|&byte| byte == b'\n').nth(number.saturating_sub(1)).unwrap_or(&[]);
        let around = line.get(error.column().saturating_sub(2)..).unwrap_or_default();
        let around = String::from_utf8_lossy(&around[..around.len().min(10)]);
        let message = error.to_string();
        // JSON has no spelling for these: Python writes NaN or Infinity, and others write null.
        let not_finite = ["NaN", "Infinity"].iter().any(|word| around.contains(word))
            || message.starts_with("number out of range")
            || message.starts_with("invalid type: null, expected f64");
        Error::new(
            ErrorKind::ModelFile,
            match error.classify() {
                Category::Eof => format!("the model file is cut off at line {number}"),
                _ if not_finite => {
                    format!("the model has a number that is not finite at line {number}")
                }
                _ => format!("the model file is damaged: {message}"),
            },
        )
    })
}
