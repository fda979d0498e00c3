//! What a user can say about a file when guessing is not enough.

use encoding_rs::Encoding;
use foldhash::{HashMap, HashSet};

use super::{Column, Notation, fold_name, strings};
use crate::diagnostic::{Result, bail, message};
use crate::options::options;

options! {
    /// How to read a table. By default everything is worked out from the file.
    #[command(next_help_heading = "Reading")]
    pub struct ReadOptions {
        /// The ASCII character between cells, or `tab`. `space` means any run of spaces and tabs.
        /// Default: detected.
        #[arg(long, value_name = "CHAR", value_parser = crate::options::units::delimiter)]
        delimiter: Option<char>,
        /// The encoding of text that has no byte-order mark, such as windows-1252. Default: utf-8.
        #[arg(long, value_name = "NAME")]
        encoding: Option<String>,
        /// The decimal mark, `.` or `,`. The other one may group thousands. Default: detected.
        #[arg(long, value_name = "CHAR")]
        decimal: Option<char>,
        /// The ASCII character, such as `\`, that makes the next one ordinary within a quoted cell.
        #[arg(long, value_name = "CHAR")]
        escape: Option<char>,
        /// Lines to skip before the header.
        #[arg(long, value_name = "N", default_value_t = 0)]
        skip_rows: usize,
        /// Rows to skip between the header and the data, such as a survey's questions.
        #[arg(long, value_name = "N")]
        skip_after_header: Option<usize>,
        /// The file has no header, and its columns are c1, c2, ….
        #[arg(long)]
        no_header: bool,
        /// Names for the columns of a file without a header, or new names for a Parquet file's.
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        columns: Vec<String>,
        /// Columns that will not be used. List columns among them are not read.
        #[arg(skip)]
        unused_columns: Vec<String>,
    }
    internal {
        /// Once it is set, no quote is taken for a stray one.
        quote: Option<Option<char>>,
        text_columns: HashSet<String>,
        literal: HashSet<String>,
        used_columns: Option<HashSet<String>>,
        /// The lengths of lists in a table's other parts, for a part in which every list is missing.
        list_lengths: HashMap<String, usize>,
        /// If the file holds answers, the columns that were named for them. It may then have no
        /// header, and all its columns are text columns.
        answers: Option<Vec<String>>,
        /// Whether those answers are judgements of relevance, whose header is told otherwise.
        are_judgements: bool,
        /// Tests shrink the pieces that are parsed in parallel, so that small files have several.
        chunk_bytes: Option<usize>,
    }
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The ASCII character around a cell that holds the delimiter, or `None` if quotes are ordinary
    /// text. Default: `"`.
    #[must_use]
    pub fn quote(self, quote: Option<char>) -> Self {
        Self { quote: Some(quote), ..self }
    }

    /// Columns whose exact spelling is kept, such as ids. Names that the file lacks are ignored.
    #[must_use]
    pub fn text_columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { text_columns: folded(names), ..self }
    }

    /// Columns of groups, labels or decisions in which every value is meant: a word among numbers is a
    /// value of its own, and a number far from the rest is no code for a missing one.
    #[must_use]
    pub fn literal(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { literal: folded(names), ..self }
    }

    /// The only columns that will be used. Other list columns are not read, which saves memory.
    #[must_use]
    pub fn used_columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        // A list is in use if one of its elements is.
        let names = strings(names);
        let lists = names.iter().filter_map(|name| Some(name.rsplit_once('[')?.0));
        Self { used_columns: Some(folded(names.iter().map(String::as_str).chain(lists))), ..self }
    }

    /// Checks the options, and returns the encoding that they name.
    pub(super) fn checked_encoding(&self) -> Result<Option<&'static Encoding>> {
        if let Some(c) = self.delimiter.filter(|&c| !c.is_ascii() || "\"\n\r".contains(c)) {
            bail!(Usage, [delimiter] " must be an ASCII character other than a quote or a line "
                "end, not {c:?}");
        }
        let is_free = |c: char| c.is_ascii_punctuation() && Some(c) != self.delimiter;
        for (setting, mark) in
            [(message!([quote]), self.quote.flatten()), (message!([escape]), self.escape)]
        {
            if let Some(c) = mark.filter(|&c| !is_free(c) || ",;|".contains(c)) {
                bail!(Usage, setting " must be an ASCII punctuation mark that is no delimiter, not {c:?}");
            }
        }
        if self.escape.is_some() && self.quote == Some(None) {
            bail!(Usage, [escape] " works within quotes, so it cannot go with " [quote = "none"]);
        } else if self.no_header && self.skip_after_header.is_some() {
            bail!(Usage, [skip_after_header] " cannot go with " [no_header] "; use " [skip_rows]);
        }
        if let Some(mark) = self.decimal.filter(|mark| !matches!(mark, '.' | ',')) {
            bail!(Usage, [decimal] " must be `.` or `,`, not {mark:?}");
        }
        let Some(label) = &self.encoding else { return Ok(None) };
        // Python's spellings, such as `latin-1` and `utf-8-sig`, are not among the web's labels.
        let bare = label.to_ascii_lowercase().replace("-sig", "").replace(['-', '_'], "");
        let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
        match known(label).or_else(|| known(&bare.replace("utf16", "utf-16"))) {
            None => bail!(Usage, [encoding = label] " is not known; examples are utf-8, "
                "utf-16le, windows-1252, shift_jis"),
            found => Ok(found),
        }
    }

    /// An empty column that reads the cells under this name as the options ask, or else as guessed.
    pub(super) fn column(&self, name: &str, guessed: Notation) -> Column {
        let is_text = self.answers.is_some() || self.text_columns.contains(&fold_name(name));
        let of_mark = |mark| if mark == ',' { Notation::Comma } else { Notation::Point };
        let mut column = Column::new(self.decimal.map_or(guessed, of_mark), is_text);
        column.is_literal = self.literal.contains(&fold_name(name));
        column
    }

    /// `all` are the file's columns. A name that is exactly one's means no other.
    pub(super) fn uses(&self, name: &str, all: &[String]) -> bool {
        let means_it =
            |own: &String| own == name || (fold_name(own) == fold_name(name) && !all.contains(own));
        !self.unused_columns.iter().any(means_it)
            && self.used_columns.as_ref().is_none_or(|used| used.contains(&fold_name(name)))
    }

    /// The names that were given for a file's columns, or else its `own`.
    pub(super) fn names(&self, own: impl ExactSizeIterator<Item = String>) -> Result<Vec<String>> {
        match (self.columns.len(), own.len()) {
            (0, _) => Ok(own.collect()),
            (given, width) if given == width => Ok(self.columns.clone()),
            (given, width) => bail!(Data, [columns] " gives {given} names, but there are "
                "{width} columns"),
        }
    }
}

fn folded(names: impl IntoIterator<Item = impl Into<String>>) -> HashSet<String> {
    names.into_iter().map(|name| fold_name(&name.into())).collect()
}
