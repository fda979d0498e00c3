//! How each column's training values were spread, and warnings about rows that lie far from that.

use super::numeric::are_dead;
use crate::diagnostic::{Diagnostic, Judge, message};
use crate::io::quoted;

/// A profile is taken from about so many rows at most, and from no fewer than the other.
const MOST_ROWS: usize = 1 << 16;
const FEWEST_ROWS: usize = 30;
const QUANTILES: [f64; 11] = [0.01, 0.05, 0.15, 0.25, 0.37, 0.5, 0.63, 0.75, 0.85, 0.95, 0.99];
/// A column has drifted if this share of its rows has moved, and half as many beyond chance.
const MOVED: f64 = 0.2;
/// ln(1/δ), where δ is the probability that noise alone exceeds one column's allowance.
const LOG_INVERSE_DELTA: f64 = 9.0;
const MOST_WARNINGS: usize = 8;

/// The cells of a numeric column's histogram. The ranges are below the first edge, at it, between it and the next, and so
/// on. A number beyond the fences counts there and as `FAR`.
const MISSING: usize = 0;
const COMMON: usize = 1;
const FAR: usize = 2;
const RANGES: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TableProfile {
    /// The rows that were counted; 0 for a guess.
    pub rows: usize,
    /// In the order of the encoder's columns.
    pub columns: Vec<ColumnProfile>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ColumnProfile {
    pub name: String,
    /// `None` for a category, whose cells are its levels and then "unseen".
    pub spread: Option<Spread>,
    /// The rows in each cell and, if the fit had weights, the same weighted. New rows may be like
    /// either. Empty if there is nothing to compare with.
    pub counts: Vec<Vec<u32>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Spread {
    /// A value that a quarter of the rows have. It would hide a change in the others.
    pub common: Option<f64>,
    /// Quantiles of the others, ascending.
    pub edges: Vec<f64>,
    /// As far beyond the least and the greatest value as those are apart, or further.
    pub fences: Option<[f64; 2]>,
}

impl Spread {
    pub(super) fn fit(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let (Some(&least), Some(&most)) = (values.first(), values.last()) else {
            return Self::default();
        };
        // Rounded outwards, so that no one's own value can be read from them.
        let (span, unit) = (most - least, 10_f64.powf((most - least).log10().floor()));
        let fences = [((least - span) / unit).floor() * unit, ((most + span) / unit).ceil() * unit];
        let longest = values.chunk_by(|a, b| a == b).max_by_key(|run| run.len());
        let common = longest.filter(|run| 4 * run.len() >= values.len()).map(|run| run[0]);
        values.retain(|&value| Some(value) != common);
        let at = |share: &f64| values.get((share * values.len() as f64) as usize).copied();
        let mut edges: Vec<f64> = QUANTILES.iter().filter_map(at).collect();
        edges.dedup();
        let fences = Some(fences).filter(|ends| ends.iter().all(|x| x.is_finite()));
        Self { common, edges, fences }
    }

    pub fn cells(&self) -> usize {
        RANGES + 2 * self.edges.len() + 1
    }

    /// Adds each value's weight to its cell.
    pub(super) fn count(&self, values: impl Iterator<Item = (f64, f64)>) -> Vec<f64> {
        let [low, high] = self.fences.unwrap_or([f64::MIN, f64::MAX]);
        // A value that was rounded on its way through a file is still that value.
        let around = |x: f64| {
            let slack = 1e-3 * x.abs().min((high - low) / 30.0);
            (x - slack, x + slack)
        };
        let (starts, ends): (Vec<f64>, Vec<f64>) = self.edges.iter().map(|&x| around(x)).unzip();
        let common = self.common.map_or((f64::MAX, f64::MIN), around);
        let mut counts = vec![0.0; self.cells()];
        for (x, weight) in values {
            let cell = match x {
                _ if x.is_nan() => MISSING,
                _ if (common.0..=common.1).contains(&x) => COMMON,
                _ => {
                    let begun = starts.iter().filter(|&&start| x >= start).count();
                    RANGES + begun + ends.iter().filter(|&&end| x > end).count()
                }
            };
            counts[cell] += weight;
            counts[FAR] += if x < low || x > high { weight } else { 0.0 };
        }
        counts
    }
}

impl TableProfile {
    /// Some of `rows`, spread evenly but never in step with a cycle in the table.
    pub(super) fn sample(rows: &[u32]) -> Option<Vec<u32>> {
        let scattered = |at: usize| (at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        let pick = |(at, run): (usize, &[u32])| run[scattered(at) as usize % run.len()];
        let runs = (rows.len() >= FEWEST_ROWS).then(|| rows.chunks(rows.len().div_ceil(MOST_ROWS)));
        Some(runs?.enumerate().map(pick).collect())
    }
}

impl ColumnProfile {
    /// A few values that stand for the training rows, with their shares. A category's are among its
    /// `levels`, by number.
    pub fn typical(&self, levels: usize) -> Vec<(f64, f64)> {
        let count = |cell: usize| self.counts.last().map_or(1.0, |counts| counts[cell].into());
        let mut values: Vec<(f64, f64)> = match &self.spread {
            None => (0..levels).map(|level| (level as f64, count(level))).collect(),
            Some(Spread { common, edges, .. }) => {
                let near = |at: usize| (count(at) + count(at + 2)) / 2.0 + count(at + 1);
                let edges = edges.iter().enumerate().map(|(at, &x)| (x, near(RANGES + 2 * at)));
                edges.chain(common.map(|x| (x, count(COMMON)))).collect()
            }
        };
        values.sort_by(|a, b| b.1.total_cmp(&a.1));
        values.truncate(QUANTILES.len() + 1);
        let total = values.iter().map(|value| value.1).sum::<f64>().max(1.0);
        values.into_iter().map(|(value, count)| (value, count / total)).collect()
    }

    /// How rows with these counts differ from the `trained` training rows, if they are far.
    fn drift(&self, now: &[f64], trained: usize, has_all_rows: bool) -> Option<String> {
        let rows: f64 = now.iter().sum();
        if let Some(Spread { fences: Some([low, high]), .. }) = self.spread {
            let far = now[FAR] / (rows - now[FAR]);
            // A new row passes the extremes of n others with probability 2 / (n + 1).
            if far > 0.01 + if trained > 0 { 3.0 / trained as f64 } else { 0.01 } {
                let [low, high] = [low, high].map(|fence| fence as f32);
                return Some(format!("{} of its values lie outside {low} to {high}", percent(far)));
            }
        }
        // The rows have drifted only if they are far from both the plain and the weighted counts.
        let counts = self.counts.iter().filter(|_| has_all_rows);
        let movements: Option<Vec<_>> = counts.map(|then| self.movement(now, then)).collect();
        movements?.into_iter().next()
    }

    /// What proportion of the rows has moved between two counts of the cells, if it is large.
    fn movement(&self, now: &[f64], then: &[u32]) -> Option<String> {
        let then: Vec<f64> = then.iter().map(|&count| count.into()).collect();
        if self.spread.is_none() {
            // The encoder itself warns of a column that is nearly all unseen.
            let is_told = now[now.len() - 1] >= 0.9 * now.iter().sum::<f64>();
            let moved = moved(now, &then, false).filter(|_| !is_told)?;
            return Some(format!("{} of the rows have moved to other categories", percent(moved)));
        }
        let kinds =
            |counts: &[f64]| [counts[MISSING], counts[COMMON], counts[RANGES..].iter().sum()];
        let moved = moved(&kinds(now), &kinds(&then), false)
            .or_else(|| moved(&now[RANGES..], &then[RANGES..], true))?;
        Some(format!("{} of its values have moved", percent(moved)))
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// The distance between two samples, if it is large and clear: Kolmogorov's for cells that have an
/// order, and otherwise the total variation.
fn moved(now: &[f64], then: &[f64], are_ordered: bool) -> Option<f64> {
    let [rows, trained] = [now, then].map(|counts| counts.iter().sum::<f64>());
    let spread = 1.0 / rows + 1.0 / trained;
    let gaps = now.iter().zip(then).map(|(a, b)| a / rows - b / trained);
    let (distance, noise) = if are_ordered {
        let add = |(sum, most): (f64, f64), gap| (sum + gap, most.max(sum.abs()));
        (gaps.fold((0.0, 0.0), add).1, 0.0)
    } else {
        let noise = then.iter().map(|count| (count / trained * spread).sqrt()).sum::<f64>();
        (gaps.map(f64::abs).sum::<f64>() / 2.0, 0.6 * noise)
    };
    let allowance = noise + (0.5 * LOG_INVERSE_DELTA * spread).sqrt();
    (distance > MOVED && distance - allowance > MOVED / 2.0).then_some(distance)
}

impl Judge for TableProfile {
    fn warnings(&self, counts: &[Vec<f64>], has_all_rows: bool) -> Vec<Diagnostic> {
        // The numeric columns come first.
        let size = |Spread { common, edges, .. }: &Spread| {
            edges.iter().chain(common).fold(0.0, |most, x| x.abs().max(most))
        };
        let sizes = Vec::from_iter(self.columns.iter().flat_map(|usual| &usual.spread).map(size));
        let are_dead = are_dead(&sizes);
        let is_noise = |at: usize| at < sizes.len() && are_dead[at] && sizes[at] > 0.0;
        let judged = self.columns.iter().zip(counts).enumerate().filter(|(at, _)| !is_noise(*at));
        let mut drifted = judged.filter_map(|(_, (usual, now))| {
            Some((quoted(&usual.name), usual.drift(now, self.rows, has_all_rows)?))
        });
        let advice = "check its units, and that it is the same column";
        let warn = |(name, how)| message!("{name} is far from the training table: {how}; {advice}");
        let mut warnings = Vec::from_iter(drifted.by_ref().take(MOST_WARNINGS).map(warn));
        if let more @ 1.. = drifted.count() {
            warnings.push(message!("more columns are far from the training table: {more}"));
        }
        warnings
    }
}
