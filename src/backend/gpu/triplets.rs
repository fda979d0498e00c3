//! The dispatches of the triplet passes. The shares never leave the device between passes.

use super::kernels::{Kernel, ReduceStep, TripletStep};
use super::lists::List;
use super::memory::Source;
use super::pass::{Cost, Pass};
use super::plan::{Room, cut};
use super::session::Session;
use super::{Gpu, KernelTime};
use crate::Result;
use crate::backend::TripletBackend;
use crate::problem::triplets::{
    HingeSums, NewtonPass, NewtonSums, ShareRoles, TripletData, Weighting, Workload,
};

/// The scalars that come first among the totals.
const SCALARS: usize = 4;
/// Triplets that one workgroup sums.
const SPAN: usize = 1024;
/// The values of `list` in triplets.wgsl.
const BY_ITEM: u32 = 0;
const INCIDENCE: u32 = 1;
const BY_FEATURE: u32 = 2;

pub(crate) struct GpuTriplets {
    data: Pieces,
    items: usize,
    pub(super) session: Session,
    pass: Pass,
    roles: ShareRoles,
}

/// In the order that a pass visits them: items, triplets, features.
struct Pieces {
    pieces: Vec<Piece>,
    /// The items written out, for a diagonal metric.
    expanded: Vec<f32>,
}

struct Piece {
    words: Vec<u32>,
    triplets: usize,
    list: Option<(u32, List)>,
}

impl Source for Pieces {
    fn piece_count(&self) -> usize {
        self.pieces.len()
    }

    fn piece(&self, index: usize) -> &[u8] {
        bytemuck::cast_slice(&self.pieces[index].words)
    }

    fn fixed(&self) -> &[u8] {
        bytemuck::cast_slice(&self.expanded)
    }

    fn shares(&self, index: usize) -> usize {
        3 * self.pieces[index].triplets
    }
}

/// The largest count up to `most`, in steps of a quarter, that `fits`; at least 1.
fn largest(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let mut count = most.max(1);
    while count > 1 && !fits(count) {
        count -= count.div_ceil(4);
    }
    count
}

/// Rows of `stride` in a diagonal pass's totals: the two pulls, then any curvature.
fn diagonal_rows(stride: usize, newton: bool) -> usize {
    2 + if newton { stride } else { 0 }
}

impl Pieces {
    fn diagonal(data: &TripletData, newton: bool, room: Room) -> Self {
        let stride = data.features().next_multiple_of(4);
        let mut expanded = vec![0.0; data.items.rows * stride];
        data.expand_into(&mut expanded, stride);
        let partial_len = diagonal_rows(stride, newton) * stride;
        let length = largest(1 << 20, |count| {
            4 * count <= room.piece
                && (count <= SPAN || count.div_ceil(SPAN) * partial_len <= room.partials)
                && Cost::of(count, partial_len, 3 * stride).slow_seconds() <= room.seconds
        });
        let piece = |triplets: &[[u32; 3]]| Piece {
            words: triplets.as_flattened().to_vec(),
            triplets: triplets.len(),
            list: None,
        };
        Self { pieces: data.triplets.chunks(length).map(piece).collect(), expanded }
    }

    fn projection(data: &TripletData, rank: usize, room: Room) -> Self {
        let (items, features, stride) = (&data.items, data.features(), rank.next_multiple_of(4));
        let fits = |extra_words: usize, entries: usize, rows: usize| {
            extra_words + List::most_words(entries, rows) <= room.piece
                && List::most_segments(entries, rows) * stride <= room.partials
                && Cost::of(entries, stride, stride).slow_seconds() <= room.seconds
        };
        let per_item = items.shape.dense + items.shape.levels.len();
        let item_length =
            largest((1 << 22) / per_item, |count| fits(0, count * per_item, count.max(features)));
        let item_pieces = |kind: u32| {
            cut(0..items.rows, item_length).map(move |range| {
                let mut words = Vec::new();
                let rows = if kind == BY_ITEM { items.rows } else { features };
                let list = List::append(&mut words, rows, |add| {
                    for item in range.clone() {
                        for (feature, x) in items.entries(item) {
                            let (row, source) =
                                if kind == BY_ITEM { (item, feature) } else { (feature, item) };
                            add(row, source as u32, (x as f32).to_bits());
                        }
                    }
                });
                Piece { words, triplets: 0, list: Some((kind, list)) }
            })
        };
        let length = largest(1 << 20, |count| fits(3 * count, 4 * count, items.rows));
        let triplet_pieces = data.triplets.chunks(length).map(|triplets| {
            let mut words = triplets.as_flattened().to_vec();
            let list = List::append(&mut words, items.rows, |add| {
                for (&[i, j, k], index) in triplets.iter().zip(0..) {
                    for (row, other, far) in [(i, j, 0), (j, i, 0), (i, k, 1), (k, i, 1)] {
                        add(row as usize, other, 2 * index + far);
                    }
                }
            });
            Piece { words, triplets: triplets.len(), list: Some((INCIDENCE, list)) }
        });
        let pieces = item_pieces(BY_ITEM).chain(triplet_pieces).chain(item_pieces(BY_FEATURE));
        Self { pieces: pieces.collect(), expanded: Vec::new() }
    }
}

impl GpuTriplets {
    pub fn new(gpu: &Gpu, data: &TripletData, workload: Workload) -> Result<Self> {
        let room = gpu.room();
        let pieces = match workload {
            Workload::Diagonal { newton } => Pieces::diagonal(data, newton, room),
            Workload::Projection { rank } => Pieces::projection(data, rank, room),
        };
        Ok(Self {
            session: Session::new(gpu, &pieces)?,
            data: pieces,
            items: data.items.rows,
            pass: Pass::default(),
            roles: ShareRoles::default(),
        })
    }

    /// Starts a pass whose constants are `rows`, each padded to `stride`.
    fn begin<'a, Row>(&mut self, rows: impl IntoIterator<Item = Row>, stride: usize)
    where
        Row: IntoIterator<Item = &'a f64>,
    {
        self.pass.begin(&self.session.context.limits);
        for (index, row) in rows.into_iter().enumerate() {
            self.pass.constants.extend(row.into_iter().map(|&value| value as f32));
            self.pass.constants.resize((index + 1) * stride, 0.0);
        }
    }

    /// Runs the pass that `step` describes, with `rows` of totals after the scalars.
    fn run(&mut self, step: TripletStep, rows: usize) -> Result<&[f64]> {
        let (pass, quads) = (&mut self.pass, step.quads as usize);
        let (base, latest) = self.roles.begin_pass();
        pass.totals = SCALARS + rows * 4 * quads;
        for (index, piece) in self.data.pieces.iter().enumerate() {
            pass.piece = index;
            let step = TripletStep {
                count: piece.triplets as u32,
                base: (base * piece.triplets) as u32,
                latest: (latest * piece.triplets) as u32,
                span: SPAN as u32,
                partial_quads: (rows * quads) as u32,
                by_item: (self.items * quads) as u32,
                ..step
            };
            if piece.triplets > 0 {
                let workgroups = piece.triplets.div_ceil(64);
                let cost = Cost::of(piece.triplets, 12 * quads, 12 * quads + 5);
                pass.push(Kernel::Margins, [workgroups, 1, 1], step, cost);
                reduce(pass, workgroups, SCALARS, 0);
            }
            match piece.list {
                Some((kind, list)) => record_list(pass, TripletStep { list: kind, ..step }, list),
                None => record_diagonal(pass, step),
            }
        }
        self.session.run(pass, &self.data)?;
        Ok(&self.session.totals)
    }
}

fn reduce(pass: &mut Pass, rows: usize, columns: usize, first_total: usize) {
    let (rows, columns, first_total) = (rows as u32, columns as u32, first_total as u32);
    let step = ReduceStep { rows, row_len: columns, columns, first_total, ..Default::default() };
    pass.reduce(1, step);
}

fn record_diagonal(pass: &mut Pass, step: TripletStep) {
    let (count, quads) = (step.count as usize, step.quads as usize);
    let (spans, reads) = (count.div_ceil(SPAN), 12 * quads + 7);
    pass.scratch = pass.scratch.max(4 * count);
    let cost = Cost::of(count, 16 * quads, reads);
    pass.push(Kernel::DiagonalPull, [quads.div_ceil(16), spans, 1], step, cost);
    if step.newton > 0 {
        let side = quads.div_ceil(8);
        let cost = Cost::of(count, 8 * quads * (quads + 1), reads);
        pass.push(Kernel::Curvature, [side * (side + 1) / 2, spans, 1], step, cost);
    }
    reduce(pass, spans, 4 * step.partial_quads as usize, SCALARS);
}

fn record_list(pass: &mut Pass, step: TripletStep, list: List) {
    let stride = 4 * step.quads as usize;
    (pass.scratch, pass.clear_scratch) = (8 * step.by_item as usize, true);
    pass.partials = pass.partials.max(list.segment_count * stride);
    let (entries, segments, runs) = (list.entries as u32, list.segments as u32, list.runs as u32);
    let mut push = |kernel, count: usize, team: usize, cost| {
        let step =
            TripletStep { count: count as u32, team: team as u32, entries, segments, runs, ..step };
        pass.push(kernel, [(count * stride / 4 * team).div_ceil(64), 1, 1], step, cost);
    };
    let cost = Cost::of(list.entry_count(), stride, stride + 2);
    push(Kernel::GatherSegments, list.segment_count, 1, cost);
    let team = (list.segment_count / list.run_count.max(1) / 4).next_power_of_two().min(64);
    push(Kernel::SumSegments, list.run_count, team, Cost::of(list.segment_count, 0, stride));
}

impl TripletBackend for GpuTriplets {
    fn hinge(&mut self, weighting: Weighting<'_>, slope: f64, sums: &mut HingeSums) -> Result<()> {
        let step = TripletStep { slope: slope as f32, ..TripletStep::default() };
        sums.gradient.clear();
        match weighting {
            Weighting::Diagonal(weights) => {
                let quads = weights.len().div_ceil(4);
                self.begin([weights, &[]], 4 * quads);
                let step = TripletStep { quads: quads as u32, diagonal: 1, ..step };
                let totals = self.run(step, diagonal_rows(4 * quads, false))?;
                sums.set_scalars(totals);
                sums.gradient.extend(totals[SCALARS..][..weights.len()].iter().map(|pull| -pull));
            }
            Weighting::Projection(g) => {
                let stride = g.nrows().next_multiple_of(4);
                self.begin(g.columns(), stride);
                let totals =
                    self.run(TripletStep { quads: stride as u32 / 4, ..step }, g.ncols())?;
                sums.set_scalars(totals);
                for r in 0..g.nrows() {
                    sums.gradient.extend(totals[SCALARS + r..].iter().step_by(stride));
                }
            }
        }
        Ok(())
    }

    fn newton(&mut self, pass: NewtonPass<'_>) -> Result<NewtonSums> {
        let stride = pass.weights.len().next_multiple_of(4);
        let (last_step, last_mu) = pass.last.unwrap_or_default();
        self.begin([pass.weights, last_step], stride);
        let step = TripletStep {
            quads: stride as u32 / 4,
            diagonal: 1,
            newton: 1 + u32::from(pass.last.is_some()),
            mu: pass.mu as f32,
            last_mu: last_mu as f32,
            ..TripletStep::default()
        };
        let totals = self.run(step, diagonal_rows(stride, true))?;
        Ok(NewtonSums::from_totals(totals, &totals[SCALARS..], pass.weights.len(), stride))
    }

    fn roles(&mut self) -> &mut ShareRoles {
        &mut self.roles
    }

    fn reset(&mut self, share: f32) -> Result<()> {
        self.roles = ShareRoles::default();
        for (index, piece) in self.data.pieces.iter().enumerate() {
            self.session.write_shares(index, &vec![share; piece.triplets])?;
        }
        Ok(())
    }

    fn kept(&mut self) -> Result<Vec<f32>> {
        let mut shares = Vec::new();
        for (index, piece) in self.data.pieces.iter().enumerate() {
            if piece.triplets > 0 {
                let first = self.roles.kept * piece.triplets;
                self.session.read_shares(index, first, piece.triplets, &mut shares)?;
            }
        }
        Ok(shares)
    }

    fn profile(&mut self) -> Vec<KernelTime> {
        self.session.profile()
    }
}
