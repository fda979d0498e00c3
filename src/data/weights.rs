//! How much each row counts.

use super::column::Numbers;
use super::spelling::quoted;
use super::table::Table;
use crate::diagnostic::{Error, Result};
use crate::limits::MAX_WEIGHT;

pub(crate) struct Weights {
    pub column: String,
    /// By row of the table. None is negative, and some are positive.
    pub values: Vec<f64>,
}

impl Weights {
    pub fn read(table: &Table, column: &str) -> Result<Self> {
        let index = table.find(column).map_err(|error| error.within("--weight"))?;
        let numbers = Numbers::new(&table.columns[index]);
        let weight = |row: usize| {
            let problem = match numbers.get(row) {
                weight @ 0.0..=MAX_WEIGHT => return Ok(weight),
                weight if weight.is_nan() => {
                    "is a missing weight; give one, or 0 to leave the row out".to_owned()
                }
                f64::INFINITY => match table.columns[index].text(row).parse::<f64>() {
                    Ok(_) => "is not a finite weight".to_owned(),
                    Err(_) => return Err(table.number_error(row, index, "a weight must be one")),
                },
                ..0.0 => "is a negative weight; a weight is 0 or more".to_owned(),
                _ => format!("is above the limit of {MAX_WEIGHT:e} for a weight"),
            };
            Err(table.cell_error(row, index, &problem))
        };
        let values = (0..table.rows()).map(weight).collect::<Result<Vec<f64>>>()?;
        let column = table.column_name(index).to_owned();
        if !values.is_empty() && values.iter().all(|&weight| weight == 0.0) {
            let message = format!("every weight in {} is zero, so no row is left", quoted(&column));
            return Err(Error::data(message).within(table.name()));
        }
        Ok(Self { column, values })
    }

    /// The rows that take part.
    pub fn counted(weights: Option<&Self>, table: &Table) -> impl Iterator<Item = usize> {
        (0..table.rows()).filter(move |&row| Self::count(weights, row))
    }

    /// Whether a row takes part.
    pub fn count(weights: Option<&Self>, row: usize) -> bool {
        weights.is_none_or(|weights| weights.values[row] > 0.0)
    }
}
