//! Settles what the user left open: by a search, on a sample if the problem is large, or by fixed
//! settings if there is too little to cross-validate.

use std::time::Instant;

use super::auto::{self, Choice};
use super::evidence::Evidence;
use super::labels::Classes;
use super::model::Items;
use super::params::{Form, MAX_FULL_FEATURES};
use super::program::Program;
use super::{MetricParams, samples};
use crate::backend::exact;
use crate::diagnostic::{Notices, Result, message};
use crate::io::Table;
use crate::problem::comparisons::{Comparisons, Rule, Weighting};
use crate::problem::variant::{MetricKind, Prior};
use crate::run::Sampling;

/// With fewer answers, or labelled rows, the folds would choose by their noise.
const FEWEST_ANSWERS: usize = 50;
const FEWEST_ROWS: usize = 10;
/// For too few: the cost of a mean answer under the prior, which moves the distance along it by about a
/// tenth, and without one the least that keeps one answer from collapsing.
const FIXED_COSTS: (f64, f64) = (0.01, 1.0);

impl MetricParams {
    /// The settings, and all the evidence under the one of the `encodings` that goes with them.
    pub(super) fn choose<'a>(
        &self,
        encodings: &'a [(Items, Notices)],
        (table, classes): (Option<&'a Table>, Option<&'a Classes>),
        started: Instant,
        notices: &mut Notices,
    ) -> Result<(Evidence<'a>, Choice)> {
        let encoding = |view: usize| (&encodings[view].0, encodings[view].1.clone());
        let parameters = self.most_parameters(encodings[0].0.shape().width(), table.is_some());
        let (views, may_sample) = (0..encodings.len(), self.run.sample != Sampling::Off);
        if let Some(all) = classes {
            let mined =
                |view, classes| self.evidence(encoding(view), table, Some(classes), started);
            let Some(sample) =
                samples::of_rows(all, parameters, self.run.seed).filter(|_| may_sample)
            else {
                let mut views = views.map(|view| mined(view, all)).collect::<Result<Vec<_>>>()?;
                let (view, choice) = self.among(&views, 0, started, notices)?;
                return Ok((views.swap_remove(view), choice));
            };
            let of_sample = |view| self.evidence(encoding(view), table, Some(&sample), started);
            let views = views.map(of_sample).collect::<Result<Vec<_>>>()?;
            let whole = views[0].training.len() * all.training.len() / sample.training.len();
            let (view, choice) = self.among(&views, whole, started, notices)?;
            return Ok((mined(view, all)?, choice));
        }
        let all = self.evidence((&encodings[0].0, Notices::default()), table, None, started)?;
        let sample = may_sample.then(|| {
            samples::of_answers(&all.training, table.map(Table::rows), parameters, self.run.seed)
        });
        let searched = sample.flatten().unwrap_or_else(|| all.training.clone());
        let views = views.map(|view| all.reencoded(&encodings[view].0, table, searched.clone()));
        let mut views = views.collect::<Result<Vec<_>>>()?;
        let (view, choice) = self.among(&views, all.training.len(), started, notices)?;
        let Evidence { items, source, .. } = views.swap_remove(view);
        let mut notices = encoding(view).1;
        notices.merge(all.notices);
        Ok((Evidence { items, source, notices, ..all }, choice))
    }

    /// Of the largest form that a search may try.
    fn most_parameters(&self, features: usize, has_table: bool) -> usize {
        let rank = match (self.kind, self.rank) {
            (_, Some(rank)) => rank,
            (Some(MetricKind::Diagonal), _) => 1,
            _ if has_table && features <= MAX_FULL_FEATURES => features,
            _ => 16,
        };
        features * rank.min(features)
    }

    /// The choice, and the place of its view. The views may be samples of a `whole` of so many comparisons.
    fn among(
        &self,
        views: &[Evidence<'_>],
        whole: usize,
        started: Instant,
        notices: &mut Notices,
    ) -> Result<(usize, Choice)> {
        let (evidence, count) = (&views[0], views[0].observations());
        if whole > evidence.training.len() {
            notices.push(format!(
                "the settings were chosen on a sample of {} comparisons",
                evidence.training.len()
            ));
        }
        let (fewest, what) = if evidence.classes.is_some() {
            (FEWEST_ROWS, "labelled rows")
        } else {
            (FEWEST_ANSWERS, "answers")
        };
        if count >= fewest
            && let Some(found) = auto::choose(self, views, (whole, started), notices)?
        {
            return Ok(found);
        }
        let why =
            if count < fewest { format!("takes {fewest} {what}") } else { "found nothing".into() };
        notices.push(message!("the settings are fixed and strongly regularised, since "
            "cross-validation {why}; " [cost] " sets others"));
        self.fixed(views)
    }

    fn fixed(&self, views: &[Evidence<'_>]) -> Result<(usize, Choice)> {
        let form: Form = self.first_forms(&views[0])?[0];
        // The columns stay as given, unless standardising them clearly gets more answers right.
        let right = |view: &Evidence<'_>| {
            let data = Comparisons::new(&*view.source, view.training.clone());
            let plain = vec![1.0; data.features()];
            exact::agreement(&data, Weighting::Diagonal(&plain), Rule::hinge(0.0)).correct
                / data.total_weight()
        };
        let view = match views {
            [standard, as_given] if form.prior == Prior::Identity => {
                usize::from(right(standard) <= right(as_given) + 0.05)
            }
            _ => 0,
        };
        let answers = &views[view].training;
        let weight = (0..answers.len()).map(|at| f64::from(answers.weight(at))).sum::<f64>()
            / answers.len() as f64;
        let cost = if form.prior == Prior::Identity { FIXED_COSTS.0 } else { FIXED_COSTS.1 };
        let cost = self.cost.unwrap_or((cost / weight).clamp(1e-11, 1e12));
        let program = Program { cost, ..self.program(form, &views[view]) };
        Ok((view, Choice { program, folds: None, trials: Vec::new() }))
    }
}
