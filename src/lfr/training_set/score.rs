//! A score from another model, which a guided code starts from.

use crate::data::{Dataset, Encoder};
use crate::diagnostic::{Result, bail, message};
use crate::io::{fold_name, quoted};

impl Dataset<'_> {
    /// Stands in for a target: labels of which the positive share, at any score and in any group, is
    /// that score's rank among the `training` rows. Codes that predict those are grades of the score.
    pub(super) fn label_by_rank(&mut self, column: &str, training: &[u32]) -> Result<()> {
        let cells =
            self.columns.get(column).map_err(|error| error.within(message!([score_column])))?;
        let roles = self.by_row();
        let mut scored =
            Vec::from_iter(training.iter().map(|&row| (cells.number(row as usize), row)));
        scored.sort_by(|a, b| a.0.total_cmp(&b.0));
        let weight = |rows: &[(f64, u32)]| rows.iter().map(|own| roles.weight(own.1)).sum::<f64>();
        let (total, mut below) = (weight(&scored), 0.0);
        let (mut labels, mut owed) = (vec![0; roles.group_of.len()], vec![0.0; roles.groups]);
        for tied in scored.chunk_by(|a, b| a.0 == b.0) {
            let rank = (below + weight(tied) / 2.0) / total;
            below += weight(tied);
            // Carrying each rounding on to the group's next row leaves less noise than a draw would.
            for &(_, row) in tied {
                let owed = &mut owed[usize::from(roles.group_of[row as usize])];
                *owed += rank * roles.weight(row);
                let is_positive = *owed >= roles.weight(row) / 2.0;
                *owed -= f64::from(is_positive) * roles.weight(row);
                labels[row as usize] = is_positive.into();
            }
        }
        self.labels = Some(labels);
        Ok(())
    }

    /// Marks the score among the encoder's numeric columns.
    pub(super) fn mark_score(&self, column: &str, encoder: &mut Encoder) -> Result<()> {
        let cells =
            self.columns.get(column).map_err(|error| error.within(message!([score_column])))?;
        let about = cells.about("the score ");
        if self.role_columns().contains(&cells.name) {
            bail!(Usage, (quoted(cells.name)) " cannot be both " [score_column] " and " [target] ", "
                [sensitive] ", " [weight] " or " [person_id]);
        }
        let mut numbers = self.usable.iter().map(|&row| (row as usize, cells.number(row as usize)));
        if let Some((row, _)) = numbers.clone().find(|own| own.1.is_infinite()) {
            return Err(cells.number_error(row, message!([score_column] " needs numbers")));
        }
        let first = numbers.next().map(|own| own.1);
        if numbers.all(|own| Some(own.1) == first) {
            bail!(Data, "{about} is the same in every row");
        }
        let is_score = |name: &str| fold_name(name) == fold_name(cells.name);
        let exact = encoder.numeric.iter().position(|own| own.name == cells.name);
        encoder.score = exact.or(encoder.numeric.iter().position(|own| is_score(&own.name)));
        if encoder.score.is_none() {
            bail!(Usage, "{about} must be one of the model's numeric features; check " [features] ", "
                [ignore] ", " [categorical] " and " [init]);
        }
        Ok(())
    }
}
