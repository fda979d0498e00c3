//! Bytes → dialect → typed columns → fitted encoder → features; triplet files; safe outputs.

mod features;

pub(crate) use features::{FeatureSource, Features, Shape};
