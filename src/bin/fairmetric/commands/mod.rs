//! One file per command.

pub mod audit;
pub mod bench;
pub mod devices;
pub mod export;
pub mod fit_lfr;
pub mod fit_metric;
mod fit_retrieval;
pub mod inspect;
pub mod measure;
pub mod neighbours;
pub mod predict;
pub mod release;
mod stream;
pub mod transform;
pub mod tune;
