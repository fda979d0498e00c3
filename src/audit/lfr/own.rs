//! The model behind an audit, where it is one of ours.

use super::portraits::Portraits;
use crate::lfr::LfrModel;

/// What the report shows of it.
#[derive(Debug)]
pub(in crate::audit) struct Own {
    pub model: LfrModel,
    pub portraits: Portraits,
}
