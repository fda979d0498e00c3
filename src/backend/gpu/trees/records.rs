//! A tree as the kernels record it. shaders/trees/growing.wgsl explains the fields.

use crate::trees::rounding::{GradientSums, POWERS, Scale};
use crate::trees::{Grown, LeafSplit, Tree};

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Head {
    made: u32,
    rescaled: i32,
    size: u32,
    loss: [u32; 2],
    only_on_device: [u32; 3],
}

#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
struct Leaf {
    sums: GradientSums,
    value: f32,
    parent: u32,
    column: u32,
    low: u32,
    high: u32,
    gain: f32,
}

pub(super) fn record_words(leaves: usize) -> usize {
    (size_of::<Head>() + leaves * size_of::<Leaf>()) / 4
}

fn parse(record: &[u32]) -> Option<(Head, &[Leaf])> {
    let (head, leaves) = record.split_at(record_words(0));
    let head: Head = bytemuck::cast_slice(head)[0];
    Some((head, bytemuck::cast_slice(leaves).get(..=head.made as usize)?))
}

/// The scale of a record's tree, if that was `first` when the pass began.
pub(super) fn scale_of(record: &[u32], first: Scale) -> Option<Scale> {
    let power = first.0.checked_add(parse(record)?.0.rescaled)?;
    (POWERS.0..=POWERS.1).contains(&power).then_some(Scale(power))
}

/// `None` if it is no tree over so many columns, which only a faulty device could bring about.
pub(super) fn read(record: &[u32], first: Scale, columns: usize) -> Option<Grown> {
    let (head, leaves) = parse(record)?;
    let split = |(own, made): (&Leaf, u32)| {
        let [leaf, low, high] = [own.parent, own.low, own.high].map(|x| u8::try_from(x).ok());
        let is_sound = own.parent < made && (own.column as usize) < columns && low <= high;
        is_sound.then_some(LeafSplit { leaf: leaf?, column: own.column, low: low?, high: high? })
    };
    let splits = leaves[1..].iter().zip(1..).map(split).collect::<Option<_>>()?;
    let values = leaves.iter().map(|leaf| leaf.value.is_finite().then_some(leaf.value));
    Some(Grown {
        tree: Tree { splits, values: values.collect::<Option<_>>()? },
        gains: leaves[1..].iter().map(|leaf| leaf.gain).collect(),
        scale: scale_of(record, first)?,
        loss: u64::from(head.loss[0]) + (u64::from(head.loss[1]) << 16),
    })
}

/// The sums of a tree's leaves when it had at most so many.
#[cfg(test)]
pub(super) fn totals(record: &[u32], most: usize) -> Vec<GradientSums> {
    let mut leaves = parse(record).unwrap().1.to_vec();
    while leaves.len() > most {
        let Leaf { sums, parent, .. } = leaves.pop().unwrap();
        leaves[parent as usize].sums = leaves[parent as usize].sums + sums;
    }
    leaves.iter().map(|leaf| leaf.sums).collect()
}
