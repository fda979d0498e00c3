//! A column of measurements where groups or labels were wanted: what it seems to be, and what to do.

use super::cells::Cells;
use crate::diagnostic::{Diagnostic, message};
use crate::io::{spell, words_of};

/// The first numbers of a column, in order.
pub(super) struct Measurement<'a> {
    name: &'a str,
    sorted: Vec<f64>,
}

impl<'a> Measurement<'a> {
    /// `None` unless the column has different numbers, and no words.
    pub fn of(cells: &Cells<'a>) -> Option<Self> {
        let numbers = (0..cells.table.rows()).map(|row| cells.number(row));
        let mut sorted = Vec::from_iter(numbers.filter(|number| !number.is_nan()).take(1 << 20));
        sorted.sort_unstable_by(f64::total_cmp);
        let (least, most) = (*sorted.first()?, *sorted.last()?);
        (least < most && most.is_finite()).then_some(Self { name: cells.name, sorted })
    }

    pub fn has_fractions(&self) -> bool {
        self.sorted.iter().any(|number| number.fract() != 0.0)
    }

    fn most(&self) -> f64 {
        self.sorted[self.sorted.len() - 1]
    }

    /// A rule that cuts at the median, and leaves rows on both sides.
    fn rule(&self) -> String {
        let median = self.sorted[self.sorted.len() / 2];
        format!("{}{}{}", self.name, if median < self.most() { ">" } else { ">=" }, spell(median))
    }

    fn are_probabilities(&self) -> bool {
        let says_so =
            |word: &str| word.starts_with("prob") || ["p", "pr", "bisg", "bifsg"].contains(&word);
        let certainty = if words_of(self.name).split(' ').any(says_so) { 100.0 } else { 1.0 };
        self.sorted[0] >= 0.0 && self.most() <= certainty
    }

    /// Completes "the target …".
    pub fn as_target(&self) -> Diagnostic {
        message!("seems to be a continuous measurement, from " (spell(self.sorted[0])) " to "
            (spell(self.most())) ", and only labels are predicted; make two of it with a rule, such "
            "as at its median: " [target = self.rule()])
    }

    /// Completes "the sensitive column …".
    pub fn as_groups(&self) -> Diagnostic {
        if self.are_probabilities() {
            return message!("seems to hold each row's probability of being in a group, and a cut "
                "would put many in the wrong one; give the groups themselves, or repeat each row once "
                "for each group, with that group's probability as its " [weight]
                "; only a measurement should be cut, with a rule in the form 'age>25'");
        }
        message!("has too many different numbers to make each a group; split it at a threshold in the "
            "form 'age>25', such as its median: " [sensitive = self.rule()])
    }
}
