//! The sections that show a model itself, whatever rows it is audited on.

use ndarray::{Array1, Axis};

use super::charts::{AxisRange, Bars, Dot, GREY, Place, Plot, Tick};
use super::numbers::{count, percent, points};
use super::{Content, Section};
use crate::lfr::LfrModel;
use crate::lfr::model::frontier::{Candidate, Frontier};
use crate::problem::variant::{Alphas, Fairness, Mode};

pub(super) const MOST_BARS: usize = 12;

pub(super) fn frontier(frontier: &Frontier) -> Section {
    let Frontier { candidates, selected, max_gap } = frontier;
    let gaps = candidates.iter().map(|candidate| candidate.gap).chain(*max_gap).chain([0.0]);
    let x = AxisRange::around(gaps.map(|gap| 100.0 * gap));
    let y = AxisRange::around(candidates.iter().map(|candidate| 100.0 * candidate.accuracy));
    let at = |c: &Candidate| [x.share(100.0 * c.gap), y.share(100.0 * c.accuracy)].map(Place::new);
    let dot = |c: &Candidate, colour, radius| {
        let tip = format!(
            "accuracy {}, gap {} points: {} prototypes, {} bins, parity weight {}",
            percent(c.accuracy),
            points(c.gap),
            c.params.prototypes,
            c.params.bins,
            c.params.weighted().parity_weight
        );
        Dot { at: at(c), colour, radius, label: String::new(), tip }
    };
    let (mut best, rest): (Vec<_>, Vec<_>) = candidates.iter().partition(|c| c.on_frontier);
    best.sort_by(|a, b| a.gap.total_cmp(&b.gap));
    let dots = (rest.iter().map(|c| dot(c, GREY, 4.0)))
        .chain(best.iter().map(|c| dot(c, 0, 5.0)))
        .chain(candidates.get(*selected).map(|c| dot(c, 1, 7.5)));
    let is_code = candidates.iter().any(|c| c.params.mode() == Mode::Code);
    let plot = Plot {
        description: "Accuracy against gap for each model that was tried",
        legend: vec![(1, "chosen".into()), (0, "best trade-offs".into()), (GREY, "others".into())],
        x_title: match (is_code, candidates[*selected].params.fairness) {
            (true, Fairness::Parity) => "Gap between the groups’ codes, beyond chance (points)",
            (true, Fairness::Opportunity) => "Gap in codes among positives, beyond chance (points)",
            (true, Fairness::Odds) => "Gap in codes within outcomes, beyond chance (points)",
            (false, Fairness::Parity) => "Gap in decisions (points)",
            (false, Fairness::Opportunity) => "Gap in true positive rate (points)",
            (false, Fairness::Odds) => "Gap in true or false positive rate (points)",
        },
        y_title: "Accuracy",
        x_ticks: x.ticks(""),
        y_ticks: y.ticks("%"),
        limit: max_gap.map(|gap| Tick {
            at: Place::new(x.share(100.0 * gap)),
            text: format!("target: {}", points(gap)),
        }),
        lines: vec![(0, best.iter().map(|c| at(c)).collect())],
        dots: dots.collect(),
        is_map: false,
    };
    let text = format!(
        "Each dot is one of the {} models that were tried. Higher is more accurate, and further \
         left is more even.",
        count(candidates.len())
    );
    let note = "Measured on a part of the training table that was set aside for choosing, so \
        these figures differ a little from the audit’s.";
    Section::new("How this model was chosen", text).with(Content::Plot(plot)).note(note)
}

pub(super) fn weights(model: &LfrModel) -> Section {
    let title = "What makes people alike";
    let (text, names, weights) = match (model.metric(), model.settings.alphas) {
        (Some(metric), _) => (
            "The model compares people by a metric that was learned beforehand.",
            metric.features(),
            metric.feature_weights(),
        ),
        (None, Alphas::Fixed) => {
            return Section::new(title, "This model gives every feature the same weight.");
        }
        (None, alphas) => (
            match alphas {
                Alphas::PerGroup => "Each group has weights of its own, and these are their means.",
                _ => "Every feature starts with a weight of 1, and training moves it.",
            },
            model.features(),
            model.parameters.alpha.sum_axis(Axis(0)) / model.parameters.alpha.nrows() as f64,
        ),
    };
    let text = format!(
        "{text} The larger a weight, the more a difference in that feature counts in finding a \
         person’s prototype."
    );
    heaviest(Section::new(title, text), names, &weights)
}

/// Adds a chart of the largest weights.
pub(super) fn heaviest(section: Section, names: Vec<String>, weights: &Array1<f64>) -> Section {
    let mut named: Vec<(String, f64)> = names.into_iter().zip(weights.iter().copied()).collect();
    named.sort_by(|a, b| b.1.total_cmp(&a.1));
    named.truncate(MOST_BARS);
    let note = format!("The {MOST_BARS} heaviest of {} features.", count(weights.len()));
    section.with(Content::Bars(Bars::of_amounts(named))).note_if(weights.len() > MOST_BARS, note)
}

pub(super) fn loss_curve(curve: &[f64]) -> Option<Section> {
    let last = curve.len().checked_sub(1).filter(|&last| last > 0)?;
    let y = AxisRange::around(curve.iter().copied());
    let place = |step: usize| [step as f64 / last as f64, y.share(curve[step])].map(Place::new);
    let plot = Plot {
        description: "The loss during training",
        x_title: "Progress of training",
        y_title: "Loss",
        // The curve may have been thinned, so its steps are not iterations.
        x_ticks: AxisRange::around([0.0, 100.0]).ticks("%"),
        y_ticks: y.ticks(""),
        lines: vec![(0, (0..=last).map(place).collect())],
        ..Plot::default()
    };
    let text = "The loss is what training tries to lower. If it ends flat, more training would \
        change little.";
    Some(Section::new("How training went", text).with(Content::Plot(plot)))
}
