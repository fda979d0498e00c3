//! Groups of flags that several commands share, and how they resolve into the library's settings.

mod lfr;
mod reading;
mod running;
mod units;

pub use lfr::LfrFlags;
pub use reading::{EncodingFlags, ReadingFlags, TripletFlags, single_stdin};
pub use running::{DeviceFlags, RunFlags};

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
