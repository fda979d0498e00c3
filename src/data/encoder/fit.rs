//! Choosing the feature columns, and learning each one's type and scale.

use rayon::prelude::*;

use super::{Bins, Categorical, Encoder, Encoding, Numeric, Scale, suspects};
use crate::data::column::{Cell, Numbers};
use crate::data::header::is_row_labels;
use crate::data::levels::{Key, Lookup, tally};
use crate::data::number::Value;
use crate::data::spelling::{fold_name, quoted};
use crate::data::table::Table;
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};
use crate::limits::{MAX_BINS, MAX_DENSE_FEATURES, MAX_LEVELS, MAX_UNDECLARED_LEVELS};

enum Fitted {
    Numeric(Numeric),
    Categorical(Categorical),
}

/// A column and the rows of it that are trained on.
#[derive(Clone, Copy)]
pub(super) struct Training<'a> {
    pub table: &'a Table,
    pub column: usize,
    pub rows: &'a [u32],
    /// By row of the table.
    weights: Option<&'a [f64]>,
}

impl Encoder {
    /// Learns from the given rows. The `reserved` columns have other roles and are never features.
    pub fn fit(
        table: &Table,
        rows: &[u32],
        encoding: &Encoding,
        reserved: &[&str],
        notices: &mut Notices,
    ) -> Result<Self> {
        Self::fit_weighted(table, (rows, None), encoding, reserved, notices)
    }

    /// As [`Self::fit`], with means, scales and quantiles as if each row were repeated by its weight.
    pub fn fit_weighted(
        table: &Table,
        (rows, weights): (&[u32], Option<&[f64]>),
        encoding: &Encoding,
        reserved: &[&str],
        notices: &mut Notices,
    ) -> Result<Self> {
        if encoding.bins == 1 {
            return Err(Error::usage("--bins must be at least 2, or 0 for none"));
        }
        if encoding.bins > MAX_BINS {
            return Err(Error::limit(format!(
                "--bins {} is over the limit of {MAX_BINS}",
                encoding.bins
            )));
        }
        if rows.is_empty() {
            return Err(Error::data("there are no rows to train on").within(table.name()));
        }
        let features = choose_features(table, encoding, reserved, notices)?;
        let declared = named(table, &encoding.categorical, "--categorical")?;
        suspects::refuse_totals_row(table, rows)?;

        let fit_column = |column: usize| {
            let (training, mut notices) =
                (Training { table, column, rows, weights }, Notices::default());
            let fitted = match declared[column] {
                true => Fitted::Categorical(training.categorical(true, &mut notices)?),
                false => training.either(encoding, &mut notices)?,
            };
            Ok((fitted, notices))
        };
        let fitted: Vec<Result<_>> = features.into_par_iter().map(fit_column).collect();
        let mut encoder =
            Self { numeric: Vec::new(), categorical: Vec::new(), bins: encoding.bins };
        for column in fitted {
            let (column, more) = column?;
            notices.merge(more);
            match column {
                Fitted::Numeric(column) => encoder.numeric.push(column),
                Fitted::Categorical(column) => encoder.categorical.push(column),
            }
        }
        match encoder.shape().dense {
            dense if dense > MAX_DENSE_FEATURES => Err(Error::limit(format!(
                "{}: {dense} numeric features are over the limit of {MAX_DENSE_FEATURES}; \
                 choose fewer with --features or --ignore",
                table.name()
            ))),
            _ => Ok(encoder),
        }
    }
}

/// Whether each column is among those that a flag names.
fn named(table: &Table, names: &[impl AsRef<str>], flag: &str) -> Result<Vec<bool>> {
    let mut is_named = vec![false; table.columns.len()];
    for name in names {
        is_named[table.find(name.as_ref()).map_err(|error| error.within(flag))?] = true;
    }
    Ok(is_named)
}

fn choose_features(
    table: &Table,
    encoding: &Encoding,
    reserved: &[&str],
    notices: &mut Notices,
) -> Result<Vec<usize>> {
    let wanted = named(table, &encoding.features, "--features")?;
    let ignored = named(table, &encoding.ignore, "--ignore")?;
    let mut has_role = vec![false; table.columns.len()];
    for &column in reserved.iter().flat_map(|name| table.header.matches(name)) {
        has_role[column] = true;
    }
    let mut features = Vec::new();
    for (column, name) in table.header.names().iter().enumerate() {
        if ignored[column] || !(wanted[column] || encoding.features.is_empty()) {
            continue;
        }
        if has_role[column] {
            if wanted[column] {
                notices.push(format!("{} has another role, so it is not a feature", quoted(name)));
            }
        } else if is_row_labels(name) && !wanted[column] {
            let name = quoted(name);
            notices.push(format!(
                "{name} holds row labels and is left out; --features can bring it in"
            ));
        } else {
            if let Some(twin) = reserved.iter().find(|role| fold_name(role) == fold_name(name)) {
                let (name, twin) = (quoted(name), quoted(twin));
                notices.push(format!(
                    "{name} is a feature although it is named like {twin}; --ignore leaves it out"
                ));
            }
            features.push(column);
        }
    }
    if features.is_empty() {
        let message =
            "no column is left to be a feature; check --features, --ignore and --delimiter";
        return Err(Error::data(message).within(table.name()));
    }
    Ok(features)
}

/// What one pass over a column's numbers shows.
struct Survey {
    count: usize,
    weight: f64,
    /// A compensated sum and its rounding error.
    sum: (f64, f64),
    min: f64,
    max: f64,
    first_unusable: Option<usize>,
}

impl Training<'_> {
    pub fn name(&self) -> &str {
        self.table.column_name(self.column)
    }

    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|&row| row as usize)
    }

    #[inline]
    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// Numeric if the cells are numbers, categorical if they are text, and an error in between.
    fn either(&self, encoding: &Encoding, notices: &mut Notices) -> Result<Fitted> {
        let numbers = Numbers::new(&self.table.columns[self.column]);
        let survey = self.survey(&numbers);
        match survey.first_unusable {
            None => self.numeric(&numbers, &survey, encoding, notices).map(Fitted::Numeric),
            Some(row) if self.is_meant_as_numbers() => {
                let advice = "correct it, or name the column in --categorical or --ignore";
                Err(self.table.number_error(row, self.column, advice))
            }
            Some(_) => self.categorical(false, notices).map(Fitted::Categorical),
        }
    }

    fn survey(&self, numbers: &Numbers<'_>) -> Survey {
        let (min, max) = (f64::INFINITY, f64::NEG_INFINITY);
        let mut survey =
            Survey { count: 0, weight: 0.0, sum: (0.0, 0.0), min, max, first_unusable: None };
        for row in self.rows() {
            let value = numbers.get(row);
            if value.is_finite() {
                survey.count += 1;
                survey.weight += self.weight(row);
                survey.sum = add_weighted(survey.sum, (value, self.weight(row)));
                survey.min = if value < survey.min { value } else { survey.min };
                survey.max = if value > survey.max { value } else { survey.max };
            } else if value.is_infinite() {
                survey.first_unusable = Some(row);
                break;
            }
        }
        survey
    }

    /// Whether most cells are numbers, or the words are a few among many different numbers.
    fn is_meant_as_numbers(&self) -> bool {
        const ENOUGH: usize = 1000;
        let cells = &self.table.columns[self.column];
        let mut entry_rows = vec![0_usize; cells.entries().len()];
        let (mut number_rows, mut numbers) = (0, foldhash::HashSet::default());
        for row in self.rows() {
            match cells.cell(row) {
                Cell::Entry(entry) => entry_rows[entry as usize] += 1,
                Cell::Number(number) => {
                    number_rows += 1;
                    numbers.extend((numbers.len() < ENOUGH).then_some(number.to_bits()));
                }
            }
        }
        let (mut numbers, mut words, mut word_rows) = (numbers.len(), 0, 0);
        for (value, rows) in cells.values().zip(entry_rows).filter(|&(_, rows)| rows > 0) {
            match value {
                Value::Missing => {}
                Value::Text => (words, word_rows) = (words + 1, word_rows + rows),
                _ => (numbers, number_rows) = (numbers + 1, number_rows + rows),
            }
        }
        number_rows >= word_rows || (numbers >= 10 && numbers > 3 * words)
    }

    fn numeric(
        &self,
        numbers: &Numbers<'_>,
        survey: &Survey,
        encoding: &Encoding,
        notices: &mut Notices,
    ) -> Result<Numeric> {
        let &Survey { count, weight, sum, min, max, .. } = survey;
        let name = self.name().to_owned();
        if count == 0 {
            notices.push(format!("{} has no values, so it tells nothing", quoted(&name)));
            let (center, scale) = (0.0, 1.0);
            return Ok(Numeric {
                name,
                center,
                scale,
                mean: None,
                missing_indicator: false,
                bins: None,
            });
        }
        let (mean, range) = ((sum.0 + sum.1) / weight, max - min);
        if !(mean.is_finite() && range.is_finite()) {
            let extreme = if max > -min { max } else { min };
            let row = self.rows().find(|&row| numbers.get(row) == extreme).unwrap_or(0);
            return Err(self.table.cell_error(row, self.column, "is too large to compute with"));
        }
        let mean = mean.clamp(min, max);
        let cells = || self.rows().map(|row| (numbers.get(row), self.weight(row)));
        let weighted = || cells().filter(|cell| !cell.0.is_nan());
        let values = || weighted().map(|cell| cell.0);
        let (center, scale) = match encoding.scale {
            Scale::None => (0.0, 1.0),
            Scale::Standard if range == 0.0 => (min, 1.0),
            Scale::Standard if values().all(|value| value == min || value == max) => (min, range),
            Scale::Standard => {
                // In units of the range, the squares neither overflow nor vanish.
                let squares = weighted().map(|(x, weight)| (((x - mean) / range).powi(2), weight));
                let (sum, error) = squares.fold((0.0, 0.0), add_weighted);
                (mean, (((sum + error) / weight).sqrt() * range).max(f64::MIN_POSITIVE))
            }
        };
        if range == 0.0 && count == self.rows.len() {
            notices.push(constant(&name));
        }
        suspects::warn_of_numeric_id(self, numbers, notices);
        Ok(Numeric {
            name,
            center,
            scale,
            mean: Some(mean),
            missing_indicator: count < self.rows.len(),
            bins: (encoding.bins > 0).then(|| match self.weights {
                Some(_) => Bins::fit(weighted().collect(), |&cell| cell, encoding.bins),
                None => Bins::fit(values().collect(), |&value| (value, 1.0), encoding.bins),
            }),
        })
    }

    fn categorical(&self, is_declared: bool, notices: &mut Notices) -> Result<Categorical> {
        let (name, cells) = (self.name(), &self.table.columns[self.column]);
        let limit = if is_declared { MAX_LEVELS } else { MAX_UNDECLARED_LEVELS };
        let levels = tally(cells, self.rows(), limit).ok_or_else(|| match is_declared {
            true => Error::limit(format!(
                "{}: {} has more categories than the limit of {MAX_LEVELS}; leave it out with --ignore",
                self.table.name(),
                quoted(name)
            )),
            false => suspects::too_varied(self, &format!("more than {limit}")),
        })?;
        if !is_declared {
            suspects::check_categories(self, &levels, notices)?;
        }
        if levels.len() == 1 {
            notices.push(constant(name));
        }
        let levels: Vec<_> = (levels.into_iter())
            .map(|level| match level.key {
                Key::Missing => None,
                // Each tool has its own case for these, and Parquet has none.
                key if key.is_boolean() => Some(level.name.to_lowercase()),
                _ => Some(level.name),
            })
            .collect();
        Lookup::new(cells, name, levels.iter().map(Option::as_deref), notices);
        Ok(Categorical { name: name.to_owned(), levels })
    }
}

fn constant(name: &str) -> String {
    format!("{} is constant, so it tells nothing", quoted(name))
}

/// Adds a product with its rounding error, which gives the sum of the repeated values.
#[inline]
fn add_weighted((sum, error): (f64, f64), (value, weight): (f64, f64)) -> (f64, f64) {
    let product = value * weight;
    let lost = if weight == 1.0 { 0.0 } else { value.mul_add(weight, -product) };
    add_exactly((sum, error + lost), product)
}

/// Knuth's two-sum, so that a column's mean hardly ever depends on the order of its rows.
#[inline]
fn add_exactly((sum, error): (f64, f64), value: f64) -> (f64, f64) {
    let next = sum + value;
    let added = next - sum;
    (next, error + ((sum - (next - added)) + (value - added)))
}
