//! The report on a released table.

use super::charts::{Bar, BarRow, Bars};
use super::numbers::{count, percent, points, points_at_most};
use super::verdict::release_headline;
use super::{Content, KeyFigure, Page, PageVerdict, Section};
use crate::problem::variant::Fairness;
use crate::release::ReleaseSummary;

/// The charts show so many columns, and so many sizes of cluster one by one.
const MOST_COLUMNS: usize = 60;
const MOST_SIZES: usize = 8;

impl ReleaseSummary {
    /// The summary as one self-contained web page. It has no script and makes no request.
    pub fn html(&self) -> String {
        let sizes = self.cluster_sizes;
        let tile = |label, value, note| KeyFigure { label, value, note };
        let page = Page {
            title: "Released table",
            subtitle: format!(
                "{} rows · groups by {}",
                count(self.rows),
                self.sensitive.join(" and ")
            ),
            verdict: self.verdict(),
            tiles: vec![
                tile(
                    "Gap",
                    format!("≤ {} points", points_at_most(self.gap)),
                    format!("the limit was {}", points(self.max_gap)),
                ),
                tile(
                    "Distinct rows",
                    count(self.clusters),
                    format!("each shared by {} people or more", count(sizes.smallest)),
                ),
                tile("Retained", percent(self.mean_retained()), "of a column, on average".into()),
            ],
            sections: vec![self.columns(), self.sizes(), self.groups()],
            notices: &self.notices,
        };
        page.html()
    }

    fn verdict(&self) -> PageVerdict {
        let mut paragraphs = vec![
            "Each row was replaced by the centre of a small cluster that holds every group in proportion. \
             The gap was counted on the released rows, and whoever holds the groups can count it again."
                .to_owned(),
        ];
        if !self.copied.is_empty() {
            let names = self.copied.join("”, “");
            paragraphs.push(format!(
                "These columns were copied as they are, and are outside the guarantee: “{names}”."
            ));
        }
        if self.fairness != Fairness::Parity {
            let text = "The clusters were formed within the labels, so the released columns also tell of \
                the label. A model looks more accurate on them than it will be on new people.";
            paragraphs.push(text.to_owned());
        }
        if self.fairness == Fairness::Opportunity {
            paragraphs.push(
                "The rows with the other label are not balanced, and can show the group."
                    .to_owned(),
            );
        }
        let limits = "The order of the rows is outside the guarantee too. A release is not anonymisation, \
            and it says nothing of people who are not in this table.";
        paragraphs.push(limits.to_owned());
        PageVerdict {
            is_clear: self.notices.warnings().is_empty(),
            headline: release_headline(self.gap, self.fairness),
            paragraphs,
        }
    }

    fn columns(&self) -> Section {
        let text = "100% is the column as it was, and 0% is no better than giving everyone its mean or \
            its commonest category. A column that goes with the group must lose some.";
        let rows = self
            .retained
            .iter()
            .take(MOST_COLUMNS)
            .map(|(name, share)| row(name.clone(), *share, percent(*share)));
        let note = format!("The first {MOST_COLUMNS} of {} columns.", count(self.retained.len()));
        Section::new("How much of each column is left", text)
            .with(Content::Bars(Bars { rows: rows.collect(), ..Bars::default() }))
            .note_if(self.retained.len() > MOST_COLUMNS, note)
    }

    fn sizes(&self) -> Section {
        let sizes =
            Vec::from_iter(self.histogram.iter().map(|(&size, &clusters)| (size, clusters)));
        // Many sizes are shown in ranges that double.
        let range = |size: usize| {
            if sizes.len() > MOST_SIZES { (size / 5).max(1).ilog2() as usize } else { size }
        };
        let rows = sizes.chunk_by(|a, b| range(a.0) == range(b.0)).map(|run| {
            let ([low, high], clusters) =
                ([run[0].0, run[run.len() - 1].0].map(count), run.iter().map(|own| own.1).sum());
            let label =
                if low == high { format!("{low} rows") } else { format!("{low} to {high} rows") };
            row(label, clusters as f64 / self.clusters as f64, count(clusters))
        });
        let text = "Each bar counts the clusters of some size. Every cluster needs its share of the smallest \
            group, so a small group makes them large and the table coarse.";
        Section::new("The clusters’ sizes", text)
            .with(Content::Bars(Bars { rows: rows.collect(), ..Bars::default() }))
    }

    fn groups(&self) -> Section {
        let rows = self.groups.iter().map(|(name, &rows)| vec![name.clone(), count(rows)]);
        let note = format!(
            "Rows that lack a group, and so are outside the guarantee: {}.",
            count(self.ungrouped_rows)
        );
        Section::new("The groups", "The gap is the largest between any two of these.")
            .with(Content::Table {
                head: vec!["Group", "Rows"],
                rows: rows.collect(),
                is_prose: false,
            })
            .note_if(self.ungrouped_rows > 0, note)
    }
}

fn row(label: String, share: f64, value: String) -> BarRow {
    BarRow { label, note: String::new(), bars: vec![Bar::plain(0, share, value)] }
}
