//! What an audit is of.

use super::curves::Curves;
use super::lfr::portraits::OwnModel;
use crate::problem::tally::Tally;
use crate::problem::variant::Fairness;
use crate::provenance::Overlap;

/// What there is to certify.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Certifiable {
    /// A code, and whether the predictions follow from it alone; `None` if there are none.
    Code(Option<bool>),
    Decision,
    Nothing,
}

/// Why some rows cannot be certified.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Obstacle {
    NoGroups,
    OneGroup,
    Seen(Overlap),
    DuplicateRows,
    Weighted,
    NoIds,
    /// In the column with this number.
    RepeatedIds(usize),
    NoLabels,
    UnevenLabels,
    NoCode,
}

/// What the report shows besides the figures.
#[derive(Debug)]
pub(super) struct Subject {
    /// `None` for the outputs of someone else's model.
    pub own: Option<OwnModel>,
    /// The specs of the groups.
    pub sensitive: Vec<String>,
    /// The groups' names, in the order of the tally.
    pub groups: Vec<String>,
    pub tally: Tally,
    pub target: Option<String>,
    /// The labels that can be predicted; none if nothing is decided.
    pub labels: Vec<String>,
    pub multiclass: bool,
    pub criterion: Fairness,
    pub release: Certifiable,
    /// Why there is no certificate.
    pub obstacle: Option<Obstacle>,
    pub curves: Curves,
}

impl Subject {
    /// The negative and the positive label, if there are such.
    pub fn two_labels(&self) -> Option<[&str; 2]> {
        match self.labels.as_slice() {
            [negative, positive] if !self.multiclass => Some([negative, positive]),
            _ => None,
        }
    }
}
