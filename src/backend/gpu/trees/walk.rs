//! Takes rows through finished forests.

use super::columns::packed;
use crate::backend::gpu::Gpu;
use crate::backend::gpu::kernels::{LANES, Shader, kernel, step};
use crate::backend::gpu::pass::{Cost, Pass};
use crate::backend::gpu::plan::cut;
use crate::backend::gpu::session::Session;
use crate::diagnostic::Result;
use crate::trees::{Binned, Forest, LeafSplit, Tree};

/// The most leaves of one forest that an invocation goes through in a pass.
const MOST_LEAVES_WALKED: usize = 8192;
/// What a leaf costs four rows, in multiply-adds.
const LEAF_COST: usize = 32;

step! { WalkStep { fours: u32, } }

/// Forests × rows.
pub(crate) fn walk(gpu: &Gpu, forests: &[Forest], binned: &Binned) -> Result<Vec<Vec<f32>>> {
    let (capacity, shader) = (gpu.capacity(), Shader::new(kernel!("trees/walk")));
    let trees = forests.iter().map(|forest| forest.trees.len()).max().unwrap_or(0).max(1);
    let sizes = forests.iter().flat_map(|forest| &forest.trees).map(|tree| tree.values.len());
    let leaves = sizes.max().unwrap_or(1);
    // A pass takes a few forests through so many of their trees.
    let quads = capacity.partials / 4;
    let at_once = (MOST_LEAVES_WALKED.min(quads.saturating_sub(1)) / leaves).clamp(1, trees);
    let together = (quads / (1 + at_once * leaves)).clamp(1, forests.len().max(1));
    let of_four = Cost::of(together * at_once * leaves, LEAF_COST, 0);
    let fours = capacity.piece / binned.columns.len().max(4 * together);
    let fours = fours.min((capacity.seconds / of_four.slow_seconds()) as usize).max(1);

    let mut margins = Vec::from_iter(forests.iter().map(|_| Vec::with_capacity(binned.rows)));
    let mut read = Vec::new();
    for rows in cut(0..binned.rows, 4 * fours) {
        let (words, fours) = (packed(binned, rows.clone()), rows.len().div_ceil(4));
        let pieces = [bytemuck::cast_slice(&words)];
        let mut session = Session::new(gpu, &pieces, &[], &[4 * fours * together])?;
        for (forests, margins) in forests.chunks(together).zip(margins.chunks_mut(together)) {
            for first in (0..trees).step_by(at_once) {
                list(&mut session.pass, forests, first, at_once);
                let (grid, step) =
                    ([fours.div_ceil(LANES), forests.len()], WalkStep { fours: fours as u32 });
                session.pass.push(&shader, grid, step, of_four * fours as f64);
                session.run(&pieces)?;
            }
            read.clear();
            session.read_duals(0, 0..4 * fours * forests.len(), &mut read)?;
            for (margins, read) in margins.iter_mut().zip(read.chunks(4 * fours)) {
                margins.extend_from_slice(&read[..rows.len()]);
            }
        }
    }
    Ok(margins)
}

/// Begins a pass whose constants are so many trees of each forest, from the `first`.
fn list(pass: &mut Pass, forests: &[Forest], first: usize, count: usize) {
    pass.begin();
    pass.constants.resize(4 * forests.len(), 0);
    for (at, forest) in forests.iter().enumerate() {
        let start = pass.constants.len() / 4;
        for Tree { splits, values } in forest.trees.iter().skip(first).take(count) {
            let root = LeafSplit { leaf: 0, column: 0, low: 0, high: u8::MAX };
            for ((split, value), number) in
                [&root].into_iter().chain(splits).zip(values).zip(0..=u8::MAX)
            {
                let about =
                    u32::from_le_bytes([number, split.leaf, split.low, split.high - split.low]);
                let is_last = usize::from(number) == splits.len();
                pass.constants.extend([split.column, value.to_bits(), about, is_last.into()]);
            }
        }
        let end = pass.constants.len() / 4;
        let head = [start as u32, end as u32, forest.start.to_bits(), (first > 0).into()];
        pass.constants[4 * at..][..4].copy_from_slice(&head);
    }
}
