//! The report on a fair representation or on any model's outputs: what was measured on the rows.

use std::cmp::Reverse;

use super::charts::{Bar, BarRow, Bars, COLOURS, GREY};
use super::numbers::{amount, confidence, count, or_dash, percent, points, points_at_most};
use super::{Card, Content, Page, Section, curves, filing, model, verdict};
use crate::audit::certificate::among;
use crate::audit::lfr::portraits::{FEWEST_ROWS, OwnModel, Typical};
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
            let how = if self.each { ", one at a time" } else { "" };
            subtitle += &format!(" · groups by {}{how}", subject.sensitive.join(" and "));
        }
        if let Some(target) = &subject.target {
            subtitle += &format!(" · predicts {target}");
        }
        if let Some(threshold) = self.threshold {
            let what = if model.is_some() { "probability" } else { "score" };
            subtitle += &format!(" from a {what} of {threshold}");
        }
        if let Some(settings) = model.map(|model| &model.settings) {
            if settings.fairness != Fairness::Parity {
                subtitle += &format!(" · fitted for equal {}", settings.fairness);
            }
            subtitle += &match (settings.is_constrained(), settings.prototypes) {
                (true, count) => format!(" · {count} {}s", subject.code_word()),
                (false, count) => format!(" · {} model, {count} prototypes", settings.mode()),
            };
        } else {
            subtitle += " · measured from a model’s outputs";
        }
        let codes = (!self.code_names.is_empty()).then(|| CodeShares::new(self));
        // The cost of a code rises as it is brought within its gap.
        let weighted = model.filter(|model| !model.settings.is_constrained());
        let blocks = vec![measures(self), groups(self)];
        let sections = [
            model.and_then(|model| model.history.frontier.as_ref()).map(model::frontier),
            rates(self).or_else(|| class_rates(self)),
            curves::acceptance(self),
            curves::calibration(self),
            codes.as_ref().map(|codes| codes.by_group(self)),
            leakage(self, true),
            codes.and_then(|codes| codes.portraits(self)),
            importances(self),
            model.filter(|model| model.parameters.guide.is_none()).map(model::weights),
            weighted.and_then(|model| model::loss_curve(&model.history.loss_curve)),
            certificate(self),
            Some(Section { title: "All figures", blocks, is_folded: false }),
            leakage(self, false),
            Some(filing::record(self)),
        ];
        let page = Page {
            title: "Fairness audit",
            subtitle,
            verdict: verdict::verdict(self),
            tiles: verdict::tiles(self),
            sections: filing::ratios(self)
                .into_iter()
                .chain(sections.into_iter().flatten())
                .collect(),
            notices: &self.notices,
        };
        page.html()
    }
}

/// One of a group's rates, if it has that.
type Rate<'a> = &'a dyn Fn(&GroupAudit) -> Option<f64>;

impl Section {
    /// Adds a chart with a row for each of the largest groups, and a note if some are left out.
    fn by_group(self, audit: &Audit, mut chart: Bars, bar: impl Fn(&GroupAudit) -> Bar) -> Self {
        let mut groups = audit.compared_groups();
        groups.iter_mut().for_each(|own| own.sort_by_key(|(_, group)| Reverse(group.rows)));
        let (most, all) =
            (MOST_GROUPS.div_ceil(groups.len()).max(8), groups.iter().flatten().count());
        for (name, group) in groups.iter().flat_map(|own| own.iter().take(most)) {
            let note = format!("{} rows", count(group.rows));
            chart.rows.push(BarRow { label: name.clone(), note, bars: vec![bar(group)] });
        }
        let shown = chart.rows.len();
        let note = format!("The {shown} largest of {all} groups.");
        self.with(Content::Bars(chart)).note_if(shown < all, note)
    }

    /// Adds a chart of a rate by group, if any group has it.
    fn rate_chart(self, audit: &Audit, title: String, colour: usize, rate: Rate<'_>) -> Self {
        if audit.compared_groups().concat().iter().all(|(_, group)| rate(group).is_none()) {
            return self;
        }
        self.by_group(audit, Bars { title, ..Bars::default() }, |group| {
            Bar::plain(colour, rate(group).unwrap_or(0.0), or_dash(rate(group), percent))
        })
    }
}

fn rates(audit: &Audit) -> Option<Section> {
    let [negative, positive] = audit.subject.two_labels()?;
    let text = format!(
        "Each bar is the share of a group for which the model predicts “{positive}”. Equal shares \
         overall need not mean equal mistakes: where the groups’ true outcomes differ, both \
         cannot be had at once."
    );
    let among = |label| format!("Among those who truly are “{label}”");
    let mut section = Section::new("Decisions by group", text);
    section = section.rate_chart(audit, "Among everyone".into(), 0, &|group| group.positive_rate);
    section = section.rate_chart(audit, among(positive), 2, &|group| group.true_positive_rate);
    Some(section.rate_chart(audit, among(negative), 1, &|group| group.false_positive_rate))
}

fn class_rates(audit: &Audit) -> Option<Section> {
    let classes = Some(&audit.subject.labels).filter(|_| audit.subject.multiclass)?;
    let rate = |group: &GroupAudit, class: &String| Some(group.class_rates.as_ref()?[class]);
    let text = "Each bar is the share of a group for which the model predicts that label. A label \
        that it never predicts is left out.";
    let mut section = Section::new("Predictions by group", text);
    let is_used =
        |class: &&String| audit.groups.values().any(|group| rate(group, class) > Some(0.0));
    for (index, class) in classes.iter().filter(is_used).enumerate() {
        let title = format!("Predicted to be “{class}”");
        section = section.rate_chart(audit, title, index % COLOURS, &|group| rate(group, class));
    }
    Some(section)
}

/// Each code's share of the audited rows, and its colour.
struct CodeShares {
    shares: Vec<f64>,
    /// The commonest codes that occur, ascending. A code's colour is its place here.
    coloured: Vec<usize>,
}

impl CodeShares {
    fn new(audit: &Audit) -> Self {
        let shares: Vec<f64> = audit.subject.tally.overall().code_shares().collect();
        let mut coloured: Vec<usize> = (0..shares.len()).filter(|&k| shares[k] > 0.0).collect();
        coloured.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
        coloured.truncate(COLOURS);
        coloured.sort_unstable();
        Self { shares, coloured }
    }

    fn by_group(&self, audit: &Audit) -> Section {
        let named = || self.coloured.iter().enumerate();
        let word = audit.subject.code_word();
        let name = |code: usize| format!("{word} {}", audit.code_names[code]);
        let others = format!("other {word}s");
        let mut legend: Vec<_> = named().map(|(colour, &code)| (colour, name(code))).collect();
        let has_others = self.shares.iter().filter(|&&share| share > 0.0).count() > COLOURS;
        legend.extend(has_others.then(|| (GREY, others.clone())));
        let stack = |group: &GroupAudit| {
            let part =
                |colour, name: &str, share| (colour, share, format!("{name}: {}", percent(share)));
            let mut parts: Vec<_> = named()
                .map(|(colour, &code)| part(colour, &name(code), group.code_shares[code]))
                .collect();
            let rest = 1.0 - parts.iter().map(|part| part.1).sum::<f64>();
            parts.extend(has_others.then(|| part(GREY, &others, rest.max(0.0))));
            Bar::stacked(parts)
        };
        let mut text = String::from(match audit.subject.own {
            Some(_) if word == "grade" => {
                "The model gives each person a grade, and a higher grade stands for a higher score. \
                Any decision follows from the grade alone."
            }
            Some(_) => {
                "The model sorts people into a few kinds, called prototypes. A person’s \
                code is the number of the one that suits them best."
            }
            None => "Each bar is a group, divided by the codes that its people were given.",
        });
        if audit.groups.len() > 1 {
            text += &format!(
                " The more alike these bars, the less the {word} says about the group. The two \
                 least alike would match if {} of one group changed {word}.",
                percent(audit.code_distance)
            );
        }
        let chart = Bars { legend, ..Bars::default() };
        Section::new(if word == "grade" { "Grades by group" } else { "Codes by group" }, text)
            .by_group(audit, chart, stack)
    }

    fn portraits(&self, audit: &Audit) -> Option<Section> {
        let OwnModel { model, columns, portraits } = audit.subject.own.as_ref()?;
        let (word, is_graded) = (audit.subject.code_word(), model.has_grades());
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
                title: format!("{} {code}", if is_graded { "Grade" } else { "Code" }),
                subtitle,
                lines: columns.iter().zip(values).map(line).collect(),
            }
        };
        let cards: Vec<Card> = portraits.iter().map(card).collect();
        let (shown, all) = (cards.len(), self.shares.len());
        let mut text = format!(
            "The typical person with each {word}, in the columns where the {word}s differ most. A \
             number is an average. A category is the commonest one, with its share."
        );
        if model.settings.mode() == Mode::Soft && model.schema.target.is_some() {
            text += " This model scores a person by blending the scores of all prototypes.";
        }
        let note = format!(
            "The {shown} commonest of {all} {word}s. A {word} with fewer than {FEWEST_ROWS} people is \
             never described."
        );
        let title = if is_graded { "Who gets each grade" } else { "Who the prototypes stand for" };
        let section = Section::new(title, text).with(Content::Cards(cards));
        (shown > 0).then(|| section.note_if(shown < all, note))
    }
}

/// The forms that are released, or those that a model only could give.
fn leakage(audit: &Audit, are_released: bool) -> Option<Section> {
    let code = match (audit.subject.code_word(), &audit.subject.own) {
        ("grade", _) => ("code", "Grade", "one for each person"),
        (_, Some(_)) => ("code", "Code", "the prototype that suits best"),
        (_, None) => ("code", "Code", "one category"),
    };
    let is_released = |form: &str| {
        audit.subject.releases_memberships()
            || !["drawn", "memberships", "reconstruction"].contains(&form)
    };
    let forms = [
        ("decision", "Decision", "the predicted label"),
        ("score", "Score", "the number behind it"),
        code,
        ("released", "Released columns", "all of them together"),
        ("drawn", "Drawn code", "a prototype picked by chance"),
        ("memberships", "Memberships", "nearness to every prototype"),
        ("reconstruction", "Reconstruction", "the columns, rebuilt"),
    ];
    let row = |(form, label, note): (&str, &str, &str)| {
        let leakage = audit.leakage.get(form).filter(|_| is_released(form) == are_released)?;
        let bar = |colour, auc: f64| Bar::plain(colour, 2.0 * auc - 1.0, format!("{auc:.2}"));
        let bars = vec![bar(0, leakage.linear), bar(3, leakage.nonlinear)];
        Some(BarRow { label: label.to_owned(), note: note.to_owned(), bars })
    };
    let chart = Bars {
        title: String::new(),
        legend: vec![(0, "simple program (linear)".into()), (3, "strong program (trees)".into())],
        rows: forms.into_iter().filter_map(row).collect(),
        ends: Some(["0.5: a coin", "1: certain"]),
    };
    let text = "Two programs were trained to guess a person’s group from each form in which the data \
        can be released, and tested on other people. A long bar proves that the form \
        gives the group away. A short bar shows only that these two programs failed.";
    let note = "The scale is the area under the ROC curve. With more than two groups it is that of \
        the group that is easiest to spot.";
    let unreleased = "The model releases these only if it is asked to, and the certificate does not cover \
        them. A long bar shows that a program could guess a person’s group from that form.";
    let section = match are_released {
        true => Section::new("Can the group be guessed?", text),
        false => Section::new("Forms that were not released", unreleased).folded(),
    };
    (!chart.rows.is_empty()).then(|| section.with(Content::Bars(chart)).note(note))
}

fn importances(audit: &Audit) -> Option<Section> {
    let (all, largest) = (&audit.decision_importances, audit.decision_importances.first()?.1);
    let is_proxy = |column: &String| audit.group_proxies.contains(column);
    let shown =
        all.iter().enumerate().filter(|(at, own)| *at < model::MOST_BARS || is_proxy(&own.0));
    let row = |(_, (column, share)): (usize, &(String, f64))| {
        let (colour, note) =
            if is_proxy(column) { (1, "mainly infers the group") } else { (0, "") };
        let bar = Bar::plain(colour, share / largest.max(1e-9), percent(*share));
        BarRow { label: column.clone(), note: note.to_owned(), bars: vec![bar] }
    };
    let chart = Bars { rows: shown.map(row).collect(), ..Bars::default() };
    let what = if audit.subject.labels.is_empty() { audit.subject.code_word() } else { "decision" };
    let text = format!(
        "Each bar is the share of people whose {what} changes when they are given someone else’s \
         value in that one column."
    );
    let shown = chart.rows.len();
    let note = format!("The {shown} largest of {} columns.", count(all.len()));
    let section = Section::new("What the decisions rest on", text).with(Content::Bars(chart));
    Some(section.note_if(shown < all.len(), note))
}

fn certificate(audit: &Audit) -> Option<Section> {
    let certificate = audit.certificate.as_ref()?;
    let word = audit.subject.code_word();
    let text = format!(
        "With {} confidence, no rule that sees only the {word} has a decision gap above {} \
         points{}. On these rows the most uneven rule possible has a gap of {} points, and the \
         rest allows for the rows being a sample.",
        confidence(certificate.confidence),
        points_at_most(certificate.bound),
        among(certificate.criterion),
        points(certificate.distance)
    );
    let assumes = format!("It rests on an assumption. {}", certificate.assumes);
    let section = Section::new("The certificate", text);
    let covers = match (word, audit.each) {
        ("grade", each) => format!(
            "It covers every decision made from the grade alone, between the audited groups{}. It does \
             not cover a decision that also uses other columns.",
            if each { " of one attribute at a time" } else { "" }
        ),
        _ => certificate.covers.clone(),
    };
    Some(section.with(Content::Text(covers)).with(Content::Text(assumes)))
}

fn measures(audit: &Audit) -> Content {
    let (majority, impact) = (audit.majority_accuracy, audit.disparate_impact);
    let odds_gap = audit.equalized_odds_gap;
    let distance = Some(audit.code_distance).filter(|distance| !distance.is_nan());
    let uneven = &*format!("The gap of the most uneven rule on the {}.", audit.subject.code_word());
    let measures = [
        ("Accuracy", audit.accuracy, "The share of people decided correctly."),
        ("Majority accuracy", majority, "The same for always giving the commoner answer."),
        ("AUC", audit.auc, "How often a positive case outscores a negative one."),
        ("Decision gap", audit.decision_gap, "The highest group’s rate less the lowest’s."),
        ("Disparate impact", impact, "The lowest rate over the highest; 1 is even."),
        ("Opportunity gap", audit.equal_opportunity_gap, "The gap in true positives."),
        ("Equalised-odds gap", odds_gap, "The largest gap among people with one true outcome."),
        ("Score accuracy", audit.score_accuracy, "1 less the mean error of the scores."),
        ("Discrimination", audit.discrimination, "The largest gap in mean score."),
        ("Delta", audit.delta, "Score accuracy less discrimination."),
        ("Consistency", audit.consistency, "Whether like people get like scores; 1 is best."),
        ("Code distance", distance, uneven),
        ("Released distance", audit.released_distance, "The same for the released columns."),
    ];
    let measures = measures.into_iter().filter_map(|(name, figure, meaning)| {
        Some(vec![name.to_owned(), format!("{:.4}", figure?), meaning.to_owned()])
    });
    let ratios = audit.ratios.iter().map(|(label, ratio)| {
        let meaning = "The lowest group’s rate of that prediction over the highest’s.";
        vec![format!("Ratio for “{label}”"), format!("{ratio:.4}"), meaning.to_owned()]
    });
    let rows = measures.chain(ratios).collect();
    Content::Table { head: vec!["Measure", "Value", "Meaning"], rows, is_prose: true }
}

fn groups(audit: &Audit) -> Content {
    let mut head = vec!["Group", "Rows"];
    let groups = audit.compared_groups().concat();
    let start = |(name, group): &(String, &GroupAudit)| vec![name.clone(), count(group.rows)];
    let mut rows: Vec<_> = groups.iter().map(start).collect();
    let mut add_column = |name, rate: fn(&GroupAudit) -> Option<f64>| {
        head.push(name);
        for (row, (_, group)) in rows.iter_mut().zip(&groups) {
            row.push(or_dash(rate(group), percent));
        }
    };
    if audit.subject.two_labels().is_some() {
        add_column("Truly positive", |group| group.base_rate);
        add_column("Predicted positive", |group| group.positive_rate);
        add_column("True positive rate", |group| group.true_positive_rate);
        add_column("False positive rate", |group| group.false_positive_rate);
    }
    if audit.accuracy.is_some() {
        add_column("Accuracy", |group| group.accuracy);
    }
    Content::Table { head, rows, is_prose: false }
}
