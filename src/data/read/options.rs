//! What a user can say about a file when guessing is not enough.

use crate::data::column::Column;
use crate::data::number::Notation;
use crate::data::spelling::{fold_name, quoted};
use crate::data::strings;
use crate::diagnostic::{Error, Result};

/// How to read a table. By default everything is worked out from the file.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub(super) delimiter: Option<char>,
    encoding: Option<String>,
    decimal: Option<char>,
    pub(super) skip_rows: usize,
    pub(super) no_header: bool,
    pub(super) columns: Vec<String>,
    /// Folded.
    text_columns: Vec<String>,
    /// Whether every column is a text column.
    pub(in crate::data) all_text: bool,
    /// Tests shrink the pieces that are parsed in parallel, so that small files have several.
    pub(in crate::data) chunk_bytes: Option<usize>,
}

impl ReadOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The ASCII character between cells. A space means any run of spaces and tabs.
    pub fn delimiter(self, delimiter: char) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// The text encoding, by a label such as `utf-8`, `windows-1250` or `shift_jis`.
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// The decimal mark, `.` or `,`. The other one may group thousands.
    pub fn decimal(self, mark: char) -> Self {
        Self { decimal: Some(mark), ..self }
    }

    /// Lines to skip at the top of a text file.
    pub fn skip_rows(self, skip_rows: usize) -> Self {
        Self { skip_rows, ..self }
    }

    /// Whether the first row is data. The columns are then named `c1`, `c2`, ….
    pub fn no_header(self, no_header: bool) -> Self {
        Self { no_header, ..self }
    }

    /// Names for the columns of a file without a header, or new names for a Parquet file's.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: strings(names), ..self }
    }

    /// Columns whose exact spelling is kept, such as ids. Names that the file lacks are ignored.
    pub fn text_columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { text_columns: strings(names).iter().map(|name| fold_name(name)).collect(), ..self }
    }

    pub(super) fn validate(&self) -> Result<()> {
        let unusable = |c: &char| !c.is_ascii() || matches!(c, '"' | '\n' | '\r');
        if let Some(delimiter) = self.delimiter.filter(unusable) {
            return Err(Error::usage(format!(
                "--delimiter must be an ASCII character other than a quote or a line end, \
                 not {delimiter:?}"
            )));
        }
        if let Some(mark) = self.decimal.filter(|mark| !matches!(mark, '.' | ',')) {
            return Err(Error::usage(format!("--decimal must be `.` or `,`, not {mark:?}")));
        }
        self.text_encoding().map(|_| ())
    }

    pub(super) fn text_encoding(&self) -> Result<Option<&'static encoding_rs::Encoding>> {
        let Some(label) = &self.encoding else { return Ok(None) };
        // Python's spellings, such as `latin-1` and `utf-8-sig`, are not among the web's labels.
        let bare = label.to_ascii_lowercase().replace("-sig", "").replace(['-', '_'], "");
        let known = |label: &str| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        let found = known(label).or_else(|| known(&bare.replace("utf16", "utf-16")));
        found.map(Some).ok_or_else(|| {
            Error::usage(format!(
                "--encoding {} is not known; examples are utf-8, utf-16le, windows-1252, shift_jis",
                quoted(label)
            ))
        })
    }

    pub(super) fn notation(&self) -> Option<Notation> {
        self.decimal.map(|mark| if mark == ',' { Notation::Comma } else { Notation::Point })
    }

    /// An empty column that reads the cells under this name as the options ask.
    pub(super) fn column(&self, name: &str, notation: Notation) -> Column {
        Column::new(notation, self.all_text || self.text_columns.contains(&fold_name(name)))
    }

    /// The names that `--columns` gave, if it gave any, for a file this wide.
    pub(super) fn given_names(&self, width: usize) -> Result<Option<Vec<String>>> {
        match self.columns.len() {
            0 => Ok(None),
            given if given == width => Ok(Some(self.columns.clone())),
            given => Err(Error::data(format!(
                "--columns gives {given} names, but there are {width} columns"
            ))),
        }
    }
}
