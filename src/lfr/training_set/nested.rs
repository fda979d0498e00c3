//! Which tables are fitted on samples first, and on how many rows.

use super::draw::{self, Draw, SampleLevel};
use crate::lfr::LfrSettings;
use crate::problem::moments::Moments;
use crate::problem::strata::{Rows, Size};
use crate::run::Sampling;

/// The first sample has so many rows, or so many for each parameter or each stratum if that is more.
const FIRST_ROWS: [usize; 3] = [1 << 15, 25, 1000];
/// Each stage's sample, in first samples.
const GROWTH: [usize; 4] = [1, 2, 4, 16];
/// The sample of a guide, and the largest table that is not sampled.
const GUIDED: usize = 8;

/// The sizes of a fit's samples.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SamplePlan {
    first: usize,
    largest: usize,
    /// Whether stages run on samples. If not, one only gives the start.
    pub climbs: bool,
}

impl SamplePlan {
    pub fn new(settings: &LfrSettings, features: usize, strata: usize, sampling: Sampling) -> Self {
        let [least, per_parameter, per_stratum] = FIRST_ROWS;
        let first =
            least.max(per_parameter * settings.prototypes * features).max(per_stratum * strata);
        let climbs = sampling != Sampling::Off;
        let largest = if settings.has_guide() { GUIDED } else { GROWTH[3] };
        Self { first, largest: first * if climbs { largest } else { 1 }, climbs }
    }

    pub fn thresholds(self, sizes: &[Size]) -> Vec<f64> {
        draw::thresholds(sizes, self.largest)
    }
}

/// A large table, as far as a fit holds it.
pub(crate) struct NestedSamples {
    pub plan: SamplePlan,
    /// By stratum.
    pub sizes: Vec<Size>,
    pub moments: Moments,
    pub drawn: Draw,
}

impl NestedSamples {
    /// `None` if the rows are too few for samples to save much.
    pub fn of(all: Rows<'_>, settings: &LfrSettings, sampling: Sampling) -> Option<Self> {
        let strata = all.roles.strata();
        let plan = SamplePlan::new(settings, all.source.shape().width(), strata, sampling);
        (plan.climbs && all.rows.len() > GUIDED * plan.first).then(|| {
            let sizes = all.roles.sizes(all.rows);
            let drawn = Draw::new(all, &plan.thresholds(&sizes), settings.seed, 0);
            Self { plan, sizes, moments: Moments::of(all), drawn }
        })
    }

    pub fn rows(&self) -> usize {
        Size::sum(&self.sizes).rows
    }

    pub fn level(&self, stage: usize) -> SampleLevel<'_> {
        self.drawn.level(&self.sizes, (GROWTH[stage] * self.plan.first).min(self.plan.largest))
    }

    pub fn largest(&self) -> SampleLevel<'_> {
        self.level(GROWTH.len() - 1)
    }
}
