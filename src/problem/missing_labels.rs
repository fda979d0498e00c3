//! Whether the rows that have a label can stand for those that lack one.

use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::cell::Cell;
use super::tally::Tally;

/// For each of the three tests.
const FALSE_ALARM: f64 = 0.003;

impl Tally {
    /// Whether the share of rows without a label differs, by more than chance, between the groups or
    /// between their decisions or codes. It does where only those who were accepted have an outcome.
    pub fn lacks_labels_unevenly(&self) -> bool {
        let overall = self.overall();
        let rows_per_weight = overall.effective_rows() / overall.weight;
        let is_uneven_by = |sums: fn(&Cell) -> &[f64]| {
            let of_group = |(cells, (_, all)): (&[Cell], (_, Cell))| -> Vec<[f64; 2]> {
                let counts = sums(&cells[self.classes]).iter().zip(sums(&all));
                counts.map(|(lacking, all)| [lacking, all].map(|x| x * rows_per_weight)).collect()
            };
            differ(&Vec::from_iter(self.by_group().zip(self.groups()).flat_map(of_group)))
        };
        is_uneven_by(|cell| std::slice::from_ref(&cell.weight))
            || is_uneven_by(|cell| &cell.predicted)
            || is_uneven_by(|cell| &cell.codes)
    }

    /// Whether some decision is given only to rows that lack a label, so that no rate among the
    /// labelled ones says anything of it.
    pub fn has_a_decision_without_labels(&self) -> bool {
        let labelled = |class| self.groups().flat_map(|g| g.0).any(|c| c.predicted[class] > 0.0);
        let overall = self.overall();
        (0..self.classes).any(|class| overall.predicted[class] > 0.0 && !labelled(class))
    }
}

/// Whether Pearson's χ² test finds that the share of unlabelled rows differs between the sets. Each
/// set is given as [unlabelled rows, all rows].
fn differ(sets: &[[f64; 2]]) -> bool {
    let sets = || sets.iter().filter(|[_, all]| *all > 0.0);
    let [lacking, all] = [0, 1].map(|at| sets().map(|set| set[at]).sum::<f64>());
    let share = lacking / all;
    // Yates's correction keeps a stray blank in a small set from raising the alarm.
    let term = |[lacking, all]: &[f64; 2]| {
        ((lacking - share * all).abs() - 0.5).max(0.0).powi(2) / (all * share * (1.0 - share))
    };
    lacking > 1.0
        && share < 1.0
        && ChiSquared::new(sets().count() as f64 - 1.0)
            .is_ok_and(|distribution| distribution.sf(sets().map(term).sum()) < FALSE_ALARM)
}
