//! The stated limits of a table, each checked before memory is taken.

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

    pub fn check(self, count: usize) -> Result<()> {
        let Self(most, what) = self;
        if count > most {
            bail!(Limit, "this is over the limit of {most} {what}");
        }
        Ok(())
    }
}

/// The rows that a block of a table this wide should have.
pub(crate) fn block_rows(columns: usize) -> usize {
    ((1 << 21) / columns.max(1)).min(1 << 15)
}
