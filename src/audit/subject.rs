//! What an audit is of.

use super::curves::Curves;
use super::lfr::portraits::OwnModel;
use crate::data::Attributes;
use crate::problem::tally::Tally;
use crate::problem::variant::{Fairness, Mode};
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
    /// Those within which the groups are compared.
    pub compared: Attributes,
    /// The name of the table's file.
    pub data: String,
    pub is_holdout: bool,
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

/// What all the attributes of an audit are measured under.
#[derive(Clone, Copy)]
pub(super) struct Basis<'a> {
    pub subject: &'a Subject,
    pub confidence: f64,
    pub has_labels: bool,
    /// What a certificate says of the test for an overlap with the fit.
    pub overlap_caveat: &'a str,
}

impl Subject {
    /// What a reader calls one of the codes.
    pub fn code_word(&self) -> &'static str {
        if self.own.as_ref().is_some_and(|own| own.model.has_grades()) { "grade" } else { "code" }
    }

    /// Whether the model's memberships are among its outputs. Those of a code are not meant to be released.
    pub fn releases_memberships(&self) -> bool {
        self.own.as_ref().is_some_and(|own| own.model.settings.mode() == Mode::Soft)
    }

    /// The negative and the positive label, if there are such.
    pub fn two_labels(&self) -> Option<[&str; 2]> {
        match self.labels.as_slice() {
            [negative, positive] if !self.multiclass => Some([negative, positive]),
            _ => None,
        }
    }
}
