//! Column names, and finding the column that a user means.

use std::ops::Range;

use foldhash::HashMap;

use super::{fold_name, quoted, trim};

/// The name of a first column that has none, where pandas and R put their row labels.
pub(crate) const ROW_LABELS: &str = "row-label";

/// The name of a list's element, counted from 0.
pub(crate) fn element_name(list: &str, index: usize) -> String {
    format!("{list}[{index}]")
}

/// The name of a column in a table that has no header.
pub(crate) fn numbered(index: usize) -> String {
    format!("c{}", index + 1)
}

/// Where a column of this name belongs in a triplet, if the name is a customary one.
pub(crate) fn place_in_triplet(name: &str) -> Option<usize> {
    const NAMES: [&[&str]; 3] = [
        &["anchor", "head", "query", "reference", "i"],
        &["near", "nearer", "closer", "winner", "positive", "similar", "j"],
        &["far", "farther", "loser", "negative", "dissimilar", "odd", "k"],
    ];
    let name = fold_name(name);
    NAMES.iter().position(|names| names.contains(&name.strip_suffix(" id").unwrap_or(&name)))
}

/// Why a file's column is not among a table's.
#[derive(Clone, Debug)]
pub(crate) enum Unread {
    /// It holds nothing that could be a feature, or the reader was told that it is not used.
    Skipped(String),
    /// It holds numbers, and a fit that went on without them would not be the one that was meant.
    Faulty(String),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TableHeader {
    pub names: Vec<String>,
    exact: HashMap<String, usize>,
    folded: HashMap<String, Vec<usize>>,
    /// The last suffix given to each name that is repeated.
    pub last_suffixes: HashMap<String, usize>,
    /// Each list's name, and the columns of its elements.
    pub lists: Vec<(String, Range<usize>)>,
    pub unread: Vec<(String, Unread)>,
    /// The columns that the file itself calls its index.
    pub index: Vec<usize>,
}

impl TableHeader {
    /// Adds a name. A repeated one is made unique, and the notice about it is returned.
    pub fn push(&mut self, name: &str) -> Option<String> {
        // Names are printed in summaries, where control characters would act on the terminal.
        let (index, name) = (self.names.len(), trim(name).replace(char::is_control, " "));
        let name = if name.is_empty() { numbered(index) } else { name };
        let mut unique = name.clone();
        while self.exact.contains_key(&unique) {
            let suffix = self.last_suffixes.entry(name.clone()).or_insert(1);
            *suffix += 1;
            unique = format!("{name}.{suffix}");
        }
        self.exact.insert(unique.clone(), index);
        self.folded.entry(fold_name(&unique)).or_default().push(index);
        self.names.push(unique.clone());
        let ([old, new], number) = ([&name, &unique].map(|name| quoted(name)), index + 1);
        (unique != name)
            .then(|| format!("the name {old} is repeated; column {number} is called {new}"))
    }

    /// The columns that a name could mean: the one spelled just so, or else those that differ only
    /// in case and punctuation.
    pub fn matches(&self, name: &str) -> &[usize] {
        let folded = || self.folded.get(&fold_name(name)).map_or(&[][..], Vec::as_slice);
        self.exact.get(name).map_or_else(folded, std::slice::from_ref)
    }

    /// Whether a column holds the row labels that a data frame was saved with.
    pub fn is_row_labels(&self, column: usize) -> bool {
        let name = self.names[column].as_str();
        self.index.contains(&column)
            || matches!(name, ROW_LABELS | "Unnamed: 0" | "__null_dask_index__")
            || name.starts_with("__index_level_")
    }

    /// The columns of the elements, if the name is that of a list.
    pub fn list(&self, name: &str) -> Option<Range<usize>> {
        self.among(&self.lists, name).cloned()
    }

    /// The name that users know a column by: its list's, or else its own.
    pub fn shown_name(&self, column: usize) -> &str {
        let list = self.lists.iter().find(|(_, columns)| columns.contains(&column));
        list.map_or(&self.names[column], |(name, _)| name)
    }

    pub fn why_unread(&self, name: &str) -> Option<&Unread> {
        self.among(&self.unread, name)
    }

    /// As with [`matches`](Self::matches), an exact spelling comes first.
    fn among<'a, T>(&self, named: &'a [(String, T)], name: &str) -> Option<&'a T> {
        let is_alike =
            |own: &str| self.matches(name).is_empty() && fold_name(own) == fold_name(name);
        let exact = named.iter().find(|(own, _)| own == name && !self.exact.contains_key(name));
        exact.or_else(|| named.iter().find(|(own, _)| is_alike(own))).map(|(_, found)| found)
    }
}
