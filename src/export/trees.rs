//! A guide's trees as nested tests, which is how other runtimes take them.

use crate::diagnostic::{Result, bail};
use crate::trees::{LeafSplit, Tree};

/// No fit comes near this, and SQL sums the leaves as whole billionths.
const LARGEST_LEAF: f32 = 1e3;

pub(super) enum Node {
    Leaf(f32),
    /// The first side has the rows whose bin is this one, or if it is `ordered` at most this one.
    Test {
        column: usize,
        bin: u8,
        is_ordered: bool,
        sides: Box<[Node; 2]>,
    },
}

impl Node {
    pub fn leaf(value: f32) -> Result<Self> {
        if value.abs() > LARGEST_LEAF {
            bail!(
                Limit,
                "a tree has a leaf of {value}, above the limit of {LARGEST_LEAF} for an export"
            );
        }
        Ok(Self::Leaf(value))
    }

    /// `given` is a column and the bin that every row has there.
    pub fn new(tree: &Tree, given: Option<(usize, u8)>) -> Result<Self> {
        Self::under(tree, given, 0, 0)
    }

    /// What the splits from the `first` on make of a leaf.
    fn under(tree: &Tree, given: Option<(usize, u8)>, leaf: usize, first: usize) -> Result<Self> {
        let mut later = tree.splits.iter().zip(1..).skip(first);
        let Some((&split, made)) = later.find(|(split, _)| usize::from(split.leaf) == leaf) else {
            return Self::leaf(tree.values[leaf]);
        };
        let (LeafSplit { low, high, .. }, column) = (split, split.column as usize);
        let side = |leaf| Self::under(tree, given, leaf, made);
        match given.filter(|given| given.0 == column) {
            Some((_, bin)) => side(if split.takes(bin) { made } else { leaf }),
            None if low == 0 || low == high => {
                let sides = Box::new([side(made)?, side(leaf)?]);
                Ok(Self::Test { column, bin: high, is_ordered: low != high, sides })
            }
            None => bail!(
                ModelFile,
                "a tree has a kind of split that no fit makes, so it has no export"
            ),
        }
    }

    pub fn leaves(&self) -> usize {
        match self {
            Self::Leaf(_) => 1,
            Self::Test { sides, .. } => sides[0].leaves() + sides[1].leaves(),
        }
    }
}
