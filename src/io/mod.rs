//! Bytes ⇄ tables: delimited text, Parquet, `.npy`, answer files and safe outputs. It knows no model.

mod answer_columns;
mod answers;
mod building;
mod column;
mod float32;
mod header;
mod input;
mod judgements;
mod limits;
mod listing;
mod matrix;
mod npy;
mod number;
mod options;
mod output;
mod packed;
mod parquet;
mod parts;
mod reader;
mod spelling;
mod table;
mod text;
mod totals;
mod verdict_names;

pub use answer_columns::TripletFormat;
pub use answers::{TripletOptions, Triplets};
pub(crate) use column::{Column, EXACT_DIGITS, Spellings};
use float32::widen;
pub(crate) use header::{
    ROW_LABELS, TableHeader, Unread, element_name, numbered, place_in_triplet,
};
use input::{Format, Input};
pub use judgements::{JudgementOptions, Judgements};
pub(crate) use judgements::{bare_name, heads_judgements};
use limits::ExpansionLimit;
pub(crate) use limits::{Limit, block_rows};
use listing::Listing;
pub use matrix::Float;
use matrix::append_rows;
pub(crate) use number::{CellValue, Notation, is_numeric, is_word, parse, spell};
pub use options::ReadOptions;
pub use output::OutputFile;
pub(crate) use output::as_map;
use packed::Packed;
pub(crate) use packed::RawCell;
pub use reader::TableReader;
pub(crate) use spelling::{
    MISSING_MARKS, fold, fold_name, is_in, is_missing, listed, nearest, quoted, strings, trim,
    words_of,
};
use table::RowSource;
pub use table::Table;
pub(crate) use totals::ColumnSums;
pub use verdict_names::OneMeans;
pub(crate) use verdict_names::{chosen_by_one, says_chosen, says_similar};
