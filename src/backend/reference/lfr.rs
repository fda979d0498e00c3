//! The fair representation, one row at a time.

use ndarray::{Array1, ArrayView1, ArrayView2};

use crate::backend::LfrBackend;
use crate::diagnostic::Result;
use crate::problem::lfr::{DECISION_WIDTH, LfrData, Query, ROOT_EPSILON, RowPass};
use crate::problem::totals::Totals;
use crate::problem::variant::Distance;

pub(crate) struct ReferenceLfr<'a>(pub &'a LfrData<'a>);

/// The parameters as one group sees them.
struct GroupParameters<'a> {
    /// K × D.
    v: ArrayView2<'a, f64>,
    /// K.
    w: Array1<f64>,
    /// D.
    alpha: Array1<f64>,
    linear: usize,
}

impl GroupParameters<'_> {
    fn distances(&self, x: ArrayView1<'_, f64>, distance: Distance) -> Array1<f64> {
        Array1::from_iter(self.v.rows().into_iter().map(|v| {
            let square = |d: usize| self.alpha[d] * (x[d] - v[d]).powi(2);
            let linear: f64 = (0..self.linear).map(|d| v[d] * x[d]).sum();
            let q = linear + (self.linear..x.len()).map(square).sum::<f64>();
            if distance == Distance::Euclidean { (q + ROOT_EPSILON).sqrt() } else { q }
        }))
    }
}

/// What the model makes of one row.
struct RowState<'a> {
    stratum: usize,
    weight: f64,
    /// D.
    x: ArrayView1<'a, f64>,
    /// 0 or 1.
    y: f64,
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
    /// Calls `visit` with each row and its group's parameters, and returns what it added up.
    fn each_row(
        &self,
        query: &Query,
        mut visit: impl FnMut(&GroupParameters<'_>, RowState<'_>, &mut Totals),
    ) -> Totals {
        let (data, packing, point) = (self.0, query.packing, query.point.as_slice());
        let zeros = Totals::zeros(data.strata.len(), packing.prototypes);
        let mut totals = zeros.clone();
        for (index, stratum) in data.strata.iter().enumerate() {
            let model = GroupParameters {
                v: ArrayView2::from_shape((packing.prototypes, packing.features), point)
                    .expect("a point starts with its prototypes"),
                w: Array1::from_shape_fn(packing.prototypes, |k| packing.score(point, k)),
                alpha: Array1::from_shape_fn(packing.features, |d| {
                    packing.alpha(point, packing.alpha_row(stratum.group), d)
                }),
                linear: packing.linear_features,
            };
            for rows in data.rows[stratum.rows.clone()].chunks(256) {
                let (features, mut chunk) = (data.source.encode(rows).expanded(), zeros.clone());
                for (&row, x) in rows.iter().zip(features.rows()) {
                    let distances = model.distances(x, query.distance);
                    let nearest = distances.fold(f64::INFINITY, |a, &b| a.min(b));
                    let unscaled = distances.mapv(|d| (nearest - d).exp());
                    let memberships = &unscaled / unscaled.sum();
                    let score = memberships.dot(&model.w);
                    let row = RowState {
                        stratum: index,
                        weight: data.roles.weight(row),
                        x,
                        y: f64::from(stratum.class == Some(1)),
                        distances,
                        memberships,
                        score,
                        decision: 1.0 / (1.0 + ((query.threshold - score) / DECISION_WIDTH).exp()),
                    };
                    visit(&model, row, &mut chunk);
                }
                totals.merge(&chunk);
            }
        }
        totals
    }

    fn forward(&self, query: &mut Query) {
        query.totals = self.each_row(query, |_, row, totals| {
            let totals = &mut totals.strata[row.stratum];
            totals.weight += row.weight;
            for (total, m) in totals.memberships.iter_mut().zip(&row.memberships) {
                *total += row.weight * m;
            }
            totals.decision += row.weight * row.decision;
            totals.loss += row.weight * cross_entropy(row.score, row.y);
        });
    }

    fn count(&self, query: &mut Query) {
        query.totals = self.each_row(query, |_, row, totals| {
            let (totals, d) = (&mut totals.strata[row.stratum], &row.distances);
            let code = (1..d.len()).fold(0, |best, k| if d[k] < d[best] { k } else { best });
            totals.weight += row.weight;
            totals.memberships[code] += row.weight;
            totals.decision += row.weight * f64::from(row.score >= query.threshold);
        });
    }

    fn backward(&self, query: &mut Query) {
        let packing = query.packing;
        let mut gradient = vec![0.0; packing.len()];
        // `by_a` is the derivative of the objective with respect to a.
        let totals = self.each_row(query, |model, row, totals| {
            let (m, by_totals) = (&row.memberships, &query.totals_gradient.strata[row.stratum]);
            let mut residual = m.dot(&model.v) - row.x;
            (0..model.linear).for_each(|d| residual[d] = self.0.mean[d] - row.x[d]);
            totals.reconstruction += row.weight * residual.dot(&residual);
            (0..model.linear).for_each(|d| residual[d] = 0.0);
            let by_reconstruction = 2.0 * query.totals_gradient.reconstruction * &residual;

            let decision_slope = row.decision * (1.0 - row.decision) / DECISION_WIDTH;
            let by_score = by_totals.decision * decision_slope
                + by_totals.loss * cross_entropy_slope(row.score, row.y);
            let mut by_m =
                model.v.dot(&by_reconstruction) + ArrayView1::from(&by_totals.memberships);
            by_m.scaled_add(by_score, &model.w);

            let mean_by_m = m.dot(&by_m);
            let alpha_row = packing.alpha_row(self.0.strata[row.stratum].group);
            for k in 0..m.len() {
                let by_distance = -m[k] * (by_m[k] - mean_by_m);
                let by_q = match query.distance {
                    Distance::Squared => by_distance,
                    Distance::Euclidean => by_distance / (2.0 * row.distances[k]),
                };
                if let Some(index) = packing.score_index(k) {
                    gradient[index] += row.weight * by_score * m[k];
                }
                for (d, index) in packing.prototype(k).enumerate() {
                    if d < model.linear {
                        gradient[index] += row.weight * by_q * row.x[d];
                        continue;
                    }
                    let offset = model.v[[k, d]] - row.x[d];
                    gradient[index] += row.weight
                        * (by_q * 2.0 * model.alpha[d] * offset + m[k] * by_reconstruction[d]);
                    if let Some(index) = packing.alpha_index(alpha_row, d) {
                        gradient[index] += row.weight * by_q * offset * offset;
                    }
                }
            }
        });
        (query.gradient, query.totals.reconstruction) = (gradient, totals.reconstruction);
    }
}

impl LfrBackend for ReferenceLfr<'_> {
    fn pass(&mut self, pass: RowPass, queries: &mut [Query]) -> Result<()> {
        for query in queries {
            match pass {
                RowPass::Forward => self.forward(query),
                RowPass::Backward => self.backward(query),
                RowPass::Count => self.count(query),
            }
        }
        Ok(())
    }
}
