//! Groups of flags that several commands share. The library declares those of its own options.

mod answers;
mod auditing;
mod fitting;
pub mod labels;
mod lfr;
mod needs;
mod reading;
mod search;

pub use answers::{AnswerFiles, TripletFlags};
pub use auditing::{AuditFlags, columns_in};
use fairmetric::LfrModel;
pub use fitting::{FitFlags, Fitting};
pub use lfr::LfrFlags;
pub use needs::Needs;
pub use reading::{ReadingFlags, failure_beside, single_stdin};
pub use search::SearchFlags;

/// The model with the threshold of a `--threshold` flag, if there is one.
pub fn at_threshold(model: LfrModel, threshold: Option<f64>) -> fairmetric::Result<LfrModel> {
    match threshold {
        Some(threshold) => model.with_threshold(threshold),
        None => Ok(model),
    }
}
