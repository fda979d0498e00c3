//! A projection that stays in scratch, with the products of its penalty and the basis of its subspace.

use super::kernels::{Kernel, LANES, Shader, kernel, step};
use super::pass::{Cost, Pass, Run};
use super::plan::{Capacity, Span};
use super::product::{Left, Matrix, Products, Right, RowNeeds, ScratchRows, Wave, multiply_turns};
use crate::backend::tiles::Inputs;
use crate::problem::comparisons::GramOffset;

step!(MatrixStep {
    count: u32,
    quads: u32,
    operand: u32,
    out: u32,
    table: u32,
    terms: u32,
    scale: f32
});

/// The quads whose products one invocation adds up.
const PART: usize = 64;
/// With more items, one invocation of `add_partials` could have too much to add. Beside a pass over so
/// many, the host's work on G hardly counts.
const MOST_POINTS: usize = 1 << 20;

/// Scratch holds the items' points, Gᵀ, O, and then the basis. All have rows of the rank, and Gᵀ and the
/// basis's matrices have one for each input.
#[derive(Clone, Copy)]
pub(super) struct Matrices<'a> {
    pub inputs: &'a Inputs,
    pub rank: usize,
    /// The items, rounded up to a multiple of 4.
    pub points: usize,
    pub capacity: Capacity,
}

impl Matrices<'_> {
    fn quads(self) -> usize {
        self.rank.div_ceil(4)
    }

    /// Those of Gᵀ, whose rows go in fours.
    fn all_quads(self) -> usize {
        self.inputs.len().next_multiple_of(4) * self.quads()
    }

    /// Where Gᵀ starts.
    pub fn table(self) -> usize {
        self.points * self.quads()
    }

    /// Where this matrix of the basis starts.
    pub fn basis(self, place: usize) -> usize {
        self.table() + self.rank * self.quads() + (1 + place) * self.all_quads()
    }

    /// Whether there is room for them, with a basis of so many.
    pub fn fit(self, basis: usize) -> bool {
        self.points <= MOST_POINTS && 4 * self.basis(basis) <= self.capacity.scratch
    }

    /// Asks for that room. Scratch keeps the basis for as long as no pass asks for more.
    pub fn reserve(self, pass: &mut Pass, basis: usize) {
        pass.scratch = 4 * self.basis(basis);
    }

    /// Sets the matrix at `out` to these multiples of the basis, or with none to the one that the
    /// constants start with.
    pub fn combine(self, pass: &mut Pass, multiples: &[f64], out: usize) {
        combine(pass, self.basis(0), self.all_quads(), multiples, out);
    }

    /// Sets this matrix of the basis to `scale` · pull·GᵀO, and a quad of the totals to Σ O².
    pub fn penalise(
        self,
        pass: &mut Pass,
        offset: GramOffset,
        scale: f64,
        place: usize,
        total: usize,
    ) {
        let (rank, quads, first) = (self.rank, self.quads(), self.table() + self.all_quads());
        let step = MatrixStep {
            quads: quads as u32,
            out: first as u32,
            scale: -offset.centre as f32,
            ..MatrixStep::default()
        };
        push(pass, kernel!("identity" + "matrices"), rank * quads, 1, step);
        self.for_each_wave(pass, rank * quads, |pass, products| {
            let out = Matrix { stride: quads, next: rank * quads, ..Matrix::default() };
            products.sum(pass, Left::Scratch(0..rank), Right::Scratch(0..quads), out, false);
            let runs = [Run { rows: 0..products.wave.spans.len(), target: 0 }];
            add_partials(pass, &runs, rank * quads, offset.unit.recip(), first);
        });
        inner_products(pass, first, rank * quads, 1, total);
        combine(pass, first, rank * quads, &[scale * offset.pull], first);
        let out = self.basis(place) - self.table();
        self.for_each_wave(pass, 0, |pass, products| {
            let factor = Matrix { first, stride: quads, is_in_scratch: true, ..Matrix::default() };
            products.multiply(pass, Left::Scratch(0..rank), factor, out..out + quads, false);
        });
    }

    /// As [`Pass::reduce`] for runs that each belong to a feature, but adds `scale` times their sums to
    /// this matrix of the basis.
    pub fn add_to_basis(
        self,
        pass: &mut Pass,
        runs: &[Run],
        row_quads: usize,
        scale: f64,
        place: usize,
    ) {
        let by_input =
            |run: &Run| Run { rows: run.rows.clone(), target: self.inputs.of_feature[run.target] };
        add_partials(
            pass,
            &Vec::from_iter(runs.iter().map(by_input)),
            row_quads,
            scale,
            self.basis(place),
        );
    }

    /// Sets a quad of the totals, from `total` on, to this matrix's inner product with each up to itself.
    pub fn inner_products(self, pass: &mut Pass, place: usize, total: usize) {
        inner_products(pass, self.basis(0), self.all_quads(), place + 1, total);
    }

    /// Ends the totals with the first matrix of the basis, from `total` on.
    pub fn hand_back(self, pass: &mut Pass, total: usize) {
        hand_back(pass, self.basis(0), self.all_quads(), total);
    }

    /// That matrix, shaped as G, from those totals.
    pub fn read(self, totals: &[f64]) -> Vec<f64> {
        let mut g = Vec::with_capacity(self.rank * self.inputs.of_feature.len());
        for r in 0..self.rank {
            g.extend(
                self.inputs.of_feature.iter().map(|input| totals[input * 4 * self.quads() + r]),
            );
        }
        g
    }

    /// Over the rows of Gᵀ, for a product whose partial has so many quads.
    fn for_each_wave(
        self,
        pass: &mut Pass,
        partial: usize,
        record: impl Fn(&mut Pass, &Products<'_>),
    ) {
        let (Self { inputs, rank, capacity, .. }, stride) = (self, self.quads());
        let needs = RowNeeds {
            cost: Cost::of(1, rank * rank, 2 * rank),
            scratch: 0,
            partial,
            turns: &|span| multiply_turns(span, rank, inputs, capacity),
        };
        let scratch = ScratchRows { stride, is_row_major: true, shift: self.points as u32 };
        let rows = 0..self.all_quads() / stride;
        for spans in &needs.limits(rows.end, capacity).groups(&[Span { stratum: 0, rows }]) {
            let entry = |span: &Span| [span.rows.start / 4, span.rows.end / 4, 0, 0];
            let wave = Wave { spans, table: pass.add_table(spans.iter().map(entry)), models: 1 };
            record(pass, &Products { inputs, wave, scratch, capacity });
        }
    }
}

/// Records a kernel with an invocation for each of `count` quads, which moves so many quads.
fn push(pass: &mut Pass, kernel: Kernel, count: usize, moved: usize, step: MatrixStep) {
    let (step, cost) =
        (MatrixStep { count: count as u32, ..step }, Cost::of(4 * count, moved, moved));
    pass.push(&Shader::new(kernel), [count.div_ceil(LANES), 1], step, cost);
}

/// Of the matrices of `quads` each from `first` in scratch.
fn combine(pass: &mut Pass, first: usize, quads: usize, multiples: &[f64], out: usize) {
    let bits = multiples.iter().map(|&multiple| [(multiple as f32).to_bits() as usize, 0, 0, 0]);
    let step = MatrixStep {
        operand: first as u32,
        out: out as u32,
        table: pass.add_table(bits),
        terms: multiples.len() as u32,
        ..MatrixStep::default()
    };
    push(pass, kernel!("combine" + "matrices"), quads, 1 + multiples.len().max(1), step);
}

fn add_partials(pass: &mut Pass, runs: &[Run], row_quads: usize, scale: f64, out: usize) {
    let rows = runs.last().map_or(0, |run| run.rows.end);
    pass.partials = pass.partials.max(4 * rows * row_quads);
    let step = MatrixStep {
        quads: row_quads as u32,
        out: out as u32,
        table: pass.add_table(runs.iter().map(|run| [run.rows.start, run.rows.end, run.target, 0])),
        scale: scale as f32,
        ..MatrixStep::default()
    };
    let moved = 2 + rows.div_ceil(runs.len());
    push(pass, kernel!("add_partials" + "matrices"), runs.len() * row_quads, moved, step);
}

/// Of so many `matrices` of `quads` each from `first` in scratch, with the last of them.
fn inner_products(pass: &mut Pass, first: usize, quads: usize, matrices: usize, total: usize) {
    let parts = quads.div_ceil(PART);
    let step = MatrixStep {
        count: quads as u32,
        operand: first as u32,
        out: (first + (matrices - 1) * quads) as u32,
        terms: parts as u32,
        ..MatrixStep::default()
    };
    let (shader, cost) =
        (Shader::new(kernel!("inner_products" + "matrices")), Cost::of(4 * matrices * quads, 1, 2));
    pass.push(&shader, [parts.div_ceil(LANES), matrices], step, cost);
    pass.reduce(&[Run { rows: 0..parts, target: 0 }], 1, matrices, total..total + 4 * matrices);
}

/// Ends the totals with so many quads from `first` in scratch, from `total` on.
pub(super) fn hand_back(pass: &mut Pass, first: usize, quads: usize, total: usize) {
    pass.totals = total + 4 * quads;
    let step = MatrixStep { operand: first as u32, out: total as u32, ..MatrixStep::default() };
    push(pass, kernel!("hand_back" + "matrices"), quads, 3, step);
}
