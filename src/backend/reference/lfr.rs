//! The fair representation, one row at a time.

use ndarray::{Array1, ArrayView1, ArrayView2};

use crate::Result;
use crate::backend::LfrBackend;
use crate::problem::lfr::{DECISION_WIDTH, LfrData, Query, ROOT_EPSILON};
use crate::problem::variant::{Distance, Mode, Variant};

pub(crate) struct ReferenceLfr<'a> {
    pub data: &'a LfrData<'a>,
    pub variant: Variant,
}

/// The parameters as one group sees them.
struct Parameters<'a> {
    /// K × D.
    v: ArrayView2<'a, f64>,
    /// K.
    w: ArrayView1<'a, f64>,
    /// D.
    alpha: Array1<f64>,
}

/// What the model makes of one row.
struct Row {
    /// K.
    distances: Array1<f64>,
    /// K.
    memberships: Array1<f64>,
    score: f64,
    decision: f64,
}

fn cross_entropy(p: f64, y: f64) -> f64 {
    -y * p.ln() - (1.0 - y) * (1.0 - p).ln()
}

fn cross_entropy_slope(p: f64, y: f64) -> f64 {
    -y / p + (1.0 - y) / (1.0 - p)
}

impl ReferenceLfr<'_> {
    /// Calls `visit` with each row's group, parameters, features, label and result.
    fn each_row(
        &self,
        query: &Query,
        mut visit: impl FnMut(usize, &Parameters<'_>, ArrayView1<'_, f64>, f64, Row),
    ) {
        let (layout, point) = (query.layout, query.point.as_slice());
        for (group, range) in self.data.groups.iter().enumerate() {
            let model = Parameters {
                v: ArrayView2::from_shape((layout.prototypes, layout.features), point)
                    .expect("a point starts with its prototypes"),
                w: ArrayView1::from(&point[layout.scores()]),
                alpha: Array1::from_shape_fn(layout.features, |d| {
                    layout.alpha(point, layout.alpha_row(group), d)
                }),
            };
            for rows in self.data.rows[range.clone()].chunks(256) {
                let features = self.data.source.encode(rows).expanded();
                for (&row, x) in rows.iter().zip(features.rows()) {
                    visit(group, &model, x, f64::from(self.data.label(row)), self.apply(&model, x));
                }
            }
        }
    }

    fn apply(&self, model: &Parameters<'_>, x: ArrayView1<'_, f64>) -> Row {
        let distances = Array1::from_iter(model.v.rows().into_iter().map(|v| {
            let q: f64 = (0..x.len()).map(|d| model.alpha[d] * (x[d] - v[d]).powi(2)).sum();
            match self.variant.distance {
                Distance::Squared => q,
                Distance::Euclidean => (q + ROOT_EPSILON).sqrt(),
            }
        }));
        let nearest = distances.fold(f64::INFINITY, |a, &b| a.min(b));
        let weights = distances.mapv(|d| (nearest - d).exp());
        let memberships = &weights / weights.sum();
        let score = memberships.dot(&model.w);
        let decision = 1.0 / (1.0 + (-(score - 0.5) / DECISION_WIDTH).exp());
        Row { distances, memberships, score, decision }
    }
}

impl LfrBackend for ReferenceLfr<'_> {
    fn forward(&mut self, queries: &mut [Query]) -> Result<()> {
        for query in queries {
            let mut sums = query.sums.clone();
            sums.clear();
            self.each_row(query, |group, model, _, y, row| {
                for (k, m) in row.memberships.iter().enumerate() {
                    sums.memberships[group * model.w.len() + k] += m;
                }
                sums.decisions[group] += row.decision;
                sums.loss += match self.variant.mode {
                    Mode::Soft => cross_entropy(row.score, y),
                    Mode::Code => row.memberships.dot(&model.w.mapv(|w| cross_entropy(w, y))),
                };
            });
            query.sums = sums;
        }
        Ok(())
    }

    fn backward(&mut self, queries: &mut [Query]) -> Result<()> {
        for query in queries {
            let (layout, pulls) = (query.layout, &query.pulls);
            let mut gradient = vec![0.0; layout.len()];
            let mut reconstruction = 0.0;
            // `by_a` is the derivative of the objective with respect to a.
            self.each_row(query, |group, model, x, y, row| {
                let m = &row.memberships;
                let residual = m.dot(&model.v) - x;
                reconstruction += residual.dot(&residual);
                let by_reconstruction = 2.0 * pulls.reconstruction * &residual;

                let decision_slope = row.decision * (1.0 - row.decision) / DECISION_WIDTH;
                let mut by_score = pulls.decisions[group] * decision_slope;
                let parity = &pulls.memberships[group * m.len()..][..m.len()];
                let mut by_m = model.v.dot(&by_reconstruction) + ArrayView1::from(parity);
                let mut by_w = Array1::zeros(m.len());
                match self.variant.mode {
                    Mode::Soft => by_score += pulls.loss * cross_entropy_slope(row.score, y),
                    Mode::Code => {
                        by_m += &model.w.mapv(|w| pulls.loss * cross_entropy(w, y));
                        by_w = m * model.w.mapv(|w| pulls.loss * cross_entropy_slope(w, y));
                    }
                }
                by_m.scaled_add(by_score, &model.w);
                by_w.scaled_add(by_score, m);

                let mean_by_m = m.dot(&by_m);
                for k in 0..m.len() {
                    let by_distance = -m[k] * (by_m[k] - mean_by_m);
                    let by_q = match self.variant.distance {
                        Distance::Squared => by_distance,
                        Distance::Euclidean => by_distance / (2.0 * row.distances[k]),
                    };
                    gradient[layout.scores().start + k] += by_w[k];
                    for (d, index) in layout.prototype(k).enumerate() {
                        let offset = model.v[[k, d]] - x[d];
                        gradient[index] +=
                            by_q * 2.0 * model.alpha[d] * offset + m[k] * by_reconstruction[d];
                        if let Some(index) = layout.alpha_index(layout.alpha_row(group), d) {
                            gradient[index] += by_q * offset * offset;
                        }
                    }
                }
            });
            query.gradient = gradient;
            query.sums.reconstruction = reconstruction;
        }
        Ok(())
    }
}
