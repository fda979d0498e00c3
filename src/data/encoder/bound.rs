//! An encoder joined to a table whose cells have been checked.

use foldhash::HashMap;
use rayon::prelude::*;

use super::numeric::{Numeric, Summary, Tails};
use super::profile::{ColumnProfile, Spread, TableProfile};
use super::{Categorical, Encoder};
use crate::data::Dataset;
use crate::data::cells::{Cells, Columns, RowIter};
use crate::data::features::{FeatureSource, Features, Shape};
use crate::data::key::flag;
use crate::data::levels::LevelCodes;
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Table, element_name, listed, quoted, strings};

pub(crate) struct Bound<'a> {
    encoder: &'a Encoder,
    shape: Shape,
    numeric: Vec<(&'a Numeric, Cells<'a>)>,
    categorical: Vec<LevelCodes<'a>>,
}

impl<'a> Dataset<'a> {
    /// The features of the table's rows, of which only the usable ones are checked and counted.
    pub fn features(&self, encoder: &'a Encoder, notices: &mut Notices) -> Result<Bound<'a>> {
        encoder.bind_rows(&self.columns, Some(&self.usable), notices)
    }
}

impl Encoder {
    /// Finds the columns by name, and checks and counts what is unusual in all the rows.
    pub fn bind<'a>(&'a self, table: &'a Table, notices: &mut Notices) -> Result<Bound<'a>> {
        self.bind_rows(&Columns::new(table, &None, &[""; 0]), None, notices)
    }

    /// Refuses lists of another length. A list that is missing in every row is one empty column, and
    /// the result gives that column for each of its elements' names.
    fn check_lists(&self, columns: &Columns<'_>) -> Result<HashMap<String, usize>> {
        let (table, mut missing) = (columns.table, HashMap::default());
        for (name, length) in &self.lists {
            if let Some(found) = table.header.list(name).filter(|found| found.len() != *length) {
                bail!(Data, (table.name()) ": " (quoted(name)) " has lists of " (found.len())
                    " values, and the model was fitted on lists of {length}");
            } else if !table.has(&element_name(name, 0)) {
                let cells = columns.get(name)?;
                if !cells.is_blank() {
                    bail!(Data, (cells.about("")) " holds single values, and the model was "
                        "fitted on lists of {length}");
                }
                missing.extend((0..*length).map(|at| (element_name(name, at), cells.index)));
            }
        }
        Ok(missing)
    }

    /// As [`Self::bind`], but looks only at any given `rows`. The others' features may be infinite.
    pub fn bind_rows<'a>(
        &'a self,
        columns: &Columns<'a>,
        rows: Option<&[u32]>,
        notices: &mut Notices,
    ) -> Result<Bound<'a>> {
        let (table, names) = (columns.table, self.columns());
        let taken = [strings(names.iter().copied()), columns.taken.clone()].concat();
        let missing_lists = self.check_lists(columns)?;
        let (mut indices, mut used_as) = (Vec::new(), vec![None; table.columns.len()]);
        for name in names {
            if let Some(&index) = missing_lists.get(name) {
                indices.push(index);
                continue;
            }
            let index = table.find_first(name, &taken)?;
            indices.push(index);
            if let Some(other) = used_as[index].replace(name) {
                bail!(Data, (table.name()) ": the model needs both " (quoted(other)) " and "
                    (quoted(name)) ", and only one is here");
            }
        }
        let count = rows.map_or(table.rows(), <[u32]>::len);
        let rows = (0..count).map(|at| rows.map_or(at, |rows| rows[at] as usize));
        let as_fitted = self.columns_of(table, &[""; 0]);
        let bind = |(at, index): (usize, usize)| {
            let mut cells = as_fitted.at(index);
            let (rows, mut own) = (rows.clone(), Notices::default());
            let Some(column) = self.numeric.get(at) else {
                let column = &self.categorical[at - self.numeric.len()];
                let lookup = cells.lookup(&column.levels, &mut own);
                column.mention_gaps(&lookup, rows, &mut own);
                return Ok((None, Some(lookup), own));
            };
            if self.score == Some(at)
                && let Some(row) = rows.clone().find(|&row| cells.number(row).is_nan())
            {
                return Err(cells.error(row, "is a missing score; every row needs one, so give such rows the score that they \
                    count as, or leave them out"));
            }
            column.bind(&mut cells, rows, &mut own).map(|()| (Some((column, cells)), None, own))
        };
        // The results are taken in order, so that messages do not depend on the threads.
        let (mut numeric, mut categorical) = (Vec::new(), Vec::new());
        for column in indices.into_par_iter().enumerate().map(bind).collect::<Vec<_>>() {
            let (numbers, codes, more) = column?;
            numeric.extend(numbers);
            categorical.extend(codes);
            notices.merge(more);
        }
        Ok(Bound { encoder: self, shape: self.shape(), numeric, categorical })
    }
}

impl Bound<'_> {
    /// Warns of each column in which these rows, with those of any notices that are merged later, are
    /// far from the training rows.
    pub fn watch_drift(&self, rows: &[u32], notices: &mut Notices) {
        let profile = &self.encoder.profile;
        let counts = (profile.columns.par_iter().enumerate())
            .map(|(column, usual)| self.count(column, usual.spread.as_ref(), rows, |_| 1.0));
        notices.submit(profile.clone(), counts.collect());
    }

    /// The profile of some training rows, which have weights `by` row of the table.
    pub(super) fn profile(&self, rows: &[u32], by: Option<&[f64]>) -> TableProfile {
        let names = self.encoder.columns();
        let of_column = |(column, name): (usize, &&str)| {
            let spread = self.numeric.get(column).map(|(_, cells)| {
                let numbers = rows.iter().map(|&row| cells.number(row as usize));
                Spread::fit(numbers.filter(|x| x.is_finite()).collect())
            });
            let counted = |weights: Option<&[f64]>| {
                let weight = |row: u32| weights.map_or(1.0, |weights| weights[row as usize]);
                let scale = rows.len() as f64 / rows.iter().map(|&row| weight(row)).sum::<f64>();
                let counts = self.count(column, spread.as_ref(), rows, weight);
                counts.into_iter().map(|count| (count * scale).round() as u32).collect()
            };
            let mut counts: Vec<_> = [None].into_iter().chain(by.map(Some)).map(counted).collect();
            counts.dedup();
            ColumnProfile { name: (*name).to_owned(), spread, counts }
        };
        let columns = names.par_iter().enumerate().map(of_column).collect();
        TableProfile { rows: rows.len(), columns }
    }

    /// By numeric column. The weights are by row of the table.
    pub fn summaries(&self, rows: &[u32], weights: Option<&[f64]>) -> Vec<Summary> {
        let weight = |row: u32| weights.map_or(1.0, |weights| weights[row as usize]);
        let of_column = |(_, cells): &(_, Cells<'_>)| {
            Summary::of(rows.iter().map(|&row| (cells.number(row as usize), weight(row))))
        };
        self.numeric.iter().map(of_column).collect()
    }

    /// The rows' weight in each of a column's cells. A numeric column has a `spread`.
    fn count(
        &self,
        column: usize,
        spread: Option<&Spread>,
        rows: &[u32],
        weight: impl Fn(u32) -> f64,
    ) -> Vec<f64> {
        if let Some(spread) = spread {
            let cells = &self.numeric[column].1;
            return spread.count(rows.iter().map(|&row| (cells.number(row as usize), weight(row))));
        }
        let at = column - self.numeric.len();
        let (lookup, mut counts) = (&self.categorical[at], vec![0.0; self.shape.levels[at] + 1]);
        rows.iter().for_each(|&row| counts[lookup.code(row as usize) as usize] += weight(row));
        counts
    }
}

impl Numeric {
    fn bind(&self, cells: &mut Cells<'_>, rows: impl RowIter, notices: &mut Notices) -> Result<()> {
        let Some(mean) = self.mean else { return Ok(()) };
        // A column that was 0 and 1 may now be in words.
        if self.is_unscaled() && (0.0..=1.0).contains(&mean) {
            for (text, x) in cells.column.entries().zip(&mut cells.entries) {
                *x = flag(text).filter(|_| x.is_infinite()).map_or(*x, |(_, truth)| truth.into());
            }
        }
        let mut missing = 0;
        for (row, value) in rows.map(|row| (row, cells.number(row))) {
            missing += usize::from(value.is_nan());
            if value.is_infinite() {
                let mark = cells.with_mark_toggled(row);
                let advice = message!("the model reads this column as numbers, so correct it, or "
                    "if it means no value fit again with " mark);
                return Err(cells.number_error(row, advice));
            } else if self.feature(value).abs() > 1e15 {
                // The square of a larger feature, summed over many, would overflow an `f32`.
                let why = "is too large: its feature would exceed 1e15; correct it, or check ";
                return Err(cells.error(row, message!((why)[scale])));
            }
        }
        let what = match self.tails {
            Tails::Compressed => "cell[s] of `{}` [is|are] missing and filled with a typical value",
            _ => "cell[s] of `{}` [is|are] missing and filled with the training mean",
        };
        let is_element = self.name.ends_with(']');
        let name = if is_element { cells.table.header.shown_name(cells.index) } else { &self.name };
        notices.count_in(missing, what, name);
        Ok(())
    }
}

impl Categorical {
    /// Counts the cells that are missing, or of no known category.
    fn mention_gaps(&self, lookup: &LevelCodes<'_>, rows: impl RowIter, notices: &mut Notices) {
        let name = &self.name;
        let mut counts = vec![0; self.levels.len() + 1];
        rows.for_each(|row| counts[lookup.code(row) as usize] += 1);
        let missing = self.levels.iter().position(Option::is_none).map_or(0, |code| counts[code]);
        let (unseen, all) = (counts[self.levels.len()], counts.iter().sum::<usize>());
        notices.count_in(missing, "cell[s] of `{}` [is|are] missing, a category of its own", name);
        let what = "cell[s] of `{}` [is|are] of a category that was rare or unseen in training, encoded as all zeros";
        notices.count_in(unseen, what, name);
        if unseen >= 5 && unseen * 10 >= all * 9 {
            let known = listed(self.levels.iter().flatten());
            let problem = format!("nearly all values of `{name}` were rare or unseen in training");
            notices.warn(problem + ", so the model cannot use that column; it knows " + &known);
        }
    }
}

/// A row-major matrix with a row for each of `rows`. `fill` gets tiles of it that stay in cache.
fn tiled<T>(rows: &[u32], width: usize, fill: impl Fn(&[u32], &mut [T]) + Sync) -> Vec<T>
where
    T: Clone + Default + Send,
{
    let mut matrix = vec![T::default(); rows.len() * width];
    let tile = ((1 << 14) / width.max(1)).max(32);
    let tiles = matrix.par_chunks_mut(tile * width.max(1)).zip(rows.par_chunks(tile));
    tiles.for_each(|(out, rows)| fill(rows, out));
    matrix
}

/// One column of a tile that has so many rows.
#[inline(always)]
fn down<T>(tile: &mut [T], rows: usize, column: usize) -> impl Iterator<Item = &mut T> {
    tile.chunks_exact_mut(tile.len() / rows).map(move |line| &mut line[column])
}

impl FeatureSource for Bound<'_> {
    fn shape(&self) -> Shape {
        self.shape.clone()
    }

    fn encode(&self, rows: &[u32]) -> Features {
        let dense = tiled(rows, self.shape.dense, |rows, tile| {
            for (at, (column, cells)) in self.numeric.iter().enumerate() {
                cells.map_into(rows, down(tile, rows.len(), at), |x| column.feature(x));
            }
            let indicated = self.numeric.iter().filter(|(column, _)| column.missing_indicator);
            for (at, (_, cells)) in (self.numeric.len()..).zip(indicated) {
                cells.map_into(rows, down(tile, rows.len(), at), |x| x.is_nan().into());
            }
        });
        let codes = tiled(rows, self.shape.levels.len(), |rows, tile| {
            for (at, lookup) in self.categorical.iter().enumerate() {
                lookup.codes_into(rows, down(tile, rows.len(), at));
            }
            let binned =
                self.numeric.iter().filter_map(|(c, cells)| Some((c.bins.as_ref()?, cells)));
            for (at, (bins, cells)) in (self.categorical.len()..).zip(binned) {
                cells.map_into(rows, down(tile, rows.len(), at), |x| bins.code(x));
            }
        });
        Features { shape: self.shape(), rows: rows.len(), dense, codes }
    }
}
