//! Divides the comparisons, span by span, among the threads.

use fearless_simd::{Level, dispatch};
use ndarray::ArrayView2;

use super::basis::Basis;
use super::compare_diagonal::compare_diagonal;
use super::compare_projected::compare_projected;
use super::compare_wide::{FEWEST_DIMENSIONS, compare_wide};
use super::differences::{BlockScratch, SCALARS};
use super::gram::Gram;
use super::judge::ComparisonSpan;
use super::lanes::LANES;
use super::newton::{NewtonInputs, newton};
use super::project_items::Projector;
use super::reduce::{Workers, reduce};
use crate::backend::aligned::Aligned;
use crate::backend::{ComparisonBackend, SubspaceBackend};
use crate::diagnostic::Result;
use crate::problem::comparisons::{
    Comparisons, DualRoles, GramOffset, LossSums, NewtonPass, NewtonSums, Rule, SubspacePass,
    SubspaceSums, Weighting, Workload,
};
use crate::simd;

pub(crate) struct CpuComparisons<'a> {
    spans: Spans<'a>,
    /// The items written out, for a diagonal metric.
    expanded: Aligned,
    projector: Option<Projector>,
    gram: Gram,
    basis: Basis,
    /// The latest combination of the basis.
    combined: Vec<f64>,
    /// The weights, then the Newton step, each padded to a multiple of 8.
    vectors: Aligned,
    level: Level,
}

struct Spans<'a> {
    data: &'a Comparisons,
    duals: [Vec<f32>; 3],
    roles: DualRoles,
    totals: Vec<f64>,
    workers: Workers<BlockScratch>,
}

impl Spans<'_> {
    /// Runs `kernel` on spans of `length` comparisons and returns the totals.
    fn run(
        &mut self,
        points: &[f32],
        stride: usize,
        length: usize,
        kernel: impl Fn(ComparisonSpan<'_>, &mut BlockScratch, &mut Aligned) + Sync,
    ) -> &[f64] {
        let (base, latest) = self.roles.begin_pass();
        let [base, latest] =
            self.duals.get_disjoint_mut([base, latest]).expect("a pass never writes its base");
        let all = ComparisonSpan {
            points: points.as_chunks().0,
            octets: stride / 8,
            triplets: &self.data.triplets,
            far_anchors: self.data.far_anchors.as_deref(),
            weights: self.data.weights.as_deref(),
            base,
            duals: latest,
        };
        let totals = &mut self.totals;
        totals.clear();
        self.workers.run(all.chunks(length), kernel, |_, sums| {
            totals.resize(sums.len(), 0.0);
            reduce(totals, sums);
        });
        &self.totals
    }
}

impl<'a> CpuComparisons<'a> {
    pub fn new(data: &'a Comparisons, workload: Workload) -> Self {
        let (mut expanded, mut projector) = (Aligned::default(), None);
        if let Workload::Diagonal { .. } = workload {
            let stride = data.features().next_multiple_of(8);
            expanded.reset(data.items.rows * stride);
            data.expand_into(&mut expanded, stride);
        } else {
            projector = Some(Projector::new(&data.items));
        }
        Self {
            spans: Spans {
                data,
                duals: std::array::from_fn(|_| vec![0.0; data.triplets.len()]),
                roles: DualRoles::default(),
                totals: Vec::new(),
                workers: Workers::default(),
            },
            expanded,
            projector,
            gram: Gram::default(),
            basis: Basis::default(),
            combined: Vec::new(),
            vectors: Aligned::default(),
            level: simd::level(),
        }
    }

    /// Readies a pass under feature weights, and returns the row stride and the span length.
    fn prepare_diagonal(&mut self, weights: &[f64], step: &[f64]) -> (usize, usize) {
        let data = self.spans.data;
        let stride = weights.len().next_multiple_of(8);
        self.vectors.reset(2 * stride);
        for (target, source) in self.vectors.chunks_exact_mut(stride).zip([weights, step]) {
            target.iter_mut().zip(source).for_each(|(target, &value)| *target = value as f32);
        }
        (stride, (data.triplets.len() / 16).clamp(512, 4096).next_multiple_of(64))
    }
}

impl ComparisonBackend for CpuComparisons<'_> {
    fn compare(&mut self, weighting: Weighting<'_>, rule: Rule, sums: &mut LossSums) -> Result<()> {
        let (level, data) = (self.level, self.spans.data);
        match weighting {
            Weighting::Diagonal(weights) => {
                let (stride, length) = self.prepare_diagonal(weights, &[]);
                let padded = self.vectors[..stride].as_chunks().0;
                let totals =
                    self.spans.run(&self.expanded, stride, length, |span, scratch, out| {
                        dispatch!(level, simd => {
                            compare_diagonal(simd, span, padded, rule, scratch, out);
                        });
                    });
                sums.set_scalars(totals);
                sums.gradient.clear();
                sums.gradient
                    .extend(totals[SCALARS..][..weights.len()].iter().map(|support| -support));
            }
            Weighting::Projection(g) => {
                let projector = self.projector.as_mut().expect("it was opened for a projection");
                projector.project_items(level, g);
                // A span's sums have a row per item: it must be long enough to pay for merging
                // them, and short enough that f32 can add up what falls on one item.
                let count = data.triplets.len();
                let spans = count.div_ceil((16 * data.items.rows).max(4096)).next_multiple_of(2);
                let length = count.div_ceil(spans).max(1024);
                let (points, stride) = (&projector.points, projector.stride);
                let is_wide = stride >= FEWEST_DIMENSIONS && stride.is_multiple_of(LANES);
                let totals = self.spans.run(points, stride, length, |span, _, out| match is_wide {
                    true => dispatch!(level, simd => compare_wide(simd, span, rule, out)),
                    false => dispatch!(level, simd => compare_projected(simd, span, rule, out)),
                });
                sums.set_scalars(totals);
                projector.pull_back(level, &totals[SCALARS..], g.nrows(), &mut sums.gradient);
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
        ComparisonBackend::compare(self, Weighting::Projection(g), rule, sums)?;
        Ok(self.gram.add(self.level, g, offset, &mut sums.gradient))
    }

    fn subspace(&mut self) -> Option<&mut dyn SubspaceBackend> {
        Some(self)
    }

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums> {
        let (stride, length) = self.prepare_diagonal(pass.weights, pass.last.unwrap_or_default().0);
        let (weights, step) = self.vectors.as_chunks().0.split_at(stride / 8);
        let last_mu = pass.last.map(|(_, mu)| mu as f32);
        let (parameters, level) =
            (NewtonInputs { weights, step, mu: pass.mu as f32, last_mu }, self.level);
        let totals = self.spans.run(&self.expanded, stride, length, |span, scratch, out| {
            dispatch!(level, simd => newton(simd, span, &parameters, scratch, out));
        });
        Ok(NewtonSums::from_totals(totals, &totals[SCALARS..], pass.weights.len(), stride))
    }

    fn roles(&mut self) -> &mut DualRoles {
        &mut self.spans.roles
    }

    fn reset(&mut self, dual: f32) -> Result<()> {
        self.spans.roles = DualRoles::default();
        self.spans.duals[self.spans.roles.base].fill(dual);
        Ok(())
    }

    fn kept(&mut self) -> Result<Vec<f32>> {
        Ok(self.spans.duals[self.spans.roles.kept].clone())
    }
}

impl SubspaceBackend for CpuComparisons<'_> {
    fn start(&mut self, g: ArrayView2<'_, f64>) -> Result<()> {
        self.basis.start(self.level, g);
        Ok(())
    }

    fn compare(&mut self, pass: SubspacePass<'_>, sums: &mut LossSums) -> Result<SubspaceSums> {
        let mut combined = std::mem::take(&mut self.combined);
        self.basis.combine(self.level, pass.multiples, &mut combined);
        let g = ArrayView2::from_shape(self.basis.shape, &combined).expect("sized to match");
        let squares = self.compare_with_gram(g, pass.rule, pass.offset, sums)?;
        self.combined = combined;
        let products = self.basis.set(self.level, pass.multiples.len(), pass.scale, &sums.gradient);
        Ok(SubspaceSums { squares, products })
    }

    fn finish(&mut self, multiples: &[f64]) -> Result<Vec<f64>> {
        let mut g = Vec::new();
        self.basis.combine(self.level, multiples, &mut g);
        Ok(g)
    }
}
