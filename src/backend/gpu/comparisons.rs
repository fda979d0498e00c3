//! The dispatches of the passes over comparisons. The duals never leave the device between passes.

use std::ops::Range;

use super::items::{self, ItemBounds, SEGMENT, Segments};
use super::kernels::{Kernel, LANES, Shader, kernel, step};
use super::pass::{Cost, Run};
use super::plan::{Capacity, KernelPlan, Needs, cut};
use super::session::Session;
use super::{Gpu, GpuProfile};
use crate::backend::ComparisonBackend;
use crate::diagnostic::Result;
use crate::problem::comparisons::{
    Comparisons, DualRoles, Loss, LossSums, NewtonPass, NewtonSums, Rule, Weighting, Workload,
};

step!(ComparisonStep {
    stage_first: u32,
    stage_rows: u32,
    stage_stride: u32,
    blocks: u32,
    partial_quads: u32,
    count: u32,
    quads: u32,
    span: u32,
    quadruplets: u32,
    weighted: u32,
    base: u32,
    latest: u32,
    loss: u32,
    parameter: f32,
    margin: f32,
    cutoff: f32,
    apart: u32,
    mu: f32,
    last_mu: f32,
    scale: f32,
    first_item: u32,
    entries: u32,
    bounds: u32,
});

const DIAGONAL: Kernel = kernel!("compare_diagonal" + "stage" + "comparisons" + "judge");
const PROJECTED: Kernel = kernel!("compare_projected" + "stage" + "comparisons" + "judge");
const NEWTON: Kernel = kernel!("newton" + "stage" + "comparisons" + "judge");

/// The scalars that come first among the totals.
const SCALARS: usize = 8;

pub(crate) struct GpuComparisons<'a> {
    data: &'a Comparisons,
    /// In the order that a pass visits them.
    pieces: Vec<Piece>,
    item_bounds: ItemBounds,
    total_weight: f64,
    pub(super) session: Session,
    roles: DualRoles,
}

type Piece = (Vec<u32>, PieceKind);

enum PieceKind {
    ItemsToProject(Range<usize>),
    Comparisons(usize),
    ItemsByFeature(Segments),
}

fn bytes(pieces: &[Piece]) -> Vec<&[u8]> {
    pieces.iter().map(|(words, _)| bytemuck::cast_slice(words)).collect()
}

/// How many comparisons each piece has.
fn counts(pieces: &[Piece]) -> impl Iterator<Item = usize> {
    pieces.iter().map(|(_, kind)| if let PieceKind::Comparisons(count) = kind { *count } else { 0 })
}

fn words_per_comparison(data: &Comparisons) -> usize {
    3 + usize::from(data.far_anchors.is_some()) + usize::from(data.weights.is_some())
}

/// The largest count up to `most`, in steps of a quarter, that `fits`; at least 1.
fn largest(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let mut count = most.max(1);
    while count > 1 && !fits(count) {
        count -= count.div_ceil(4);
    }
    count
}

fn cut_into_pieces(data: &Comparisons, workload: Workload, capacity: Capacity) -> Vec<Piece> {
    let (items, features) = (&data.items, data.features());
    // The widest pass of the workload decides how many comparisons one dispatch can take.
    let (kernel, stride) = match workload {
        Workload::Diagonal { newton: true } => (NEWTON, features),
        Workload::Diagonal { newton: false } => (DIAGONAL, features),
        Workload::Projection { rank } => (PROJECTED, rank),
    };
    let stride = stride.next_multiple_of(4);
    let most = data.len().min(capacity.piece / words_per_comparison(data));
    let length = largest(most, |count| {
        let plan = plan(data, kernel, stride / 4, true, count, capacity);
        count.div_ceil(plan.span) <= plan.most_spans && count <= plan.most_rows
    });
    let comparisons = cut(0..data.len(), length).map(|range| {
        let mut words = Vec::with_capacity(range.len() * words_per_comparison(data));
        for index in range.clone() {
            words.extend(data.triplets[index]);
            words.extend(data.far_anchors.as_ref().map(|anchors| anchors[index]));
            words.extend(data.weights.as_ref().map(|weights| weights[index].to_bits()));
        }
        (words, PieceKind::Comparisons(range.len()))
    });
    if kernel != PROJECTED {
        return comparisons.collect();
    }
    let per_item = items::entries_per_item(items);
    let length = largest(items.rows, |count| {
        let entries = count * per_item;
        let segments = entries.min(features) + entries / SEGMENT;
        2 * entries + segments < capacity.piece
            && segments * stride <= capacity.partials
            && Cost::of(entries, stride, 2 * stride).slow_seconds() <= capacity.seconds
    });
    let before = cut(0..items.rows, length)
        .map(|range| (items::by_item(items, range.clone()), PieceKind::ItemsToProject(range)));
    let after = cut(0..items.rows, length).map(|range| {
        let (words, segments) = items::by_feature(items, range);
        (words, PieceKind::ItemsByFeature(segments))
    });
    before.chain(comparisons).chain(after).collect()
}

/// The plan for `count` comparisons of vectors of `quads`, whose two distances may matter `apart`.
fn plan(
    data: &Comparisons,
    kernel: Kernel,
    quads: usize,
    apart: bool,
    count: usize,
    capacity: Capacity,
) -> KernelPlan {
    let gathers = 3 + usize::from(data.far_anchors.is_some());
    // The stage's vectors, blocks, quads of sums, and per float multiply-adds and words scattered.
    let (vectors, blocks, sums, work, scattered) = match kernel {
        _ if kernel == NEWTON => {
            (1, quads + quads * (quads + 1) / 2, (2 + 4 * quads) * quads, 6 + 2 * quads, 0)
        }
        _ if kernel == DIAGONAL => (1 + usize::from(apart), quads, quads, 4, 0),
        _ => (2, 0, 0, 6, 2 * gathers),
    };
    let words = 4 * quads * (gathers + scattered) + words_per_comparison(data) + 2;
    let needs = Needs {
        kernel,
        stage_row: 3 + vectors * quads,
        blocks: 2 + blocks,
        bins: 0,
        partial: SCALARS / 4 + sums,
        cost: Cost::of(1, 4 * quads * work, words),
        binned: 0,
        turns: &|rows: usize| (5 * rows * quads).div_ceil(LANES) + quads,
    };
    KernelPlan::new(needs, count, 0, capacity)
}

impl<'a> GpuComparisons<'a> {
    pub fn new(gpu: &Gpu, data: &'a Comparisons, workload: Workload) -> Result<Self> {
        let pieces = cut_into_pieces(data, workload, gpu.capacity());
        let mut expanded = Vec::new();
        if let Workload::Diagonal { .. } = workload {
            let stride = data.features().next_multiple_of(4);
            expanded = vec![0.0_f32; data.items.rows * stride];
            data.expand_into(&mut expanded, stride);
        }
        let duals: Vec<usize> = counts(&pieces).map(|count| 3 * count).collect();
        Ok(Self {
            data,
            session: Session::new(gpu, &bytes(&pieces), bytemuck::cast_slice(&expanded), &duals)?,
            pieces,
            item_bounds: ItemBounds::new(&data.items),
            total_weight: data.total_weight(),
            roles: DualRoles::default(),
        })
    }

    /// Runs `kernel` with `rows` as its constants, and returns the scalars and then the vectors.
    fn run<'b, Row: IntoIterator<Item = &'b f64>>(
        &mut self,
        kernel: Kernel,
        rows: impl IntoIterator<Item = Row>,
        step: ComparisonStep,
    ) -> Result<&[f64]> {
        let (data, Session { pass, capacity, .. }) = (self.data, &mut self.session);
        let (quads, stride) = (step.quads as usize, 4 * step.quads as usize);
        pass.begin();
        for (index, row) in rows.into_iter().enumerate() {
            pass.constants.extend(row.into_iter().map(|&value| (value as f32).to_bits()));
            pass.constants.resize((index + 1) * stride, 0);
        }
        let is_projected = kernel == PROJECTED;
        let points = if is_projected { data.items.rows * stride } else { 0 };
        pass.gradients = 2 * points;
        let (base, latest) = self.roles.begin_pass();
        let per_item = items::entries_per_item(&data.items);
        for (index, (words, kind)) in self.pieces.iter().enumerate() {
            pass.piece = index;
            match *kind {
                PieceKind::ItemsToProject(ref range) => {
                    let [count, first_item, entries] =
                        [range.len(), range.start, per_item].map(|value| value as u32);
                    let step = ComparisonStep { count, first_item, entries, ..step };
                    let cost = Cost::of(range.len(), per_item * stride, 2 * per_item + stride);
                    let grid = [(range.len() * quads).div_ceil(LANES), 1];
                    pass.push(
                        &Shader::new(kernel!("project_items" + "comparisons")),
                        grid,
                        step,
                        cost,
                    );
                }
                PieceKind::Comparisons(count) => {
                    let plan = plan(data, kernel, quads, step.apart == 1, count, *capacity);
                    let spans = count.div_ceil(plan.span);
                    let step = ComparisonStep {
                        stage_first: (points / 4) as u32,
                        stage_rows: plan.stage_rows as u32,
                        stage_stride: plan.stage_stride as u32,
                        blocks: plan.blocks as u32,
                        partial_quads: plan.partial as u32,
                        count: count as u32,
                        span: plan.span as u32,
                        quadruplets: data.far_anchors.is_some().into(),
                        weighted: data.weights.is_some().into(),
                        base: (base * count) as u32,
                        latest: (latest * count) as u32,
                        ..step
                    };
                    pass.scratch = pass.scratch.max(points + plan.scratch(spans));
                    pass.totals = 4 * plan.partial;
                    pass.push(&plan.shader, [spans, 1], step, plan.cost(count, spans));
                    let runs = [Run { rows: 0..spans, target: 0 }];
                    pass.reduce(&runs, plan.partial, 1, 0..pass.totals);
                }
                PieceKind::ItemsByFeature(Segments { count, bounds, ref runs }) => {
                    let step =
                        ComparisonStep { count: count as u32, bounds: bounds as u32, ..step };
                    let entries = bounds / 2;
                    let moved = words.len() + (2 * entries.div_ceil(per_item) + count) * stride;
                    let cost = Cost::of(entries, stride, 0) + Cost::of(1, 0, moved);
                    let grid = [(count * quads).div_ceil(LANES), 1];
                    pass.totals = SCALARS + data.features() * stride;
                    pass.push(&Shader::new(kernel!("pull_back" + "comparisons")), grid, step, cost);
                    pass.reduce(runs, quads, 1, SCALARS..pass.totals);
                }
            }
        }
        self.session.run(&bytes(&self.pieces))?;
        Ok(&self.session.totals)
    }
}

impl ComparisonBackend for GpuComparisons<'_> {
    fn compare(&mut self, weighting: Weighting<'_>, rule: Rule, sums: &mut LossSums) -> Result<()> {
        // The loss's number in judge.wgsl, and the most that it scales a distance's slope.
        let (loss, parameter, steepest) = match rule.loss {
            Loss::Hinge { slope } => (0, slope, 1.0),
            Loss::Student { freedom } => (1, freedom, (freedom + 1.0) / (2.0 * freedom)),
            Loss::Logistic => (2, 0.0, 1.0),
        };
        let mut step = ComparisonStep {
            loss,
            parameter: parameter as f32,
            margin: rule.margin as f32,
            cutoff: rule.cutoff.unwrap_or(-1.0) as f32,
            apart: rule.needs_both_distances().into(),
            ..ComparisonStep::default()
        };
        sums.gradient.clear();
        match weighting {
            Weighting::Diagonal(weights) => {
                step.quads = weights.len().div_ceil(4) as u32;
                let totals = self.run(DIAGONAL, [weights], step)?;
                sums.set_scalars(totals);
                sums.gradient
                    .extend(totals[SCALARS..][..weights.len()].iter().map(|support| -support));
            }
            Weighting::Projection(g) => {
                // No item's gradient exceeds this, even if all comparisons name it on both sides.
                let most = 8.0 * steepest * self.total_weight * self.item_bounds.under(g);
                step.scale = (2_f64.powi(62) / most).clamp(1e-30, 1e30) as f32;
                step.quads = g.nrows().div_ceil(4) as u32;
                let totals = self.run(PROJECTED, g.columns(), step)?;
                sums.set_scalars(totals);
                for r in 0..g.nrows() {
                    let column = totals[SCALARS + r..].iter().step_by(4 * step.quads as usize);
                    sums.gradient.extend(column);
                }
            }
        }
        Ok(())
    }

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums> {
        let (features, (last_step, last_mu)) = (pass.weights.len(), pass.last.unwrap_or_default());
        let step = ComparisonStep {
            quads: features.div_ceil(4) as u32,
            mu: pass.mu as f32,
            last_mu: last_mu as f32,
            ..ComparisonStep::default()
        };
        let totals = self.run(NEWTON, [pass.weights, last_step], step)?;
        Ok(NewtonSums::from_totals(totals, &totals[SCALARS..], features, 4 * step.quads as usize))
    }

    fn roles(&mut self) -> &mut DualRoles {
        &mut self.roles
    }

    fn reset(&mut self, dual: f32) -> Result<()> {
        self.roles = DualRoles::default();
        for (piece, count) in counts(&self.pieces).enumerate().filter(|&(_, count)| count > 0) {
            self.session.write_duals(piece, &vec![dual; count])?;
        }
        Ok(())
    }

    fn kept(&mut self) -> Result<Vec<f32>> {
        let mut duals = Vec::new();
        for (piece, count) in counts(&self.pieces).enumerate().filter(|&(_, count)| count > 0) {
            let first = self.roles.kept * count;
            self.session.read_duals(piece, first..first + count, &mut duals)?;
        }
        Ok(duals)
    }

    fn profile(&mut self) -> Option<GpuProfile> {
        Some(self.session.profile())
    }
}
