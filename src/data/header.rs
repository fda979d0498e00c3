//! Column names, and finding the column that a user means.

use foldhash::HashMap;

use super::spelling::{fold_name, listed, nearest, quoted, trim};
use crate::diagnostic::{Error, Result};

/// The name of a first column that has none, where pandas and R put their row labels.
pub(super) const ROW_LABELS: &str = "row-label";

/// Whether a column holds the row labels that a data frame was saved with.
pub(super) fn is_row_labels(name: &str) -> bool {
    matches!(name, ROW_LABELS | "Unnamed: 0") || name.starts_with("__index_level_")
}

/// The name of a column in a table that has no header.
pub(super) fn numbered(index: usize) -> String {
    format!("c{}", index + 1)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Header {
    names: Vec<String>,
    exact: HashMap<String, usize>,
    folded: HashMap<String, Vec<usize>>,
    /// The last suffix given to each name that is repeated.
    repeats: HashMap<String, usize>,
}

impl Header {
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Adds a name. A repeated one is made unique, and the notice about it is returned.
    pub fn push(&mut self, name: &str) -> Option<String> {
        // Names are printed in summaries, where control characters would act on the terminal.
        let name = trim(name).replace(char::is_control, " ");
        let name = if name.is_empty() { numbered(self.names.len()) } else { name };
        let mut unique = name.clone();
        while self.exact.contains_key(&unique) {
            let suffix = self.repeats.entry(name.clone()).or_insert(1);
            *suffix += 1;
            unique = format!("{name}.{suffix}");
        }
        let index = self.names.len();
        let notice = (unique != name).then(|| {
            let (name, unique) = (quoted(&name), quoted(&unique));
            format!("the name {name} is repeated; column {} is called {unique}", index + 1)
        });
        self.exact.insert(unique.clone(), index);
        self.folded.entry(fold_name(&unique)).or_default().push(index);
        self.names.push(unique);
        notice
    }

    /// The columns that a name could mean: the one spelled just so, or else those that differ only
    /// in case and punctuation.
    pub fn matches(&self, name: &str) -> &[usize] {
        match self.exact.get(name) {
            Some(index) => std::slice::from_ref(index),
            None => self.folded.get(&fold_name(name)).map_or(&[], Vec::as_slice),
        }
    }

    /// The column that a model stored by name. Of repeated names, this is the first.
    pub fn find_stored(&self, name: &str) -> Result<usize> {
        let names = || self.names.iter().map(String::as_str);
        let wanted = quoted(name);
        Err(Error::data(match self.matches(name) {
            [index] => return Ok(*index),
            [] => match nearest(name, names()) {
                Some(near) => {
                    format!("no column is named {wanted}; did you mean {}?", quoted(near))
                }
                None => format!("no column is named {wanted}; the columns are {}", listed(names())),
            },
            several => {
                let several = listed(several.iter().map(|&index| self.names[index].as_str()));
                format!("{wanted} could mean any of the columns {several}; spell it exactly")
            }
        }))
    }

    /// The one column that a user's name means.
    pub fn find(&self, name: &str) -> Result<usize> {
        let index = self.find_stored(name)?;
        if self.repeats.contains_key(&self.names[index]) {
            return Err(Error::data(format!(
                "the column name {} is repeated, so it does not say which is meant; rename one, \
                 or name all columns with --skip-rows 1 --columns",
                quoted(&self.names[index])
            )));
        }
        Ok(index)
    }
}
