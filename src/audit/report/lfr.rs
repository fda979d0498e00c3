//! The report on a fair representation or on any model's outputs: what was measured on the rows.

use std::cmp::Reverse;

use super::charts::{Bar, BarRow, Bars, COLOURS, GREY, Key};
use super::numbers::{amount, confidence, count, or_dash, percent, points, points_at_most};
use super::{Block, Card, Page, Section, curves, model, verdict};
use crate::audit::certificate::among;
use crate::audit::lfr::own::Own;
use crate::audit::lfr::portraits::{FEWEST_ROWS, Typical};
use crate::audit::{Audit, GroupAudit};
use crate::problem::variant::{Fairness, Mode};

/// The charts show this many groups, and the table all of them.
const MOST_GROUPS: usize = 16;

impl Audit {
    /// The audit as one self-contained web page for a non-specialist: the verdict, then charts. It
    /// has no script and makes no request.
    pub fn html(&self) -> String {
        let (subject, model) = (&self.subject, self.subject.own.as_ref().map(|own| &own.model));
        let mut subtitle = format!("{} rows", count(self.rows));
        if let Some(column) = &self.weight_column {
            subtitle += &format!(", weighted by {column}");
        }
        if !subject.sensitive.is_empty() {
            subtitle += &format!(" · groups by {}", subject.sensitive.join(" and "));
        }
        if let Some(target) = &subject.target {
            subtitle += &format!(" · predicts {target}");
        }
        if let Some(threshold) = self.threshold {
            subtitle += &format!(" from a score of {threshold}");
        }
        match model.map(|model| &model.settings) {
            None => subtitle += " · measured from a model’s outputs",
            Some(settings) => {
                if settings.fairness != Fairness::Parity {
                    subtitle += &format!(" · fitted for equal {}", settings.fairness);
                }
                subtitle +=
                    &format!(" · {} model, {} prototypes", settings.mode(), settings.prototypes);
            }
        }
        let codes = (!self.code_names.is_empty()).then(|| Codes::new(self));
        // The cost of a code rises as it is brought within its gap.
        let weighted = model.filter(|model| !model.settings.is_constrained());
        let sections = [
            model.and_then(|model| model.history.frontier.as_ref()).map(model::frontier),
            rates(self).or_else(|| class_rates(self)),
            curves::acceptance(self),
            curves::calibration(self),
            codes.as_ref().map(|codes| codes.by_group(self)),
            leakage(self),
            codes.and_then(|codes| codes.portraits(self)),
            importances(self),
            model.filter(|model| model.parameters.guide.is_none()).map(model::weights),
            weighted.and_then(|model| model::loss_curve(&model.history.loss_curve)),
            certificate(self),
            Some(figures(self)),
        ];
        let page = Page {
            title: "Fairness audit",
            subtitle,
            verdict: verdict::verdict(self),
            tiles: verdict::tiles(self),
            warnings: &self.notices.warnings(),
            sections: sections.into_iter().flatten().collect(),
            notices: &self.notices.messages(),
        };
        page.html()
    }
}

/// A row of the chart for each of the largest groups, and a note if some are left out.
fn by_group(audit: &Audit, mut chart: Bars, bar: impl Fn(&GroupAudit) -> Bar) -> Vec<Block> {
    let mut groups: Vec<_> = audit.groups.iter().collect();
    groups.sort_by_key(|(_, group)| Reverse(group.rows));
    chart.rows.extend(groups.iter().take(MOST_GROUPS).map(|(name, group)| BarRow {
        label: (*name).clone(),
        note: format!("{} rows", count(group.rows)),
        bars: vec![bar(group)],
    }));
    let note = (groups.len() > MOST_GROUPS)
        .then(|| Block::note(format!("The {MOST_GROUPS} largest of {} groups.", groups.len())));
    [Block::Bars(chart)].into_iter().chain(note).collect()
}

fn rates(audit: &Audit) -> Option<Section> {
    let [negative, positive] = audit.subject.two_labels()?;
    let mut blocks = vec![Block::text(format!(
        "Each bar is the share of a group for which the model predicts “{positive}”. Equal shares \
         overall need not mean equal mistakes: where the groups’ true outcomes differ, both \
         cannot be had at once."
    ))];
    let mut chart = |title: String, colour: usize, rate: fn(&GroupAudit) -> Option<f64>| {
        if audit.groups.values().any(|group| rate(group).is_some()) {
            blocks.extend(by_group(audit, Bars { title, ..Bars::default() }, |group| {
                Bar::plain(colour, rate(group).unwrap_or(0.0), or_dash(rate(group), percent))
            }));
        }
    };
    chart("Among everyone".to_owned(), 0, |group| group.positive_rate);
    chart(format!("Among those who truly are “{positive}”"), 2, |group| {
        group.true_positive_rate
    });
    chart(format!("Among those who truly are “{negative}”"), 1, |group| {
        group.false_positive_rate
    });
    Some(Section { title: "Decisions by group", blocks })
}

fn class_rates(audit: &Audit) -> Option<Section> {
    let classes = Some(&audit.subject.labels).filter(|_| audit.subject.multiclass)?;
    let rate = |group: &GroupAudit, class: &String| {
        group.class_rates.as_ref().map_or(0.0, |rates| rates[class])
    };
    let text = "Each bar is the share of a group for which the model predicts that label. A label \
        that it never predicts is left out.";
    let mut blocks = vec![Block::text(text)];
    let is_used = |class: &&String| audit.groups.values().any(|group| rate(group, class) > 0.0);
    for (index, class) in classes.iter().filter(is_used).enumerate() {
        let chart = Bars { title: format!("Predicted to be “{class}”"), ..Bars::default() };
        blocks.extend(by_group(audit, chart, |group| {
            Bar::plain(index % COLOURS, rate(group, class), percent(rate(group, class)))
        }));
    }
    Some(Section { title: "Predictions by group", blocks })
}

/// Each code's share of the audited rows, and its colour.
struct Codes {
    shares: Vec<f64>,
    /// The commonest codes that occur, ascending. A code's colour is its place here.
    coloured: Vec<usize>,
}

impl Codes {
    fn new(audit: &Audit) -> Self {
        let share = |code: usize| {
            let parts = audit.groups.values().map(|group| group.code_shares[code] * group.weight);
            parts.sum::<f64>() / audit.groups.values().map(|group| group.weight).sum::<f64>()
        };
        let shares: Vec<f64> = (0..audit.code_names.len()).map(share).collect();
        let mut coloured: Vec<usize> = (0..shares.len()).filter(|&k| shares[k] > 0.0).collect();
        coloured.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
        coloured.truncate(COLOURS);
        coloured.sort_unstable();
        Self { shares, coloured }
    }

    fn by_group(&self, audit: &Audit) -> Section {
        let named = || self.coloured.iter().enumerate();
        let name = |code: usize| format!("code {}", audit.code_names[code]);
        let mut legend: Vec<Key> =
            named().map(|(colour, &code)| Key::new(colour, name(code))).collect();
        let has_others = self.shares.iter().filter(|&&share| share > 0.0).count() > COLOURS;
        legend.extend(has_others.then(|| Key::new(GREY, "other codes")));
        let stack = |group: &GroupAudit| {
            let part =
                |colour, name: &str, share| (colour, share, format!("{name}: {}", percent(share)));
            let mut parts: Vec<_> = named()
                .map(|(colour, &code)| part(colour, &name(code), group.code_shares[code]))
                .collect();
            let rest = 1.0 - parts.iter().map(|part| part.1).sum::<f64>();
            parts.extend(has_others.then(|| part(GREY, "other codes", rest.max(0.0))));
            Bar::stacked(parts)
        };
        let mut text = String::from(match audit.subject.own {
            Some(_) => {
                "The model sorts people into a few kinds, called prototypes. A person’s \
                code is the number of the one that suits them best."
            }
            None => "Each bar is a group, divided by the codes that its people were given.",
        });
        if audit.groups.len() > 1 {
            text += &format!(
                " The more alike these bars, the less the code says about the group. The two \
                 least alike would match if {} of one group changed code.",
                percent(audit.code_distance)
            );
        }
        let mut blocks = vec![Block::Text(text)];
        blocks.extend(by_group(audit, Bars { legend, ..Bars::default() }, stack));
        Section { title: "Codes by group", blocks }
    }

    fn portraits(&self, audit: &Audit) -> Option<Section> {
        let Own { model, portraits } = audit.subject.own.as_ref()?;
        let line = |(column, typical): (&String, &Typical)| match typical {
            Typical::Mean(mean) => [column.clone(), amount(*mean), String::new()],
            Typical::Commonest { level, share } => {
                [column.clone(), level.clone(), format!("{:.0}%", 100.0 * share)]
            }
        };
        let card = |(code, values): &(usize, Vec<Typical>)| {
            let mut subtitle = format!("{} of people", percent(self.shares[*code]));
            let score = model.parameters.scores[*code];
            let class =
                if model.settings.multiclass { model.decision().class(*code, score) } else { 1 };
            if let Some(label) = model.classes().get(class) {
                subtitle += &format!(" · scores {:.0}% for “{label}”", 100.0 * score);
            }
            Card {
                colour: self.coloured.iter().position(|other| other == code).unwrap_or(GREY),
                title: format!("Code {code}"),
                subtitle,
                lines: portraits.columns.iter().zip(values).map(line).collect(),
            }
        };
        let cards: Vec<Card> = portraits.codes.iter().map(card).collect();
        let (shown, all) = (cards.len(), self.shares.len());
        let mut text = "The typical person with each code, in the columns where the codes differ \
            most. A number is an average. A category is the commonest one, with its share."
            .to_owned();
        if model.settings.mode() == Mode::Soft && model.schema.target.is_some() {
            text += " This model scores a person by blending the scores of all prototypes.";
        }
        let mut blocks = vec![Block::Text(text), Block::Cards(cards)];
        blocks.extend((shown < all).then(|| {
            Block::note(format!(
                "The {shown} commonest of {all} codes. A code with fewer than {FEWEST_ROWS} people \
                 is never described."
            ))
        }));
        (shown > 0).then_some(Section { title: "Who the prototypes stand for", blocks })
    }
}

fn leakage(audit: &Audit) -> Option<Section> {
    let is_ours = audit.subject.own.is_some();
    let forms = [
        ("decision", "Decision", "the predicted label"),
        ("score", "Score", "the number behind it"),
        ("code", "Code", if is_ours { "the prototype that suits best" } else { "one category" }),
        ("released", "Released columns", "all of them together"),
        ("drawn", "Drawn code", "a prototype picked by chance"),
        ("memberships", "Memberships", "nearness to every prototype"),
        ("reconstruction", "Reconstruction", "the columns, rebuilt"),
    ];
    let row = |(form, label, note): (&str, &str, &str)| {
        let leakage = audit.leakage.get(form)?;
        let bar = |colour, auc: f64| Bar::plain(colour, 2.0 * auc - 1.0, format!("{auc:.2}"));
        let bars = vec![bar(0, leakage.linear), bar(3, leakage.nonlinear)];
        Some(BarRow { label: label.to_owned(), note: note.to_owned(), bars })
    };
    let chart = Bars {
        title: String::new(),
        legend: vec![Key::new(0, "simple program (linear)"), Key::new(3, "strong program (trees)")],
        rows: forms.into_iter().filter_map(row).collect(),
        ends: Some(["0.5: a coin", "1: certain"]),
    };
    let text = "Two programs were trained to guess a person’s group from each form in which the data \
        can be released, and tested on other people. A long bar proves that the form \
        gives the group away. A short bar shows only that these two programs failed.";
    let note = "The scale is the area under the ROC curve. With more than two groups it is that of \
        the group that is easiest to spot.";
    let blocks = vec![Block::text(text), Block::Bars(chart), Block::note(note)];
    (!audit.leakage.is_empty()).then_some(Section { title: "Can the group be guessed?", blocks })
}

fn importances(audit: &Audit) -> Option<Section> {
    let (all, largest) = (&audit.decision_importances, audit.decision_importances.first()?.1);
    let is_proxy = |column: &String| audit.group_proxies.contains(column);
    let shown =
        all.iter().enumerate().filter(|(at, own)| *at < model::MOST_BARS || is_proxy(&own.0));
    let row = |(_, (column, share)): (usize, &(String, f64))| BarRow {
        label: column.clone(),
        note: if is_proxy(column) { "mainly infers the group" } else { "" }.to_owned(),
        bars: vec![Bar::plain(
            usize::from(is_proxy(column)),
            share / largest.max(1e-9),
            percent(*share),
        )],
    };
    let chart = Bars { rows: shown.map(row).collect(), ..Bars::default() };
    let what = if audit.subject.labels.is_empty() { "code" } else { "decision" };
    let text = format!(
        "Each bar is the share of people whose {what} changes when they are given someone else’s \
         value in that one column."
    );
    let note = (chart.rows.len() < all.len()).then(|| {
        Block::note(format!("The {} largest of {} columns.", chart.rows.len(), count(all.len())))
    });
    let blocks = [Block::Text(text), Block::Bars(chart)].into_iter().chain(note).collect();
    Some(Section { title: "What the decisions rest on", blocks })
}

fn certificate(audit: &Audit) -> Option<Section> {
    let certificate = audit.certificate.as_ref()?;
    let blocks = vec![
        Block::Text(format!(
            "With {} confidence, no rule that sees only the code has a decision gap above {} \
             points{}. On these rows the most uneven rule possible has a gap of {} points, and the \
             rest allows for the rows being a sample.",
            confidence(certificate.confidence),
            points_at_most(certificate.bound),
            among(certificate.criterion),
            points(certificate.distance)
        )),
        Block::text(&certificate.covers),
        Block::Text(format!("It rests on an assumption. {}", certificate.assumes)),
    ];
    Some(Section { title: "The certificate", blocks })
}

fn figures(audit: &Audit) -> Section {
    let measures = [
        ("Accuracy", audit.accuracy, "The share of people decided correctly."),
        (
            "Majority accuracy",
            audit.majority_accuracy,
            "The same for always giving the commoner answer.",
        ),
        ("AUC", audit.auc, "How often a positive case outscores a negative one."),
        ("Decision gap", audit.decision_gap, "The highest group’s rate less the lowest’s."),
        (
            "Disparate impact",
            audit.disparate_impact,
            "The lowest rate over the highest; 1 is even.",
        ),
        ("Opportunity gap", audit.equal_opportunity_gap, "The gap in true positives."),
        (
            "Equalised-odds gap",
            audit.equalized_odds_gap,
            "The largest gap among people with one true outcome.",
        ),
        ("Score accuracy", audit.score_accuracy, "1 less the mean error of the scores."),
        ("Discrimination", audit.discrimination, "The largest gap in mean score."),
        ("Delta", audit.delta, "Score accuracy less discrimination."),
        ("Consistency", audit.consistency, "Whether like people get like scores; 1 is best."),
        (
            "Code distance",
            Some(audit.code_distance).filter(|distance| !distance.is_nan()),
            "The gap of the most uneven rule on the code.",
        ),
    ];
    let measures = measures.into_iter().filter_map(|(name, figure, meaning)| {
        Some(vec![name.to_owned(), format!("{:.4}", figure?), meaning.to_owned()])
    });
    let ratios = audit.ratios.iter().map(|(label, ratio)| {
        let meaning = "The lowest group’s rate of that prediction over the highest’s.";
        vec![format!("Ratio for “{label}”"), format!("{ratio:.4}"), meaning.to_owned()]
    });
    // Without a positive label, only the last of the five rates is there to show.
    let skipped = if audit.subject.multiclass { 4 } else { 0 };
    let of_group = |(name, group): (&String, &GroupAudit)| {
        let rates = [
            group.base_rate,
            group.positive_rate,
            group.true_positive_rate,
            group.false_positive_rate,
            group.accuracy,
        ];
        let rates = rates.map(|rate| or_dash(rate, percent));
        [name.clone(), count(group.rows)]
            .into_iter()
            .chain(rates.into_iter().skip(skipped))
            .collect()
    };
    let rate_names = [
        "Truly positive",
        "Predicted positive",
        "True positive rate",
        "False positive rate",
        "Accuracy",
    ];
    let blocks = vec![
        Block::Table {
            head: vec!["Measure", "Value", "Meaning"],
            rows: measures.chain(ratios).collect(),
            is_prose: true,
        },
        Block::Table {
            head: [&["Group", "Rows"], &rate_names[skipped..]].concat(),
            rows: audit.groups.iter().map(of_group).collect(),
            is_prose: false,
        },
    ];
    Section { title: "All figures", blocks }
}
