//! How far below a gap a fit must stay on its own rows, and with how many codes, for new rows to be
//! within it.

use crate::lfr::config::settings::{Constrained, DEFAULT_GAP};
use crate::lfr::report::upper_limit::Noise;

/// In standard errors. To steer a gap below this would only fit more noise.
const LEAST_SLACK: f64 = 0.5;

/// What is to be within a gap.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    /// That of the training rows.
    Training(f64),
    /// That of new rows, on average.
    Mean(f64),
    /// The upper limit of the population's.
    UpperLimit(f64),
}

impl Aim {
    /// As even as the rows allow.
    pub const TIGHTEST: Self = Self::UpperLimit(0.0);

    pub fn of(settings: &Constrained) -> Self {
        match (settings.max_gap, settings.confidence) {
            (Some(gap), _) if !settings.aims_at_new_rows() => Self::Training(gap),
            (Some(gap), None) => Self::Mean(gap),
            (gap, _) => Self::UpperLimit(gap.unwrap_or(DEFAULT_GAP)),
        }
    }

    pub fn gap(self) -> f64 {
        let (Self::Training(gap) | Self::Mean(gap) | Self::UpperLimit(gap)) = self;
        gap
    }
}

/// The gap that a pair of sides may have on the training rows.
#[derive(Clone, Copy)]
pub(super) struct Slack {
    /// What the aim leaves, which may be less than nothing.
    left: f64,
    least: f64,
}

impl Slack {
    /// For one of so many `pairs`. See [`Noise::allowance`].
    pub fn new(aim: Aim, noise: Noise, level: f64, pairs: usize, freedom: usize) -> Self {
        let taken = match aim {
            Aim::Training(gap) => return Self { left: gap, least: gap },
            Aim::Mean(_) => (freedom as f64).sqrt() * noise.mean,
            Aim::UpperLimit(_) => noise.allowance(level, pairs, freedom),
        };
        // The widest of many pairs is wider by chance alone.
        let least = LEAST_SLACK * (1.0 + (pairs as f64).ln() / 2.0) * noise.error;
        Self { left: aim.gap() - taken, least }
    }

    pub fn is_enough(self) -> bool {
        self.left >= self.least
    }

    pub fn gap(self) -> f64 {
        self.left.max(self.least)
    }
}
