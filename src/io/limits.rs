//! The stated limits of an input, each checked before memory is taken.

use crate::diagnostic::{Result, bail};

/// The most that there may be of something, and what that is.
pub(crate) struct Limit(pub usize, &'static str);

impl Limit {
    /// Row indices and dictionary codes stay within a `u32`.
    pub const ROWS: Self = Self(2_000_000_000, "rows");
    pub const COLUMNS: Self = Self(65_536, "columns");
    pub const CELL: Self = Self(1 << 20, "bytes (1 MiB) in a cell");
    /// Also of one row whose quoted cells span lines.
    pub const LINE: Self = Self(16 << 20, "bytes (16 MiB) in a line");
    /// Counting all that each answer gives.
    pub const TRIPLETS: Self = Self(1_000_000_000, "triplets");
    pub const PARTS: Self = Self(250_000, "parts");
    pub const MODEL: Self = Self(4 << 30, "bytes (4 GiB) in a model file");
    /// A stream shows its size only once it is in memory.
    pub const PIPED_MODEL: Self = Self(64 << 20, "bytes (64 MiB) in a model that is piped");

    pub fn check(self, count: usize) -> Result<()> {
        let Self(most, what) = self;
        if count > most {
            bail!(Limit, "this is over the limit of {most} {what}");
        }
        Ok(())
    }
}

/// What compressed data may expand to: so many bytes, or so many times its size if that is more.
pub(super) struct ExpansionLimit {
    bytes: u64,
    times: u64,
    advice: &'static str,
}

impl ExpansionLimit {
    /// Tables shrink 3 to 30 times, and gzip can do no better than 1,032.
    pub const GZIP: Self =
        Self { bytes: 32 << 20, times: 500, advice: "unpack it first, or pipe it through gunzip" };
    pub const PARQUET: Self = Self {
        bytes: 1 << 30,
        times: 10_000,
        advice: "save it with plain encoding and no compression",
    };

    pub fn check(self, packed: u64, unpacked: u64) -> Result<()> {
        let Self { bytes, times, advice } = self;
        if unpacked > bytes.max(packed.saturating_mul(times)) {
            bail!(Limit, "this expands beyond the limit of {times} times its size; if you trust "
                "it, {advice}");
        }
        Ok(())
    }
}

/// The rows that a block of a table this wide should have.
pub(crate) fn block_rows(columns: usize) -> usize {
    ((1 << 21) / columns.max(1)).min(1 << 15)
}
