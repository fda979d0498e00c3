//! The audit of a table that was counted elsewhere, of which only some rows are at hand.

use super::ModelReading;
use crate::audit::people::has_equal_weights;
use crate::audit::subject::Obstacle;
use crate::audit::{Audit, AuditOptions};
use crate::data::Dataset;
use crate::diagnostic::{Notices, Result, message};
use crate::io::Table;
use crate::lfr::LfrModel;
use crate::lfr::training_set::duplicates::Duplication;
use crate::options::require_fraction;
use crate::problem::tally::Tally;
use crate::provenance::Digest;

/// What all the usable rows come to.
pub(crate) struct Counted {
    pub tally: Tally,
    pub left_out: Vec<usize>,
    pub digest: Digest,
    pub notices: Notices,
}

impl AuditOptions {
    /// The rows of `table` that are marked were drawn evenly. `count` gets the roles that all of them
    /// show, and may add groups.
    pub(crate) fn audit_counted(
        &self,
        model: &LfrModel,
        table: &Table,
        is_drawn: &[bool],
        count: impl FnOnce(&mut Dataset<'_>) -> Result<Counted>,
    ) -> Result<Audit> {
        require_fraction(message!([confidence]), self.confidence)?;
        let mut reading = ModelReading::new(model, table, self.weight.as_deref(), self)?;
        let Counted { tally, left_out, digest, notices } = count(&mut reading.dataset)?;
        reading.notices = notices;
        let usable = &reading.dataset.usable;
        let rows: Vec<u32> = usable.iter().copied().filter(|&row| is_drawn[row as usize]).collect();
        let rows = if rows.is_empty() { usable.clone() } else { rows };
        let (drawn, all) = (rows.len(), tally.overall().rows);
        if drawn < all {
            reading.notices.push(format!("the AUC and the curves use {drawn} of the {all} rows"));
        }

        // An even sample separates most duplicate rows, but the digest samples by hash and keeps them.
        let has_duplicates = drawn < all
            && matches!(Duplication::of(&digest.hashed.cells, false), Duplication::Repeated(_));
        let obstacles = [
            model.provenance.overlap_with(digest).map(Obstacle::Seen),
            has_duplicates.then_some(Obstacle::DuplicateRows),
            (!has_equal_weights(&reading.dataset, usable)).then_some(Obstacle::Weighted),
        ];
        self.of_rows(
            &reading,
            &rows,
            &rows,
            obstacles.into_iter().flatten().next(),
            Some((tally, left_out)),
        )
    }
}
