//! The dispatches of the softmax loss over cosines, and of the scans.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, s};

use super::Gpu;
use super::dense::{Dense, DenseProduct};
use super::kernels::{LANES, Shader, kernel, step};
use super::pass::{Cost, Pass, Run};
use super::plan::{Capacity, NO_DATA, cut};
use super::session::Session;
use crate::backend::RetrievalBackend;
use crate::diagnostic::Result;
use crate::problem::retrieval::{Cosines, DOUBT, MASKED, Probe, SPAN, Scan, Softmax, SoftmaxSums};

step!(UnitStep { units: u32, scales: u32, quads: u32, gradient: u32, parts: u32 });
step!(SoftmaxStep {
    cosines: u32,
    quads: u32,
    log_weights: u32,
    ranges: u32,
    relevant: u32,
    sharpness: f32
});
step!(ScanStep {
    cosines: u32,
    first_query: u32,
    documents: u32,
    probes: u32,
    first: u32,
    count: u32,
    per_span: u32,
});

/// The invocations that share a row.
const ROW_LANES: usize = 64;
/// The loss has the first quad of the totals, and the gradient the rest.
const GRADIENT: usize = 4;

/// The vectors change from pass to pass, so they are all among the constants.
pub(crate) struct GpuRetrieval(Session);

/// Vectors on the device, the unit vectors that their map makes of them, and the factors that scaled those.
#[derive(Clone, Copy)]
struct Mapped {
    vectors: Dense,
    units: Dense,
    scales: usize,
}

impl Mapped {
    /// Starts a pass with both sides.
    fn sides(pass: &mut Pass, of: Cosines<'_>, capacity: Capacity) -> [Self; 2] {
        pass.begin();
        let map = of.maps.queries().map(|map| Dense::upload(pass, map.view()));
        let queries = Self::new(pass, of.queries, map, capacity);
        [queries, Self::new(pass, of.documents, of.maps.documents().and(map), capacity)]
    }

    fn new(
        pass: &mut Pass,
        vectors: ArrayView2<'_, f32>,
        map: Option<Dense>,
        capacity: Capacity,
    ) -> Self {
        let vectors = Dense::upload(pass, vectors);
        let Some(map) = map else { return Self { vectors, units: vectors, scales: 0 } };
        let units = DenseProduct::dots(vectors, map).make(pass, capacity);
        let own = Self { vectors, units, scales: Dense::reserve(pass, units.rows, 1).first };
        own.unit_rows(pass, None);
        own
    }

    fn unit_rows(self, pass: &mut Pass, gradient: Option<(Dense, usize)>) {
        let shader = Shader::new(kernel!("unit_rows" + "across_lanes")).lanes(ROW_LANES);
        let (first, parts) = gradient.map_or((0, 0), |(own, parts)| (own.first, parts));
        let step = UnitStep {
            units: self.units.first as u32,
            scales: self.scales as u32,
            quads: self.units.stride() as u32,
            gradient: first as u32,
            parts: parts as u32,
        };
        let cost = Cost::of(self.units.rows * self.units.width, 2, 2 + parts);
        pass.push(
            &shader.with("IS_BACKWARD", gradient.is_some()),
            [self.units.rows, 1],
            step,
            cost,
        );
    }

    /// Adds this side's part to the gradient by the map, from the gradient by its unit vectors.
    fn pull_back(self, pass: &mut Pass, by_units: DenseProduct, capacity: Capacity) {
        let (by_points, parts) = by_units.make_parts(pass, capacity);
        self.unit_rows(pass, Some((by_points, parts)));
        DenseProduct::moments(by_points, self.vectors).add_to_totals(pass, GRADIENT, capacity);
    }
}

impl GpuRetrieval {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Session::new(gpu, NO_DATA, &[], &[]).map(Self)
    }
}

fn only(mut of: Cosines<'_>, queries: Range<usize>, documents: Range<usize>) -> Cosines<'_> {
    of.queries = of.queries.slice_move(s![queries, ..]);
    of.documents = of.documents.slice_move(s![documents, ..]);
    of
}

/// The queries whose cosines with so many documents are in scratch together.
fn queries_at_once(documents: usize, capacity: Capacity) -> usize {
    (capacity.scratch / 2 / documents.next_multiple_of(4)).max(1)
}

impl RetrievalBackend for GpuRetrieval {
    fn softmax(&mut self, of: Cosines<'_>, softmax: Softmax<'_>) -> Result<SoftmaxSums> {
        let (session, documents, width) = (&mut self.0, of.documents.nrows(), of.queries.ncols());
        let mut sums = SoftmaxSums { loss: 0.0, gradient: Array2::zeros((of.rank(), width)) };
        for queries in cut(0..of.queries.nrows(), queries_at_once(documents, session.capacity)) {
            let own = Softmax { relevant: &softmax.relevant[queries.clone()], ..softmax };
            record_softmax(
                &mut session.pass,
                only(of, queries, 0..documents),
                own,
                session.capacity,
            );
            session.run(NO_DATA)?;
            sums.loss += session.totals[0];
            let rows = session.totals[GRADIENT..].chunks_exact(width.next_multiple_of(4));
            for (mut sums, row) in sums.gradient.rows_mut().into_iter().zip(rows) {
                sums.iter_mut().zip(row).for_each(|(sum, &x)| *sum += x as f32);
            }
        }
        Ok(sums)
    }

    fn scan(&mut self, of: Cosines<'_>, scan: Scan<'_>) -> Result<Vec<u32>> {
        let (session, per_span) = (&mut self.0, scan.words(of.queries.nrows()));
        let (capacity, mut words) = (session.capacity, vec![0; of.spans() * per_span]);
        // Each side may take a quarter of the constants and of scratch.
        let rows = (capacity.piece.min(capacity.scratch) / 4 / (of.queries.ncols() + 8)).max(1);
        let spans = (rows / SPAN).min(capacity.partials / per_span.max(1)).max(1);
        for queries in cut(0..of.queries.nrows(), rows) {
            let own = scan.places(queries.clone());
            for documents in cut(0..of.documents.nrows(), spans * SPAN).filter(|_| !own.is_empty())
            {
                let (first_span, part) =
                    (documents.start / SPAN, only(of, queries.clone(), documents));
                record_scan(&mut session.pass, part, scan, queries.start, capacity);
                session.run(NO_DATA)?;
                let found = session.read_gradients(0..part.spans() * own.len())?;
                for (span, found) in (first_span..).zip(found.chunks_exact(own.len())) {
                    words[span * per_span..][own.clone()].copy_from_slice(found);
                }
            }
        }
        Ok(words)
    }
}

fn record_softmax(pass: &mut Pass, of: Cosines<'_>, softmax: Softmax<'_>, capacity: Capacity) {
    let [queries, documents] = Mapped::sides(pass, of, capacity);
    let cosines = DenseProduct::dots(queries.units, documents.units).make(pass, capacity);
    let log_weights = pass.constants.len() / 4;
    pass.constants.extend_from_slice(bytemuck::cast_slice(softmax.log_weights));
    pass.constants.resize(4 * (log_weights + cosines.stride()), MASKED.to_bits());
    let ranges = softmax.relevant.iter().scan(0, |end, own| {
        *end += own.len();
        Some([*end - own.len(), *end, 0, 0])
    });
    let entry = |&(at, share): &(u32, f32)| [at as usize, share.to_bits() as usize, 0, 0];
    let step = SoftmaxStep {
        cosines: cosines.first as u32,
        quads: cosines.stride() as u32,
        log_weights: log_weights as u32,
        ranges: pass.add_table(ranges),
        relevant: pass.add_table(softmax.relevant.iter().flatten().map(entry)),
        sharpness: softmax.temperature.recip(),
    };
    let shader = Shader::new(kernel!("softmax_rows" + "across_lanes")).lanes(ROW_LANES);
    let cost = Cost::of(cosines.rows * cosines.width, 30, 2);
    pass.push(&shader.with("MASKED", f64::from(MASKED)), [cosines.rows, 1], step, cost);
    pass.reduce(&[Run { rows: 0..cosines.rows, target: 0 }], 1, 1, 0..GRADIENT);

    queries.pull_back(pass, DenseProduct::of(cosines, documents.units), capacity);
    if of.maps.documents().is_some() {
        documents.pull_back(pass, DenseProduct::moments(cosines, queries.units), capacity);
    }
    pass.totals = GRADIENT + of.rank() * 4 * queries.vectors.stride();
}

/// The queries are those of the scan from `first` on.
fn record_scan(pass: &mut Pass, of: Cosines<'_>, scan: Scan<'_>, first: usize, capacity: Capacity) {
    let [queries, documents] = Mapped::sides(pass, of, capacity).map(|side| side.units);
    let all = scan.places(first..first + queries.rows);
    let probes = if let Scan::Counts(probes) = scan { &probes[all.clone()] } else { &[] };
    let entry = |own: &Probe| [own.query as usize - first, own.cosine.to_bits() as usize, 0, 0];
    let at_once = queries_at_once(documents.rows, capacity).min(queries.rows);
    let step = ScanStep {
        cosines: Dense::reserve(pass, at_once, documents.rows).first as u32,
        documents: documents.rows as u32,
        probes: pass.add_table(probes.iter().map(entry)),
        per_span: all.len() as u32,
        ..ScanStep::default()
    };
    let shader = (Shader::new(kernel!("scan_spans")).with("COUNTS", !probes.is_empty()))
        .with("SPAN", SPAN)
        .with("DOUBT", f64::from(DOUBT));
    for strip in cut(0..queries.rows, at_once) {
        let own = scan.places(first + strip.start..first + strip.end);
        let step = ScanStep {
            first_query: strip.start as u32,
            first: (own.start - all.start) as u32,
            count: own.len() as u32,
            ..step
        };
        DenseProduct::dots(queries.part(strip), documents).write(
            pass,
            step.cosines as usize,
            capacity,
        );
        let (words, cost) = (own.len() * of.spans(), Cost::of(own.len() * documents.rows, 2, 1));
        pass.push(&shader, [words.div_ceil(LANES), 1], step, cost);
    }
    (pass.gradients, pass.totals) = (all.len() * of.spans(), GRADIENT);
}
