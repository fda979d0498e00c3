//! Finds features that only repeat the groups or the labels under another name.

use crate::data::Dataset;
use crate::data::{Encoder, FeatureSource, Features};
use crate::diagnostic::{Notices, message};

/// With fewer rows for each value of a role, a column could follow it by chance.
const ROWS_PER_VALUE: usize = 10;
/// Most columns are cleared within the first block.
const BLOCK_ROWS: usize = 64;

/// Warns of each role that some of the encoder's columns repeat.
pub(super) fn warn(
    encoder: &Encoder,
    encoded: &dyn FeatureSource,
    dataset: &Dataset<'_>,
    rows: &[u32],
    notices: &mut Notices,
) {
    let warning = |columns: Vec<usize>, consequence: &str| {
        let name = encoder.column_of(*columns.first()?);
        let others = if columns.len() > 1 { ", among others," } else { "" };
        Some(message!("the feature `{name}`{others} only repeats {consequence}; leave it out "
            "with " [ignore]))
    };
    let group = |row: u32| usize::from(dataset.groups.codes[row as usize]);
    let of_groups = copies(encoded, rows, dataset.groups.names.len(), group);
    let of_labels = (dataset.labels.as_ref()).map(|labels| {
        copies(encoded, rows, dataset.by_row().classes, |row| labels[row as usize].into())
    });
    let found = [
        warning(of_groups, "the groups, so the model can treat people by their group"),
        warning(of_labels.unwrap_or_default(), "the target, so the accuracy means nothing"),
    ];
    found.into_iter().flatten().for_each(|warning| notices.warn(warning));
}

/// The columns, dense and then categorical, that vary with a role's value and with nothing else.
fn copies(
    encoded: &dyn FeatureSource,
    rows: &[u32],
    values: usize,
    value_of: impl Fn(u32) -> usize,
) -> Vec<usize> {
    if values < 2 || rows.len() < ROWS_PER_VALUE * values {
        return Vec::new();
    }
    let shape = encoded.shape();
    let cell = |block: &Features, row: usize, column: usize| match column.checked_sub(shape.dense) {
        None => block.dense_row(row)[column],
        Some(column) => block.code_row(row)[column].into(),
    };
    let mut columns: Vec<usize> = (0..shape.dense + shape.levels.len()).collect();
    let mut examples: Vec<Option<Features>> = vec![None; values];
    let varies = |examples: &[Option<Features>], column: usize| {
        let mut cells = examples.iter().flatten().map(|example| cell(example, 0, column));
        cells.next().is_some_and(|first| cells.any(|other| other != first))
    };
    for rows in rows.chunks(BLOCK_ROWS) {
        let block = encoded.encode(rows);
        for (index, &row) in rows.iter().enumerate() {
            let example = examples[value_of(row)].get_or_insert_with(|| encoded.encode(&[row]));
            columns.retain(|&column| cell(&block, index, column) == cell(example, 0, column));
        }
        // A constant column would otherwise keep the search going to the last row.
        if examples.iter().all(Option::is_some) {
            columns.retain(|&column| varies(&examples, column));
        }
        if columns.is_empty() {
            break;
        }
    }
    columns.retain(|&column| varies(&examples, column));
    columns
}
