//! The dispatches that price many transports side by side.

use std::sync::Arc;

use super::Gpu;
use super::kernels::{LANES, Shader, kernel, step};
use super::pass::{Cost, Pass};
use super::plan::{Capacity, NO_DATA};
use super::product::Panel;
use super::session::Session;
use crate::diagnostic::Result;
use crate::problem::transport::{
    CLASSES, CLOSED, Choice, Choices, LOWEST_BEST, LOWEST_SCORE, OVERSHOOT, PRICE_RANGE, STEPS,
    Transport, stride,
};

step!(TransportStep {
    table: u32,
    row_quads: u32,
    cluster_quads: u32,
    dense: u32,
    coded: u32,
    features: u32,
    panels_across: u32,
});

/// The invocations that share one sum.
const PARTS: usize = 16;

/// Rows and centres change from pass to pass, so they are all among the constants.
pub(crate) struct GpuTransport(Session);

impl GpuTransport {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Session::new(gpu, NO_DATA, &[], &[]).map(Self)
    }

    /// The transports all have the same features.
    pub fn choices(&mut self, transports: &[Transport]) -> Result<Vec<Vec<Choices>>> {
        let (session, mut found) = (&mut self.0, Vec::with_capacity(transports.len()));
        for transports in transports.chunks(at_once(transports, session.capacity)) {
            record(&mut session.pass, transports, session.capacity);
            session.run(NO_DATA)?;
            let mut rows = session.totals.as_chunks().0.iter();
            for transport in transports {
                let own = rows.by_ref().take(transport.rows());
                found.push(own.map(|row| row.map(|total| Choice(total as u32))).collect());
            }
        }
        Ok(found)
    }
}

/// The most rows and the most clusters that any has, in quads.
fn extent(transports: &[Transport]) -> [usize; 2] {
    let most = |size: fn(&Transport) -> usize| transports.iter().map(size).max().unwrap_or(1);
    [
        most(Transport::rows).div_ceil(4),
        most(|own| own.centres.clusters).next_multiple_of(CLASSES) / 4,
    ]
}

fn at_once(transports: &[Transport], capacity: Capacity) -> usize {
    let Some(first) = transports.first() else { return 1 };
    let ([rows, clusters], [dense, coded]) =
        (extent(transports).map(|quads| 4 * quads), first.columns());
    let constants =
        (dense + coded + 1) * stride(rows) + (first.centres.features() + 3) * stride(clusters);
    let totals = 2 * (CLASSES + 1) * rows + 2 * clusters;
    let in_time = capacity.seconds / Cost::of(rows * clusters, dense, coded + 1).slow_seconds();
    let counts = [
        capacity.scratch / (rows * clusters),
        capacity.piece / constants,
        capacity.partials / (totals + 2),
    ];
    counts.into_iter().fold(in_time as usize, usize::min).max(1)
}

/// Adds the transports to the constants, and returns where their table is; see transport.wgsl.
fn upload(pass: &mut Pass, transports: &[Transport]) -> u32 {
    let (mut table, mut centres) = (Vec::new(), 0);
    for (at, transport) in transports.iter().enumerate() {
        let (constants, clusters) = (&mut pass.constants, transport.centres.clusters);
        if at == 0 || !Arc::ptr_eq(&transport.centres, &transports[at - 1].centres) {
            centres = constants.len() / 4;
            constants.extend_from_slice(bytemuck::cast_slice(&transport.centres.lines));
        }
        let (lines, rows) = (constants.len() / 4, transport.rows());
        for values in [bytemuck::cast_slice(&transport.dense), &transport.hot[..], &transport.homes]
        {
            constants.extend_from_slice(values);
        }
        constants.resize(constants.len().next_multiple_of(4), 0);
        let (quotas, first_quota) = (transport.quotas(), constants.len() / 4);
        constants.extend_from_slice(bytemuck::cast_slice(&quotas));
        table.push([lines, centres, first_quota, pass.totals]);
        table.push([rows, quotas.len() / 4, stride(rows) / 4, stride(clusters) / 4]);
        pass.totals += rows * (CLASSES + 1);
    }
    pass.add_table(table.into_iter())
}

fn record(pass: &mut Pass, transports: &[Transport], capacity: Capacity) {
    let (count, [row_quads, cluster_quads]) = (transports.len(), extent(transports));
    let ([dense, coded], side) = (transports[0].columns(), Panel::side(capacity));
    // One shape of panel serves every transport, so that a job compiles it once.
    let [rows, clusters] =
        [row_quads, cluster_quads].map(|quads| (4 * quads).next_multiple_of(side));
    let panel = Panel::covering(rows, clusters, capacity);
    pass.begin();
    let step = TransportStep {
        table: upload(pass, transports),
        row_quads: row_quads as u32,
        cluster_quads: cluster_quads as u32,
        dense: dense as u32,
        coded: coded as u32,
        features: transports[0].centres.features() as u32,
        panels_across: panel.across as u32,
    };
    pass.scratch = 16 * count * row_quads * cluster_quads;
    pass.partials = 8 * count * (row_quads + cluster_quads);
    let cells = transports.iter().map(|own| own.rows() * own.centres.clusters).sum();

    let scores = panel.shader(kernel!("transport_scores" + "product" + "transport"));
    let grid = [panel.down * panel.across, count];
    pass.push(&scores.with("CLOSED", CLOSED), grid, step, Cost::of(cells, dense + coded, 1));
    for (is_start, times) in [(true, 1), (false, STEPS)] {
        let halves = [(false, row_quads), (true, cluster_quads)].map(|(is_by_cluster, quads)| {
            let shader = sums().with("IS_START", is_start).with("IS_BY_CLUSTER", is_by_cluster);
            (shader, [quads.div_ceil(LANES / PARTS), count])
        });
        for (shader, grid) in halves.iter().cycle().take(2 * times) {
            pass.push(shader, *grid, step, Cost::of(cells, 2, 1));
        }
    }
    let choices = (Shader::new(kernel!("transport_choices" + "transport")))
        .with("PRICE_RANGE", PRICE_RANGE)
        .with("UNITS", Choice::UNITS)
        .with("HIGHEST_COST", Choice::HIGHEST_COST);
    pass.push(&choices, [(16 * row_quads).div_ceil(LANES), count], step, Cost::of(cells, 1, 1));
}

fn sums() -> Shader {
    (Shader::new(kernel!("transport_sums" + "transport")).with("PARTS", PARTS))
        .with("CLOSED", CLOSED)
        .with("LOWEST_SCORE", LOWEST_SCORE)
        .with("LOWEST_BEST", LOWEST_BEST)
        .with("OVERSHOOT", OVERSHOOT)
        .with("PRICE_RANGE", PRICE_RANGE)
}
