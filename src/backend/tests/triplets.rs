//! The fast triplet backends against the reference, and the reference against finite differences.

use ndarray::ArrayView2;

use super::lfr::shape;
use super::{assert_close, on, on_backends};
use crate::backend::{Backend, Device, TripletBackend};
use crate::bench::synthetic;
use crate::data::Shape;
use crate::problem::triplets::{HingeSums, NewtonPass, TripletData, Weighting, Workload};

fn weighting(parameters: &[f64], rank: Option<usize>) -> Weighting<'_> {
    rank.map_or(Weighting::Diagonal(parameters), |rank| {
        Weighting::Projection(
            ArrayView2::from_shape((rank, parameters.len() / rank), parameters).unwrap(),
        )
    })
}

pub(crate) fn open<'a>(
    backend: &Backend,
    data: &'a TripletData,
    rank: Option<usize>,
) -> Box<dyn TripletBackend + 'a> {
    let workload =
        rank.map_or(Workload::Diagonal { newton: true }, |rank| Workload::Projection { rank });
    backend.triplets(data, workload).unwrap()
}

/// Three passes that commit and keep shares, and all that they return.
pub(crate) fn hinge_passes(
    passes: &mut dyn TripletBackend,
    data: &TripletData,
    rank: Option<usize>,
) -> Vec<Vec<f64>> {
    passes.reset(0.25).unwrap();
    let (mut results, mut sums) = (Vec::new(), HingeSums::default());
    for seed in 0..3 {
        passes
            .hinge(weighting(&synthetic::metric(data, rank, seed), rank), 0.7, &mut sums)
            .unwrap();
        results.extend([sums.hinge, sums.shares, sums.weighted, sums.moved].map(|sum| vec![sum]));
        results.push(sums.gradient.clone());
        if seed == 0 {
            passes.roles().keep();
        }
        passes.roles().commit();
    }
    results.push(passes.kept().unwrap().into_iter().map(f64::from).collect());
    results
}

fn newton_passes(passes: &mut dyn TripletBackend, data: &TripletData) -> Vec<Vec<f64>> {
    passes.reset(0.5).unwrap();
    let [first, second] = [0, 1].map(|seed| synthetic::metric(data, None, seed));
    let step: Vec<f64> = second.iter().zip(&first).map(|(new, old)| new - old).collect();
    let mut results = Vec::new();
    for (weights, mu, last) in [(&first, 1.0, None), (&second, 0.3, Some((step.as_slice(), 1.0)))] {
        let sums = passes.newton(NewtonPass { weights, mu, last }).unwrap();
        passes.roles().commit();
        results.extend([sums.hinge, sums.shares, sums.smoothing].map(|sum| vec![sum]));
        results.extend([sums.dual_pull, sums.smooth_pull, sums.curvature.into_iter().collect()]);
    }
    results
}

fn compare(backend: &Backend, items: usize, shape: Shape, count: usize, rank: usize) {
    let data = synthetic::triplets(items, shape, count, 0);
    let [got, expected] = [backend, &on(Device::Reference)].map(|backend| {
        let mut results =
            hinge_passes(open(backend, &data, Some(rank)).as_mut(), &data, Some(rank));
        let mut diagonal = open(backend, &data, None);
        results.extend(hinge_passes(diagonal.as_mut(), &data, None));
        results.extend(newton_passes(diagonal.as_mut(), &data));
        results
    });
    for (index, (got, expected)) in got.iter().zip(&expected).enumerate() {
        let tolerance = if got.len() == 1 && data.features() > 1 { 1e-5 } else { 1e-4 };
        assert_close(got, expected, tolerance, (index, &data.items.shape, count));
    }
}

fn passes_match_the_reference(backend: &Backend) {
    compare(backend, 3, shape(1, &[]), 1, 1);
    compare(backend, 50, shape(6, &[]), 65, 2);
    compare(backend, 300, shape(13, &[3, 8]), 5003, 9);
    compare(backend, 30, shape(0, &[30]), 9000, 2);
    compare(backend, 90, shape(70, &[]), 1100, 33);
}

fn large_passes_match_the_reference(backend: &Backend) {
    compare(backend, 5000, shape(17, &[]), 30_000, 16);
    compare(backend, 200, shape(130, &[100]), 700, 130);
    compare(backend, 5, shape(3, &[]), 200_000, 3);
}

fn more_items_than_two_bytes_can_number(backend: &Backend) {
    let triplets = (0..30_000).map(|first| [3 * first, 3 * first + 1, 3 * first + 2]).collect();
    let data = TripletData::new(&crate::metric::model::OneHot(90_000), triplets);
    let (g, mut sums) = (synthetic::metric(&data, Some(2), 0), HingeSums::default());
    open(backend, &data, Some(2)).hinge(weighting(&g, Some(2)), 1.0, &mut sums).unwrap();
    let exact = crate::metric::exact::score(&data, weighting(&g, Some(2)));
    assert_close(&[sums.hinge], &[exact.hinge], 1e-5, "the hinge");
}

on_backends! {
    passes_match_the_reference: cpu, gpu, gpu_tiny_limits;
    large_passes_match_the_reference: cpu, gpu;
    more_items_than_two_bytes_can_number: cpu, gpu;
}

#[test]
fn the_reference_gradient_matches_finite_differences() {
    let data = synthetic::triplets(12, shape(3, &[3]), 40, 0);
    for rank in [None, Some(2)] {
        let mut passes = open(&on(Device::Reference), &data, rank);
        let mut evaluate = |parameters: &[f64]| {
            let mut sums = HingeSums::default();
            passes.hinge(weighting(parameters, rank), 1.0, &mut sums).unwrap();
            (sums.weighted - 0.5 * sums.moved, sums.gradient)
        };
        let parameters = synthetic::metric(&data, rank, 0);
        let gradient = evaluate(&parameters).1;
        let difference = |index: usize| {
            let [ahead, behind] = [1e-6, -1e-6].map(|step| {
                let mut moved = parameters.clone();
                moved[index] += step;
                evaluate(&moved).0
            });
            (ahead - behind) / 2e-6
        };
        let differences: Vec<f64> = (0..parameters.len()).map(difference).collect();
        assert_close(&gradient, &differences, 1e-6, rank);
    }
}
