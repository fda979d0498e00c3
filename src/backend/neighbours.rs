//! Chooses a backend for a search for neighbours, and runs it in rounds, so that it can be stopped.

use super::strips::Strips;
use super::{Backend, Device, Effort, Placement, clumps, cpu, time_of};
use crate::diagnostic::Result;
use crate::problem::neighbours::{Nearest, Neighbourhood};

/// The multiply-adds of a round: about a fifth of a second for a thread.
const ROUND: usize = 1 << 33;
/// Clumps within clumps, and duplicates within those.
const CLUMP_DEPTH: usize = 3;
/// An invocation takes four queries, and a card needs thousands of invocations.
const GPU_QUERIES: usize = 1 << 16;

/// The backend for so many queries among rows like these.
pub(crate) fn choose(
    placement: &Placement,
    among: Neighbourhood<'_>,
    queries: usize,
) -> Result<Backend> {
    let tried: Vec<u32> = (0..queries.min(among.points.rows).min(GPU_QUERIES) as u32).collect();
    // A matrix product runs at three times the rate of a fit's passes.
    let work = tried.len() as f64 * among.work() as f64 / 3.0;
    let effort = Effort { work, evaluations: queries / tried.len().max(1) };
    Backend::choose(placement, effort, |backend, thinning| {
        // A trial runs three times, so it takes a tenth of the candidates.
        let candidates = among.candidates.div_ceil(10);
        let mut search = backend.neighbours(Neighbourhood { candidates, ..among })?;
        let time = time_of(|| search(&tried[..tried.len().div_ceil(thinning)]).map(drop))?;
        Ok(time.mul_f64(10.0 * thinning as f64))
    })
}

/// The neighbours of each of `queries`, or of the first so many if `stopped` comes true.
pub(crate) fn nearest(
    backend: &mut Backend,
    among: Neighbourhood<'_>,
    queries: &[u32],
    stopped: impl Fn() -> bool,
) -> Result<Vec<Nearest>> {
    by_clump(backend, among, queries, &stopped, CLUMP_DEPTH)
}

/// Searches each clump of rows by itself, and then for the other queries all the rows.
fn by_clump(
    backend: &mut Backend,
    among: Neighbourhood<'_>,
    queries: &[u32],
    stopped: &dyn Fn() -> bool,
    depth: usize,
) -> Result<Vec<Nearest>> {
    let mut settled = vec![None; queries.len()];
    for clump in if depth > 0 { clumps::find(among, queries) } else { Vec::new() } {
        let found = by_clump(backend, clump.among(), &clump.queries, stopped, depth - 1)?;
        for (&at, found) in clump.places.iter().zip(found) {
            settled[at] = clump.settle(found);
        }
    }
    let open = queries.iter().zip(&settled).filter(|(_, found)| found.is_none());
    let open: Vec<u32> = open.map(|(&query, _)| query).collect();
    let mut others = Vec::with_capacity(open.len());
    if !open.is_empty() {
        backend.retrying(|backend| {
            let rounds = open[others.len()..].chunks(queries_per_round(backend, among));
            let mut search = backend.neighbours(among)?;
            for round in rounds.take_while(|_| !stopped()) {
                others.extend(backend.timed(|| search(round))?);
            }
            Ok(())
        })?;
    }
    let mut others = others.into_iter();
    Ok(settled.into_iter().map_while(|found| found.or_else(|| others.next())).collect())
}

fn queries_per_round(backend: &Backend, among: Neighbourhood<'_>) -> usize {
    let device = backend.info();
    match device.backend {
        Device::Gpu if !device.software => GPU_QUERIES,
        Device::Cpu => (ROUND / among.work().max(1)).max(96) * rayon::current_num_threads(),
        _ => (ROUND / 16 / among.work().max(1)).max(512),
    }
}

/// As [`nearest`], on the CPU and to the end.
pub(crate) fn on_host(among: Neighbourhood<'_>, queries: &[u32]) -> Vec<Nearest> {
    cpu::nearest(&Strips::new(among), queries)
}
