//! The sections that show a model itself, whatever rows it is audited on.

use ndarray::{Array1, Axis};

use super::charts::{AxisRange, Bars, Dot, GREY, Place, Plot, Tick};
use super::numbers::{count, percent, points};
use super::{Content, Section};
use crate::lfr::model::frontier::{Candidate, Frontier};
use crate::lfr::{LfrModel, LfrSettings};
use crate::problem::variant::{Alphas, Fairness, Mode};

pub(super) const MOST_BARS: usize = 12;

pub(super) fn frontier(frontier: &Frontier) -> Section {
    let Frontier { candidates, selected, max_gap, score } = frontier;
    let own = score.map(|own| [own.gap, own.accuracy]);
    let all = || candidates.iter().map(|c| [c.gap, c.accuracy]).chain(own);
    let gaps = all().map(|[gap, _]| gap).chain(*max_gap).chain([0.0]);
    let x = AxisRange::around(gaps.map(|gap| 100.0 * gap));
    let y = AxisRange::around(all().map(|[_, accuracy]| 100.0 * accuracy));
    let place = |[gap, accuracy]: [f64; 2]| {
        [x.share(100.0 * gap), y.share(100.0 * accuracy)].map(Place::new)
    };
    let at = |c: &Candidate| place([c.gap, c.accuracy]);
    let dot = |c: &Candidate, colour, radius| {
        let Candidate { params: own @ LfrSettings { prototypes, bins, .. }, accuracy, gap, .. } = c;
        let settings = match own.constrained() {
            Some(limits) => {
                let aim = limits
                    .max_gap
                    .map_or("the default gap".into(), |gap| format!("a gap of {gap}"));
                format!("{prototypes} grades, within {aim}")
            }
            None => format!(
                "{prototypes} prototypes, {bins} bins, parity weight {}",
                own.weighted().parity_weight
            ),
        };
        let tip =
            format!("accuracy {}, gap {} points: {settings}", percent(*accuracy), points(*gap));
        Dot { at: at(c), colour, radius, label: String::new(), tip }
    };
    let (mut best, rest): (Vec<_>, Vec<_>) = candidates.iter().partition(|c| c.on_frontier);
    best.sort_by(|a, b| a.gap.total_cmp(&b.gap));
    let dots = (rest.iter().map(|c| dot(c, GREY, 4.0)))
        .chain(best.iter().map(|c| dot(c, 0, 5.0)))
        .chain(candidates.get(*selected).map(|c| dot(c, 1, 7.5)))
        .chain(own.map(|[gap, accuracy]| {
            let tip =
                format!("your score: accuracy {}, gap {} points", percent(accuracy), points(gap));
            Dot { at: place([gap, accuracy]), colour: 2, radius: 7.5, label: String::new(), tip }
        }));
    let mut legend =
        vec![(1, "chosen".into()), (0, "best trade-offs".into()), (GREY, "others".into())];
    legend.extend(own.map(|_| (2, "your score, with one cut-off".into())));
    let is_net =
        candidates.iter().any(|c| c.params.mode() == Mode::Code && !c.params.is_constrained());
    let plot = Plot {
        description: "Accuracy against gap for each model that was tried",
        legend,
        x_title: match (is_net, candidates[*selected].params.fairness) {
            (true, Fairness::Parity) => "Gap between the groups, beyond chance (points)",
            (true, Fairness::Opportunity) => "Gap among positives, beyond chance (points)",
            (true, Fairness::Odds) => "Gap within outcomes, beyond chance (points)",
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
    let how = match candidates[*selected].params.is_constrained() {
        true => "the training table, each row by trees that had not seen it",
        false => "a part of the training table that was set aside for choosing",
    };
    let note = format!("Measured on {how}, so these figures differ a little from the audit’s.");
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
