//! The geometry of the charts. Places are percentages of the chart, so that it fits any screen
//! while its text keeps its size.

use std::fmt;

use super::numbers::amount;

/// The style sheet has this many colours, `c0` and up.
pub(super) const COLOURS: usize = 10;
/// The colour of everything beyond them, and of what matters less.
pub(super) const GREY: usize = COLOURS;

/// A share of a chart's width or height.
#[derive(Clone, Copy)]
pub(super) struct Place(f64);

impl Place {
    pub fn new(share: f64) -> Self {
        Self(if share.is_nan() { 0.0 } else { 100.0 * share.clamp(0.0, 1.0) })
    }

    /// SVG measures heights from the top.
    pub fn flipped(&self) -> Self {
        Self(100.0 - self.0)
    }

    /// Which way a label here should run to stay inside the chart.
    pub fn is_far_right(&self) -> bool {
        self.0 > 75.0
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}", self.0)
    }
}

/// Each colour, and what it stands for.
pub(super) type Legend = Vec<(usize, String)>;

#[derive(Default)]
pub(super) struct Bars {
    pub title: String,
    pub legend: Legend,
    pub rows: Vec<BarRow>,
    /// What the two ends of the scale mean, where that needs saying.
    pub ends: Option<[&'static str; 2]>,
}

pub(super) struct BarRow {
    pub label: String,
    pub note: String,
    pub bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub parts: Vec<BarPart>,
    pub value: String,
}

pub(super) struct BarPart {
    pub colour: usize,
    pub start: Place,
    pub width: Place,
    pub tip: String,
}

impl Bar {
    pub fn plain(colour: usize, share: f64, value: String) -> Self {
        Self { value: value.clone(), ..Self::stacked([(colour, share, value)]) }
    }

    /// From (colour, share, tip).
    pub fn stacked(parts: impl IntoIterator<Item = (usize, f64, String)>) -> Self {
        let mut end = 0.0;
        let part = |(colour, share, tip): (usize, f64, String)| {
            end += share;
            BarPart { colour, start: Place::new(end - share), width: Place::new(share), tip }
        };
        Self { parts: parts.into_iter().map(part).collect(), value: String::new() }
    }
}

impl Bars {
    /// One bar for each value, with the largest at full length. Rounding errors read as 0.
    pub fn of_amounts(values: Vec<(String, f64)>) -> Self {
        let largest = values.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        let row = |(label, value): (String, f64)| {
            let shown = amount(if value < 1e-9 * largest { 0.0 } else { value });
            BarRow { label, note: String::new(), bars: vec![Bar::plain(0, value / largest, shown)] }
        };
        Self { rows: values.into_iter().map(row).collect(), ..Self::default() }
    }
}

/// A range that starts and ends on round numbers.
#[derive(Clone, Copy)]
pub(super) struct AxisRange {
    low: f64,
    step: f64,
    steps: usize,
}

pub(super) struct Tick {
    pub at: Place,
    pub text: String,
}

impl AxisRange {
    pub fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.is_finite());
        let ends = finite.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((0.0, 1.0));
        let span = if high > low { (high - low).max(low.abs() * 1e-6) } else { low.abs().max(1.0) };
        let power = 10_f64.powf((span / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|step| step * power >= span / 5.0);
        let step = step.unwrap_or(10.0) * power;
        let low = (low / step).floor() * step;
        Self { low, step, steps: (((high - low) / step).ceil() as usize).clamp(1, 10) }
    }

    pub fn share(&self, value: f64) -> f64 {
        (value - self.low) / (self.step * self.steps as f64)
    }

    pub fn ticks(&self, unit: &str) -> Vec<Tick> {
        let decimals = (-self.step.log10() - 1e-9).ceil().max(0.0) as usize;
        let tick = |index: usize| {
            let value = self.low + self.step * index as f64;
            let text = if value.abs() < 1e5 && decimals < 6 {
                format!("{value:.decimals$}{unit}")
            } else {
                format!("{value:.1e}{unit}")
            };
            Tick { at: Place::new(self.share(value)), text }
        };
        (0..=self.steps).map(tick).collect()
    }
}

/// Dots and a line. Heights are measured from the bottom.
#[derive(Default)]
pub(super) struct Plot {
    /// For those who cannot see it.
    pub description: &'static str,
    pub legend: Legend,
    pub x_title: &'static str,
    pub y_title: &'static str,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
    /// An upright line at a limit.
    pub limit: Option<Tick>,
    /// Each has a colour.
    pub lines: Vec<(usize, Vec<[Place; 2]>)>,
    pub dots: Vec<Dot>,
    /// Whether it keeps the shape of [`MAP_ASPECT`], so that distances are true.
    pub is_map: bool,
}

/// A map's width over its height, as in the style sheet.
pub(super) const MAP_ASPECT: f64 = 1.5;

pub(super) struct Dot {
    pub at: [Place; 2],
    pub colour: usize,
    pub radius: f64,
    pub label: String,
    pub tip: String,
}
