//! The sections on the scores: every threshold, and the calibration.

use std::cmp::Reverse;

use super::charts::{AxisRange, COLOURS, Dot, GREY, Place, Plot, Tick};
use super::numbers::{count, percent, points};
use super::verdict::FOUR_FIFTHS;
use super::{Content, Section};
use crate::audit::Audit;
use crate::audit::curves::{Band, Cut};
use crate::audit::lfr::portraits::FEWEST_ROWS;

pub(super) fn acceptance(audit: &Audit) -> Option<Section> {
    let cuts = &audit.subject.curves.cuts;
    let widest = cuts.iter().max_by(|a, b| a.gap.total_cmp(&b.gap))?;
    let lowest = cuts.iter().min_by(|a, b| a.ratio.total_cmp(&b.ratio))?;
    let [_, positive] = audit.subject.two_labels()?;
    let now = audit.subject.tally.overall().rate(1);
    let plot = |description, y_title, unit, y: AxisRange, figure: fn(&Cut) -> f64| {
        let line = cuts.iter().map(|cut| [cut.rate, y.share(100.0 * figure(cut))].map(Place::new));
        Plot {
            description,
            x_title: "Share of all people who get that prediction",
            y_title,
            x_ticks: AxisRange::around([0.0, 100.0]).ticks("%"),
            y_ticks: y.ticks(unit),
            limit: Some(Tick { at: Place::new(now), text: format!("now: {}", percent(now)) }),
            lines: vec![(0, line.collect())],
            ..Plot::default()
        }
    };
    let y = AxisRange::around([0.0, 5.0, 100.0 * widest.gap]);
    let title = "Gap between the groups (points)";
    let gap = plot("The gap at each threshold", title, "", y, |cut| cut.gap);
    let (y, title) = (AxisRange::around([0.0, 100.0]), "Lowest group’s rate over the highest’s");
    let mut ratio = plot("The ratio at each threshold", title, "%", y, |cut| cut.ratio);
    ratio.lines.insert(0, (GREY, [0.0, 1.0].map(|x| [x, FOUR_FIFTHS].map(Place::new)).into()));
    ratio.legend = vec![(GREY, "four fifths".into())];
    let text = format!(
        "Whoever uses the scores may predict “{positive}” for more people or fewer, the highest scores \
         first. The gap is widest, at {} points, when {:.0}% get that prediction. The ratio is lowest, \
         at {}, when {:.0}% do.",
        points(widest.gap),
        100.0 * widest.rate,
        percent(lowest.ratio),
        100.0 * lowest.rate
    );
    let note = "Among people with equal scores, the prediction is taken to fall at random. Where few get it, \
        the ratio rests on few rows.";
    let section = Section::new("At every threshold", text).with(Content::Plot(gap));
    Some(section.with(Content::Plot(ratio)).note(note))
}

pub(super) fn calibration(audit: &Audit) -> Option<Section> {
    let mut groups: Vec<_> =
        audit.subject.curves.calibration.iter().filter(|g| !g.1.is_empty()).collect();
    groups.sort_by_key(|(_, bands)| Reverse(bands.iter().map(|band| band.rows).sum::<usize>()));
    groups.truncate(COLOURS);
    let bands = || groups.iter().flat_map(|group| &group.1);
    let highest = bands().map(|band| band.score.max(band.outcome)).reduce(f64::max)?;
    let scale = AxisRange::around([0.0, 100.0 * highest.min(1.0)]);
    let at = |band: &Band| [band.score, band.outcome].map(|x| Place::new(scale.share(100.0 * x)));
    let (what, y_title) = match audit.subject.two_labels() {
        Some([_, positive]) => (format!("truly are “{positive}”"), "Truly positive"),
        None => ("truly have the label that was predicted".to_owned(), "Predicted rightly"),
    };
    let mut plot = Plot {
        description: "The outcomes against the scores, for each group",
        x_title: "Mean score",
        y_title,
        x_ticks: scale.ticks("%"),
        y_ticks: scale.ticks("%"),
        lines: vec![(GREY, [0.0, 1.0].map(|x| [Place::new(x); 2]).into())],
        ..Plot::default()
    };
    for (colour, (name, bands)) in groups.into_iter().enumerate() {
        let dot = |band: &Band| {
            let [score, outcome] = [band.score, band.outcome].map(percent);
            let tip =
                format!("{name}: {} rows score {score}, and {outcome} {what}", count(band.rows));
            Dot { at: at(band), colour, radius: 4.5, label: String::new(), tip }
        };
        plot.legend.push((colour, name.clone()));
        plot.lines.push((colour, bands.iter().map(at).collect()));
        plot.dots.extend(bands.iter().map(dot));
    }
    let text = format!(
        "Each dot is the people of one group with like scores, and its height is the share who {what}. \
         On the grey line, a score means what it says. Above it, the scores are too low for that group."
    );
    let note = format!(
        "Scores are taken in tenths. A dot needs {FEWEST_ROWS} people, and at most the {COLOURS} largest \
         groups are drawn. Where the groups’ outcomes differ, scores cannot be both even and calibrated."
    );
    let section = Section::new("Does a score mean the same in each group?", text);
    Some(section.with(Content::Plot(plot)).note(note))
}
