//! Fits a code whose gap is a constraint: the guide, a convex start, and a polish on the true strata.

mod code;
mod constraint;
mod finish;
mod goal;
mod limits;
mod polish;
mod search;
mod start;
mod view;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use self::search::{Search, is_past};
use super::LfrSettings;
use super::guide::{Guide, MAX_STRATA};
use super::job::{Job, Trained};
use super::twins::Twins;
use crate::Result;
use crate::backend::Backend;
use crate::diagnostic::bail;
use crate::run::StopReason;

/// The guide's part of the time and of the progress.
const GUIDE_SHARE: f64 = 0.6;

/// The best code that was found, whether or not it is within the limits. A guide needs the `twins` of
/// the rows that are held.
pub(super) fn train(
    job: &Job<'_>,
    twins: Option<&Twins>,
    settings: LfrSettings,
    time: Option<Duration>,
    progress: Range<f64>,
) -> Result<Trained> {
    let (data, run, started) = (&job.data, &job.params.run, Instant::now());
    if data.strata.len() > MAX_STRATA {
        bail!(Limit, (data.roles.groups) " groups × " (data.roles.classes) " labels is above the "
            "limit of {MAX_STRATA} for " [max_gap] "; merge some, or fit with " [mode = "code"]
            " alone");
    }
    job.check_size(settings)?;
    // A device that cannot be had must not wait for the guide to say so.
    Backend::named(&run.placement)?;
    let after = |share: f64| time.and_then(|time| started.checked_add(time.mul_f64(share)));
    let at = |share: f64| progress.start + share * (progress.end - progress.start);
    let (deadline, trees) = (after(GUIDE_SHARE), AtomicUsize::new(0));
    let go_on = |most: usize| {
        let done = trees.fetch_add(1, Ordering::Relaxed) as f64 / most as f64;
        run.report(at(GUIDE_SHARE * done), f64::NAN);
        !run.interrupted() && !is_past(deadline)
    };
    let guided = twins.filter(|_| settings.has_guide()).map(|twins| {
        let how = (settings.use_group, settings.seed);
        let (guide, chances) =
            Guide::fit(data.source, (job.sample.held().rows, twins), data.roles, how, &go_on);
        (Arc::new(guide), chances)
    });
    let was_hurried = guided.is_some() && is_past(deadline);
    let search = Search { job, guided, deadline: after(1.0), progress: at(GUIDE_SHARE)..at(1.0) };
    let mut trained = search.run(settings)?;
    trained.model.stop_reason = match run.max_iter {
        _ if was_hurried || is_past(search.deadline) => StopReason::MaxTime,
        Some(most) if trained.iterations >= most => StopReason::MaxIter,
        _ => StopReason::Completed,
    };
    Ok(trained)
}
