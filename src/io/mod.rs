//! Bytes ⇄ tables: delimited text, Parquet, `.npy`, answer files and safe outputs. It knows no model.

mod answer_columns;
mod answers;
mod column;
mod header;
mod input;
mod limits;
mod npy;
mod number;
mod options;
mod output;
mod parquet;
mod parts;
mod reader;
mod spelling;
mod table;
mod text;
mod verdict_names;

pub use answer_columns::TripletFormat;
pub use answers::{TripletOptions, Triplets};
pub(crate) use column::{Cell, Column, EXACT_DIGITS, Spellings};
pub(crate) use header::{Header, ROW_LABELS, is_row_labels, numbered, place_in_triplet};
use input::{Format, Input, Known};
pub(crate) use limits::{Limit, block_rows};
pub(crate) use number::{Notation, Value, is_numeric, parse, spell, widen};
pub use options::ReadOptions;
pub(crate) use options::setters;
pub use output::OutputFile;
pub use reader::TableReader;
pub(crate) use spelling::{
    fold, fold_name, is_missing, listed, nearest, quoted, strings, trim, words_of,
};
use table::Source;
pub use table::Table;
pub use verdict_names::OneMeans;
pub(crate) use verdict_names::{chosen_by_one, says_chosen, says_similar};
