//! Groups of flags that several commands share, and how they resolve into the library's settings.

mod answers;
mod auditing;
pub mod labels;
mod lfr;
mod reading;
mod running;
mod units;
mod weights;

pub use answers::{AnswerFiles, TripletFlags};
pub use auditing::{AuditFlags, columns_in};
use fairmetric::LfrModel;
pub use lfr::{LfrFlags, WEIGHTED};
pub use reading::{EncodingFlags, ReadingFlags, single_stdin};
pub use running::{DeviceFlags, RunFlags};
pub use weights::WeightFlags;

/// Applies a builder method if its flag was given.
pub fn given<Builder, T>(
    builder: Builder,
    value: Option<T>,
    set: impl FnOnce(Builder, T) -> Builder,
) -> Builder {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

/// The model with the threshold of a `--threshold` flag, if there is one.
pub fn at_threshold(model: LfrModel, threshold: Option<f64>) -> fairmetric::Result<LfrModel> {
    match threshold {
        Some(threshold) => model.with_threshold(threshold),
        None => Ok(model),
    }
}

/// The columns that a model may read as codes, whose spelling matters.
pub fn code_columns(model: &LfrModel) -> Vec<String> {
    let roles = model
        .sensitive_columns()
        .into_iter()
        .chain(model.target())
        .chain(model.id())
        .map(str::to_owned);
    roles.chain(model.text_columns()).collect()
}
