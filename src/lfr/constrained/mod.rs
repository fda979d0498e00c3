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

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use self::best::best_code;
use self::goal::Observed;
pub(super) use self::search::CodeSearch;
use self::search::is_past;
use self::slack::Aim;
use super::config::settings::DEFAULT_GAP;
use super::guide::{Guide, GuideRoles, MAX_STRATA, Probabilities};
use super::{Constrained, LfrConfig, Limits, Method, Trained, TrainingSet};
use crate::backend::Backend;
use crate::diagnostic::{Result, bail, message};
use crate::problem::lfr::LfrData;
use crate::problem::strata::{RowRoles, Rows, Size};
use crate::run::{Budget, StopReason};
use crate::trees::MOST_CUTS;

/// The guide's part of the time and of the progress.
const GUIDE_SHARE: f64 = 0.6;

/// The best code that was found, whether or not it is within the limits.
pub(super) fn fit(set: &TrainingSet<'_>, config: &LfrConfig, budget: Budget) -> Result<Trained> {
    with_guide(set, config, budget, GUIDE_SHARE, |search| search.solve(config, 0.0..1.0))
}

/// Grows any guide in this share of the budget, and lends `work` the search for codes among it.
pub(super) fn with_guide<T>(
    set: &TrainingSet<'_>,
    config: &LfrConfig,
    budget: Budget,
    guide_share: f64,
    work: impl FnOnce(&CodeSearch<'_>) -> Result<T>,
) -> Result<T> {
    let (data, LfrConfig { settings, run, .. }, started) = (&set.data, config, Instant::now());
    let attributes = &set.attributes;
    if attributes.parts() * data.roles.classes > MAX_STRATA {
        let apart = (attributes.are_crossed() && config.roles.sensitive.len() > 1)
            .then(|| message!("take the attributes one by one with " [each] ", "));
        bail!(Limit, (attributes.parts()) " groups × " (data.roles.classes) " labels is above the "
            "limit of {MAX_STRATA} for a code within a gap; " (apart.unwrap_or_default()) "merge "
            "some, or fit the weighted model with " [mode = "code"] " and no " [max_gap]);
    } else if settings.use_group && settings.has_guide() && data.roles.groups > MOST_CUTS {
        bail!(Limit, (data.roles.groups) " crossed groups is above the limit of {MOST_CUTS} for "
            [use_group]);
    }
    // A device that cannot be had must not wait for the guide to say so.
    Backend::named(&run.placement)?;
    let after = |share: f64| budget.time.and_then(|time| started.checked_add(time.mul_f64(share)));
    let (deadline, trees) = (after(guide_share), AtomicUsize::new(0));
    let go_on = |most: usize| {
        let done = trees.fetch_add(1, Ordering::Relaxed) as f64 / most as f64;
        run.report(budget.progress_at(guide_share * done.min(1.0)), f64::NAN);
        !run.interrupted() && !is_past(deadline)
    };
    let sample = set.sample;
    let roles = GuideRoles { attributes, score: set.space.encoder().score };
    let fit_guide = || Guide::fit(sample, roles, settings, &run.placement, &go_on);
    let fitted = settings.has_guide().then(fit_guide).transpose()?;
    if let Some(fitted) = fitted.as_ref().filter(|_| set.nested.is_none()) {
        set.all_rows.remember(&fitted.probabilities[0]);
    }
    let filled = fitted.as_ref().and_then(|fitted| fitted.classes.as_deref()).map(|classes| {
        let roles = RowRoles { class_of: Some(classes), ..sample.roles };
        LfrData { spread: data.spread, ..LfrData::about(Rows { roles, ..sample }, &data.mean) }
    });
    let crossed = filled.as_ref().unwrap_or(data);
    let (stacked, all_rows) = (crossed.stacked(attributes), set.sizes());
    let mut sizes = vec![Size::default(); stacked.strata.len()];
    for [crossed, stacked] in attributes.strata(data.roles.per_group()) {
        sizes[stacked] = Size::sum(&[sizes[stacked], all_rows[crossed]]);
    }
    let mean_weight = |size: &Size| {
        let size = if size.rows > 0 { *size } else { Size::sum(&sizes) };
        size.squares / size.weight
    };
    let observed = Observed {
        crossed,
        data: &stacked,
        attributes,
        decides: set.dataset.target.is_some(),
        mean_weights: &Vec::from_iter(sizes.iter().map(mean_weight)),
        kind: set.duplication,
        is_sampled: set.nested.is_some(),
    };
    let was_hurried = fitted.is_some() && is_past(deadline);
    let progress = budget.progress_at(guide_share)..budget.progress_at(1.0);
    let guided = fitted.as_ref();
    // Where a device has been tried or has failed, the rest of the fit goes by that.
    let has_news = |own: &&Backend| own.notices.messages().len() + own.notices.warnings().len() > 0;
    let backend = guided.map(|own| &own.backend).filter(has_news);
    let deadline = after(1.0);
    work(&CodeSearch { set, config, observed, guided, was_hurried, backend, deadline, progress })
}

impl CodeSearch<'_> {
    /// The best code under a config that differs from the guide's only in its limits and its number of
    /// codes. It takes this `part` of the search's progress.
    pub(super) fn solve(&self, config: &LfrConfig, part: Range<f64>) -> Result<Trained> {
        let search = self.under(config, part);
        let first = best_code(&search, config.settings)?;
        let found = fallback::without_guide(&search, &first)?.unwrap_or(first);
        Ok(search.concluded(one_code::if_only_noise(&search, found)?))
    }

    /// The same for the most even code that the rows allow, whatever the config's gap.
    pub(super) fn tightest(&self, config: &LfrConfig, part: Range<f64>) -> Result<Trained> {
        let (search, mut settings) = (self.under(config, part), config.settings);
        if settings.method.chooses_prototypes() {
            settings.prototypes = search.fewest_codes(settings);
        }
        let own = settings.constrained().expect("it is a code within a gap");
        settings.method = Method::Constrained(Constrained { max_gap: None, ..own });
        Ok(search.concluded(search.run(settings, Aim::TIGHTEST)?.trained))
    }

    /// What a guide says of the sample's rows, by the trees that never saw each.
    pub(super) fn out_of_fold(&self) -> Option<&Probabilities> {
        self.guided.map(|fitted| &fitted.probabilities[1])
    }

    fn under<'b>(&'b self, config: &'b LfrConfig, part: Range<f64>) -> CodeSearch<'b> {
        let Range { start, end } = self.progress;
        let at = |share: f64| start + share * (end - start);
        CodeSearch { config, progress: at(part.start)..at(part.end), ..*self }
    }

    fn concluded(&self, mut trained: Trained) -> Trained {
        let config = self.config;
        trained.model.history.stop_reason = match config.run.max_iter {
            _ if self.was_hurried || self.is_out_of_time() => StopReason::MaxTime,
            Some(most) if trained.iterations >= most => StopReason::MaxIter,
            _ => StopReason::Completed,
        };
        let limits = config.settings.constrained().expect("it is a code within a gap");
        let max_gap = limits.max_gap.or(Some(DEFAULT_GAP));
        Trained { limits: Some(Limits { max_gap, min_ratio: limits.min_ratio }), ..trained }
    }

    pub(super) fn is_out_of_time(&self) -> bool {
        is_past(self.deadline)
    }
}
