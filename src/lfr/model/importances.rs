//! What a model's decisions rest on, by shuffling one column at a time.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::apply::RowResult;
use super::what_if::ChangeReach;
use crate::data::FeatureSource;
use crate::lfr::LfrModel;
use crate::problem::strata::{RowRoles, Rows};
use crate::run::random::{self, Purpose};

const BLOCK_ROWS: usize = 512;
/// A column that changes fewer decisions by way of the group is not worth naming.
const TELLING: f64 = 0.01;

/// What shuffling one column does.
pub(crate) struct Importance {
    pub column: String,
    /// The share of the decisions that change, or of the codes if nothing is decided.
    pub share: f64,
    /// Whether the model uses the column mainly to infer the group.
    pub is_proxy: bool,
}

/// The rows whose decision changes, each with its old and its new one.
type Changes = Vec<(u32, [usize; 2])>;

impl LfrModel {
    /// The largest first. `rows` has the encoded features, and `groups` is by row of the table, if the
    /// model reads them.
    pub(crate) fn importances(&self, rows: Rows<'_>, groups: &[u16], seed: u64) -> Vec<Importance> {
        let Rows { source, roles, rows } = rows;
        let (all, places) = (source.encode(rows), Vec::from_iter(0..rows.len() as u32));
        let mut others = places.clone();
        others.shuffle(&mut random::stream(seed, Purpose::Permutation, 1));
        let group_at = |&at: &u32| groups.get(rows[at as usize] as usize).copied();
        let groups_of = |places: &[u32]| Vec::from_iter(places.iter().filter_map(group_at));
        let infers_group = self.parameters.guide.is_some() && !self.reads_group();
        let reaches = [ChangeReach::All, ChangeReach::Group, ChangeReach::AllButGroup];
        let reaches = if infers_group { &reaches[..] } else { &reaches[..1] };
        // By input and then by reach.
        let of_block = |(own, others): (&[u32], &[u32])| {
            self.what_if(&all.encode(own), &groups_of(own), |block| {
                let (mut before, mut found) = (Vec::new(), Vec::<[Changes; 3]>::new());
                block.unchanged(|row| before.push(self.outcome(&row)));
                let note = |changes: &mut Changes, row: RowResult<'_>| {
                    let (at, after) = (row.row as usize, self.outcome(&row));
                    if before[at] != after {
                        changes.push((rows[own[at] as usize], [before[at], after]));
                    }
                };
                for patcher in self.schema.space.encoder().patchers() {
                    let patch = [patcher(0.0, 0).taken_from(&all, others)];
                    let mut changes = <[Changes; 3]>::default();
                    for (&reach, changes) in reaches.iter().zip(&mut changes) {
                        block.patched(&patch, reach, |_, row| note(changes, row));
                    }
                    found.push(changes);
                }
                if self.reads_group() {
                    let mut changes = <[Changes; 3]>::default();
                    block.in_groups(&groups_of(others), |row| note(&mut changes[0], row));
                    found.push(changes);
                }
                found
            })
        };
        let blocks = places.par_chunks(BLOCK_ROWS).zip(others.par_chunks(BLOCK_ROWS));
        let blocks: Vec<_> = blocks.map(of_block).collect();
        let total: f64 = rows.iter().map(|&row| roles.weight(row)).sum();
        let is_blind = self.parameters.guide.is_none() && !self.reads_group();
        let outcomes = self.labels().filter(|_| is_blind).and_then(|_| Outcomes::new(roles, rows));
        let of_input = |(input, column): (usize, String)| {
            let changes = |reach: usize| blocks.iter().flat_map(move |block| &block[input][reach]);
            let weight = |reach| changes(reach).fold(0.0, |sum, own| sum + roles.weight(own.0));
            let [share, by_group, by_rest] = [0, 1, 2].map(|reach| weight(reach) / total);
            let is_proxy = match &outcomes {
                Some(outcomes) => outcomes.evens_out_more_than_it_predicts(changes(0)),
                None => by_group > by_rest.max(TELLING),
            };
            Importance { column, share, is_proxy }
        };
        let mut found: Vec<_> = self.inputs().into_iter().enumerate().map(of_input).collect();
        found.sort_by(|a, b| b.share.total_cmp(&a.share));
        found
    }

    fn outcome(&self, row: &RowResult<'_>) -> usize {
        let decides = self.target().is_some();
        if decides { self.decision().class(row.code, row.score) } else { row.code }
    }
}

/// A model without a guide has no part of its own for the group, so the labels must tell.
struct Outcomes<'a> {
    roles: RowRoles<'a>,
    /// The groups with the lowest and the highest share of positive labels, and each one's weight.
    ends: [(u16, f64); 2],
    labelled: f64,
}

impl<'a> Outcomes<'a> {
    fn new(roles: RowRoles<'a>, rows: &[u32]) -> Option<Self> {
        let sizes = roles.class_of.map(|_| roles.sizes(rows))?;
        let groups = (0..).zip(sizes.chunks(roles.per_group()));
        let mut groups: Vec<_> =
            groups.filter(|(_, own)| own[0].rows + own[1].rows >= 30).collect();
        let labelled = groups.iter().map(|(_, own)| own[0].weight + own[1].weight).sum();
        groups.sort_by(|(_, a), (_, b)| {
            (a[1].weight * b[0].weight).total_cmp(&(b[1].weight * a[0].weight))
        });
        let [lowest, .., highest] = groups[..] else { return None };
        let ends =
            [lowest, highest].map(|(group, own)| (group, own.iter().map(|size| size.weight).sum()));
        Some(Self { roles, ends, labelled })
    }

    /// Whether without a column the groups' rates move apart as their outcomes do, by more than the
    /// accuracy falls.
    fn evens_out_more_than_it_predicts<'b>(
        &self,
        changes: impl Iterator<Item = &'b (u32, [usize; 2])>,
    ) -> bool {
        let (mut widening, mut variance, mut loss) = (0.0, 0.0, 0.0);
        for &(row, [before, after]) in changes {
            let (weight, group) = (self.roles.weight(row), self.roles.group_of[row as usize]);
            let ends = self.ends.iter().zip([-1.0, 1.0]);
            for (&(_, size), sign) in ends.filter(|end| end.0.0 == group) {
                widening += sign * (after as f64 - before as f64) * weight / size;
                variance += (weight / size).powi(2);
            }
            let is = |decided| f64::from(self.roles.class(row) == Some(decided));
            loss += (is(before) - is(after)) * weight / self.labelled;
        }
        widening - 2.0 * variance.sqrt() > loss.max(TELLING)
    }
}
