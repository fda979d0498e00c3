//! The start of a guided fit, on a sample of rows whose strata are as the guide expects them.
//!
//! For fixed scores and prototypes the problem is convex: each row goes, softly, to the code of the
//! least cost plus coefficients, and the coefficients maximise a smooth concave dual. Solving that alternates
//! with Lloyd's step, which moves each score and prototype to the mean of its rows.

use ndarray::{Array2, ArrayView1, Axis, s};
use rand::seq::IndexedRandom;

use super::code::{Code, width_at};
use super::constraint::{Constraints, Shares};
use super::goal::{Goal, Scores, codes_for};
use super::soft_minimum::{LEAST_LOGIT, Strips};
use crate::data::Features;
use crate::lfr::guide::Probabilities;
use crate::optim::{Lbfgs, Optimizer, State, add_scaled, dot, minimise};
use crate::problem::strata::Stratum;
use crate::run::random::{self, Purpose};

/// For each attribute.
const SAMPLE_ROWS: usize = 8192;
/// In each round.
const DUAL_STEPS: usize = 25;
/// The share of the rows within one temperature of a boundary, in the first round and the last.
const SOFT_SHARE: (f64, f64) = (0.2, 0.08);

struct StartSample {
    /// Rows × strata.
    probabilities: Array2<f64>,
    /// They add up to 1.
    weights: Vec<f64>,
    /// Only if the reconstruction counts.
    features: Option<Features>,
    distance_cost: f64,
    /// Rows × codes: the cost of each row's distance from each prototype.
    distances: Array2<f64>,
}

/// The code, and the multipliers of the goal's constraints. It ends early once `should_stop`.
pub(super) fn start(
    goal: &Goal<'_>,
    probabilities: &Probabilities,
    should_stop: impl Fn() -> bool,
) -> (Code, Vec<f64>) {
    let (data, codes) = (goal.data, goal.settings.prototypes);
    let mut sample = StartSample::draw(goal, probabilities);
    let mut memberships = sample.first_memberships(goal);
    let mut prototypes = Array2::from_shape_fn((codes, data.mean.len()), |(_, d)| data.mean[d]);
    let mut coefficients = Shares::zeros((data.strata.len(), codes));
    let mut multipliers = Vec::new();
    // Prototypes have further to go than scores.
    let rounds = if sample.features.is_some() { 16 } else { 6 };
    let mut temperature = 1.0;
    for round in 0..rounds {
        let shares = sample.shares(&memberships);
        let scores: Scores = goal.scores(&shares);
        let (costs, constraints) = (goal.costs(&scores), goal.constraints(&shares, &scores, true));
        sample.move_prototypes(&memberships, &mut prototypes);
        multipliers.resize(constraints.len(), 0.0);
        let coefficients_at = |multipliers: &[f64]| {
            let mut coefficients = costs.clone();
            constraints.gradient(multipliers, &mut coefficients);
            coefficients
        };
        let progress = round as f64 / (rounds - 1) as f64;
        let blurred = SOFT_SHARE.0 * (SOFT_SHARE.1 / SOFT_SHARE.0).powf(progress);
        let all = sample.probabilities.dot(&coefficients_at(&multipliers)) + &sample.distances;
        let leads = all.rows().into_iter().map(lead).collect();
        temperature = width_at(leads, blurred, shares.sum_axis(Axis(0))).max(1e-9);

        // In units of the temperature, a step of 1 is a fair first try.
        let slack = |(most, old): (f64, &f64)| (most - old) / temperature;
        let upper = constraints.largest_multipliers().zip(&multipliers).map(slack).collect();
        let count = multipliers.len();
        let state = State::new(vec![0.0; count], vec![f64::NEG_INFINITY; count], upper);
        let moved = |step: &[f64]| -> Vec<f64> {
            multipliers.iter().zip(step).map(|(old, step)| old + temperature * step).collect()
        };
        let mut optimizer = Lbfgs::new(state, 10);
        let strips = Strips::new(&sample.weights, &sample.probabilities, &sample.distances);
        let Ok(_) = minimise(&mut optimizer, DUAL_STEPS, None, |step| {
            let multipliers = moved(step);
            let coefficients = coefficients_at(&multipliers);
            let dual = dual(&strips, &coefficients, &multipliers, &constraints, temperature);
            Ok::<_, std::convert::Infallible>(dual)
        });
        multipliers = moved(&optimizer.state().point);
        coefficients = coefficients_at(&multipliers);
        memberships = sample.probabilities.dot(&coefficients) + &sample.distances;
        for row in memberships.as_slice_mut().expect("made row by row").chunks_exact_mut(codes) {
            // Blurred grades would draw the scores together.
            soften(row, 0.1 * temperature);
        }
        if should_stop() {
            break;
        }
    }
    let mut coefficients =
        coefficients.select(Axis(0), &Vec::from_iter(data.labelled().map(|(at, _)| at)));
    // What all codes share makes no difference.
    coefficients -= &coefficients.mean_axis(Axis(1)).expect("there are codes").insert_axis(Axis(1));
    let alpha = Array2::from_elem((1, data.mean.len()), goal.distance_cost() / temperature);
    let coefficients = coefficients.t().as_standard_layout().into_owned() / temperature;
    (Code { prototypes, alpha, coefficients }, multipliers)
}

/// By how much the least of some costs beats the next.
fn lead(costs: ArrayView1<'_, f64>) -> f64 {
    let two = |[a, b]: [f64; 2], &cost: &f64| [a.min(cost), b.min(a.max(cost))];
    let [least, next] = costs.iter().fold([f64::INFINITY; 2], two);
    next - least
}

/// Turns costs into memberships.
fn soften(costs: &mut [f64], temperature: f64) {
    let least = costs.iter().copied().fold(f64::INFINITY, f64::min);
    for cost in costs.iter_mut() {
        let logit = (least - *cost) / temperature;
        *cost = if logit > LEAST_LOGIT { logit.exp() } else { 0.0 };
    }
    let total: f64 = costs.iter().sum();
    costs.iter_mut().for_each(|share| *share /= total);
}

impl StartSample {
    /// Each labelled stratum gives the same number of rows, or all that it has, so that rare ones are seen.
    fn draw(goal: &Goal<'_>, probabilities: &Probabilities) -> Self {
        let (data, codes) = (goal.data, goal.settings.prototypes);
        let mut random = random::stream(goal.settings.seed, Purpose::Start, 0);
        let (mut rows, mut weights) = (Vec::new(), Vec::new());
        for stratum in data.labelled().map(|(at, _)| &data.strata[at]) {
            let all = &data.rows[stratum.rows.clone()];
            let most = SAMPLE_ROWS * goal.observed.attributes.len() / data.strata.len();
            let drawn: Vec<u32> = all.sample(&mut random, most).copied().collect();
            let drawn_weight: f64 = drawn.iter().map(|&row| data.roles.weight(row)).sum();
            let scale = stratum.weight / data.labelled_weight() / drawn_weight;
            weights.extend(drawn.iter().map(|&row| scale * data.roles.weight(row)));
            rows.extend(drawn);
        }
        let probability = |(row, stratum): (usize, usize)| {
            let Stratum { group, class, .. } = data.strata[stratum];
            let of_class = |class| probabilities.of(rows[row])[group * data.roles.classes + class];
            f64::from(class.map_or(0.0, of_class))
        };
        Self {
            probabilities: Array2::from_shape_fn((rows.len(), data.strata.len()), probability),
            weights,
            features: (goal.distance_cost() > 0.0).then(|| data.source.encode(&rows)),
            distance_cost: goal.distance_cost(),
            distances: Array2::zeros((rows.len(), codes)),
        }
    }

    /// Hard grades by quantiles of the guide's score, with a boundary at the decision. With several
    /// classes, the codes are dealt to them in turn, and each grades the rows where it is likeliest.
    fn first_memberships(&self, goal: &Goal<'_>) -> Array2<f64> {
        let (codes, classes) = (goal.settings.prototypes, goal.data.roles.classes);
        let (rows, threshold) = (0..self.weights.len(), goal.settings.threshold);
        let step = goal.data.roles.per_group();
        let probability =
            |row: usize, class: usize| self.probabilities.slice(s![row, class..; step]).sum();
        let mut memberships = Array2::zeros(self.distances.dim());
        let mut grade = |mut rows: Vec<(f64, usize)>, grades: &[usize]| {
            rows.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (all, mut below) = (rows.iter().map(|row| self.weights[row.1]).sum::<f64>(), 0.0);
            for (_, row) in rows {
                let place = (below / all * grades.len() as f64) as usize;
                memberships[[row, grades[place.min(grades.len() - 1)]]] = 1.0;
                below += self.weights[row];
            }
        };
        let all_codes = Vec::from_iter(0..codes);
        if goal.is_binary() {
            let mut low: Vec<_> = rows.map(|row| (probability(row, 1), row)).collect();
            low.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (mut high, mut share) = (Vec::new(), 0.0);
            let goes_on = |score: f64, share: f64| {
                goal.settings.positive_rate.map_or(score >= threshold, |rate| share < rate)
            };
            while let Some(row) = low.pop_if(|row| goes_on(row.0, share)) {
                share += self.weights[row.1];
                high.push(row);
            }
            let accepted = goal.accepted.unwrap_or_else(|| codes_for(share.min(1.0), codes));
            let (refusing, accepting) = all_codes.split_at(codes - accepted);
            let (of_low, of_high) = match low.is_empty() || high.is_empty() {
                true => (&all_codes[..], &all_codes[..]),
                false => (refusing, accepting),
            };
            grade(low, of_low);
            grade(high, of_high);
        } else if classes > 1 {
            // Codes that are too few for all classes go to the commonest.
            let size =
                |class| rows.clone().map(|row| self.weights[row] * probability(row, class)).sum();
            let mut dealt: Vec<(f64, usize)> = (0..classes).map(|c| (size(c), c)).collect();
            dealt.sort_by(|a, b| b.0.total_cmp(&a.0));
            dealt.truncate(codes);
            let mut by_class = vec![Vec::new(); dealt.len()];
            for row in rows.clone() {
                let all = dealt.iter().map(|dealt| probability(row, dealt.1)).zip(0..);
                let (probability, place) = all.fold((0.0, 0), |a, b| if b.0 > a.0 { b } else { a });
                by_class[place].push((probability, row));
            }
            for (place, rows) in by_class.into_iter().enumerate() {
                grade(rows, &Vec::from_iter((place..codes).step_by(dealt.len())));
            }
        } else {
            // Without a target any division will do, and Lloyd's steps draw it apart.
            rows.for_each(|row| memberships[[row, row % codes]] = 1.0);
        }
        memberships
    }

    fn shares(&self, memberships: &Array2<f64>) -> Shares {
        let weights = ArrayView1::from(&self.weights).insert_axis(Axis(1));
        self.probabilities.t().dot(&(memberships * &weights))
    }

    /// Moves each prototype to the mean of its rows, and measures the distances anew.
    fn move_prototypes(&mut self, memberships: &Array2<f64>, prototypes: &mut Array2<f64>) {
        let (Some(features), cost) = (&self.features, self.distance_cost) else { return };
        let weighted = memberships * &ArrayView1::from(&self.weights).insert_axis(Axis(1));
        // A trace of the old prototype keeps an empty code in its place.
        let mut means = prototypes.t().as_standard_layout().into_owned() * 1e-12;
        for (row, weights) in weighted.rows().into_iter().enumerate() {
            features.entries(row).for_each(|(d, x)| means.row_mut(d).scaled_add(x, &weights));
        }
        means /= &(weighted.sum_axis(Axis(0)) + 1e-12);
        // A row's own square is the same for every code.
        self.distances.assign(&(means.pow2().sum_axis(Axis(0)) * cost));
        for (row, mut distances) in self.distances.rows_mut().into_iter().enumerate() {
            for (d, x) in features.entries(row) {
                distances.scaled_add(-2.0 * cost * x, &means.row(d));
            }
        }
        prototypes.assign(&means.t());
    }
}

/// The negative dual over the temperature, and its gradient by the multipliers over the
/// temperature. The allowed sums bear a small quadratic cost, which makes it smooth.
fn dual(
    strips: &Strips,
    coefficients: &Shares,
    multipliers: &[f64],
    constraints: &Constraints,
    temperature: f64,
) -> (f64, Vec<f64>) {
    let (value, shares) = strips.soft_minimum(coefficients, temperature);
    let scaled: Vec<f64> = multipliers.iter().map(|own| own / temperature).collect();
    let mut gradient = constraints.project(&scaled);
    let support = dot(&scaled, &gradient) - 0.5 * dot(&gradient, &gradient);
    add_scaled(&mut gradient, -1.0, &constraints.sums(&shares));
    (support - value, gradient)
}
