//! Candidates for neighbours in f32, as both fast backends read them.
//!
//! Half the squared distance is ½‖x‖² + ½‖y‖² − x·y. Each ½‖·‖² is stored smaller by all that
//! rounding could add, so that the sum in f32 is a lower bound.

use rayon::prelude::*;

use super::aligned::Aligned;
use crate::data::Shape;
use crate::problem::neighbours::Neighbourhood;

/// The candidates of a block.
pub(crate) const STRIP: usize = 16;
/// The row number in a block's unused places.
pub(crate) const NO_ROW: u32 = u32::MAX;
/// No sum of squares of such values overflows, and clamping moves no two rows apart.
const LARGEST: f64 = 1e15;

/// The share of a squared length that rounding could add to a bound.
pub(super) fn slack(shape: &Shape) -> f64 {
    (shape.columns() + 19) as f64 * f64::from(f32::EPSILON)
}

/// A block has a strip for each dense feature and each column's code, and then for the half square,
/// the class and the bits of the row's number.
pub(crate) struct Strips<'a> {
    pub among: Neighbourhood<'a>,
    pub blocks: Aligned,
    centre: Vec<f64>,
    doubtful_share: f32,
}

impl<'a> Strips<'a> {
    pub fn new(among: Neighbourhood<'a>) -> Self {
        // In a sorted table, each row would be nearer than the last for half of the search.
        let mut rows: Vec<u32> = (0..among.candidates as u32).collect();
        rows.par_sort_unstable_by_key(|row| row.wrapping_mul(0x9e37_79b9));
        let median = |feature: usize| {
            let value = |&row: &u32| among.points.dense_row(row as usize)[feature];
            let mut values: Vec<f64> = rows.iter().take(31).map(value).collect();
            values.sort_by(f64::total_cmp);
            values.get(values.len() / 2).copied().unwrap_or(0.0)
        };
        let centre = (0..among.points.shape.dense).map(median).collect();
        // The slack was taken off once, and rounding may have taken it off again.
        let slack = slack(&among.points.shape);
        let doubtful_share = (3.0 * slack / (1.0 - slack).max(0.0)) as f32;
        let strips = Self { among, blocks: Aligned::default(), centre, doubtful_share };
        let height = strips.height();
        let mut blocks = Aligned::zeros(rows.len().next_multiple_of(STRIP) * height);
        let jobs = blocks.par_chunks_mut(STRIP * height).zip(rows.par_chunks(STRIP));
        jobs.for_each(|(block, rows)| {
            block[STRIP * (height - 1)..].fill(f32::from_bits(NO_ROW));
            strips.write::<STRIP>(rows, 1.0, block.as_chunks_mut().0);
        });
        Self { blocks, ..strips }
    }

    pub fn height(&self) -> usize {
        self.among.points.shape.columns() + 3
    }

    /// The most by which half a squared distance can exceed its bound, given the two rows' stored
    /// half squares.
    #[inline(always)]
    pub fn doubt(&self, half_squares: f32) -> f32 {
        // Clamping may have moved such rows closer by any amount.
        match f64::from(half_squares) < 0.1 * LARGEST * LARGEST {
            true => half_squares.abs() * self.doubtful_share + 1e-29,
            false => f32::INFINITY,
        }
    }

    /// Up to `N` queries side by side, with their dense features negated. The last stands in for any
    /// after it.
    pub fn queries<const N: usize>(&self, rows: &[u32]) -> Vec<[f32; N]> {
        let mut values = vec![[0.0; N]; self.height()];
        let rows: [u32; N] = std::array::from_fn(|lane| rows[lane.min(rows.len() - 1)]);
        self.write(&rows, -1.0, &mut values);
        values
    }

    /// Writes up to `N` rows side by side. Taking a feature of all of them at a time lets their
    /// loads from memory overlap.
    fn write<const N: usize>(&self, rows: &[u32], sign: f32, strips: &mut [[f32; N]]) {
        let points = self.among.points;
        let sources: [&[f64]; N] = std::array::from_fn(|lane| {
            &points.dense_row(rows[lane.min(rows.len() - 1)] as usize)[..self.centre.len()]
        });
        let (dense, rest) = strips.split_at_mut(self.centre.len());
        let mut squares = [0.0; N];
        for (feature, (strip, centre)) in dense.iter_mut().zip(&self.centre).enumerate() {
            for lane in 0..N {
                let x = (sources[lane][feature] - centre).clamp(-LARGEST, LARGEST);
                squares[lane] += x * x;
                strip[lane] = sign * x as f32;
            }
        }
        for (lane, (&row, square)) in rows.iter().zip(squares).enumerate() {
            let targets = rest.iter_mut().map(|strip| &mut strip[lane]);
            targets.zip(self.after_dense(row, sign, square)).for_each(|(target, x)| *target = x);
        }
    }

    /// A row's codes, half square, class and number. `square` is that of its dense features.
    fn after_dense(&self, row: u32, sign: f32, square: f64) -> impl Iterator<Item = f32> {
        let (points, at) = (self.among.points, row as usize);
        let square = square + points.hot(at).count() as f64;
        // An unseen category shares a one with nobody, so a query's and a candidate's differ.
        let code = move |(&code, &levels): (&u32, &usize)| match (code as usize) < levels {
            true => code as f32,
            false => sign - 2.0,
        };
        let codes = points.code_row(at).iter().zip(&points.shape.levels).map(code);
        let half_square = (0.5 * square * (1.0 - slack(&points.shape)) - 1e-30) as f32;
        codes.chain([half_square, self.among.class(row) as f32, f32::from_bits(row)])
    }
}
