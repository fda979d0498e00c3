use ndarray::Array2;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::auction::reseat;
use super::census::Census;
use super::job::Job;
use super::normal_scores::NormalScores;
use super::plan::Plan;
use super::quotas::{FEWEST_ROWS, Quota, least_gap, most_clusters};
use super::schema::Schema;
use super::{Release, ReleaseParams, ReleaseSummary};
use crate::backend::tests::default_gpu;
use crate::problem::transport::{CLASSES, Choice, Choices};
use crate::run::random::{Purpose, normal, stream};
use crate::{Device, ErrorKind, Notices, RunOptions, Table};

fn random(seed: u64) -> ChaCha8Rng {
    stream(seed, Purpose::Synthetic, 0)
}

/// Cluster by cluster, as the definition has it.
fn distance(quotas: &[Quota], sizes: &[usize]) -> f64 {
    let clusters = Vec::from_iter(quotas.iter().flat_map(|own| vec![&own.rows; own.clusters]));
    let share = |rows: &[usize], group: usize| rows[group] as f64 / sizes[group] as f64;
    let apart = |a, b| clusters.iter().map(|rows| (share(rows, a) - share(rows, b)).max(0.0)).sum();
    (0..sizes.len()).flat_map(|a| (0..a).map(move |b| apart(a, b))).fold(0.0, f64::max)
}

#[test]
fn quotas_place_every_row_within_the_gap_or_name_one_that_works() {
    let mut refused = 0;
    for seed in 0..400 {
        let mut random = random(seed);
        let groups = 0..random.random_range(2..=8);
        let sizes =
            Vec::from_iter(groups.map(|_| 3000_f64.powf(random.random_range(0.1..1.0)) as usize));
        let mut gap = [1e-6, 0.005, 0.02, 0.1, 0.4][seed as usize % 5];
        if most_clusters(&sizes, gap).is_none() {
            let Some(least) = least_gap(&sizes) else { continue };
            assert!(least > gap, "{sizes:?}");
            (gap, refused) = (least, refused + 1);
        }
        let quotas = most_clusters(&sizes, gap).unwrap();
        assert!(distance(&quotas, &sizes) <= gap, "{sizes:?}");
        assert!(quotas.iter().all(|own| own.rows.iter().sum::<usize>() >= FEWEST_ROWS));
        for (group, &size) in sizes.iter().enumerate() {
            assert_eq!(
                quotas.iter().map(|own| own.clusters * own.rows[group]).sum::<usize>(),
                size
            );
        }
    }
    assert!((40..300).contains(&refused), "{refused}");
}

#[test]
fn quotas_find_the_most_clusters_where_that_is_known() {
    let clusters = |sizes: &[usize], gap| {
        most_clusters(sizes, gap).unwrap().iter().map(|own| own.clusters).sum::<usize>()
    };
    assert_eq!(clusters(&[2000, 3000], 1e-6), 1000);
    assert_eq!(clusters(&[700, 1400, 9100], 1e-6), 700);
    // Even clusters of 16 rows meet the gap, and those of 8 + 8 can be parted.
    assert!(clusters(&[1435, 1565], 0.02) > 3000 / 16 + 30);
    // A tenth of the clusters may go without the small group.
    assert!((109..=111).contains(&clusters(&[100, 100_000], 0.1)));
    assert!(most_clusters(&[1, 500], 0.4).is_none() && least_gap(&[4, 5]).is_none());
}

#[test]
fn the_auction_comes_close_to_the_best_of_all_orders() {
    fn best(costs: &Array2<u32>, homes: &[u32], free: &mut Vec<usize>) -> u32 {
        let seat = homes.len() - free.len();
        let with = |at: usize| {
            let row = free.remove(at);
            let total = costs[[row, homes[seat] as usize]] + best(costs, homes, free);
            free.insert(at, row);
            total
        };
        (0..homes.len() - seat).map(with).min().unwrap_or(0)
    }
    let (mut excess, mut gain) = (0, 0);
    for seed in 0..200 {
        let mut random = random(seed);
        let mut homes = Vec::from_iter((0..7).map(|_| random.random_range(0..2 + seed as u32 % 9)));
        homes.sort_unstable();
        // Few distinct costs make many ties.
        let unit = if seed % 2 == 0 { 1 } else { 2000 };
        let costs = Array2::from_shape_simple_fn((7, CLASSES), || {
            random.random_range(0..6000) / unit * unit
        });
        let choices = Vec::from_iter((0..7).map(|row| -> Choices {
            let choice = |cluster: usize| Choice(costs[[row, cluster]] << 10 | cluster as u32);
            std::array::from_fn(|at| choice(if at < CLASSES { at } else { homes[row] as usize }))
        }));
        let total = |order: &[u32]| -> u32 {
            order.iter().zip(&homes).map(|(&row, &home)| costs[[row as usize, home as usize]]).sum()
        };
        let before = Vec::from_iter(0..7);
        let mut order = reseat(&choices, &homes, CLASSES).unwrap_or(before.clone());
        let least = best(&costs, &homes, &mut Vec::from_iter(0..7));
        assert!(total(&order) <= total(&before));
        (excess, gain) = (excess + total(&order) - least, gain + total(&before) - least);
        order.sort_unstable();
        assert_eq!(order, before);
    }
    assert!(excess * 100 < gain, "{excess} of {gain}");
}

#[test]
fn normal_scores_undo_any_rising_map() {
    let mut random = random(0);
    let sample = Vec::from_iter((0..5000).map(|_| (3.0 * normal(&mut random)).exp()));
    let scores = NormalScores::fit(sample);
    for z in [-2.0, -0.5, 0.0, 1.0, 2.0_f64] {
        assert!((f64::from(scores.of((3.0 * z).exp())) - z).abs() < 0.1, "{z}");
    }
    assert!(scores.of(f64::MAX) < 4.0 && scores.of(f64::NAN) == 0.0);
    assert_eq!(NormalScores::fit(vec![7.0; 9]).of(7.0), 0.0);
}

/// 200 far-apart kinds of person, each with two rows of one group and three of the other. The group
/// also shifts the first column.
fn planted() -> Table {
    let mut random = random(1);
    let kinds = Array2::from_shape_simple_fn((200, 12), || normal(&mut random));
    let mut rows = Vec::from_iter(0..1000);
    rand::seq::SliceRandom::shuffle(&mut rows[..], &mut random);
    let value = |(at, column): (usize, usize)| {
        let shift = if column == 0 && rows[at] % 5 < 2 { 1.0 } else { 0.0 };
        kinds[[rows[at] / 5, column]] + shift + 0.02 * normal(&mut random)
    };
    let table = Table::from_array(&Array2::from_shape_fn((1000, 12), value)).unwrap();
    table.with_groups(rows.iter().map(|row| row % 5 < 2)).unwrap()
}

fn release_on(device: Device) -> Release {
    ReleaseParams::new()
        .sensitive("group")
        .run(RunOptions::new().device(device))
        .release(&planted())
        .unwrap()
}

#[track_caller]
fn assert_finds_the_planted_clusters(device: Device) {
    let ReleaseSummary { gap, clusters, retained, .. } = release_on(device).summary;
    assert_eq!((gap, clusters), (0.0, 200));
    assert!(retained[1..].iter().all(|own| own.1 > 0.97), "{retained:?}");
}

#[test]
fn the_cpu_and_the_reference_find_planted_clusters() {
    assert_finds_the_planted_clusters(Device::Cpu);
    assert_finds_the_planted_clusters(Device::Reference);
}

#[test]
fn the_gpu_finds_planted_clusters() {
    if default_gpu().is_some() {
        assert_finds_the_planted_clusters(Device::Gpu);
    }
}

#[test]
fn the_recount_refuses_quotas_that_break_the_gap() {
    let (table, params, notices) =
        (planted(), ReleaseParams::new().sensitive("group"), &mut Notices::default());
    let (schema, dataset) = Schema::fit(&params, &table, notices).unwrap();
    let census = Census::of(&dataset);
    let mut plan = Plan::new(&params, None, &census, notices).unwrap();
    plan.batches[0].quotas =
        [[4, 1], [2, 3]].map(|rows| Quota { clusters: 100, rows: rows.into() }).into();
    let job = Job { params: &params, run: &RunOptions::new(), schema: &schema, plan: &plan };
    let counts = job.fill(0..1, &dataset, notices).unwrap().1;
    let error =
        ReleaseSummary::new(&params, &schema, &census, counts, Notices::default()).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Missed && error.to_string().contains("a gap of 0.41666"),
        "{error}"
    );
}

#[test]
fn a_cut_plan_has_the_same_clusters_and_rows() {
    let mut census = Census::default();
    census.groups = vec![("a".into(), vec![30_011, 0]), ("b".into(), vec![70_993, 0])];
    census.ungrouped = vec![13, 0];
    let mut plan =
        Plan::new(&ReleaseParams::new(), None, &census, &mut Notices::default()).unwrap();
    let whole = plan.batches[0].clone();
    plan.cut(15_000);
    assert_eq!(plan.batches.len(), 7);
    assert_eq!(plan.batches.iter().map(|own| own.clusters()).sum::<usize>(), whole.clusters());
    let sizes =
        [0, 1, 2].map(|side| plan.batches.iter().map(|own| own.sizes()[side]).sum::<usize>());
    assert_eq!(sizes, [30_011, 70_993, 13]);
}
