//! Grows one forest's trees, each always at the leaf that gains most.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::bundles::Bundles;
use super::histogram::Filler;
use super::search::{BestSplit, Splits, search};
use super::span::{SPAN_ROWS, Span, begin, divide};
use crate::trees::rounding::{GradientSums, Scale};
use crate::trees::{BoostTask, Grown, LeafSplit, Tree};

/// A thread with fewer spans would spend more time being woken than working.
const FEWEST_SPANS: usize = 4;

pub(super) struct Grower<'a> {
    bundles: &'a Bundles<'a>,
    task: &'a BoostTask,
    level: Level,
    spans: Vec<Span>,
    /// The spans that each thread takes.
    share: usize,
    fillers: Vec<Filler>,
    splits: Splits<'a>,
    /// By leaf.
    pub histograms: Vec<Vec<GradientSums>>,
    scale: Scale,
    trees: u32,
}

#[derive(Clone, Copy)]
struct Leaf {
    rows: usize,
    total: GradientSums,
    best: Option<BestSplit>,
}

impl<'a> Grower<'a> {
    pub fn new(level: Level, bundles: &'a Bundles<'a>, task: &'a BoostTask) -> Self {
        let (binned, cells) = (bundles.binned, &bundles.cells[..task.columns]);
        let histogram = vec![GradientSums::default(); cells[task.columns - 1].end];
        Self {
            bundles,
            task,
            level,
            spans: (0..binned.rows)
                .step_by(SPAN_ROWS)
                .map(|first| Span::new(task, first))
                .collect(),
            share: 1,
            fillers: Vec::new(),
            splits: Splits::new(cells, binned.ordered),
            histograms: vec![histogram; task.params.leaves - 1],
            scale: task.scale,
            trees: 0,
        }
    }

    /// The next tree, on up to so many threads.
    pub fn grow(&mut self, threads: usize) -> Grown {
        let threads = threads.min(self.spans.len() / FEWEST_SPANS).max(1);
        self.share = self.spans.len().div_ceil(threads).max(1);
        self.fillers.resize_with(self.spans.len().div_ceil(self.share), Filler::new);
        let Self { task, level, scale, trees, bundles: &Bundles { binned, ref cells, .. }, .. } =
            *self;
        let size =
            self.sum(|span| dispatch!(level, simd => begin(simd, span, scale, trees)).into());
        self.fill(0, 0);
        let root = self.histograms[0][cells[0].clone()].iter();
        let total = root.fold(GradientSums::default(), |sum, &own| sum + own);
        let mut leaves =
            vec![Leaf { rows: task.trained as usize, total, best: self.search(0, total) }];
        let (mut splits, mut gains) = (Vec::new(), Vec::new());
        loop {
            let choices = leaves.iter().enumerate().filter_map(|(at, leaf)| Some((at, leaf.best?)));
            let best = choices.reduce(|a, b| if b.1.gain > a.1.gain { b } else { a });
            let Some((old, BestSplit { split, gain, moved })) = best else { break };
            let (split, new) = (LeafSplit { leaf: old as u8, ..split }, leaves.len());
            splits.push(split);
            gains.push(gain);
            leaves[old].total = leaves[old].total - moved;
            leaves.push(Leaf { rows: 0, total: moved, best: None });
            if leaves.len() == task.params.leaves {
                break;
            }
            let rows = self.sum(|span| {
                dispatch!(level, simd => divide(simd, span, binned, split, new)) as u64
            });
            (leaves[old].rows, leaves[new].rows) =
                (leaves[old].rows - rows as usize, rows as usize);
            // The larger child's histogram is the parent's less the smaller child's.
            let smaller = if leaves[new].rows < leaves[old].rows { new } else { old };
            self.fill(smaller, new);
            let [parent, own] = self.histograms.get_disjoint_mut([old, new]).expect("they differ");
            parent.iter_mut().zip(own.iter()).for_each(|(sums, &part)| *sums = *sums - part);
            if smaller == old {
                self.histograms.swap(old, new);
            }
            for at in [old, new] {
                leaves[at].best = self.search(at, leaves[at].total);
            }
        }
        let values = leaves.iter().map(|leaf| scale.value(leaf.total, task.params.rate)).collect();
        let tree = Tree { splits, values };
        let loss = self.sum(|span| span.advance(level, &tree, binned, task.loss_units));
        (self.scale, self.trees) = (scale.next(size as u32, task.trained), trees + 1);
        Grown { tree, gains, scale, loss }
    }

    fn sum(&mut self, of_span: impl Fn(&mut Span) -> u64 + Sync) -> u64 {
        let of_share = |spans: &mut [Span]| spans.iter_mut().map(&of_span).sum::<u64>();
        self.spans.par_chunks_mut(self.share).map(of_share).sum()
    }

    /// Puts the histogram of a leaf's rows in the place of another's.
    fn fill(&mut self, leaf: usize, place: usize) {
        let shares = self.fillers.par_iter_mut().zip(self.spans.par_chunks(self.share));
        shares.for_each(|(filler, spans)| filler.fill(self.level, self.bundles, spans, leaf));
        self.histograms[place].fill(GradientSums::default());
        self.fillers.iter().for_each(|filler| filler.add_to(&mut self.histograms[place]));
    }

    fn search(&mut self, leaf: usize, total: GradientSums) -> Option<BestSplit> {
        let Self { splits, histograms, scale, .. } = self;
        dispatch!(self.level, simd => search(simd, splits, &histograms[leaf], total, *scale))
    }
}
