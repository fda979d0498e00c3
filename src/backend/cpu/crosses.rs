//! Crosses of categorical columns: one look-up for two columns, in a table with a row for each
//! combination of their levels.

use fearless_simd::f32x8;
use fearless_simd::prelude::*;

use crate::backend::aligned::Aligned;
use crate::backend::expansion::Offsets;
use crate::backend::tiles::Inputs;

/// The most floats of a table of crosses. A larger one loses in the cache what it saves in look-ups.
const MOST_FLOATS: usize = 8192;

/// One look-up. Its row is `start + code · step + the other column's code`.
#[derive(Clone, Copy)]
pub(super) struct Cross {
    pub column: usize,
    pub other: Option<usize>,
    pub start: usize,
    pub step: usize,
}

/// Empty if crosses do not pay.
#[derive(Default)]
pub(crate) struct Crosses {
    pub(super) lookups: Vec<Cross>,
    /// The two inputs of each row. A single column's second is its spare, whose entries are zeros and
    /// whose sums are not read.
    inputs: Vec<[usize; 2]>,
}

impl Crosses {
    /// Makes as many crosses as fit, for table rows of `stride` floats and spans of `span_rows`.
    pub fn new(inputs: &Inputs, stride: usize, span_rows: usize) -> Self {
        let levels = |column: usize| inputs.columns[column].len();
        let mut order = Vec::from_iter(0..inputs.columns.len());
        order.sort_by_key(|&column| levels(column));
        // The table is smallest if the fewest levels go with the most.
        let order = &order;
        let partners = |count: usize| {
            let crossed = (0..count).map(move |at| (at, Some(2 * count - 1 - at)));
            let all = crossed.chain((2 * count..order.len()).map(|at| (at, None)));
            all.map(|(at, other)| (order[at], other.map(|at| order[at])))
        };
        let len =
            |count| partners(count).map(|(a, b)| levels(a) * b.map_or(1, levels)).sum::<usize>();
        // Each row is cleared and added to two others once a span, and each cross saves a look-up a row.
        let pays = |&count: &usize| {
            len(count) * stride <= MOST_FLOATS && 6 * len(count) <= count * span_rows
        };
        let mut crosses = Self::default();
        let Some(count) =
            (1..=order.len() / 2).take_while(pays).last().filter(|_| inputs.code_bytes == 1)
        else {
            return crosses;
        };
        for (column, other) in partners(count) {
            let own = inputs.columns[column].clone();
            let others = other.map_or(own.end - 1..own.end, |other| inputs.columns[other].clone());
            crosses.lookups.push(Cross {
                column,
                other,
                start: crosses.inputs.len(),
                step: others.len(),
            });
            own.for_each(|a| crosses.inputs.extend(others.clone().map(|b| [a, b])));
        }
        crosses
    }

    /// The rows of a table of crosses.
    pub fn len(&self) -> usize {
        self.inputs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    /// Makes a table of crosses of each of a model's tables.
    #[inline(always)]
    pub fn join<S: Simd>(&self, simd: S, constants: &[f32], at: Offsets, joined: &mut Aligned) {
        joined.resize(at.tables * self.len() * at.stride);
        let (mut targets, octets) = (joined.as_chunks_mut::<8>().0.iter_mut(), at.stride / 8);
        for table in constants.chunks(at.table_len).take(at.tables) {
            for inputs in &self.inputs {
                let [a, b] = inputs.map(|input| &table.as_chunks().0[input * octets..][..octets]);
                for ((a, b), target) in a.iter().zip(b).zip(&mut targets) {
                    *target = (f32x8::load_array_ref(simd, a) + f32x8::load_array_ref(simd, b))
                        .to_array();
                }
            }
        }
    }

    /// Adds each row's sums to those of both its inputs.
    #[inline(always)]
    pub fn split<S: Simd>(&self, simd: S, sums: &[f32], stride: usize, table: &mut [f32]) {
        let (table, octets) = (table.as_chunks_mut().0, stride / 8);
        for (inputs, sums) in self.inputs.iter().zip(sums.as_chunks().0.chunks_exact(octets)) {
            for (octet, sum) in sums.iter().enumerate() {
                for input in inputs {
                    let target = &mut table[input * octets + octet];
                    *target = (f32x8::load_array_ref(simd, target)
                        + f32x8::load_array_ref(simd, sum))
                    .to_array();
                }
            }
        }
    }
}
