//! The fast passes over comparisons against the reference, and the reference against finite differences.

use ndarray::ArrayView2;

use super::lfr::shape;
use super::{assert_close, finite_differences, on, on_backends};
use crate::backend::{Backend, ComparisonBackend, Device, exact};
use crate::data::Shape;
use crate::optim::{add_scaled, dot};
use crate::problem::comparisons::{
    Comparisons, GramOffset, Loss, LossSums, MOST_IN_BASIS, NewtonPass, Rule, SubspacePass,
    Weighting, Workload,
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

/// Each anchor meets every one of a few near items with every one of a few far ones, as labels have it.
fn shared_pairs_of_many_dimensions_match_the_reference(backend: &Backend) {
    other_kinds().iter().for_each(|(data, rule)| compare_on(backend, data, 48, *rule));
    let mut data = problems::triplets(700, shape(11, &[]), 2500, 0);
    let items = data.items.rows as u32;
    for (at, triplet) in (0_u32..).zip(&mut data.triplets) {
        // Some of an anchor's items are 256 apart, and its first far item is also a near one.
        let (anchor, near, far) = (at / 30, at / 10 % 3, at % 10);
        *triplet = [anchor, (anchor + 1 + 256 * near) % items, (anchor + 1 + 64 * far) % items];
    }
    compare_on(backend, &data, 63, Rule::hinge(0.7));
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

/// The penalty and its gradient against plain loops, with G near enough to orthogonal for the centre to matter.
fn check_gram_offsets(backend: &Backend, cases: &[(Shape, usize, f64, f64)]) {
    for (shape, rank, unit, centre) in cases.iter().cloned() {
        let (data, features) = (problems::triplets(40, shape.clone(), 300, 3), shape.width());
        let (mut passes, mut sums) = (open(backend, &data, Some(rank)), LossSums::default());
        for (seed, pull) in [(0, 50.0 / unit), (1, 0.0), (2, 1e6 / unit)] {
            let mut g = problems::metric(&data, Some(rank), seed);
            g.iter_mut().step_by(features + 1).for_each(|x| *x += 1.0);
            g.iter_mut().for_each(|x| *x *= f64::sqrt(unit));
            let mut expected = LossSums::default();
            let (rule, row) = (Rule::hinge(0.7), |at: usize| &g[at * features..][..features]);
            let mut reference = open(&on(Device::Reference), &data, Some(rank));
            reference.compare(weighting(&g, Some(rank)), rule, &mut expected).unwrap();
            let mut squares = 0.0;
            for (a, gradient) in expected.gradient.chunks_mut(features).enumerate() {
                for b in 0..rank {
                    let offset = dot(row(a), row(b)) / unit - if a == b { centre } else { 0.0 };
                    squares += offset * offset;
                    add_scaled(gradient, pull * offset, row(b));
                }
            }
            let g = ArrayView2::from_shape((rank, features), &g).unwrap();
            let offset = GramOffset { unit, centre, pull };
            let got = passes.compare_with_gram(g, rule, offset, &mut sums).unwrap();
            assert_close(&[got], &[squares], 3e-6, (rank, offset));
            assert_close(&[sums.loss], &[expected.loss], 1e-5, (rank, offset));
            assert_close(&sums.gradient, &expected.gradient, 1e-4, (rank, offset));
        }
    }
}

/// Under tiny limits, the second has no room on the device.
fn the_gram_offset_matches_its_definition(backend: &Backend) {
    check_gram_offsets(
        backend,
        &[(shape(18, &[3]), 10, 0.5, 1.0), (shape(70, &[]), 70, 14.0, 1.0)],
    );
}

fn large_gram_offsets_match_their_definition(backend: &Backend) {
    check_gram_offsets(
        backend,
        &[(shape(150, &[3, 40]), 37, 1e-12, 1.0), (shape(131, &[]), 131, 1.0, 0.0)],
    );
}

/// Each pass against the same backend's whole gradient, up to a full basis and with one matrix replaced.
fn a_subspace_keeps_the_gradients_of_its_passes(backend: &Backend) {
    for (shape, rank) in [(shape(18, &[3]), 10), (shape(67, &[]), 67), (shape(150, &[3, 40]), 37)] {
        let data = problems::triplets(40, shape, 300, 3);
        let [mut whole, mut reduced] = [(); 2].map(|()| open(backend, &data, Some(rank)));
        let Some(subspace) = reduced.subspace() else {
            assert!(rank > 10, "under tiny limits, only the smallest basis fits");
            continue;
        };
        let (size, rule) =
            ((rank, data.features()), Rule { loss: Loss::Logistic, ..Rule::hinge(0.0) });
        let offset = GramOffset { unit: 2.0, centre: 1.0, pull: 3.0 };
        let mut basis = vec![problems::metric(&data, Some(rank), 0)];
        subspace.start(ArrayView2::from_shape(size, &basis[0]).unwrap()).unwrap();
        let combine = |basis: &[Vec<f64>], multiples: &[f64]| {
            let mut g = vec![0.0; size.0 * size.1];
            basis
                .iter()
                .zip(multiples)
                .for_each(|(own, &multiple)| add_scaled(&mut g, multiple, own));
            g
        };
        let all = Vec::from_iter((0..MOST_IN_BASIS).map(|at| (at as f64).cos() / (1 + at) as f64));
        for count in (1..5).chain(4..MOST_IN_BASIS) {
            let (multiples, [mut got, mut expected]) =
                (&all[..count], [(); 2].map(|()| LossSums::default()));
            let g = combine(&basis, multiples);
            let (norm, view) = (dot(&g, &g).sqrt(), ArrayView2::from_shape(size, &g).unwrap());
            let squares = whole.compare_with_gram(view, rule, offset, &mut expected).unwrap();
            let scale =
                basis.len() as f64 / 50.0 / dot(&expected.gradient, &expected.gradient).sqrt();
            let found = subspace
                .compare(SubspacePass { multiples, norm, rule, offset, scale }, &mut got)
                .unwrap();
            basis.truncate(count);
            basis.push(expected.gradient.iter().map(|x| scale * x).collect());
            let products = Vec::from_iter(basis.iter().map(|own| dot(own, &basis[count])));
            assert_close(&found.products, &products, 1e-5, (rank, count));
            assert_close(&[found.squares], &[squares], 1e-5, (rank, count));
            assert_close(&[got.loss], &[expected.loss], 1e-5, (rank, count));
        }
        assert_close(&subspace.finish(&all).unwrap(), &combine(&basis, &all), 1e-5, rank);
    }
}

/// The rows have an offset that f32 could not bear.
fn projected_rows_keep_their_differences(backend: &Backend) {
    for (count, shape, rank) in
        [(5, shape(3, &[4]), 2), (90, shape(70, &[3, 9]), 61), (300, shape(130, &[]), 130)]
    {
        let mut data = problems::triplets(count, shape, 2000, 0);
        data.items.dense.iter_mut().for_each(|x| *x += 1e6);
        let mut project = backend.projection(&data.items, rank).unwrap();
        for seed in 0..2 {
            let g = problems::metric(&data, Some(rank), seed);
            let g = ArrayView2::from_shape((rank, data.features()), &g).unwrap();
            let [got, expected] =
                [project(g).unwrap().expanded(), data.items.expanded().dot(&g.t())]
                    .map(|points| Vec::from_iter(&points - &points.row(0)));
            assert_close(&got, &expected, 1e-5, rank);
        }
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
    the_gram_offset_matches_its_definition: cpu, gpu, gpu_tiny_limits;
    a_subspace_keeps_the_gradients_of_its_passes: reference, cpu, gpu, gpu_tiny_limits;
    shared_pairs_of_many_dimensions_match_the_reference: cpu, gpu;
    projected_rows_keep_their_differences: reference, cpu, gpu, gpu_tiny_limits;
    large_gram_offsets_match_their_definition: cpu, gpu;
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
