//! A bound on how unevenly any use of the code can treat the groups. `docs/certificate.md` has the proof.

use serde::Serialize;

use super::subject::{Certifiable, Obstacle, Subject};
use crate::diagnostic::{Diagnostic, message};
use crate::io::{Table, quoted};
use crate::problem::cell::{Cell, pairs};
use crate::problem::tally::Tally;
use crate::problem::variant::{Fairness, Form};
use crate::provenance::Overlap;

/// With this `confidence`, no classifier that sees only the code has a gap above `bound`, among those
/// whom the `criterion` compares.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Certificate {
    /// The release that it is about: always [`Form::Code`]. Of measured outputs that have no code,
    /// the decision serves as one.
    pub form: Form,
    /// Among whom the groups are compared.
    pub criterion: Fairness,
    /// The code distance among those of the audited rows.
    pub distance: f64,
    /// The distance plus an allowance for sampling, at most 1.
    pub bound: f64,
    /// The least share of samples for which such a bound is true.
    pub confidence: f64,
    /// What the bound applies to and what it does not, in plain words.
    pub covers: String,
    /// What must be true of the rows, in plain words.
    pub assumes: String,
}

impl Obstacle {
    /// `None` for released columns alone, which are recounted instead.
    pub fn warning(self, table: &Table) -> Option<Diagnostic> {
        let seen = "took part in fitting or selecting this model, or one that it was built on; \
            audit rows that it has never seen";
        let reason = match self {
            Self::NoGroups => message!("the model was fitted without "[sensitive]),
            Self::OneGroup => "every row is in one group, and a gap needs two".into(),
            Self::Seen(Overlap::All) => message!("these rows {seen}"),
            Self::Seen(Overlap::Part) => message!("more of these rows than chance explains {seen}"),
            Self::DuplicateRows => message!("rows are repeated more than chance explains, so they "
                "are fewer people than they seem; remove the duplicates, or audit a separate table and "
                "name its people with " [person_id]),
            Self::Weighted => message!("its proof needs rows that count equally; audit an "
                "unweighted sample of the population"),
            Self::NoLabels => message!("this " [fairness] " compares people with the same label, "
                "and these rows have no labels"),
            Self::NoIds => message!("some people had several rows in the fit, and nothing here "
                "says whose rows these are; name the people with " [person_id]),
            Self::RepeatedIds(column) => {
                let name = &table.header.names[column];
                message!("ids repeat in " (quoted(name)) ", so the rows may be fewer people than they "
                "seem; give " [person_id = name] ", or the column that does name the people")
            }
            Self::UnevenLabels => message!("this " [fairness] " compares people with the same "
                "label, and those who have one cannot stand for the rest; "
                [fairness = Fairness::Parity] " needs no labels"),
            Self::NoCode => return None,
        };
        Some(message!("no certificate: " reason))
    }
}

/// Who is compared, to follow "the groups’ rates" or the like.
pub(super) fn among(criterion: Fairness) -> &'static str {
    match criterion {
        Fairness::Parity => "",
        Fairness::Opportunity => " among people whose outcome is truly positive",
        Fairness::Odds => " among people with the same true outcome",
    }
}

impl Certificate {
    /// The tally has two or more groups, of equally weighted rows that the model has never seen.
    /// `overlap` says how far that was tested.
    pub(super) fn new(subject: &Subject, tally: &Tally, confidence: f64, overlap: &str) -> Self {
        let Subject { criterion, release, .. } = *subject;
        let (also, nor) = match release {
            Certifiable::Code(Some(true)) => (", and so this model's own predictions", ""),
            Certifiable::Code(Some(false)) => ("", "this model's own predictions, "),
            _ => ("", ""),
        };
        let groups = match subject.compared.are_crossed() {
            true => "the groups that were audited",
            false => "the audited groups of one attribute at a time",
        };
        let between = format!("between {groups}{}", among(criterion));
        let covers = match (release, subject.own.is_some()) {
            (Certifiable::Decision, _) => format!(
                "The decision serves as the code, so it covers that decision, {between}. It does \
                 not cover the scores, or another threshold."
            ),
            (_, false) => format!(
                "It covers every decision made from the code alone{also}, {between}. It does not \
                 cover {nor}other outputs, or a decision that also uses other columns."
            ),
            _ => format!(
                "It covers every decision made from the code alone (the `code` and `one-hot` forms \
                 of transform){also}, {between}. It does not cover {nor}the memberships, the \
                 reconstruction, drawn codes, or a decision that also uses other columns."
            ),
        };
        let lacks_labels = tally.by_group().any(|cells| cells[tally.classes].rows > 0);
        let labels = match criterion != Fairness::Parity && lacks_labels {
            true => " Whether a row has a label is taken to have nothing to do with its outcome.",
            false => "",
        };
        Self {
            form: Form::Code,
            criterion,
            distance: tally.code_distance(criterion),
            bound: bound(tally, criterion, confidence),
            confidence,
            covers,
            assumes: format!(
                "The audited rows are different people, drawn independently from the population \
                 that the release will serve, and none took part in fitting or choosing the model \
                 or its threshold. The rows were tested for duplicates, which can pass if they are few or \
                 the columns coarse. {overlap}{labels}"
            ),
        }
    }
}

/// Hoeffding's inequality for the pair that is widest in the population, whichever that is.
pub(super) fn bound(tally: &Tally, criterion: Fairness, confidence: f64) -> f64 {
    let surprise = -(1.0 - confidence).ln();
    let of_pair = |(a, b): (&Cell, &Cell)| {
        let spread = 1.0 / a.rows as f64 + 1.0 / b.rows as f64;
        a.code_distance(b) + (0.5 * spread * surprise).sqrt()
    };
    // Of a group that has no rows with some label, nothing is known there.
    let of_attribute = |tally: &Tally| {
        let groups = tally.present()[0].len();
        let of_contrast = |sides: &Vec<Cell>| match sides.len() < groups {
            true => 1.0,
            false => pairs(sides).map(of_pair).fold(0.0, f64::max),
        };
        tally.contrasts(criterion).iter().map(of_contrast).fold(0.0, f64::max)
    };
    tally.attributes().iter().map(of_attribute).fold(0.0, f64::max).min(1.0)
}
