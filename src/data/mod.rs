//! Table → encoder → [`Dataset`]: the features, groups, labels and weights of a table's rows.

mod answers;
mod attributes;
mod cells;
mod codes;
mod dataset;
mod embedding;
pub(crate) mod encoder;
mod features;
pub(crate) mod key;
mod levels;
mod measurement;
mod other_forms;
mod people;
mod relevance;
pub(crate) mod sensitive;
pub(crate) mod split;
mod target;
#[cfg(test)]
mod tests;
mod triplets;
mod verdicts;

pub(crate) use answers::{Answers, Sides, Triplet};
pub(crate) use attributes::{Attribute, Attributes, GroupValues};
pub(crate) use cells::{Cells, Columns, MissingMarks, ReadingRules};
pub(crate) use dataset::{Dataset, Presence, Weights};
pub(crate) use embedding::{EmbeddingColumns, Embeddings, Wanted, list_of};
pub(crate) use encoder::{Bound, Encoder, TrainingRows};
pub use encoder::{Encoding, Scale};
pub(crate) use features::{FeatureSource, Features, Patch, Shape};
pub(crate) use levels::{Level, LevelCodes};
pub(crate) use people::{People, Person};
pub(crate) use relevance::{DOCUMENT_IDS, JudgedQuery, QUERY_IDS, RowNames, is_customary_id};
pub(crate) use sensitive::Sensitive;
pub(crate) use split::NO_GROUP;
pub(crate) use target::{NO_LABEL, Target};
pub(crate) use triplets::Naming;
