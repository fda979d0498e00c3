//! Seeded tables with something to learn, for whole jobs.

use std::io::Write;

use ndarray::Array2;
use rand::RngExt;
use rayon::prelude::*;

use super::problems::stream;
use crate::run::random::normal;

pub const ADULT_NUMERIC: usize = 5;
pub const ADULT_LEVELS: [usize; 7] = [9, 16, 7, 15, 6, 5, 42];
/// The rows that one stream makes.
const PART: usize = 1 << 14;

/// A CSV file of Adult's shape, whose last columns are `group` and `label`. As in Adult, a third of
/// the rows are in one group and about a quarter are positive. Both show in several columns, and
/// the label depends on pairs of them, so that trees keep growing.
pub(super) fn people(rows: usize) -> Vec<u8> {
    let effect = |column: usize, level: usize| ((7 * column + 3 * level) as f64).sin();
    let part = |first: usize| {
        let (mut random, mut text) = (stream(first as u64), Vec::new());
        for _ in first..rows.min(first + PART) {
            let group = u8::from(random.random_range(0..3) == 0);
            let shifts: [_; ADULT_NUMERIC] = [-0.2, 0.0, -0.5, 0.0, 0.8];
            let x = shifts.map(|shift| normal(&mut random) + shift * f64::from(group));
            let mut margin = x[0] - 0.5 * x[0] * x[0] + x[1] + 0.6 * x[2] + 0.5 * x[1] * x[3] - 1.5;
            for number in x {
                write!(text, "{},", (40.0 + 12.0 * number) as i32).expect("it is in memory");
            }
            for (column, levels) in ADULT_LEVELS.into_iter().enumerate() {
                let skew = 2 + i32::from(group) * (column % 3) as i32;
                let level = (random.random::<f64>().powi(skew) * levels as f64) as usize;
                margin += effect(column, level) * (0.5 + 0.2 * x[column % ADULT_NUMERIC]);
                write!(text, "k{level},").expect("it is in memory");
            }
            let label = u8::from(random.random::<f64>() * (1.0 + (-margin).exp()) < 1.0);
            writeln!(text, "{group},{label}").expect("it is in memory");
        }
        text
    };
    let mut parts = vec![b"x1,x2,x3,x4,x5,c1,c2,c3,c4,c5,c6,c7,group,label\n".to_vec()];
    parts.par_extend((0..rows).into_par_iter().step_by(PART).map(part));
    parts.concat()
}

/// Points about so many centres, of which row r has number r % `classes`. As in a text's embedding,
/// a few directions vary widely and tell nothing, so a learned metric has something to gain.
pub(super) fn embeddings(rows: usize, features: usize, classes: usize) -> Array2<f32> {
    let mut random = stream(0);
    let mut draw = |rows, columns| {
        Array2::from_shape_simple_fn((rows, columns), || normal(&mut random) as f32)
    };
    let (centres, styles) = (draw(classes, features), draw(8, features));
    let mut points = draw(rows, features) + draw(rows, 8).dot(&styles) * 0.3;
    // At this distance between the centres, the classes overlap about alike in any dimension.
    let apart = 1.6 / (features as f32).powf(0.25);
    for (row, mut point) in points.rows_mut().into_iter().enumerate() {
        point.scaled_add(apart, &centres.row(row % classes));
    }
    points
}
