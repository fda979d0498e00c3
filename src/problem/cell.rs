//! Weighted sums over some rows, and the shares, variances and distances that follow from them.

use serde::{Deserialize, Serialize};

use super::variant::Mode;
use crate::optim::add_scaled;

/// Some of a cell's rows: their Σ weight and Σ weight².
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CellPart {
    weight: f64,
    squares: f64,
}

impl CellPart {
    pub fn and(self, other: Self) -> Self {
        Self { weight: self.weight + other.weight, squares: self.squares + other.squares }
    }
}

/// Weighted sums over some rows: one stratum, or one group's side of a contrast.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Cell {
    pub rows: usize,
    pub weight: f64,
    /// Σ weight², in all, by the class that was predicted, and by code.
    squares: f64,
    predicted_squares: Vec<f64>,
    code_squares: Vec<f64>,
    /// By the class that was predicted.
    pub predicted: Vec<f64>,
    /// Σ weight · probability, by class.
    pub(super) probabilities: Vec<f64>,
    pub codes: Vec<f64>,
}

impl Cell {
    pub(super) fn empty(classes: usize, codes: usize) -> Self {
        Self {
            predicted: vec![0.0; classes],
            predicted_squares: vec![0.0; classes],
            probabilities: vec![0.0; classes],
            codes: vec![0.0; codes],
            code_squares: vec![0.0; codes],
            ..Self::default()
        }
    }

    /// Rows of which only the codes are known: each one's Σ weight and Σ weight².
    pub fn of_codes(rows: usize, codes: Vec<f64>, code_squares: Vec<f64>) -> Self {
        let (weight, squares) = (codes.iter().sum(), code_squares.iter().sum());
        Self { rows, weight, squares, codes, code_squares, ..Self::default() }
    }

    pub(super) fn add_row(
        &mut self,
        weight: f64,
        square: f64,
        code: usize,
        predicted: usize,
        probabilities: &[f64],
    ) {
        self.rows += 1;
        self.weight += weight;
        self.squares += square;
        self.predicted[predicted] += weight;
        self.predicted_squares[predicted] += square;
        self.codes[code] += weight;
        self.code_squares[code] += square;
        add_scaled(&mut self.probabilities, weight, probabilities);
    }

    /// The rows of one or more cells together.
    pub(super) fn sum(cells: &[Self]) -> Self {
        let mut sum = cells[0].clone();
        cells[1..].iter().for_each(|cell| sum.merge(cell));
        sum
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.add_sums(1.0, other);
    }

    pub(super) fn add_sums(&mut self, sign: f64, other: &Self) {
        self.weight += sign * other.weight;
        self.squares += sign * other.squares;
        add_scaled(&mut self.predicted, sign, &other.predicted);
        add_scaled(&mut self.predicted_squares, sign, &other.predicted_squares);
        add_scaled(&mut self.probabilities, sign, &other.probabilities);
        add_scaled(&mut self.codes, sign, &other.codes);
        add_scaled(&mut self.code_squares, sign, &other.code_squares);
    }

    /// Kish's effective size: what the rows are worth for a rate that has nothing to do with their
    /// weights.
    pub fn effective_rows(&self) -> f64 {
        (self.weight / self.squares * self.weight).min(self.rows as f64)
    }

    /// By code, or in `soft` mode by predicted class, the part of the rows that has it.
    pub fn parts(&self, mode: Mode) -> impl Iterator<Item = CellPart> + '_ {
        let (weights, squares) = match mode {
            Mode::Code => (&self.codes, &self.code_squares),
            Mode::Soft => (&self.predicted, &self.predicted_squares),
        };
        weights.iter().zip(squares).map(|(&weight, &squares)| CellPart { weight, squares })
    }

    pub fn share(&self, part: CellPart) -> f64 {
        (part.weight / self.weight).clamp(0.0, 1.0)
    }

    /// The variance of a part's share p: Σ w² (d − p)² / (Σ w)², where d is 1 for the rows within it.
    pub fn variance(&self, part: CellPart) -> f64 {
        let p = self.share(part);
        let sum = part.squares * (1.0 - p).powi(2) + (self.squares - part.squares) * p * p;
        sum.max(0.0) / self.weight / self.weight
    }

    /// The unweighted rows that would give a part's share the same variance.
    pub fn worth(&self, part: CellPart) -> f64 {
        match self.share(part) * (1.0 - self.share(part)) {
            spread @ 1e-12.. if self.variance(part) > 0.0 => spread / self.variance(part),
            _ => self.effective_rows(),
        }
    }

    /// The part for which this class is predicted.
    pub fn predicting(&self, class: usize) -> CellPart {
        CellPart { weight: self.predicted[class], squares: self.predicted_squares[class] }
    }

    /// The share for which this class is predicted.
    pub fn rate(&self, class: usize) -> f64 {
        self.predicted[class] / self.weight
    }

    pub fn code_shares(&self) -> impl Iterator<Item = f64> + '_ {
        self.codes.iter().map(|&weight| weight / self.weight)
    }

    /// Half the summed difference in code shares.
    pub fn code_distance(&self, other: &Self) -> f64 {
        self.code_shares().zip(other.code_shares()).map(|(a, b)| (a - b).abs()).sum::<f64>() / 2.0
    }
}

pub(crate) fn pairs(cells: &[Cell]) -> impl Iterator<Item = (&Cell, &Cell)> {
    cells.iter().enumerate().flat_map(|(index, a)| cells[..index].iter().map(move |b| (a, b)))
}

/// The largest code distance between two of `cells`.
pub(crate) fn code_distance(cells: &[Cell]) -> f64 {
    pairs(cells).map(|(a, b)| a.code_distance(b)).fold(0.0, f64::max)
}

/// The least and the greatest of a rate, if there are two or more cells.
pub(crate) fn extremes(cells: &[Cell], rate: impl Fn(&Cell) -> f64) -> Option<(f64, f64)> {
    let rates = || cells.iter().map(&rate);
    (cells.len() > 1).then_some((rates().reduce(f64::min)?, rates().reduce(f64::max)?))
}
