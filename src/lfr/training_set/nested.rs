//! Which tables are fitted on samples first, and on how many rows.

use super::draw::{self, Drawn, Rung};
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
pub(crate) struct Plan {
    first: usize,
    largest: usize,
    /// Whether stages run on samples. If not, one only gives the start.
    pub climbs: bool,
}

impl Plan {
    pub fn new(settings: &LfrSettings, features: usize, strata: usize, sampling: Sampling) -> Self {
        let [least, per_parameter, per_stratum] = FIRST_ROWS;
        let first =
            least.max(per_parameter * settings.prototypes * features).max(per_stratum * strata);
        let climbs = sampling != Sampling::Off;
        let largest = if settings.has_guide() { GUIDED } else { GROWTH[3] };
        Self { first, largest: first * if climbs { largest } else { 1 }, climbs }
    }

    pub fn bars(self, sizes: &[Size]) -> Vec<f64> {
        draw::bars(sizes, self.largest)
    }
}

/// A large table, as far as a fit holds it.
pub(crate) struct Large {
    pub plan: Plan,
    /// By stratum.
    pub sizes: Vec<Size>,
    pub moments: Moments,
    pub drawn: Drawn,
}

impl Large {
    /// `None` if the rows are too few for samples to save much.
    pub fn of(all: Rows<'_>, settings: &LfrSettings, sampling: Sampling) -> Option<Self> {
        let strata = all.roles.strata();
        let plan = Plan::new(settings, all.source.shape().width(), strata, sampling);
        (plan.climbs && all.rows.len() > GUIDED * plan.first).then(|| {
            let sizes = all.roles.sizes(all.rows);
            let drawn = Drawn::new(all, &plan.bars(&sizes), settings.seed, 0);
            Self { plan, sizes, moments: Moments::of(all), drawn }
        })
    }

    pub fn rows(&self) -> usize {
        Size::sum(&self.sizes).rows
    }

    pub fn rung(&self, stage: usize) -> Rung<'_> {
        self.drawn.rung(&self.sizes, (GROWTH[stage] * self.plan.first).min(self.plan.largest))
    }

    pub fn largest(&self) -> Rung<'_> {
        self.rung(GROWTH.len() - 1)
    }
}
