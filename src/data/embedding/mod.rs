//! A table's embeddings as unit vectors. They stay in the table, and are gathered as they are needed.

mod columns;

use ndarray::Array2;
use rayon::prelude::*;

pub(crate) use self::columns::{EmbeddingColumns, Wanted, list_of};
use super::cells::{Cells, Columns};
use super::features::{FeatureSource, Features, Shape};
use crate::diagnostic::{Result, bail, message};
use crate::io::Table;

/// A number that is not 0 keeps its digits in an `f32` between these.
const SIZES: [f64; 2] = [1e-30, 1e30];
/// The rows and the columns that are turned together. Fewer rows would wait on memory for each column.
const TILE: usize = 256;
const TURNED: usize = 16;

/// Every row has a direction: its numbers are all there, and not all 0.
pub(crate) struct Embeddings<'a> {
    pub table: &'a Table,
    columns: Vec<Cells<'a>>,
}

impl<'a> Embeddings<'a> {
    pub fn new(table: &'a Table, columns: &[usize]) -> Result<Self> {
        let all = Columns::new(table, &None, &[""; 0]);
        let columns = Vec::from_iter(columns.iter().map(|&at| all.at(at)));
        let first_fault = |cells: &Cells<'_>| {
            let is_sound = cells.entries.is_empty() && cells.column.cells.as_f32().is_some();
            let is_fault =
                |&row: &usize| cells.number(row).is_nan() || cells.number(row).abs() > SIZES[1];
            if is_sound { None } else { (0..table.rows()).find(is_fault) }
        };
        let faults = columns
            .par_iter()
            .enumerate()
            .filter_map(|(at, cells)| Some((first_fault(cells)?, at)));
        if let Some((row, cells)) = faults.min().map(|(row, at)| (row, &columns[at])) {
            return Err(match cells.number(row) {
                x if x.is_nan() => cells
                    .error(row, "leaves a gap in an embedding; embed that row again, or remove it"),
                x if x.is_finite() => cells.error(row, "is too large for an embedding"),
                _ => cells.number_error(row, message!("an embedding has only numbers")),
            });
        }
        let is_zero = |&row: &usize| columns.iter().all(|cells| cells.number(row).abs() < SIZES[0]);
        if let Some(row) = (0..table.rows()).into_par_iter().find_first(is_zero) {
            bail!(Data, (table.name()) ", " (table.place(row)) ": the embedding is all zeros, so it has no "
                "cosine with any other; embed that row again, or remove it");
        }
        Ok(Self { table, columns })
    }

    pub fn rows(&self) -> usize {
        self.table.rows()
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Some rows at unit length, in `f32`. They come fastest in ascending order.
    pub fn units(&self, rows: &[u32]) -> Array2<f32> {
        let mut units = Array2::zeros((0, 0));
        self.units_into(rows, &mut units);
        units
    }

    /// The rows as hashes should see them, whatever their lengths.
    pub fn directions(&self) -> impl FeatureSource {
        Directions(self)
    }

    /// As [`Self::units`], into a matrix that may have the right shape already, which saves fresh pages.
    pub fn units_into(&self, rows: &[u32], units: &mut Array2<f32>) {
        let width = self.width();
        if units.dim() != (rows.len(), width) {
            *units = Array2::zeros((rows.len(), width));
        }
        let tiles = units.as_slice_mut().expect("it is row by row").par_chunks_mut(TILE * width);
        tiles.zip(rows.par_chunks(TILE)).for_each(|(tile, rows)| {
            let read = reader(rows);
            self.fill(tile, |cells, out| read(cells, out));
            tile.chunks_exact_mut(width).for_each(make_unit);
        });
    }

    /// Shows `visit` each column's place, and its numbers in some rows. This is far quicker than whole rows.
    pub fn for_each_column(&self, rows: &[u32], mut visit: impl FnMut(usize, &[f32])) {
        let (read, mut numbers) = (reader(rows), vec![0.0; rows.len()]);
        for (at, cells) in self.columns.iter().enumerate() {
            read(cells, &mut numbers);
            visit(at, &numbers);
        }
    }

    /// Fills up to a tile of rows from what `read` gives for each column. A few columns are turned at a
    /// time, since the cells of one column would all fall in a few sets of the cache.
    fn fill<T: Copy + Default>(&self, tile: &mut [T], read: impl Fn(&Cells<'_>, &mut [T; TILE])) {
        let mut staged = [[T::default(); TILE]; TURNED];
        for (first, columns) in (0..).step_by(TURNED).zip(self.columns.chunks(TURNED)) {
            columns.iter().zip(&mut staged).for_each(|(cells, out)| read(cells, out));
            for (at, row) in (0..TILE).zip(tile.chunks_exact_mut(self.width())) {
                row[first..][..columns.len()]
                    .iter_mut()
                    .zip(&staged)
                    .for_each(|(x, column)| *x = column[at]);
            }
        }
    }
}

/// What writes a column's numbers in these rows. Rows that follow each other are copied at once.
fn reader(rows: &[u32]) -> impl Fn(&Cells<'_>, &mut [f32]) {
    let runs = Vec::from_iter(rows.chunk_by(|a, b| a + 1 == *b));
    move |cells, mut out| match cells.column.cells.as_f32().filter(|_| cells.entries.is_empty()) {
        Some(all) if 8 * runs.len() <= rows.len() => {
            for run in &runs {
                let own = out.split_off_mut(..run.len()).expect("there is room for every row");
                bytemuck::cast_slice_mut(own).copy_from_slice(&all[run[0] as usize..][..run.len()]);
            }
        }
        Some(all) => out
            .iter_mut()
            .zip(rows)
            .for_each(|(x, &row)| *x = f32::from_ne_bytes(all[row as usize])),
        None => cells.map_into(rows, out.iter_mut(), |x| x as f32),
    }
}

struct Directions<'a>(&'a Embeddings<'a>);

impl FeatureSource for Directions<'_> {
    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn encode(&self, rows: &[u32]) -> Features {
        Features::from_dense(self.0.units(rows).mapv(f64::from))
    }
}

fn make_unit(row: &mut [f32]) {
    let (octets, rest) = row.as_chunks::<8>();
    let mut squares = [0.0; 8];
    for octet in octets.iter().map(|octet| &octet[..]).chain([rest]) {
        squares.iter_mut().zip(octet).for_each(|(sum, &x)| *sum += f64::from(x) * f64::from(x));
    }
    let scale = squares.iter().sum::<f64>().sqrt().recip();
    // Dead dimensions would bring subnormal products, which are slow.
    row.iter_mut().for_each(|x| {
        *x = Some((f64::from(*x) * scale) as f32).filter(|x| x.abs() > 1e-15).unwrap_or(0.0)
    });
}

/// The rows as they are given, in `f64`.
impl FeatureSource for Embeddings<'_> {
    fn shape(&self) -> Shape {
        Shape { dense: self.width(), levels: Vec::new() }
    }

    fn encode(&self, rows: &[u32]) -> Features {
        let width = self.width();
        let mut dense = vec![0.0; rows.len() * width];
        dense.par_chunks_mut(TILE * width).zip(rows.par_chunks(TILE)).for_each(|(tile, rows)| {
            self.fill(tile, |cells, out| cells.map_into(rows, out.iter_mut(), |x| x));
        });
        Features { shape: self.shape(), rows: rows.len(), dense, codes: Vec::new() }
    }
}
