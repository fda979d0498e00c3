//! The report on a learned metric.

use super::charts::{Bars, COLOURS, Dot, GREY, MAP_ASPECT, Place, Plot};
use super::model::{MOST_BARS, heaviest, loss_curve};
use super::numbers::{count, percent};
use super::{Content, KeyFigure, Page, PageVerdict, Section};
use crate::audit::MetricAudit;
use crate::audit::metric::map::{Map, MapPoint};
use crate::metric::MetricModel;
use crate::problem::variant::MetricKind;

/// More names than this would cover the map; the others show on pointing.
const MOST_LABELS: usize = 40;
/// A letter's width and height as shares of the map, on a narrow screen.
const LETTER: [f64; 2] = [0.02, 0.05];

impl MetricAudit {
    /// The audit as one self-contained web page: the verdict, a map of the items, and the weights
    /// or eigenvalues. It has no script and makes no request.
    pub fn html(&self) -> String {
        let model = &*self.model;
        let what = if model.items().is_some() { "items" } else { "features" };
        let width = count(model.parameters.ncols());
        let sections = [
            self.map.as_ref().map(|items| map(items, model)),
            weights(model),
            eigenvalues(model),
            loss_curve(model.loss_curve()),
        ];
        let tile = |label, figure: Option<f64>, note: &str| {
            Some(KeyFigure { label, value: percent(figure?), note: note.to_owned() })
        };
        let tiles = [
            tile("Learned metric", self.accuracy, "of the comparisons agree"),
            tile("Plain distance", self.euclidean_accuracy, "with every feature weighted alike"),
        ];
        let page = Page {
            title: "Metric audit",
            subtitle: format!("{} metric over {width} {what}", model.kind),
            verdict: self.verdict(),
            tiles: tiles.into_iter().flatten().collect(),
            sections: sections.into_iter().flatten().collect(),
            notices: &self.notices,
        };
        page.html()
    }

    fn verdict(&self) -> PageVerdict {
        let meaning = "A metric measures how alike two items are. It is learned from comparisons \
            of the form “A is more like B than like C”, and it agrees with one when it puts B \
            nearer to A.";
        let (headline, advice) = match self.accuracy.map(percent) {
            Some(share) => (
                format!("The metric agrees with {share} of {} comparisons.", count(self.triplets)),
                "Guessing would agree with half of them. The figure is a fair test only if these \
                 comparisons were not used in training, which the audit cannot check.",
            ),
            None => (
                "This metric was not tested, because no comparisons were given.".to_owned(),
                "Audit it on triplets to see how often it agrees. The rest of this page shows \
                 what it has learned.",
            ),
        };
        PageVerdict {
            is_clear: self.accuracy.is_some() && self.notices.warnings().is_empty(),
            headline,
            paragraphs: vec![meaning.to_owned(), advice.to_owned()],
        }
    }
}

fn map(map: &Map, model: &MetricModel) -> Section {
    let ends = [0, 1].map(|axis| {
        let values = || map.points.iter().map(|point| point.at[axis]);
        (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max))
    });
    // One scale for both axes, with a margin.
    let height = 1.12 * ((ends[0].1 - ends[0].0) / MAP_ASPECT).max(ends[1].1 - ends[1].0);
    let sides = [height * MAP_ASPECT, height];
    let mut labelled: Vec<([f64; 2], f64)> = Vec::new();
    let mut has_room = |[x, y]: [f64; 2], name: &str| {
        let width = LETTER[0] * (name.chars().count() + 1) as f64;
        let is_apart = |&([other_x, other_y], other_width): &([f64; 2], f64)| {
            (x - other_x).abs() > width.max(other_width) || (y - other_y).abs() > LETTER[1]
        };
        let has_room = labelled.len() < MOST_LABELS && labelled.iter().all(is_apart);
        labelled.extend(has_room.then_some(([x, y], width)));
        has_room
    };
    let dot = |point: &MapPoint| {
        let class = point.class.map(|class| class as usize);
        let names = point.name.iter().chain(class.map(|class| &map.classes[class]));
        let offset = |axis: usize| point.at[axis] - (ends[axis].0 + ends[axis].1) / 2.0;
        let at = [0, 1].map(|axis| 0.5 + offset(axis) / sides[axis]);
        Dot {
            at: at.map(Place::new),
            colour: if map.classes.is_empty() { 0 } else { class.unwrap_or(GREY).min(GREY) },
            radius: if map.points.len() <= 300 { 4.5 } else { 3.0 },
            label: point.name.clone().filter(|name| has_room(at, name)).unwrap_or_default(),
            tip: names.map(String::as_str).collect::<Vec<_>>().join(", "),
        }
    };
    let dots: Vec<Dot> = map.points.iter().map(dot).collect();
    let mut legend: Vec<_> = map.classes.iter().take(COLOURS).cloned().enumerate().collect();
    legend.extend(dots.iter().any(|dot| dot.colour == GREY).then(|| (GREY, "others".into())));
    let description = "The items, placed by their distances";
    let plot = Plot { description, legend, dots, is_map: true, ..Plot::default() };
    let mut note = format!(
        "A flat map cannot show everything: this one holds {:.0}% of the items’ spread.",
        100.0 * map.explained
    );
    if map.points.len() < map.items {
        note += &format!(" It shows {} of {} items.", count(map.points.len()), count(map.items));
    }
    let mut text =
        "Each dot is an item. Items that the metric finds alike lie close together.".to_owned();
    if let Some(column) = model.labels.as_ref().filter(|_| !map.classes.is_empty()) {
        text += &format!(" The colours show {column}.");
    }
    Section::new("A map of the items", text).with(Content::Plot(plot)).note(note)
}

fn weights(model: &MetricModel) -> Option<Section> {
    let text =
        "The larger a weight, the further apart a difference in that feature puts two items.";
    let section = Section::new("What makes items alike", text);
    (model.items().is_none() || model.kind == MetricKind::Diagonal)
        .then(|| heaviest(section, model.features(), &model.feature_weights()))
}

fn eigenvalues(model: &MetricModel) -> Option<Section> {
    model.components()?;
    let values = (model.eigenvalues().into_iter().take(MOST_BARS).enumerate())
        .map(|(index, value)| (format!("Direction {}", index + 1), value));
    let text = "The metric measures along several directions, and each bar is the weight of one \
        (its eigenvalue). A few long bars mean that a few qualities explain the comparisons.";
    let chart = Content::Bars(Bars::of_amounts(values.collect()));
    let note = format!("The {MOST_BARS} largest of {}.", count(model.rank()));
    let section = Section::new("How many directions matter", text).with(chart);
    Some(section.note_if(model.rank() > MOST_BARS, note))
}
