//! Finds features that repeat the groups or the labels under another name.

use crate::data::FeatureSource;

/// With fewer rows for each value of a role, a column could follow it by chance.
const ROWS_PER_VALUE: usize = 10;
/// The cells that are looked at, over all values of a role.
const MOST_CELLS: usize = 1 << 21;
/// A leaking feature may be wrong in one row for so many that it tells from the commonest kind.
const TOLD_PER_ERROR: f64 = 20.0;

/// The columns, dense and then categorical, that vary with a role's value and with next to nothing
/// else, and whether with nothing at all.
pub(super) fn leaking_columns(
    encoded: &dyn FeatureSource,
    rows: &[u32],
    values: usize,
    value_of: impl Fn(u32) -> Option<usize>,
) -> Vec<(usize, bool)> {
    if values < 2 || rows.len() < ROWS_PER_VALUE * values {
        return Vec::new();
    }
    let (shape, mut sizes) = (encoded.shape(), vec![0_usize; values]);
    let width = shape.columns();
    let most = (MOST_CELLS / width / values).clamp(32, 2048);
    let placed = || rows.iter().filter_map(|&row| Some((row, value_of(row)?)));
    placed().for_each(|(_, value)| sizes[value] += 1);
    let mut samples = vec![(Vec::new(), 0); values];
    for (row, value) in placed() {
        let (sample, wait) = &mut samples[value];
        if *wait == 0 {
            sample.push(row);
            *wait = sizes[value].div_ceil(most);
        }
        *wait -= 1;
    }
    let mut kinds: Vec<_> = (samples.iter().zip(sizes).filter(|kind| kind.1 > 0))
        .map(|((sample, _), size)| (encoded.encode(sample), size as f64))
        .collect();
    kinds.sort_by(|a, b| b.1.total_cmp(&a.1));
    let as_leak = |column: usize| {
        let (mut commonest, mut told, mut errors) = (None, 0.0, 0.0);
        for (block, size) in &kinds {
            let cells = (0..block.rows).map(|row| match column.checked_sub(shape.dense) {
                None => block.dense_row(row)[column],
                Some(column) => block.code_row(row)[column].into(),
            });
            let usual = majority(cells.clone());
            errors += size * cells.filter(|&cell| cell != usual).count() as f64 / block.rows as f64;
            told += if *commonest.get_or_insert(usual) == usual { 0.0 } else { *size };
        }
        (told > 0.0 && errors * TOLD_PER_ERROR <= told).then_some((column, errors == 0.0))
    };
    (0..width).filter_map(as_leak).collect()
}

/// The value that over half of them have, if any does (Boyer and Moore's vote).
fn majority(values: impl Iterator<Item = f64>) -> f64 {
    let vote = |(leader, lead): (f64, usize), value: f64| match lead {
        0 => (value, 1),
        _ => (leader, if value == leader { lead + 1 } else { lead - 1 }),
    };
    values.fold((0.0, 0), vote).0
}
