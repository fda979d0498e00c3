//! The Parquet library's errors, in a user's words.

use crate::diagnostic::{Error, error};

pub(super) fn damaged(cause: impl ToString) -> Error {
    let cause = cause.to_string().escape_debug().to_string();
    match cause.contains("Disabled feature") || cause.contains("codec") {
        true => error!(Data, "this Parquet compression is not supported ({cause}); use snappy, "
            "zstd, gzip, brotli or lz4"),
        false => error!(Data, "the Parquet data is damaged or cut off ({cause})"),
    }
}
