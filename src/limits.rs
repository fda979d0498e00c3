//! The stated limits. Each is far above real use, is checked before memory is taken, and is
//! listed in `docs/inputs.md`.

/// Rows of a table that is held in memory. Row indices and dictionary codes stay within a `u32`.
pub(crate) const MAX_ROWS: usize = 2_000_000_000;
/// Columns of a table.
pub(crate) const MAX_COLUMNS: usize = 65_536;
/// Bytes in one cell.
pub(crate) const MAX_CELL_BYTES: usize = 1 << 20;
/// Bytes in one line, or in one row whose quoted cells span lines.
pub(crate) const MAX_LINE_BYTES: usize = 16 << 20;
/// Levels of a categorical column. Its codes, with one for "unseen", fit a `u16`.
pub(crate) const MAX_LEVELS: usize = 65_000;
/// Levels of a text column that `--categorical` does not name.
pub(crate) const MAX_UNDECLARED_LEVELS: usize = 1000;
/// Sensitive groups, after crossing.
pub(crate) const MAX_GROUPS: usize = 1024;
/// Labels of a `--multiclass` target.
pub(crate) const MAX_CLASSES: usize = 100;
/// Groups × classes.
pub(crate) const MAX_STRATA: usize = 8192;
/// A row's weight.
pub(crate) const MAX_WEIGHT: f64 = 1e15;
/// The value of `--bins`.
pub(crate) const MAX_BINS: usize = 1024;
/// Triplets, counting two for an odd-one-out answer.
pub(crate) const MAX_TRIPLETS: usize = 1_000_000_000;
/// Numeric features, missing indicators included.
pub(crate) const MAX_DENSE_FEATURES: usize = 16_384;
