//! Groups of flags that several commands share, and how they resolve into the library's settings.

mod answers;
mod auditing;
mod encoding;
pub mod labels;
mod lfr;
mod needs;
mod reading;
mod running;
mod units;
mod weights;

pub use answers::{AnswerFiles, TripletFlags};
pub use auditing::{AuditFlags, columns_in};
pub use encoding::EncodingFlags;
use fairmetric::LfrModel;
pub use lfr::{LfrFlags, WEIGHTED};
pub use needs::Needs;
pub use reading::{ReadingFlags, failure_beside, single_stdin};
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
