//! Files of answers whose columns plainly hold something else than their format says.

use foldhash::HashSet;

use super::key::is_number;
use super::verdicts::similarity;
use crate::diagnostic::{Result, bail};
use crate::io::{
    TripletFormat, Triplets, is_missing, place_in_triplet, quoted, says_similar, words_of,
};

/// So many answers show a pattern that is no accident.
const TELLING: usize = 20;
/// A scale from 0 to 10 has so many grades.
const MOST_GRADES: usize = 11;
const GRADES: &str =
    "distance dissimilarity grade rating relatedness relevance score similarity stars";

impl Triplets {
    /// The column that grades a pair of items, if one of the three does.
    fn column_of_grades(&self) -> Option<usize> {
        let (table, rows) = (&self.answers, self.answers.rows().min(10_000));
        let values = [0, 1, 2].map(|at| {
            HashSet::from_iter(
                (0..rows).map(|row| table.columns[at].text(row)).filter(|text| !is_missing(text)),
            )
        });
        let are_numbers = |at: usize| values[at].iter().all(|text| is_number(text));
        let has_fractions = |at: usize| {
            values[at].iter().any(|text| text.parse::<f64>().is_ok_and(|x| x.fract() != 0.0))
        };
        let is_named = |at: usize| {
            words_of(&table.header.names[at])
                .split(' ')
                .any(|word| GRADES.split(' ').any(|own| own == word))
        };
        (0..3).rev().find(|&at| {
            let others = [(at + 1) % 3, (at + 2) % 3];
            let are_others = |is: &dyn Fn(usize) -> bool| others.into_iter().all(is);
            let is_foreign = are_others(&|other| values[other].is_disjoint(&values[at]));
            let is_scale = values[at].len() <= MOST_GRADES
                && are_others(&|other| values[other].len() > 2 * values[at].len());
            // Anchors may well be few, or of another kind than the items that they are compared with.
            let is_unlike = match are_numbers(at) {
                true if has_fractions(at) && are_others(&|other| !has_fractions(other)) => {
                    values[at].len() > 1
                }
                true => {
                    at == 2
                        && (is_scale || (is_foreign && are_others(&|other| !are_numbers(other))))
                }
                false => at == 2 && is_scale && is_foreign,
            };
            let is_said = is_named(at)
                && are_others(&|other| !is_named(other))
                && (are_numbers(at) || is_foreign);
            place_in_triplet(&table.header.names[at]).is_none()
                && (is_said || (rows >= TELLING && is_unlike))
        })
    }

    /// Refuses a file whose columns were taken by their order, and plainly hold something else.
    pub(super) fn refuse_other_forms(&self) -> Result<()> {
        let (table, rows) = (&self.answers, self.answers.rows());
        let distinct = |at: usize| {
            HashSet::from_iter((0..rows.min(10_000)).map(|row| table.columns[at].text(row)))
        };
        match self.options.format {
            _ if !self.options.columns.is_empty() => {}
            TripletFormat::Ordered | TripletFormat::OddOneOut if self.verdict.is_none() => {
                let name = &table.header.names[2];
                let are_flags = place_in_triplet(name) != Some(2) || says_similar(name).is_some();
                let are_flags = are_flags
                    && (0..rows).all(|row| similarity(&table.columns[2].text(row)).is_some());
                let is_telling =
                    || rows >= TELLING && distinct(2).len() == 2 && distinct(0).len() > 4;
                if are_flags && (says_similar(name) == Some(true) || is_telling()) {
                    bail!(Data, (table.name()) ": " (quoted(name)) " only says yes or no, so these "
                        "are pairs; give them as " [pairs] {", or if they are triplets after all, "
                        "name their columns with " [triplet_columns]});
                } else if let Some(at) = self.column_of_grades() {
                    bail!(Data, (table.name()) ": the " (["first", "second", "third"][at]) " column, "
                        (quoted(&table.header.names[at])) ", holds grades, not items; turn them into 1 "
                        "for similar and 0 for not, and give the file as " [pairs] "; if these are triplets "
                        "after all, call the columns anchor, near and far"
                        {", or list them in " [answer_columns]});
                }
            }
            TripletFormat::Ranking | TripletFormat::Quadruplets if rows >= TELLING => {
                let values: Vec<_> = (0..self.items).map(distinct).collect();
                let shares = |at: usize| {
                    let is_elsewhere = |value| {
                        (0..self.items).any(|other| other != at && values[other].contains(value))
                    };
                    2 * values[at].iter().filter(|&value| is_elsewhere(value)).count()
                        / values[at].len()
                };
                let lone: Vec<usize> = (1..self.items).filter(|&at| shares(at) == 0).collect();
                let is_foreign = |&&at: &&usize| {
                    (0..self.items)
                        .all(|other| other == at || values[other].is_disjoint(&values[at]))
                };
                let foreign = lone.iter().find(is_foreign).filter(|&&at| !values[at].contains(""));
                if let Some(&at) = foreign.filter(|_| 2 * lone.len() < self.items) {
                    bail!(Data, (table.name()) ": " (quoted(&table.header.names[at])) " shares no "
                        "item with the other columns; name the columns of items with "
                        [triplet_columns]);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
