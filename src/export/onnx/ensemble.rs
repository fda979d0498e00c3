//! Forests as the attributes of a `TreeEnsembleRegressor`, which has a target for each.

use super::proto::Attribute;
use crate::export::trees::Node;

#[derive(Default)]
struct Ensemble {
    /// Its tree, its number there, its column, and the numbers of the nodes for true and for false.
    nodes: Vec<[i64; 5]>,
    modes: Vec<String>,
    bins: Vec<f32>,
    /// Its tree, its number there, and its forest.
    leaves: Vec<[i64; 3]>,
    values: Vec<f32>,
}

impl Ensemble {
    /// Nodes are numbered parents first, and the first side before the second.
    fn add(&mut self, node: &Node, [tree, number, forest]: [i64; 3]) {
        match node {
            Node::Leaf(value) => {
                self.nodes.push([tree, number, 0, 0, 0]);
                self.modes.push("LEAF".into());
                self.bins.push(0.0);
                self.leaves.push([tree, number, forest]);
                self.values.push(*value);
            }
            Node::Test { column, bin, is_ordered, sides } => {
                let second = number + 2 * sides[0].leaves() as i64;
                // onnxruntime merges chains of BRANCH_EQ into sets, and can then take the wrong side.
                self.nodes.push([tree, number, *column as i64, second, number + 1]);
                self.modes.push(if *is_ordered { "BRANCH_GT" } else { "BRANCH_NEQ" }.into());
                self.bins.push(f32::from(*bin));
                self.add(&sides[0], [tree, number + 1, forest]);
                self.add(&sides[1], [tree, second, forest]);
            }
        }
    }
}

pub(super) fn attributes(forests: &[Vec<Node>]) -> Vec<Attribute> {
    let mut all = Ensemble::default();
    let trees =
        forests.iter().zip(0..).flat_map(|(trees, at)| trees.iter().map(move |own| (own, at)));
    trees.zip(0..).for_each(|((root, forest), tree)| all.add(root, [tree, 0, forest]));
    let of_nodes = ["treeids", "nodeids", "featureids", "truenodeids", "falsenodeids"];
    let of_nodes = of_nodes.iter().enumerate().map(|(at, name)| {
        Attribute::of_ints(&format!("nodes_{name}"), all.nodes.iter().map(|own| own[at]).collect())
    });
    let of_leaves = ["treeids", "nodeids", "ids"].iter().enumerate().map(|(at, name)| {
        Attribute::of_ints(
            &format!("target_{name}"),
            all.leaves.iter().map(|own| own[at]).collect(),
        )
    });
    let others = [
        Attribute::of_int("n_targets", forests.len() as i64),
        Attribute::of_strings("nodes_modes", all.modes),
        Attribute::of_floats("nodes_values", all.bins),
        Attribute::of_floats("target_weights", all.values),
    ];
    of_nodes.chain(of_leaves).chain(others).collect()
}
