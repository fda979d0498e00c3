//! What a user can say about a file when guessing is not enough.

use encoding_rs::Encoding;
use foldhash::{HashMap, HashSet};

use super::{Column, Notation, fold_name, strings};
use crate::diagnostic::{Result, bail, message};

/// Declares builder methods that each set one field. The value may go through a function first, and
/// be wrapped, as in `Some`.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty => $($field:ident).+ $(, $via:ident)? $(= $wrap:path)?;)+) => {
        $($(#[$doc])* #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.$($field).+ = $($wrap)?($($via)?($name).into());
            self
        })+
    };
}
pub(crate) use setters;

/// How to read a table. By default everything is worked out from the file.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub(super) delimiter: Option<char>,
    encoding: Option<String>,
    pub(super) decimal: Option<char>,
    /// Once it is set, no quote is taken for a stray one.
    pub(super) quote: Option<Option<char>>,
    pub(super) escape: Option<char>,
    pub(super) skip_rows: usize,
    pub(super) skip_after_header: Option<usize>,
    pub(super) no_header: bool,
    pub(super) columns: Vec<String>,
    text_columns: HashSet<String>,
    literal: HashSet<String>,
    used_columns: Option<HashSet<String>>,
    unused_columns: Vec<String>,
    /// The lengths of lists in a table's other parts, for a part in which every list is missing.
    pub(super) list_lengths: HashMap<String, usize>,
    /// If the file holds answers, the columns that were named for them. It may then have no
    /// header, and all its columns are text columns.
    pub(crate) answers: Option<Vec<String>>,
    /// Tests shrink the pieces that are parsed in parallel, so that small files have several.
    pub(crate) chunk_bytes: Option<usize>,
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The ASCII character between cells. A space means any run of spaces and tabs.
        delimiter: char => delimiter = Some;
        /// The text encoding, by a label such as `windows-1252` or `shift_jis`. A byte-order mark
        /// overrules it. Default: UTF-8.
        encoding: impl Into<String> => encoding = Some;
        /// The decimal mark, `.` or `,`. The other one may group thousands.
        decimal: char => decimal = Some;
        /// The ASCII character around a cell that holds the delimiter, or `None` if quotes are
        /// ordinary text. Default: `"`.
        quote: Option<char> => quote = Some;
        /// The ASCII character, such as `\`, that makes the next one ordinary within a quoted cell.
        escape: char => escape = Some;
        /// Lines to skip at the top of a text file.
        skip_rows: usize => skip_rows;
        /// Rows to skip between a text file's header and its data, such as a survey's questions.
        skip_after_header: usize => skip_after_header = Some;
        /// Whether the first row is data. The columns are then named `c1`, `c2`, ….
        no_header: bool => no_header;
        /// Names for the columns of a file without a header, or new names for a Parquet file's.
        columns: impl IntoIterator<Item = impl Into<String>> => columns, strings;
        /// Columns whose exact spelling is kept, such as ids. Names that the file lacks are ignored.
        text_columns: impl IntoIterator<Item = impl Into<String>> => text_columns, folded;
        /// Columns of groups, labels or decisions in which every value is meant: a word among numbers
        /// is a value of its own, and a number far from the rest is no code for a missing one.
        literal: impl IntoIterator<Item = impl Into<String>> => literal, folded;
        /// The only columns that will be used. Other list columns are not read, which saves memory.
        used_columns: impl IntoIterator<Item = impl Into<String>> => used_columns, with_lists = Some;
        /// Columns that will not be used. List columns among them are not read.
        unused_columns: impl IntoIterator<Item = impl Into<String>> => unused_columns, strings;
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

/// A list is in use if one of its elements is.
fn with_lists(names: impl IntoIterator<Item = impl Into<String>>) -> HashSet<String> {
    let names = strings(names);
    let lists = names.iter().filter_map(|name| Some(name.rsplit_once('[')?.0));
    folded(names.iter().map(String::as_str).chain(lists))
}
