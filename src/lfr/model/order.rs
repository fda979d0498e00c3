//! Whether a model keeps the order of the score that it starts from.

use super::what_if::ChangeReach;
use crate::data::Features;
use crate::lfr::LfrModel;

impl LfrModel {
    /// The share of some rows whose code would fall at some point, were their score to get better and
    /// all else to stay. `groups` are by place among them.
    pub(crate) fn out_of_order(&self, encoded: &Features, groups: &[u16]) -> Option<f64> {
        let (encoder, means) = (self.schema.space.encoder(), self.mean_scores()?);
        let patcher = encoder.patchers().nth(encoder.score?)?;
        let mut scores =
            Vec::from_iter(encoder.typical_values()[encoder.score?].iter().map(|own| own.0));
        scores.sort_by(f64::total_cmp);
        if means.first() > means.last() {
            scores.reverse();
        }
        let patches = Vec::from_iter(scores.iter().map(|&score| patcher(score, encoded.rows)));
        let mut rows = vec![(0, false); encoded.rows];
        self.what_if(encoded, groups, |block| {
            block.patched(&patches, ChangeReach::All, |_, row| {
                let (code, has_fallen) = &mut rows[row.row as usize];
                (*code, *has_fallen) = (row.code, *has_fallen || row.code < *code);
            });
        });
        Some(rows.iter().filter(|own| own.1).count() as f64 / rows.len() as f64)
    }
}
