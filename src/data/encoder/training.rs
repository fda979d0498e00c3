//! A column's training rows: what they seem to hold, and what of it should become features.

use std::cell::LazyCell;
use std::mem::replace;

use foldhash::HashSet;

use super::ids::is_named_as_id;
use crate::data::cells::{Cells, RowIter};
use crate::data::levels::Level;
use crate::data::split::MAX_LEVELS;
use crate::data::{Dataset, People};
use crate::diagnostic::{Diagnostic, Error, ErrorKind, Notices, Result, bail, message};
use crate::io::{is_numeric, quoted};

/// Numbers that differ by this share of their size differ by rounding.
pub(crate) const ROUNDING: f64 = 1e-14;
/// Levels of a text column that is not named as categorical.
const MAX_UNDECLARED_LEVELS: usize = 1000;
const LISTS_AS_TEXT: &str = "holds lists of numbers as text, as a CSV file or Dask's \
    convert-string makes them, and only a list column is read as numbers";

/// The rows that an encoder learns from.
#[derive(Clone, Copy, Default)]
pub(crate) struct TrainingRows<'a> {
    pub rows: &'a [u32],
    /// By row of the table. Each row counts as if repeated so many times.
    pub weights: Option<&'a [f64]>,
    /// For rows that are people, with groups and perhaps ids.
    pub dataset: Option<&'a Dataset<'a>>,
}

impl<'a> TrainingRows<'a> {
    pub fn plain(rows: &'a [u32]) -> Self {
        Self { rows, ..Self::default() }
    }

    pub fn of(dataset: &'a Dataset<'a>, rows: &'a [u32]) -> Self {
        Self { rows, weights: dataset.row_weights(), dataset: Some(dataset) }
    }

    /// The weights, if this is a table of counts: whole numbers, with one row for each group and label
    /// among people who have the same `features`. In a survey, a heavy row is still one person.
    pub(super) fn counts(&self, features: &[usize]) -> Option<&'a [f64]> {
        let dataset = self.dataset.filter(|dataset| dataset.people.is_none())?;
        let weights = &dataset.weights.as_ref()?.values;
        let columns = &dataset.columns.table.columns;
        let (mut kinds, mut cells) = (HashSet::default(), HashSet::default());
        let hasher = foldhash::quality::FixedState::default();
        for row in self.rows.iter().map(|&row| row as usize) {
            let values: Vec<u64> = features.iter().map(|&at| columns[at].identity(row)).collect();
            let kind = std::hash::BuildHasher::hash_one(&hasher, values);
            let stratum = (dataset.groups.codes[row], dataset.labels.as_ref().map(|all| all[row]));
            kinds.insert(kind);
            if weights[row].fract() != 0.0 || !cells.insert((kind, stratum)) {
                return None;
            }
        }
        (4 * kinds.len() <= 3 * self.rows.len()).then_some(weights)
    }
}

/// One column of those rows.
pub(super) struct TrainingColumn<'a> {
    pub cells: Cells<'a>,
    pub training: TrainingRows<'a>,
}

fn with_advice(problem: String) -> Diagnostic {
    message!("{problem}; leave it out with " [ignore] ", or keep it with " [categorical])
}

impl TrainingColumn<'_> {
    pub fn rows(&self) -> impl RowIter {
        self.training.rows.iter().map(|&row| row as usize)
    }

    /// The numbers that are present, each with its weight.
    pub fn numbers(&self) -> impl Iterator<Item = (f64, f64)> {
        self.numbers_in(self.rows())
    }

    fn numbers_in(&self, rows: impl RowIter) -> impl Iterator<Item = (f64, f64)> {
        let weight = |row: usize| self.training.weights.map_or(1.0, |weights| weights[row]);
        let cells = rows.map(move |row| (self.cells.number(row), weight(row)));
        cells.filter(|cell| !cell.0.is_nan())
    }

    pub fn farthest_from(&self, center: f64) -> usize {
        let distance = |row: &usize| (self.cells.number(*row) - center).abs().max(0.0).to_bits();
        self.rows().min_by_key(|row| std::cmp::Reverse(distance(row))).unwrap_or(0)
    }

    pub fn warn_if_flattened(&self, deviation: f64, notices: &mut Notices) {
        let mut sample = Vec::from_iter(
            self.numbers_in(self.rows().step_by(self.training.rows.len().div_ceil(1024))),
        );
        sample.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        // A far value that half the rows have is itself the median, so the rest are also judged alone.
        let commonest = sample.chunk_by(|a, b| a.0 == b.0).max_by_key(|run| run.len());
        let commonest = commonest.filter(|run| 4 * run.len() >= sample.len()).map(|run| run[0].0);
        let rest =
            commonest.map(|value| sample.iter().copied().filter(|cell| cell.0 != value).collect());
        let mut typical = [sample].into_iter().chain(rest).filter_map(median_and_spread);
        let cells = &self.cells;
        if let Some((median, _)) = typical.find(|(_, spread)| deviation > 8.0 * spread) {
            let row = self.farthest_from(median);
            let (value, mark) = (quoted(&cells.column.text(row)), cells.with_mark_toggled(row));
            notices.warn(message!("far values such as {value} in " (cells.table.place(row))
                " flatten the rest of " (quoted(cells.name)) "; correct them, use "
                [scale = "robust"] ", or if it means no value set " mark));
        }
    }

    /// Whether every cell is a number or missing. It is an error if most are, or if the words are a few
    /// among many different numbers, unless all only say true or false.
    pub fn are_numbers(&self) -> Result<bool> {
        let cells = &self.cells;
        let is_text = |&row: &usize| cells.number(row).is_infinite();
        let Some(first) = self.rows().find(is_text) else { return Ok(true) };
        if let Some(found) = cells.mixture(self.rows(), MAX_UNDECLARED_LEVELS) {
            let are_many = found.numbers >= 10 && found.numbers > 3 * found.words.len();
            if found.are_flags || !(found.is_mostly_numbers || are_many) {
                return Ok(false);
            }
        }
        let mark = cells.with_mark_toggled(first);
        let advice = message!("if it means no value, set " mark "; or else correct it, or name "
            "the column in " [categorical] " or " [ignore]);
        Err(cells.number_error(first, advice))
    }

    pub fn mention_numeric_id(&self, notices: &mut Notices) {
        let offset = |row| self.cells.number(row) - row as f64;
        let rows = self.training.rows;
        let counts_rows = self.rows().all(|row| offset(row) == offset(rows[0] as usize));
        if (counts_rows && rows.len() >= 20) || is_named_as_id(self.cells.name) {
            let problem = " seems to be an id but is used as a quantity";
            notices.push(with_advice(quoted(self.cells.name) + problem));
        }
    }

    /// The column's categories, each with its rows. Unless it was declared to have them, they must look
    /// like categories.
    pub fn levels(&self, is_declared: bool, notices: &mut Notices) -> Result<Vec<(Level, usize)>> {
        let (cells, about, name) = (&self.cells, self.cells.about(""), quoted(self.cells.name));
        let present =
            LazyCell::new(|| self.rows().filter(|&row| !cells.number(row).is_nan()).count());
        let varied = |n| {
            format!("has {n} different values in {} rows, as ids, dates and free text do", *present)
        };
        let refuse = |problem: String| {
            let has_lists = self.rows().take(20).any(|row| is_list(&cells.column.text(row)));
            let problem = if has_lists { LISTS_AS_TEXT } else { &problem };
            Err(Error::new(ErrorKind::Data, with_advice(format!("{about} {problem}"))))
        };
        let limit = if is_declared { MAX_LEVELS } else { MAX_UNDECLARED_LEVELS };
        let levels = match cells.levels(self.rows(), limit) {
            Some(levels) => levels,
            None if is_declared => bail!(Limit, "{about} has more categories than the limit of "
                "{limit}; leave it out with " [ignore]),
            None => return refuse(varied(format!("more than {limit}"))),
        };
        if levels.len() == 1 {
            notices.push(format!("{name} is constant, so it tells nothing"));
        }
        let names = levels.iter().filter_map(|(level, _)| level.as_ref());
        let first = levels[0].0.as_deref().unwrap_or_default();
        let has_unit = unit(first).is_some() && names.clone().all(|name| unit(name) == unit(first));
        let (count, example) = (names.clone().count(), quoted(first));
        let rows: usize =
            levels.iter().filter(|level| level.0.is_some()).map(|level| level.1).sum();
        let suspicion = match count {
            _ if is_declared => return Ok(levels),
            11.. if has_unit => {
                return refuse(format!("holds numbers with a unit, such as {example}; remove it"));
            }
            50.. if count * 10 >= rows * 9 => return refuse(varied(count.to_string())),
            3.. if has_unit => "numbers with a unit",
            _ if names.clone().all(|name| is_date(name)) => "dates",
            5.. if count > 200 || count == rows || (count >= 10 && count * 2 > rows) => {
                "ids, names or free text"
            }
            _ => return Ok(levels),
        };
        let problem = format!("{name} seems to hold {suspicion}, such as {example}, and is read");
        notices.push(with_advice(format!("{problem} as {count} categories")));
        Ok(levels)
    }

    /// The levels that the `fewest` people have, from all of them with their rows. The others, by
    /// which a model file would give people away, are pooled with those that training never saw. Any
    /// `counts` are the people in each row.
    pub fn common_levels(
        &self,
        levels: Vec<(Level, usize)>,
        fewest: usize,
        counts: Option<&[f64]>,
    ) -> Vec<Level> {
        let (levels, rows): (Vec<Level>, Vec<usize>) = levels.into_iter().unzip();
        let mut sizes: Vec<f64> = rows.into_iter().map(|rows| rows as f64).collect();
        let people = self.training.dataset.and_then(|dataset| dataset.people.as_ref());
        if people.is_some() || counts.is_some() {
            let lookup = self.cells.lookup(&levels, &mut Notices::default());
            let mut seen = HashSet::default();
            sizes = vec![0.0; levels.len() + 1];
            for (row, code) in self.rows().map(|row| (row, lookup.code(row) as usize)) {
                let is_new = |people: &People| seen.insert((code, people.of_row[row].first));
                if sizes[code] < fewest as f64 && people.is_none_or(is_new) {
                    sizes[code] += counts.map_or(1.0, |counts| counts[row]);
                }
            }
        }
        // That a cell is missing names no one.
        let is_common = |(level, size): &(Level, f64)| level.is_none() || *size >= fewest as f64;
        levels.into_iter().zip(sizes).filter(is_common).map(|(level, _)| level).collect()
    }
}

/// The median of some weighted numbers, and the median distance from it of those that differ, scaled to
/// be a normal sample's standard deviation. Leaving out ties gives a sparse column a spread too.
pub(super) fn median_and_spread(mut cells: Vec<(f64, f64)>) -> Option<(f64, f64)> {
    let median = |cells: &mut [(f64, f64)]| {
        cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let half = cells.iter().map(|cell| cell.1).sum::<f64>() / 2.0;
        let mut below = cells.iter().scan(0.0, |sum, c| Some(replace(sum, *sum + c.1) + c.1));
        Some(cells[below.position(|weight| weight >= half)?].0)
    };
    let middle = median(&mut cells)?;
    cells.iter_mut().for_each(|cell| cell.0 = (cell.0 - middle).abs());
    cells.retain(|cell| cell.0 > ROUNDING * middle.abs());
    Some((middle, 1.4826 * median(&mut cells)?))
}

/// What stands before and after the number in `$12`, `12%` or `12 kg`.
pub(super) fn unit(text: &str) -> Option<(&str, &str)> {
    let is_digit = |c: char| c.is_ascii_digit();
    let (start, end) = (text.find(is_digit)?, text.rfind(is_digit)? + 1);
    let (before, after) = (text[..start].trim_matches(['-', ' ']), text[end..].trim());
    // Letters before digits are codes, as in `A11`.
    let is_unit = !before.contains(char::is_alphabetic) && before.len() + after.len() > 0;
    (is_unit && is_numeric(&text[start..end])).then_some((before, after))
}

/// Whether a text is like `[0.5, 2]`.
pub(super) fn is_list(text: &str) -> bool {
    let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or_default();
    inside.split([',', ' ']).filter(|own| is_numeric(own.trim())).count() > 1
}

/// Whether a text starts like `2024-01-31`, `31.01.24` or `31 Jan 2024`.
fn is_date(text: &str) -> bool {
    let parts = text.split(['-', '/', '.', ' ', ',', 'T']).filter(|part| !part.is_empty()).take(3);
    let is_number = |part: &&str| part.len() <= 4 && part.bytes().all(|byte| byte.is_ascii_digit());
    let numbers: Vec<_> = parts.clone().filter(is_number).map(str::len).collect();
    numbers.len() == 3 || (numbers.len() == 2 && numbers.contains(&4) && parts.count() == 3)
}
