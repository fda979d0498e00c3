//! Whether rows that are alike get like scores.

use super::sampling::{SAMPLE_ROWS, sample};
use crate::backend::neighbours;
use crate::data::{FeatureSource, Shape};
use crate::diagnostic::Notices;
use crate::problem::neighbours::Neighbourhood;

const NEIGHBOURS: usize = 5;
/// The widest rows that are compared in a full sample. The search costs rows² × width.
const FULL_WIDTH: f64 = 128.0;

/// 1 − mean |a row's score − the mean score of its five nearest other rows|, among as many of the
/// `sampled` rows as there is time for. `scores` gives the scores of any rows.
pub(super) fn of(
    source: &dyn FeatureSource,
    sampled: &[u32],
    seed: u64,
    scores: impl FnOnce(&[u32]) -> Vec<f64>,
    notices: &mut Notices,
) -> Option<f64> {
    let rows = sample(sampled, affordable_rows(&source.shape()), seed);
    if rows.len() < sampled.len() {
        notices.push(format!("the rows are wide, so consistency uses {} of them", rows.len()));
    }
    let (features, scores) = (&source.encode(&rows), scores(&rows));
    let among = Neighbourhood::plain(features, features.rows, NEIGHBOURS);
    let nearest = neighbours::on_host(among, &Vec::from_iter(0..features.rows as u32));
    // A row so far out that its distances overflow has no neighbours.
    let surprises: Vec<f64> = (nearest.iter().zip(&scores))
        .filter(|([near, _], _)| near.len() == NEIGHBOURS)
        .map(|([near, _], score)| {
            let sum: f64 = near.iter().map(|&(_, row)| scores[row as usize]).sum();
            (score - sum / NEIGHBOURS as f64).abs()
        })
        .collect();
    (!surprises.is_empty()).then(|| 1.0 - surprises.iter().sum::<f64>() / surprises.len() as f64)
}

/// How many rows of this shape can be searched in bounded time.
pub(super) fn affordable_rows(shape: &Shape) -> usize {
    let width = (shape.columns()) as f64;
    (SAMPLE_ROWS as f64 * (FULL_WIDTH / width).min(1.0).sqrt()) as usize
}
