//! Columns and rows that can be encoded but were hardly meant to be.

use super::fit::Training;
use crate::data::column::{Cell, Numbers};
use crate::data::levels::{Key, Level};
use crate::data::number::is_numeric;
use crate::data::spelling::{fold, fold_name, quoted};
use crate::data::table::Table;
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};

const ADVICE: &str = "leave it out with --ignore, or keep it with --categorical";

pub(super) fn too_varied(training: &Training<'_>, values: &str) -> Error {
    Error::data(format!(
        "{}: {} has {values} different values in {} rows, as ids, dates and free text do; {ADVICE}",
        training.table.name(),
        quoted(training.name()),
        training.rows.len()
    ))
}

/// Refuses or warns of a text column that does not look like categories.
pub(super) fn check_categories(
    training: &Training<'_>,
    levels: &[Level],
    notices: &mut Notices,
) -> Result<()> {
    let present = || levels.iter().filter(|level| level.key != Key::Missing);
    let (count, rows) = (present().count(), present().map(|level| level.rows).sum::<usize>());
    let (name, example) = (quoted(training.name()), quoted(&levels[0].name));
    let first_unit = unit(&levels[0].name);
    let has_unit = first_unit.is_some() && present().all(|level| unit(&level.name) == first_unit);
    if has_unit && count > 10 {
        return Err(Error::data(format!(
            "{}: {name} holds numbers with a unit, such as {example}; remove the unit, {ADVICE}",
            training.table.name()
        )));
    }
    if count >= 50 && count * 10 >= rows * 9 {
        return Err(too_varied(training, &count.to_string()));
    }
    let suspicion = if has_unit && count > 2 {
        "numbers with a unit"
    } else if present().all(|level| is_date(&level.name)) {
        "dates"
    } else if count > 200 || (count >= 10 && count * 2 > rows) || (count >= 5 && count == rows) {
        "ids, names or free text"
    } else {
        return Ok(());
    };
    notices.push(format!(
        "{name} seems to hold {suspicion}, such as {example}, and becomes {count} one-hot \
         features; {ADVICE}"
    ));
    Ok(())
}

/// What stands before and after the number in `$12`, `12%` or `12 kg`.
fn unit(text: &str) -> Option<(&str, &str)> {
    let start = text.find(|c: char| c.is_ascii_digit())?;
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    let (before, after) = (text[..start].trim_matches(['-', ' ']), text[end..].trim());
    // Letters before digits are codes, as in `A11`.
    let is_unit = !before.contains(char::is_alphabetic) && before.len() + after.len() > 0;
    (is_unit && is_numeric(&text[start..end])).then_some((before, after))
}

/// Whether a text starts like `2024-01-31`, `31.01.24` or `31 Jan 2024`.
fn is_date(text: &str) -> bool {
    let mut parts = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let (Some(a), Some(b), Some(c)) = (parts.next(), parts.next(), parts.next()) else {
        return false;
    };
    let digits = |part: &&str| part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_digit());
    let parts = [a, b, c.split('T').next().unwrap_or(c)];
    match parts.into_iter().filter(digits).count() {
        3 => true,
        2 => parts.iter().any(|part| digits(part) && part.len() == 4),
        _ => false,
    }
}

pub(super) fn warn_of_numeric_id(
    training: &Training<'_>,
    numbers: &Numbers<'_>,
    notices: &mut Notices,
) {
    let name = fold_name(training.name());
    let offset = |row: usize| numbers.get(row) - row as f64;
    let first = training.rows().next().map(offset);
    let counts_rows =
        training.rows.len() >= 20 && training.rows().all(|row| Some(offset(row)) == first);
    if counts_rows || name == "id" || name.ends_with(" id") {
        notices.push(format!(
            "{} seems to be an id but is used as a quantity; {ADVICE}",
            quoted(training.name())
        ));
    }
}

/// Refuses a last row that is labelled as a total and is the sum of a column above it.
pub(super) fn refuse_totals_row(table: &Table, rows: &[u32]) -> Result<()> {
    let Some(last) = rows.last().map(|&row| row as usize).filter(|&row| row > 1) else {
        return Ok(());
    };
    let label = table.columns.iter().position(|column| {
        let is_label = |text: &str| {
            ["total", "totals", "sum", "grand total"].contains(&text.trim_end_matches(':'))
        };
        matches!(column.cell(last), Cell::Entry(_)) && is_label(&fold(&column.text(last)))
    });
    let is_sum = |column| {
        let numbers = Numbers::new(column);
        let sum: f64 = (0..last).map(|row| numbers.get(row)).filter(|value| !value.is_nan()).sum();
        sum.is_finite() && sum != 0.0 && (sum - numbers.get(last)).abs() <= 1e-6 * sum.abs()
    };
    match label {
        Some(column) if table.columns.iter().any(is_sum) => {
            Err(table.cell_error(last, column, "labels a row of totals; remove that row"))
        }
        _ => Ok(()),
    }
}
