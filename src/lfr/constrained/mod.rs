//! Fits a code whose gap is a constraint: the guide, a convex start, and a polish on the true strata.

mod best;
mod code;
mod constraint;
mod fallback;
mod finish;
mod goal;
mod limits;
mod one_code;
mod passes;
mod polish;
mod search;
mod slack;
mod soft_minimum;
mod start;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use self::best::best_code;
use self::goal::Observed;
use self::search::{CodeSearch, is_past};
use super::config::settings::DEFAULT_GAP;
use super::guide::{Guide, MAX_STRATA};
use super::{Constrained, LfrConfig, Limits, Trained, TrainingSet};
use crate::backend::Backend;
use crate::diagnostic::{Result, bail};
use crate::problem::lfr::LfrData;
use crate::problem::strata::{RowRoles, Rows, Size};
use crate::run::{Budget, StopReason};

/// The guide's part of the time and of the progress.
const GUIDE_SHARE: f64 = 0.6;

/// The best code that was found, whether or not it is within the limits.
pub(super) fn fit(
    set: &TrainingSet<'_>,
    config: &LfrConfig,
    limits: Constrained,
    budget: Budget,
) -> Result<Trained> {
    let (data, LfrConfig { settings, run, .. }, started) = (&set.data, config, Instant::now());
    if data.roles.groups * data.roles.classes > MAX_STRATA {
        bail!(Limit, (data.roles.groups) " groups × " (data.roles.classes) " labels is above the "
            "limit of {MAX_STRATA} for a code within a gap; merge some, or fit the weighted model "
            "with " [mode = "code"] " and no " [max_gap]);
    }
    // A device that cannot be had must not wait for the guide to say so.
    Backend::named(&run.placement)?;
    let after = |share: f64| budget.time.and_then(|time| started.checked_add(time.mul_f64(share)));
    let (deadline, trees) = (after(GUIDE_SHARE), AtomicUsize::new(0));
    let go_on = |most: usize| {
        let done = trees.fetch_add(1, Ordering::Relaxed) as f64 / most as f64;
        run.report(budget.progress_at(GUIDE_SHARE * done.min(1.0)), f64::NAN);
        !run.interrupted() && !is_past(deadline)
    };
    let sample = set.sample;
    let fit_guide = || Guide::fit(sample, settings, &run.placement, &go_on);
    let fitted = settings.has_guide().then(fit_guide).transpose()?;
    if let Some(fitted) = fitted.as_ref().filter(|_| set.nested.is_none()) {
        set.all_rows.remember(&fitted.probabilities[0]);
    }
    let filled = fitted.as_ref().and_then(|fitted| fitted.classes.as_deref()).map(|classes| {
        let roles = RowRoles { class_of: Some(classes), ..sample.roles };
        LfrData { spread: data.spread, ..LfrData::about(Rows { roles, ..sample }, &data.mean) }
    });
    let sizes = set.sizes();
    let mean_weight = |size: &Size| {
        let size = if size.rows > 0 { *size } else { Size::sum(&sizes) };
        size.squares / size.weight
    };
    let observed = Observed {
        data: filled.as_ref().unwrap_or(data),
        mean_weights: &Vec::from_iter(sizes.iter().map(mean_weight)),
        kind: set.duplication,
        is_sampled: set.nested.is_some(),
    };
    let was_hurried = fitted.is_some() && is_past(deadline);
    let progress = budget.progress_at(GUIDE_SHARE)..budget.progress_at(1.0);
    let guided = fitted.as_ref();
    // Where a device has been tried or has failed, the rest of the fit goes by that.
    let has_news = |own: &&Backend| own.notices.messages().len() + own.notices.warnings().len() > 0;
    let backend = guided.map(|own| &own.backend).filter(has_news);
    let search =
        CodeSearch { set, config, observed, guided, backend, deadline: after(1.0), progress };
    let first = best_code(&search, *settings)?;
    let found = fallback::without_guide(&search, &first)?.unwrap_or(first);
    let mut trained = one_code::if_only_noise(&search, found)?;
    trained.model.history.stop_reason = match run.max_iter {
        _ if was_hurried || is_past(search.deadline) => StopReason::MaxTime,
        Some(most) if trained.iterations >= most => StopReason::MaxIter,
        _ => StopReason::Completed,
    };
    let max_gap = limits.max_gap.or(Some(DEFAULT_GAP));
    Ok(Trained { limits: Some(Limits { max_gap, min_ratio: limits.min_ratio }), ..trained })
}
