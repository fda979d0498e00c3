//! The fast passes over comparisons against the reference, and the reference against finite differences.

use super::lfr::shape;
use super::{assert_close, finite_differences, on, on_backends};
use crate::backend::{Backend, ComparisonBackend, Device, exact};
use crate::data::Shape;
use crate::problem::comparisons::{
    Comparisons, Loss, LossSums, NewtonPass, Rule, Weighting, Workload,
};
use crate::synthetic::problems::{self, weighting};

pub(crate) fn open<'a>(
    backend: &Backend,
    data: &'a Comparisons,
    rank: Option<usize>,
) -> Box<dyn ComparisonBackend + 'a> {
    let workload =
        rank.map_or(Workload::Diagonal { newton: true }, |rank| Workload::Projection { rank });
    backend.comparisons(data, workload).unwrap()
}

/// Three passes that commit and keep duals, and all that they return.
pub(crate) fn three_passes(
    passes: &mut dyn ComparisonBackend,
    data: &Comparisons,
    rank: Option<usize>,
    rule: Rule,
) -> Vec<Vec<f64>> {
    passes.reset(0.25).unwrap();
    let (mut results, mut sums) = (Vec::new(), LossSums::default());
    for seed in 0..3 {
        passes
            .compare(weighting(&problems::metric(data, rank, seed), rank), rule, &mut sums)
            .unwrap();
        results.extend([sums.loss, sums.duals, sums.weighted, sums.moved].map(|sum| vec![sum]));
        results.push([&sums.gradient[..], &[sums.by_cutoff]].concat());
        if seed == 0 {
            passes.roles().keep();
        }
        passes.roles().commit();
    }
    results.push(passes.kept().unwrap().into_iter().map(f64::from).collect());
    results
}

fn newton_passes(passes: &mut dyn ComparisonBackend, data: &Comparisons) -> Vec<Vec<f64>> {
    passes.reset(0.5).unwrap();
    let [first, second] = [0, 1].map(|seed| problems::metric(data, None, seed));
    let step: Vec<f64> = second.iter().zip(&first).map(|(new, old)| new - old).collect();
    let mut results = Vec::new();
    for (weights, mu, last) in [(&first, 1.0, None), (&second, 0.3, Some((step.as_slice(), 1.0)))] {
        let sums = passes.newton(NewtonPass { weights, mu, last }).unwrap();
        passes.roles().commit();
        results.extend([sums.hinge, sums.duals, sums.smoothing].map(|sum| vec![sum]));
        results.extend([
            sums.dual_support,
            sums.smooth_support,
            sums.curvature.into_iter().collect(),
        ]);
    }
    results
}

fn compare(backend: &Backend, items: usize, shape: Shape, count: usize, rank: usize) {
    compare_on(backend, &problems::triplets(items, shape, count, 0), rank, Rule::hinge(0.7));
}

fn compare_on(backend: &Backend, data: &Comparisons, rank: usize, rule: Rule) {
    let [got, expected] = [backend, &on(Device::Reference)].map(|backend| {
        let mut results =
            three_passes(open(backend, data, Some(rank)).as_mut(), data, Some(rank), rule);
        let mut diagonal = open(backend, data, None);
        results.extend(three_passes(diagonal.as_mut(), data, None, rule));
        results.extend(newton_passes(diagonal.as_mut(), data));
        results
    });
    for (index, (got, expected)) in got.iter().zip(&expected).enumerate() {
        let tolerance = if got.len() == 1 && data.features() > 1 { 1e-5 } else { 1e-4 };
        assert_close(got, expected, tolerance, (index, &data.items.shape, data.len(), rule));
    }
}

fn passes_match_the_reference(backend: &Backend) {
    compare(backend, 3, shape(1, &[]), 1, 1);
    compare(backend, 50, shape(6, &[]), 65, 2);
    compare(backend, 300, shape(13, &[3, 8]), 5003, 9);
    compare(backend, 30, shape(0, &[30]), 9000, 2);
    compare(backend, 90, shape(70, &[]), 1100, 33);
}

/// Weighted quadruplets, of which every third is a pair if there is a cut-off, under each loss.
fn other_kinds() -> Vec<(Comparisons, Rule)> {
    let kind = |loss: Loss, cutoff: Option<f64>| {
        let mut data = problems::triplets(40, shape(9, &[3, 4]), 1300, 1);
        let mut anchors: Vec<u32> = (0..1300).map(|index| index * 7 % 40).collect();
        for index in (0..1300).step_by(3).filter(|_| cutoff.is_some()) {
            match index % 2 {
                0 => anchors[index] = data.triplets[index][2],
                _ => data.triplets[index][1] = data.triplets[index][0],
            }
        }
        data.far_anchors = Some(anchors);
        data.weights = Some((0..1300).map(|index| (index % 5) as f32 / 2.0).collect());
        (data, Rule { loss, margin: 0.6, cutoff })
    };
    let losses = [Loss::Hinge { slope: 0.7 }, Loss::Logistic, Loss::Student { freedom: 3.0 }];
    losses.into_iter().flat_map(|loss| [kind(loss, None), kind(loss, Some(2.5))]).collect()
}

fn every_kind_and_loss_matches_the_reference(backend: &Backend) {
    other_kinds().iter().for_each(|(data, rule)| compare_on(backend, data, 5, *rule));
}

/// A fixed-point sum must keep its digits when the duals or the projections are tiny or huge.
fn gradients_of_any_size_keep_their_digits(backend: &Backend) {
    let data = problems::triplets(60, shape(6, &[4]), 3000, 2);
    for (size, slope) in [(1e-6, 1.0), (1.0, 1e-7), (1e6, 1.0)] {
        let g: Vec<f64> = problems::metric(&data, Some(3), 0).iter().map(|x| size * x).collect();
        let [got, expected] = [backend, &on(Device::Reference)].map(|backend| {
            let (mut passes, mut sums) = (open(backend, &data, Some(3)), LossSums::default());
            passes.compare(weighting(&g, Some(3)), Rule::hinge(slope), &mut sums).unwrap();
            sums.gradient
        });
        assert_close(&got, &expected, 1e-4, (size, slope));
    }
}

fn large_passes_match_the_reference(backend: &Backend) {
    compare(backend, 5000, shape(17, &[]), 30_000, 16);
    compare(backend, 200, shape(130, &[100]), 700, 130);
    compare(backend, 30, shape(600, &[]), 150, 600);
    compare(backend, 5, shape(3, &[]), 200_000, 3);
}

fn more_items_than_two_bytes_can_number(backend: &Backend) {
    let triplets = (0..30_000)
        .map(|first| [3 * first, 3 * first + 1, 3 * first + 2])
        .collect::<Vec<_>>()
        .into();
    let data = Comparisons::new(&crate::metric::model::OneHot(90_000), triplets);
    let (g, mut sums) = (problems::metric(&data, Some(2), 0), LossSums::default());
    open(backend, &data, Some(2))
        .compare(weighting(&g, Some(2)), Rule::hinge(1.0), &mut sums)
        .unwrap();
    let exact = exact::agreement(&data, weighting(&g, Some(2)), Rule::hinge(1.0));
    assert_close(&[sums.loss], &[exact.loss], 1e-5, "the hinge");
    // With the duals fixed, the distances are a quadratic form in G, so Euler's theorem gives G · gradient.
    let along = crate::optim::dot(&g, &sums.gradient);
    assert_close(&[along], &[2.0 * (sums.weighted - sums.duals)], 1e-4, "the gradient along G");
}

on_backends! {
    every_kind_and_loss_matches_the_reference: cpu, gpu, gpu_tiny_limits;
    gradients_of_any_size_keep_their_digits: cpu, gpu;
    passes_match_the_reference: cpu, gpu, gpu_tiny_limits;
    large_passes_match_the_reference: cpu, gpu;
    more_items_than_two_bytes_can_number: cpu, gpu;
}

#[test]
fn the_reference_gradient_matches_finite_differences() {
    let data = problems::triplets(12, shape(3, &[3]), 40, 0);
    for rank in [None, Some(2)] {
        let mut passes = open(&on(Device::Reference), &data, rank);
        let mut evaluate = |parameters: &[f64]| {
            let mut sums = LossSums::default();
            passes.compare(weighting(parameters, rank), Rule::hinge(1.0), &mut sums).unwrap();
            (sums.weighted - 0.5 * sums.moved, sums.gradient)
        };
        let parameters = problems::metric(&data, rank, 0);
        let gradient = evaluate(&parameters).1;
        let differences = finite_differences(&parameters, |moved| evaluate(&moved).0);
        assert_close(&gradient, &differences, 1e-6, rank);
    }
}

#[test]
fn the_f64_checks_answer_as_the_reference_does() {
    for (data, rule) in other_kinds() {
        let (mut reference, mut sums) =
            (open(&on(Device::Reference), &data, None), LossSums::default());
        for rank in [Some(4), None] {
            let metric = problems::metric(&data, rank, 0);
            reference.compare(weighting(&metric, rank), rule, &mut sums).unwrap();
            let loss = exact::agreement(&data, weighting(&metric, rank), rule).loss;
            assert_close(&[loss], &[sums.loss], 1e-12, rule);
        }
        reference.roles().keep();
        reference.roles().commit();
        let (duals, features) = (reference.kept().unwrap(), data.features());
        assert_close(&[exact::dual_sums(&data, &duals, false).0], &[sums.duals], 1e-6, rule);
        // Under the identity and with the duals fixed, the gradient is −2 times their support.
        let identity = ndarray::Array2::eye(features);
        reference
            .compare(Weighting::Projection(identity.view()), Rule::hinge(0.0), &mut sums)
            .unwrap();
        let support: Vec<f64> = sums.gradient.iter().map(|x| -0.5 * x).collect();
        assert_close(
            exact::matrix_support(&data, &duals).as_slice().unwrap(),
            &support,
            1e-6,
            rule,
        );
        let diagonal: Vec<f64> = support.into_iter().step_by(features + 1).collect();
        assert_close(&exact::diagonal_support(&data, &duals), &diagonal, 1e-6, rule);

        let [weights, step] = [0, 1].map(|seed| problems::metric(&data, None, seed));
        let pass = NewtonPass { weights: &weights, mu: 0.3, last: Some((&step, 1.0)) };
        let mut duals: Vec<f64> = duals.into_iter().map(f64::from).collect();
        let [got, expected] =
            [exact::newton(&data, pass, &mut duals, 0.0), reference.newton(pass).unwrap()].map(
                |sums| {
                    let scalars = vec![sums.hinge, sums.duals, sums.smoothing];
                    [
                        scalars,
                        sums.dual_support,
                        sums.smooth_support,
                        sums.curvature.into_iter().collect(),
                    ]
                },
            );
        got.iter()
            .zip(&expected)
            .for_each(|(got, expected)| assert_close(got, expected, 1e-6, rule));
    }
}
