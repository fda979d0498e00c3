//! Files of answers whose columns plainly hold something else than their format says.

use std::borrow::Cow;

use foldhash::HashSet;

use super::key::is_number;
use super::verdicts::similarity;
use crate::diagnostic::{Result, bail};
use crate::io::TripletFormat::{OddOneOut, Ordered, Quadruplets, Ranking};
use crate::io::{Triplets, is_in, is_missing, place_in_triplet, quoted, says_similar, words_of};

/// So many answers show a pattern that is no accident.
const TELLING: usize = 20;
/// A scale from 0 to 10 has so many grades.
const MOST_GRADES: usize = 11;
const GRADES: &str =
    "distance dissimilarity grade rating relatedness relevance score similarity stars";

impl Triplets {
    /// Refuses a file whose columns were taken by their order, and plainly hold something else.
    pub(super) fn refuse_other_forms(&self) -> Result<()> {
        match self.options.format {
            _ if !self.options.columns.is_empty() => Ok(()),
            Ordered | OddOneOut if self.verdict.is_none() => {
                self.refuse_flagged_pairs()?;
                self.refuse_graded_pairs()
            }
            Ranking | Quadruplets if self.answers.rows() >= TELLING => self.refuse_foreign_column(),
            _ => Ok(()),
        }
    }

    /// The different cells in a column's first rows.
    fn distinct(&self, at: usize) -> HashSet<Cow<'_, str>> {
        (0..self.answers.rows().min(10_000)).map(|row| self.answers.columns[at].text(row)).collect()
    }

    /// Refuses three columns of which one grades the pair of items in the others.
    fn refuse_graded_pairs(&self) -> Result<()> {
        let (names, rows) = (&self.answers.header.names, self.answers.rows());
        let mut values = [0, 1, 2].map(|at| self.distinct(at));
        values.iter_mut().for_each(|texts| texts.retain(|text| !is_missing(text)));
        let are_numbers = |at: usize| values[at].iter().all(|text| is_number(text));
        let is_fraction = |text: &str| text.parse::<f64>().is_ok_and(|x| x.fract() != 0.0);
        let has_fractions = |at: usize| values[at].iter().any(|text| is_fraction(text));
        let is_named = |at: usize| words_of(&names[at]).split(' ').any(|word| is_in(GRADES, word));
        let holds_grades = |&at: &usize| {
            let others = [(at + 1) % 3, (at + 2) % 3];
            let are_others = |is: &dyn Fn(usize) -> bool| others.into_iter().all(is);
            let is_foreign = are_others(&|other| values[other].is_disjoint(&values[at]));
            let is_scale = values[at].len() <= MOST_GRADES
                && are_others(&|other| values[other].len() > 2 * values[at].len());
            // Anchors may well be few, or of another kind than the items that they are compared with.
            let is_unlike = if !are_numbers(at) {
                at == 2 && is_scale && is_foreign
            } else if has_fractions(at) && are_others(&|other| !has_fractions(other)) {
                values[at].len() > 1
            } else {
                at == 2 && (is_scale || (is_foreign && are_others(&|other| !are_numbers(other))))
            };
            let is_only_named = is_named(at) && are_others(&|other| !is_named(other));
            let is_said = is_only_named && (are_numbers(at) || is_foreign);
            place_in_triplet(&names[at]).is_none() && (is_said || (rows >= TELLING && is_unlike))
        };
        let Some(at) = (0..3).rev().find(holds_grades) else { return Ok(()) };
        bail!(Data, (self.answers.name()) ": the " (["first", "second", "third"][at]) " column, "
            (quoted(&names[at])) ", holds grades, not items; turn them into 1 "
            "for similar and 0 for not, and give the file as " [pairs] "; if these are triplets "
            "after all, call the columns anchor, near and far"
            {", or list them in " [answer_columns]})
    }

    /// Refuses a third column that only says yes or no.
    fn refuse_flagged_pairs(&self) -> Result<()> {
        let (table, rows) = (&self.answers, self.answers.rows());
        let name = &table.header.names[2];
        let are_flags = (place_in_triplet(name) != Some(2) || says_similar(name).is_some())
            && (0..rows).all(|row| similarity(&table.columns[2].text(row)).is_some());
        let is_telling =
            || rows >= TELLING && self.distinct(2).len() == 2 && self.distinct(0).len() > 4;
        if are_flags && (says_similar(name) == Some(true) || is_telling()) {
            bail!(Data, (table.name()) ": " (quoted(name)) " only says yes or no, so these are "
                "pairs; give them as " [pairs] {", or if they are triplets after all, name their "
                "columns with " [triplet_columns]});
        }
        Ok(())
    }

    /// Refuses a column none of whose values is in another, where most columns have the same items.
    fn refuse_foreign_column(&self) -> Result<()> {
        let values: Vec<_> = (0..self.items).map(|at| self.distinct(at)).collect();
        // How many of a column's values are in some other column too.
        let in_common = |at: usize| {
            let others = || (0..self.items).filter(|&other| other != at);
            values[at].iter().filter(|&v| others().any(|other| values[other].contains(v))).count()
        };
        let lone =
            Vec::from_iter((1..self.items).filter(|&at| 2 * in_common(at) < values[at].len()));
        if let Some(&at) = lone.iter().find(|&&at| in_common(at) == 0)
            && !values[at].contains("")
            && 2 * lone.len() < self.items
        {
            bail!(Data, (self.answers.name()) ": " (quoted(&self.answers.header.names[at])) " shares "
                "no item with the other columns; name the columns of items with " [triplet_columns]);
        }
        Ok(())
    }
}
