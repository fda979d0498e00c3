//! The dispatches of the passes over comparisons. The duals never leave the device between passes.

use ndarray::ArrayView2;

use super::items::GpuItems;
use super::kernels::{Kernel, LANES, Shader, kernel, step};
use super::matrices::Matrices;
use super::pass::{Cost, Pass, Run};
use super::plan::{Capacity, cut, largest};
use super::session::Session;
use super::stage::{Needs, StagePlan, stage_rows};
use super::{Gpu, GpuProfile};
use crate::backend::{ComparisonBackend, SubspaceBackend};
use crate::diagnostic::Result;
use crate::problem::comparisons::{
    Comparisons, DualRoles, GramOffset, Loss, LossSums, MOST_IN_BASIS, NewtonPass, NewtonSums,
    Rule, SubspacePass, SubspaceSums, Weighting, Workload,
};

step!(ComparisonStep {
    stage_rows: u32,
    partial_quads: u32,
    count: u32,
    span: u32,
    quadruplets: u32,
    weighted: u32,
    base: u32,
    latest: u32,
    loss: u32,
    parameter: f32,
    margin: f32,
    cutoff: f32,
    mu: f32,
    last_mu: f32,
    scale: f32,
});

const DIAGONAL: Kernel = kernel!("compare_diagonal" + "stage" + "comparisons" + "judge");
const PROJECTED: Kernel =
    kernel!("compare_projected" + "gradients" + "stage" + "comparisons" + "judge");
const NEWTON: Kernel = kernel!("newton" + "stage" + "comparisons" + "judge");

/// The scalars that come first among the totals.
const SCALARS: usize = 8;
/// With a penalty, the four parts of Σ O² follow them.
const AFTER_SQUARES: usize = SCALARS + 4;
const HAS_ITEMS: &str = "it was opened for a projection";

pub(crate) struct GpuComparisons<'a> {
    data: &'a Comparisons,
    /// Under a projection. Their pieces come first.
    items: Option<GpuItems>,
    /// That of the latest projection.
    rank: usize,
    pieces: Vec<Piece>,
    total_weight: f64,
    pub(super) session: Session,
    roles: DualRoles,
}

struct Piece {
    /// Its place among the session's.
    index: usize,
    comparisons: usize,
    words: Vec<u32>,
}

fn bytes<'a>(items: Option<&'a GpuItems>, pieces: &'a [Piece]) -> Vec<&'a [u8]> {
    let mut all = items.map(GpuItems::pieces).unwrap_or_default();
    all.extend(pieces.iter().map(|piece| bytemuck::cast_slice(&piece.words)));
    all
}

fn words_per_comparison(data: &Comparisons) -> usize {
    3 + usize::from(data.far_anchors.is_some()) + usize::from(data.weights.is_some())
}

/// The pieces are numbered from `first`.
fn cut_into_pieces(
    data: &Comparisons,
    workload: Workload,
    first: usize,
    capacity: Capacity,
) -> Vec<Piece> {
    // The widest pass of the workload decides how many comparisons one dispatch can take.
    let (kernel, width) = match workload {
        Workload::Diagonal { newton: true } => (NEWTON, data.features()),
        Workload::Diagonal { newton: false } => (DIAGONAL, data.features()),
        Workload::Projection { rank } => (PROJECTED, rank),
    };
    let walk = Walk { kernel, quads: width.div_ceil(4), apart: true };
    let most = data.len().min(capacity.piece / words_per_comparison(data));
    let length = largest(most, |count| {
        let limits = walk.plan(data, count, capacity).limits;
        count.div_ceil(limits.span) <= limits.most_spans && count <= limits.most_rows
    });
    let piece = |(range, index): (std::ops::Range<usize>, usize)| {
        let mut words = Vec::with_capacity(range.len() * words_per_comparison(data));
        for at in range.clone() {
            words.extend(data.triplets[at]);
            words.extend(data.far_anchors.as_ref().map(|anchors| anchors[at]));
            words.extend(data.weights.as_ref().map(|weights| weights[at].to_bits()));
        }
        Piece { index, comparisons: range.len(), words }
    };
    cut(0..data.len(), length).zip(first..).map(piece).collect()
}

/// A kernel's walk over comparisons of vectors of `quads`, whose two distances may matter `apart`.
#[derive(Clone, Copy)]
struct Walk {
    kernel: Kernel,
    quads: usize,
    apart: bool,
}

impl Walk {
    fn plan(self, data: &Comparisons, count: usize, capacity: Capacity) -> StagePlan {
        let Self { kernel, quads, apart } = self;
        let gathers = 3 + usize::from(data.far_anchors.is_some());
        // The stage's vectors, blocks, quads of sums, and per float multiply-adds and words scattered.
        let (vectors, blocks, sums, work, scattered) = if kernel == NEWTON {
            (1, quads + quads * (quads + 1) / 2, (2 + 4 * quads) * quads, 6 + 2 * quads, 0)
        } else if kernel == DIAGONAL {
            (1 + usize::from(apart), quads, quads, 4, 0)
        } else {
            (2, 0, 0, 6, 2 * gathers)
        };
        let is_staged = stage_rows(3 + vectors * quads, capacity.workspace) >= 8;
        let gathered = if is_staged { gathers } else { 2 * gathers };
        let words = 4 * quads * (gathered + scattered) + words_per_comparison(data) + 2;
        let needs = Needs {
            stage_row: 3 + usize::from(is_staged) * vectors * quads,
            blocks: 2 + blocks,
            bins: 0,
            partial: SCALARS / 4 + sums,
            cost: Cost::of(1, 4 * quads * work, words),
            binned: 0,
            turns: &|rows: usize| (5 * rows * quads).div_ceil(LANES) + quads,
        };
        let shader = Shader::new(kernel).with("QUADS", quads).with("APART", apart);
        StagePlan::new(shader.with("IS_STAGED", is_staged), needs, count, 0, capacity)
    }
}

impl<'a> GpuComparisons<'a> {
    pub fn new(gpu: &Gpu, data: &'a Comparisons, workload: Workload) -> Result<Self> {
        let (items, rank, fixed) = match workload {
            Workload::Projection { rank } => {
                let items = GpuItems::new(&data.items, rank, gpu.capacity());
                let fixed = items.first_inputs();
                (Some(items), rank, fixed)
            }
            Workload::Diagonal { .. } => {
                let stride = data.features().next_multiple_of(4);
                let mut expanded = vec![0; data.items.rows * stride];
                data.expand_into(bytemuck::cast_slice_mut::<u32, f32>(&mut expanded), stride);
                (None, 0, expanded)
            }
        };
        let mut duals = vec![0; bytes(items.as_ref(), &[]).len()];
        let pieces = cut_into_pieces(data, workload, duals.len(), gpu.capacity());
        duals.extend(pieces.iter().map(|piece| 3 * piece.comparisons));
        let fixed = bytemuck::cast_slice(&fixed);
        let session = Session::new(gpu, &bytes(items.as_ref(), &pieces), fixed, &duals)?;
        let (total_weight, roles) = (data.total_weight(), DualRoles::default());
        Ok(Self { data, items, rank, pieces, total_weight, session, roles })
    }

    /// Begins a pass with these vectors as its constants.
    fn begin(&mut self, vectors: &[&[f64]]) {
        let (pass, stride) = (&mut self.session.pass, self.data.features().next_multiple_of(4));
        pass.begin();
        for (index, vector) in vectors.iter().enumerate() {
            pass.constants.extend(vector.iter().map(|&value| (value as f32).to_bits()));
            pass.constants.resize((index + 1) * stride, 0);
        }
    }

    /// Records a walk over all the comparisons. Its totals are the scalars and then its vectors.
    fn record(&mut self, walk: Walk, step: ComparisonStep) {
        let (data, Session { pass, capacity, .. }) = (self.data, &mut self.session);
        let (base, latest) = self.roles.begin_pass();
        for &Piece { index, comparisons: count, .. } in &self.pieces {
            let plan = walk.plan(data, count, *capacity);
            let spans = count.div_ceil(plan.limits.span);
            let step = ComparisonStep {
                stage_rows: plan.stage_rows as u32,
                partial_quads: plan.partial as u32,
                count: count as u32,
                span: plan.limits.span as u32,
                quadruplets: data.far_anchors.is_some().into(),
                weighted: data.weights.is_some().into(),
                base: (base * count) as u32,
                latest: (latest * count) as u32,
                ..step
            };
            (pass.piece, pass.totals) = (index, 4 * plan.partial);
            pass.push(&plan.shader, [spans, 1], step, plan.cost(count, spans));
            pass.reduce(&[Run { rows: 0..spans, target: 0 }], plan.partial, 1, 0..pass.totals);
        }
    }

    /// The pass that is being recorded, and what records a projection's part of it.
    fn projection(&mut self) -> (&mut Pass, &GpuItems, Matrices<'_>) {
        let items = self.items.as_ref().expect(HAS_ITEMS);
        (&mut self.session.pass, items, items.matrices(self.rank))
    }

    /// Records the projection by Gᵀ, which takes no item further than `reach` along an axis, and the
    /// walk over the comparisons. Returns the units of the items' gradients that make 1.
    fn record_projected(&mut self, in_scratch: Option<usize>, reach: f64, rule: Rule) -> f32 {
        let (mut step, quads) = (step_of(rule), self.rank.div_ceil(4));
        // The most that the loss scales a distance's slope.
        let steepest = match rule.loss {
            Loss::Student { freedom } => (freedom + 1.0) / (2.0 * freedom),
            Loss::Hinge { .. } | Loss::Logistic => 1.0,
        };
        // No item's gradient exceeds this, even if all comparisons name it on both sides.
        let most = 8.0 * steepest * self.total_weight * reach;
        step.scale = (2_f64.powi(62) / most).clamp(1e-30, 1e30) as f32;
        let (pass, items, _) = self.projection();
        items.project(pass, in_scratch, quads);
        self.record(Walk { kernel: PROJECTED, quads, apart: rule.needs_both_distances() }, step);
        step.scale
    }

    /// Records a pass under the projection in scratch. `scale` times its gradient, the penalty's included,
    /// goes to this place of the basis.
    fn record_penalised(
        &mut self,
        reach: f64,
        rule: Rule,
        offset: GramOffset,
        scale: f64,
        place: usize,
    ) {
        let (quads, first) = (self.rank.div_ceil(4), self.projection().2.table());
        let units = self.record_projected(Some(first), reach, rule);
        let (pass, items, matrices) = self.projection();
        matrices.penalise(pass, offset, scale, place, SCALARS);
        items.pull_back(pass, quads, units, |pass, runs, row_quads| {
            matrices.add_to_basis(pass, runs, row_quads, scale, place);
        });
    }

    /// The matrix that the latest pass handed back from this total on, shaped as G.
    fn handed_back(&self, first: usize) -> Vec<f64> {
        self.items
            .as_ref()
            .expect(HAS_ITEMS)
            .matrices(self.rank)
            .read(&self.session.totals[first..])
    }

    fn run(&mut self) -> Result<&[f64]> {
        self.session.run(&bytes(self.items.as_ref(), &self.pieces))?;
        Ok(&self.session.totals)
    }
}

fn step_of(rule: Rule) -> ComparisonStep {
    // The loss's number in judge.wgsl.
    let (loss, parameter) = match rule.loss {
        Loss::Hinge { slope } => (0, slope),
        Loss::Student { freedom } => (1, freedom),
        Loss::Logistic => (2, 0.0),
    };
    ComparisonStep {
        loss,
        parameter: parameter as f32,
        margin: rule.margin as f32,
        cutoff: rule.cutoff.unwrap_or(-1.0) as f32,
        ..ComparisonStep::default()
    }
}

impl ComparisonBackend for GpuComparisons<'_> {
    fn compare(&mut self, weighting: Weighting<'_>, rule: Rule, sums: &mut LossSums) -> Result<()> {
        sums.gradient.clear();
        match weighting {
            Weighting::Diagonal(weights) => {
                let (quads, apart) = (weights.len().div_ceil(4), rule.needs_both_distances());
                self.begin(&[weights]);
                self.record(Walk { kernel: DIAGONAL, quads, apart }, step_of(rule));
                let totals = self.run()?;
                sums.set_scalars(totals);
                sums.gradient
                    .extend(totals[SCALARS..][..weights.len()].iter().map(|support| -support));
            }
            Weighting::Projection(g) => {
                self.rank = g.nrows();
                let (pass, items, _) = self.projection();
                pass.begin();
                items.upload(pass, g);
                let (quads, reach) = (g.nrows().div_ceil(4), items.bounds.under(g));
                let units = self.record_projected(None, reach, rule);
                let (pass, items, _) = self.projection();
                pass.totals = SCALARS + g.ncols() * 4 * quads;
                items.pull_back(pass, quads, units, |pass, runs, row_quads| {
                    pass.reduce(runs, row_quads, 1, SCALARS..pass.totals);
                });
                let (totals, stride) = (self.run()?, g.nrows().next_multiple_of(4));
                sums.set_scalars(totals);
                for r in 0..g.nrows() {
                    sums.gradient.extend(totals[SCALARS + r..].iter().step_by(stride));
                }
            }
        }
        Ok(())
    }

    fn compare_with_gram(
        &mut self,
        g: ArrayView2<'_, f64>,
        rule: Rule,
        offset: GramOffset,
        sums: &mut LossSums,
    ) -> Result<f64> {
        self.rank = g.nrows();
        let (pass, items, matrices) = self.projection();
        if !matrices.fit(1) {
            ComparisonBackend::compare(self, Weighting::Projection(g), rule, sums)?;
            return Ok(offset.add_to(g, &mut sums.gradient));
        }
        pass.begin();
        items.upload(pass, g);
        matrices.combine(pass, &[], matrices.table());
        let reach = items.bounds.under(g);
        self.record_penalised(reach, rule, offset, 1.0, 0);
        let (pass, _, matrices) = self.projection();
        matrices.hand_back(pass, AFTER_SQUARES);
        matrices.reserve(pass, 1);
        sums.set_scalars(self.run()?);
        sums.gradient = self.handed_back(AFTER_SQUARES);
        Ok(self.session.totals[SCALARS..AFTER_SQUARES].iter().sum())
    }

    fn subspace(&mut self) -> Option<&mut dyn SubspaceBackend> {
        self.items.as_ref()?.matrices(self.rank).fit(MOST_IN_BASIS).then_some(self)
    }

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums> {
        let (features, (last_step, last_mu)) = (pass.weights.len(), pass.last.unwrap_or_default());
        let (mu, last_mu, quads) = (pass.mu as f32, last_mu as f32, features.div_ceil(4));
        self.begin(&[pass.weights, last_step]);
        let walk = Walk { kernel: NEWTON, quads, apart: false };
        self.record(walk, ComparisonStep { mu, last_mu, ..ComparisonStep::default() });
        let totals = self.run()?;
        Ok(NewtonSums::from_totals(totals, &totals[SCALARS..], features, 4 * quads))
    }

    fn roles(&mut self) -> &mut DualRoles {
        &mut self.roles
    }

    fn reset(&mut self, dual: f32) -> Result<()> {
        self.roles = DualRoles::default();
        for &Piece { index, comparisons: count, .. } in &self.pieces {
            self.session.write_duals(index, &vec![dual; count])?;
        }
        Ok(())
    }

    fn kept(&mut self) -> Result<Vec<f32>> {
        let mut duals = Vec::new();
        for &Piece { index, comparisons: count, .. } in &self.pieces {
            let first = self.roles.kept * count;
            self.session.read_duals(index, first..first + count, &mut duals)?;
        }
        Ok(duals)
    }

    fn profile(&mut self) -> Option<GpuProfile> {
        Some(self.session.profile())
    }
}

impl SubspaceBackend for GpuComparisons<'_> {
    fn start(&mut self, g: ArrayView2<'_, f64>) -> Result<()> {
        self.rank = g.nrows();
        let (pass, items, matrices) = self.projection();
        pass.begin();
        items.upload(pass, g);
        matrices.combine(pass, &[], matrices.basis(0));
        matrices.reserve(pass, MOST_IN_BASIS);
        self.run().map(drop)
    }

    fn compare(&mut self, asked: SubspacePass<'_>, sums: &mut LossSums) -> Result<SubspaceSums> {
        let SubspacePass { multiples, norm, rule, offset, scale } = asked;
        let (pass, items, matrices) = self.projection();
        pass.begin();
        matrices.combine(pass, multiples, matrices.table());
        // The norm is only about right.
        let (reach, place) = (items.bounds.under_norm(2.0 * norm), multiples.len());
        self.record_penalised(reach, rule, offset, scale, place);
        let (pass, _, matrices) = self.projection();
        matrices.inner_products(pass, place, AFTER_SQUARES);
        matrices.reserve(pass, MOST_IN_BASIS);
        // Room for a full basis's products saves growing the buffers at every pass.
        pass.totals = AFTER_SQUARES + 4 * MOST_IN_BASIS;
        let totals = self.run()?;
        sums.set_scalars(totals);
        let products = totals[AFTER_SQUARES..].chunks(4).map(|quad| quad.iter().sum());
        let squares = totals[SCALARS..AFTER_SQUARES].iter().sum();
        Ok(SubspaceSums { squares, products: products.take(place + 1).collect() })
    }

    fn finish(&mut self, multiples: &[f64]) -> Result<Vec<f64>> {
        let (pass, _, matrices) = self.projection();
        pass.begin();
        matrices.combine(pass, multiples, matrices.basis(0));
        matrices.hand_back(pass, 0);
        self.run()?;
        Ok(self.handed_back(0))
    }
}
