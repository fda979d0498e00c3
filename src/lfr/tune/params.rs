//! What the user asks of a search, and the candidates that follow from it.

use std::path::PathBuf;

use super::select::Selection;
use crate::diagnostic::{Result, bail, message};
use crate::lfr::config::settings::check_limits;
use crate::lfr::{LfrConfig, LfrParams, LfrSettings, Limits};
use crate::options::{options, require_fraction};
use crate::problem::variant::{Guidance, Mode};

/// Candidates in a `tune` grid.
const MAX_CANDIDATES: usize = 10_000;

/// The default weights of the terms that compare groups, from the unconstrained model up.
const LADDER: [f64; 8] = [0.0, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0];
const DEFAULT_BINS: [usize; 2] = [0, 16];

options! {
    /// Traces the guided code's frontier from one guide, and keeps the best model within the limits.
    ///
    /// A list of weights or bins, a `validation` share, or a base that names the weighted model searches a
    /// grid of weighted models instead, picks one on a validation split, and refits it. Unless parity or decision weights are listed, the grid climbs a ladder of both from 0, with and
    /// without 16 bins. Otherwise it is exactly the product of the lists.
    ///
    /// ```
    /// use fairmetric::{LfrParams, ReadOptions, Table, TuneParams};
    ///
    /// let table = Table::read("datasets/german.csv", &ReadOptions::new())?;
    /// let base = LfrParams::new().sensitive("age>25").target("credit");
    /// let tuned = TuneParams::new(base).max_gap(0.05).fit(&table)?;
    /// let fit = tuned.fit.expect("a candidate met the target");
    /// assert!(fit.train_decision_gap.unwrap() <= 0.05);
    /// # Ok::<(), fairmetric::Error>(())
    /// ```
    #[command(next_help_heading = "Search")]
    pub struct TuneParams {
        /// Keeps the most accurate candidate whose code distance, or in soft mode whose decision gap,
        /// is at most this.
        #[arg(long, value_name = "G")]
        max_gap: Option<f64>,
        /// Keeps the most accurate candidate whose lowest group's positive rate is at least this share
        /// of the highest's.
        #[arg(long, value_name = "R")]
        min_ratio: Option<f64>,
        /// How to choose. Default: as accurate as the limits, or the default gap, allow; among weighted
        /// models without a limit, max-delta.
        #[arg(long, value_name = "RULE")]
        select: Option<Selection>,
        /// The share of the rows that weighted models are judged on. Default: 0.2.
        #[arg(long, value_name = "FRACTION")]
        validation: Option<f64>,
        /// The numbers of prototypes to try.
        #[arg(long, value_name = "K,…", value_delimiter = ',')]
        prototypes: Vec<usize>,
        /// The numbers of quantile bins to try.
        #[arg(long, value_name = "B,…", value_delimiter = ',')]
        bins: Vec<usize>,
        /// The weights to try for the gap between the groups' mean memberships.
        #[arg(long, value_name = "W,…", value_delimiter = ',')]
        parity_weight: Vec<f64>,
        /// The weights to try for the smoothed decision gap.
        #[arg(long, value_name = "W,…", value_delimiter = ',')]
        decision_weight: Vec<f64>,
        /// The weights to try for the prediction loss.
        #[arg(long, value_name = "W,…", value_delimiter = ',')]
        prediction_weight: Vec<f64>,
        /// The weights to try for the reconstruction error.
        #[arg(long, value_name = "W,…", value_delimiter = ',')]
        reconstruction_weight: Vec<f64>,
        /// The ridge weights to try.
        #[arg(long, value_name = "W,…", value_delimiter = ',')]
        ridge: Vec<f64>,
        /// The weights to try for the hinge on the triplets.
        #[arg(long, value_name = "W,…", value_delimiter = ',')]
        triplet_weight: Vec<f64>,
    }
    internal {
        base: LfrParams,
        progress_file: Option<PathBuf>,
    }
}

/// All that a search needs besides its table.
#[derive(Debug)]
pub struct TuneConfig {
    pub(super) base: LfrConfig,
    /// Those with the same bins, and within those the same K, are neighbours. Of a frontier, these
    /// are the ones with the limits that were asked for.
    pub candidates: Vec<LfrSettings>,
    pub(super) validation: f64,
    pub(super) select: Option<Selection>,
    pub(super) limits: Limits,
    pub(super) progress_file: Option<PathBuf>,
}

impl TuneParams {
    /// A search around `base`, which gives the columns and all that is not listed.
    pub fn new(base: LfrParams) -> Self {
        Self::default().around(base)
    }

    /// This search, around another base.
    #[must_use]
    pub fn around(self, base: LfrParams) -> Self {
        Self { base, ..self }
    }

    /// Records finished candidates in this file, and skips those that the same search on the same
    /// rows has recorded there. The caller removes it.
    #[must_use]
    pub fn progress_file(self, path: impl Into<PathBuf>) -> Self {
        Self { progress_file: Some(path.into()), ..self }
    }

    /// Checks all that needs no table, so that a caller can fail before it reads one.
    #[doc(hidden)]
    pub fn resolve(&self) -> Result<TuneConfig> {
        if self.base.target.is_none() || self.base.sensitive.is_empty() {
            bail!(Usage, "tuning needs " [target] " and " [sensitive]);
        }
        require_fraction(message!([validation]), self.validation)?;
        check_limits(self.max_gap, self.min_ratio)?;
        let mut params = self.base.clone();
        let weights = [
            &self.parity_weight,
            &self.decision_weight,
            &self.prediction_weight,
            &self.reconstruction_weight,
            &self.ridge,
            &self.triplet_weight,
        ];
        let names_a_grid = weights.iter().any(|list| !list.is_empty())
            || !self.bins.is_empty()
            || self.validation.is_some();
        if names_a_grid && params.init.is_none() && !params.names_a_constraint() {
            params.weighted.mode.get_or_insert(Mode::Soft);
        }
        let settings = params.settings()?;
        let own = settings.constrained().unwrap_or_default();
        // An init model's limits are not those of the search.
        let given = params.constrained;
        let limits = Limits {
            max_gap: self.max_gap.or(given.max_gap).or(own.confidence.and(own.max_gap)),
            min_ratio: self.min_ratio.or(given.min_ratio),
        };
        if settings.multiclass && self.select == Some(Selection::Auc) {
            bail!(Usage, [select = "auc"] " needs a positive label, and so no " [multiclass]);
        } else if settings.is_constrained() && names_a_grid {
            bail!(Usage, "a code within a gap has no weights to search; lists of weights, " [bins]
                " and " [validation] " are for the weighted model, which takes no " [each] ", "
                [score_column] " or " [confidence]);
        } else if settings.is_constrained() && own.guide == Guidance::None {
            bail!(Usage, "a frontier is traced among a guide's probabilities, so it takes no "
                [guide = "none"] ", and no " [init] " model without a guide");
        }
        let (base, candidates) = match settings.is_constrained() {
            true => self.within(params, limits)?,
            false => (params.resolve()?, self.expand(&params, settings.mode())?),
        };
        Ok(TuneConfig {
            candidates,
            base,
            validation: self.validation.unwrap_or(0.2),
            select: self.select,
            limits,
            progress_file: self.progress_file.clone(),
        })
    }

    /// The codes that are fitted to the limits themselves, and the config of the first.
    fn within(
        &self,
        mut params: LfrParams,
        limits: Limits,
    ) -> Result<(LfrConfig, Vec<LfrSettings>)> {
        // A ratio alone leaves the gap free.
        params.constrained.max_gap = limits.max_gap.or(limits.min_ratio.map(|_| 1.0));
        params.constrained.min_ratio = limits.min_ratio;
        let grid = &mut vec![params];
        vary(grid, &self.prototypes, LfrParams::prototypes)?;
        let mut all: Vec<_> = grid.iter().map(LfrParams::settings).collect::<Result<_>>()?;
        // Two codes give the best single decision, and more the better ranking.
        let is_open = all[0].method.chooses_prototypes() && !all[0].multiclass;
        if is_open && self.select != Some(Selection::Auc) {
            all.push(LfrSettings { prototypes: 2, ..all[0] });
        }
        Ok((grid[0].resolve()?, all))
    }

    fn expand(&self, base: &LfrParams, mode: Mode) -> Result<Vec<LfrSettings>> {
        let by_default = self.parity_weight.is_empty()
            && self.decision_weight.is_empty()
            && base.weighted.parity_weight.or(base.weighted.decision_weight).is_none();
        let may_bin = base.init.is_none() && base.metric.is_none() && base.encoding.bins == 0;
        let tries_bins = by_default && may_bin && self.bins.is_empty();
        let bins = if tries_bins { &DEFAULT_BINS[..] } else { &self.bins };
        if base.init.iter().any(|init| bins.iter().any(|&own| own != init.settings.bins)) {
            bail!(Usage, [bins] " must be that of the " [init] " model; leave it out");
        }

        let grid = &mut vec![base.clone()];
        vary(grid, bins, |params, bins| params.clone().encoding(params.encoding.bins(bins)))?;
        vary(grid, &self.prototypes, LfrParams::prototypes)?;
        vary(grid, if by_default { &LADDER } else { &[] }, |params, weight| {
            let for_decisions = if mode == Mode::Soft { weight } else { 0.0 };
            params.parity_weight(weight).decision_weight(for_decisions)
        })?;
        vary(grid, &self.parity_weight, LfrParams::parity_weight)?;
        vary(grid, &self.decision_weight, LfrParams::decision_weight)?;
        vary(grid, &self.prediction_weight, LfrParams::prediction_weight)?;
        vary(grid, &self.reconstruction_weight, LfrParams::reconstruction_weight)?;
        vary(grid, &self.ridge, LfrParams::ridge)?;
        vary(grid, &self.triplet_weight, LfrParams::triplet_weight)?;
        grid.iter().map(LfrParams::settings).collect()
    }
}

/// Replaces each of `grid` by one copy per distinct value, if there are any values.
fn vary<T: Copy + PartialEq>(
    grid: &mut Vec<LfrParams>,
    values: &[T],
    set: impl Fn(LfrParams, T) -> LfrParams,
) -> Result<()> {
    if grid.len().saturating_mul(values.len()) > MAX_CANDIDATES {
        bail!(Limit, "the grid is above the limit of {MAX_CANDIDATES} candidates");
    }
    if !values.is_empty() {
        let mut varied = Vec::new();
        for params in grid.iter() {
            let distinct = (0..values.len()).filter(|&at| !values[..at].contains(&values[at]));
            varied.extend(distinct.map(|at| set(params.clone(), values[at])));
        }
        *grid = varied;
    }
    Ok(())
}
