//! The report: one page with no script and no request.
//!
//! This code only builds plain text and numbers. All markup is in `page.html`, which escapes every
//! value, so nothing from a table can become markup.

mod charts;
mod curves;
mod filing;
mod lfr;
mod metric;
mod model;
pub(super) mod numbers;
mod release;
mod retrieval;
mod verdict;

use askama::Template;

use crate::diagnostic::Notices;
use charts::{Bars, Plot};

#[derive(Template)]
#[template(path = "page.html", config = "src/audit/report/askama.toml")]
struct Page<'a> {
    title: &'static str,
    subtitle: String,
    verdict: PageVerdict,
    tiles: Vec<KeyFigure>,
    sections: Vec<Section>,
    notices: &'a Notices,
}

struct PageVerdict {
    /// Whether the reader needs no caution.
    is_clear: bool,
    headline: String,
    paragraphs: Vec<String>,
}

/// One headline figure.
struct KeyFigure {
    label: &'static str,
    value: String,
    note: String,
}

struct Section {
    title: &'static str,
    blocks: Vec<Content>,
    /// Whether only its title shows until the reader opens it.
    is_folded: bool,
}

enum Content {
    Text(String),
    Note(String),
    Bars(Bars),
    Plot(Plot),
    Cards(Vec<Card>),
    /// The first cell of a row names it. `is_prose` aligns the last column as text.
    Table {
        head: Vec<&'static str>,
        rows: Vec<Vec<String>>,
        is_prose: bool,
    },
    /// A table that fits a telephone. Each cell has a value, and a remark under it.
    Figures {
        caption: String,
        head: Vec<&'static str>,
        rows: Vec<Vec<[String; 2]>>,
    },
    /// Names and their values.
    Facts(Vec<(&'static str, String)>),
}

struct Card {
    colour: usize,
    title: String,
    subtitle: String,
    /// A name, a value and a remark.
    lines: Vec<[String; 3]>,
}

impl Section {
    /// A section that opens with a paragraph.
    fn new(title: &'static str, text: impl Into<String>) -> Self {
        Self { title, blocks: vec![Content::Text(text.into())], is_folded: false }
    }

    fn folded(self) -> Self {
        Self { is_folded: true, ..self }
    }

    fn with(mut self, block: Content) -> Self {
        self.blocks.push(block);
        self
    }

    fn note(self, note: impl Into<String>) -> Self {
        self.with(Content::Note(note.into()))
    }

    fn note_if(self, is_needed: bool, note: String) -> Self {
        if is_needed { self.note(note) } else { self }
    }
}

impl Page<'_> {
    fn html(&self) -> String {
        self.render().expect("writing text and numbers to a string cannot fail")
    }
}
