//! Bytes → dialect → typed columns → fitted encoder → features; triplet files; safe outputs.

mod column;
mod dictionary;
mod encoder;
mod features;
mod header;
mod levels;
mod number;
mod output;
mod read;
mod sensitive;
mod spelling;
mod table;
mod target;
#[cfg(test)]
mod tests;
mod triplets;
mod weights;

pub(crate) use encoder::{Bound, Encoder};
pub use encoder::{Encoding, Scale};
pub(crate) use features::{FeatureSource, Features, Shape};
pub use output::{OutputColumn, TableWriter, check_output, write_atomically};
pub use read::{ReadOptions, TableReader};
pub(crate) use sensitive::{Groups, NO_GROUP, Sensitive};
pub use table::Table;
pub(crate) use target::{Labelling, NO_LABEL, Target, class_codes};
pub use triplets::{TripletFormat, TripletOptions, Triplets};
pub(crate) use weights::Weights;

fn strings(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}
pub(crate) use triplets::Triplet;
