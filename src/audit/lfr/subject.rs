//! The model behind an audit.

use super::portraits::Portraits;
use crate::lfr::LfrModel;

/// What the report shows besides the figures.
#[derive(Debug)]
pub(in crate::audit) struct Subject {
    pub model: LfrModel,
    pub portraits: Portraits,
    /// Whether the rows took part in fitting or selecting the model.
    pub was_seen: bool,
    /// Whether every row gets the same prediction.
    pub is_constant: bool,
}
