//! Writing results without ever losing a file.

mod destination;
mod parquet;
mod writer;

pub use destination::{check_output, write_atomically};
pub use writer::{OutputColumn, TableWriter};
