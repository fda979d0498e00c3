use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::data::{Features, Shape};

const BOOST_PARAMS: BoostParams = BoostParams { trees: 200, leaves: 12, rate: 0.12 };

/// Two numbers and a category, with each row's true probability and a label drawn from it.
fn draw(rows: usize, seed: u64) -> (Features, Vec<f32>, Vec<bool>) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let dense: Vec<f64> = (0..2 * rows).map(|_| random.random_range(-1.0..1.0)).collect();
    let codes: Vec<u32> = (0..rows).map(|_| random.random_range(0..6)).collect();
    let features = Features { shape: Shape { dense: 2, levels: vec![6] }, rows, dense, codes };
    let probability = |row: usize| {
        let (x, level) = (features.dense_row(row), features.code_row(row)[0]);
        sigmoid((4.0 * x[0] * x[1].signum() + x[1] + f64::from(level % 2) - 0.5) as f32)
    };
    let probabilities: Vec<f32> = (0..rows).map(probability).collect();
    let labels =
        probabilities.iter().map(|&probability| random.random::<f32>() < probability).collect();
    (features, probabilities, labels)
}

fn all(rows: usize) -> Vec<u32> {
    (0..rows as u32).collect()
}

fn fitted(
    binned: &Binned,
    labels: &[bool],
    weights: Option<&[f32]>,
    train: &[u32],
    check: &[u32],
) -> Forest {
    let boost_data = BoostData { binned, labels, weights, train, check };
    Forest {
        start: 0.0,
        trees: boost(&boost_data, BOOST_PARAMS, vec![0.0; binned.rows], || false).0,
    }
}

#[test]
fn a_forest_finds_the_true_probabilities_of_new_rows() {
    let ((features, _, labels), (fresh, probabilities, _)) = (draw(20_000, 0), draw(3000, 1));
    let (rows, binning) = (all(20_000), Binning::fit(&features, &all(20_000)));
    let binned = binning.apply_to(&features, &rows);
    let forest = fitted(&binned, &labels, None, &rows[5000..], &rows[..5000]);
    let margins = forest.margins(&binning.apply(&fresh));
    let error: f32 = margins.iter().zip(&probabilities).map(|(&m, p)| (sigmoid(m) - p).abs()).sum();
    assert!(error / 3000.0 < 0.035, "{}", error / 3000.0);
}

#[test]
fn blocks_of_rows_reach_the_leaves_that_a_walk_reaches() {
    let (features, _, labels) = draw(1100, 2);
    let binned = Binning::fit(&features, &all(1100)).apply(&features);
    let forest = fitted(&binned, &labels, None, &all(1100), &[]);
    let walk = |row: usize, tree: &Tree| {
        let mut leaf = 0;
        for (index, split) in tree.splits.iter().enumerate() {
            let bin = binned.columns[split.column as usize][row];
            if leaf == usize::from(split.leaf) && (split.low..=split.high).contains(&bin) {
                leaf = index + 1;
            }
        }
        tree.values[leaf]
    };
    let walked = (0..1100).map(|row| forest.trees.iter().map(|tree| walk(row, tree)).sum::<f32>());
    assert_eq!(forest.trees.len(), BOOST_PARAMS.trees);
    assert_eq!(forest.margins(&binned), Vec::from_iter(walked));
}

#[test]
fn noise_ends_the_boosting_early() {
    let ((features, ..), (.., labels)) = (draw(2000, 3), draw(2000, 4));
    let (rows, binned) = (all(2000), Binning::fit(&features, &all(2000)).apply(&features));
    assert!(fitted(&binned, &labels, None, &rows[500..], &rows[..500]).trees.len() < 10);
}

#[test]
fn a_weight_counts_as_duplicate_rows() {
    let (features, _, labels) = draw(600, 5);
    let binned = Binning::fit(&features, &all(600)).apply(&features);
    let weights: Vec<f32> = (0..600).map(|row| (1 + row % 2) as f32).collect();
    let repeated: Vec<u32> = (0..600).chain((1..600).step_by(2)).collect();
    let [weighted, repeated] = [(Some(&weights[..]), all(600)), (None, repeated)]
        .map(|(weights, rows)| fitted(&binned, &labels, weights, &rows, &[]).trees.remove(0));
    assert_eq!(weighted, repeated);
}

#[test]
fn a_column_of_mostly_zeros_keeps_its_detail_and_rare_levels_share_a_bin() {
    let dense = (0..20_000).map(|row| f64::from(if row < 19_000 { 0 } else { row })).collect();
    let codes = (0..20_000).map(|row| if row < 700 { row } else { 700 + row % 255 }).collect();
    let shape = Shape { dense: 1, levels: vec![955] };
    let features = Features { shape, rows: 20_000, dense, codes };
    let binning = Binning::fit(&features, &all(20_000));
    assert!((200..=MOST_CUTS).contains(&binning.edges[0].len()), "{:?}", binning.edges);
    assert_eq!(binning.levels[0], Vec::from_iter(700..955));
    assert_eq!(binning.apply(&features).columns[1][..700], [255; 700]);
}
