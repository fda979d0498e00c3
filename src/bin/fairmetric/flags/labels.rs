//! Labels that come in a file of their own, as they do beside an array.

use std::path::Path;

use fairmetric::Table;

use super::{ReadingFlags, failure_beside};
use crate::console::Console;
use crate::failure::{Outcome, bail};

/// The name of the labels, if the user gave them none.
pub const UNNAMED: &str = "label";

/// Adds to `table` the labels in `path`: its column of that `name`, or else its only one.
pub fn with_labels(
    table: Table,
    path: &Path,
    name: Option<&str>,
    reading: &ReadingFlags,
    console: &Console,
) -> Outcome<Table> {
    let (shown, rows, column) = (path.display(), table.rows(), name.unwrap_or(UNNAMED));
    if table.text(column).is_ok() {
        bail!(usage, "the table has a column `{column}` already, so it takes no labels "
            "from {shown}");
    }
    let options = reading.beside().no_header(name.is_none()).text_columns([name.unwrap_or("c1")]);
    let file = Table::read(path, &options).map_err(failure_beside)?;
    let mut labels = match (name, &file.column_names()[..]) {
        (Some(name), _) | (None, &[name]) => file.text(name)?,
        (None, names) => {
            let count = names.len();
            bail!(failed, "{shown} has {count} columns; name the one that holds the labels "
                "with --labels");
        }
    };
    // A header is one line too many, and unlike a label it does not come again.
    let is_lone =
        name.is_none() && labels.split_first().is_some_and(|(first, rest)| !rest.contains(first));
    let is_default_header = name.is_none() && labels.first().is_some_and(|first| first == "0");
    let recurs = |label: &String| labels.iter().filter(|&other| other == label).nth(1).is_some();
    if labels.len() == rows + 1 && (is_lone || is_default_header) {
        console.notices([format!("the first line of {shown} is read as its header")]);
        labels.remove(0);
    } else if labels.len() != rows {
        let count = labels.len();
        bail!(failed, "{shown} has {count} labels, but there are {rows} rows; write NA, not an "
            "empty line, for a missing one");
    } else if is_lone && labels.iter().skip(1).take(100).all(recurs) {
        let risk = "if that line is a header, a label is missing and the rest are out of line";
        console.warnings([format!("no other row has the first label in {shown}; {risk}")]);
    }
    Ok(table.with_text(column, labels)?.literal(&reading.literal))
}
