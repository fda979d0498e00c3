//! The passes of a metric for search. Both start from the cosines between mapped queries and documents.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

use super::variant::Side;

/// The documents that a scan sums up in one word.
pub(crate) const SPAN: usize = 64;
/// Rounding in f32 moves a cosine by about 1e-7, and by some tens of times that under a map that cancels
/// most of a vector. A cosine that is so near to a probe's must be measured again in f64.
pub(crate) const DOUBT: f32 = 1e-5;
/// The logit of a document that is no negative.
pub(crate) const MASKED: f32 = -1e30;

/// The sides that are mapped, and their matrix of rank × width.
#[derive(Clone, Copy)]
pub(crate) enum Maps<'a> {
    Untouched,
    Queries(&'a Array2<f32>),
    Both(&'a Array2<f32>),
}

impl<'a> Maps<'a> {
    pub fn new(side: Side, matrix: &'a Array2<f32>) -> Self {
        match side {
            Side::Query => Self::Queries(matrix),
            Side::Both => Self::Both(matrix),
        }
    }

    pub fn queries(self) -> Option<&'a Array2<f32>> {
        match self {
            Self::Untouched => None,
            Self::Queries(matrix) | Self::Both(matrix) => Some(matrix),
        }
    }

    pub fn documents(self) -> Option<&'a Array2<f32>> {
        self.queries().filter(|_| matches!(self, Self::Both(_)))
    }
}

/// Unit vectors, row by row, and the maps between which their cosines are taken.
#[derive(Clone, Copy)]
pub(crate) struct Cosines<'a> {
    pub maps: Maps<'a>,
    pub queries: ArrayView2<'a, f32>,
    pub documents: ArrayView2<'a, f32>,
}

impl Cosines<'_> {
    /// The length of a mapped vector.
    pub fn rank(&self) -> usize {
        self.maps.queries().map_or(self.queries.ncols(), |map| map.nrows())
    }

    pub fn spans(&self) -> usize {
        self.documents.nrows().div_ceil(SPAN)
    }
}

/// The softmax loss. With z the cosines over the temperature, a query costs
///
/// Σₚ shareₚ · −ln(exp zₚ / (exp zₚ + Σₙ weightₙ · exp zₙ)),
///
/// where p runs over its relevant documents, and n over all the others.
#[derive(Clone, Copy)]
pub(crate) struct Softmax<'a> {
    /// For each query, its relevant documents in ascending order, each with a share above 0.
    pub relevant: &'a [Vec<(u32, f32)>],
    /// The logarithm of each document's weight as a negative.
    pub log_weights: &'a [f32],
    pub temperature: f32,
}

/// The loss of all the queries, and its gradient by the matrix.
pub(crate) struct SoftmaxSums {
    pub loss: f64,
    pub gradient: Array2<f32>,
}

/// A query, and a cosine to compare its documents' with.
#[derive(Clone, Copy)]
pub(crate) struct Probe {
    pub query: u32,
    pub cosine: f32,
}

/// What a scan finds in each span of documents. It gives a word for each query or probe, span after span.
#[derive(Clone, Copy)]
pub(crate) enum Scan<'a> {
    /// Each query's [`Best`].
    Best,
    /// Each probe's [`Count`]. They are in the order of their queries.
    Counts(&'a [Probe]),
}

impl Scan<'_> {
    /// The words of a span.
    pub fn words(self, queries: usize) -> usize {
        match self {
            Self::Best => queries,
            Self::Counts(probes) => probes.len(),
        }
    }

    /// The places of some queries' words among those.
    pub fn places(self, queries: Range<usize>) -> Range<usize> {
        let Self::Counts(probes) = self else { return queries };
        let before = |query: usize| probes.partition_point(|own| (own.query as usize) < query);
        before(queries.start)..before(queries.end)
    }
}

/// A span's highest cosine, to 2e-5, and its place. These sort as the cosines do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Best(pub u32);

impl Best {
    #[inline(always)]
    pub fn new(cosine: f32, place: usize) -> Self {
        // Positive floats are in the order of their bits.
        Self((cosine + 2.0).to_bits() & !(SPAN as u32 - 1) | place as u32)
    }

    pub fn place(self) -> usize {
        self.0 as usize % SPAN
    }
}

/// How a span's cosines compare with a probe's, in a byte each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Count(pub u32);

impl Count {
    /// What one document adds. The places of several may overflow their byte, which is the highest in use.
    #[inline(always)]
    pub fn term(excess: f32, place: usize) -> u32 {
        let doubtful = if excess.abs() <= DOUBT { 1 << 8 | (place as u32) << 16 } else { 0 };
        u32::from(excess > DOUBT) | doubtful
    }

    /// Those that are surely higher.
    pub fn above(self) -> usize {
        self.0 as usize & 0xff
    }

    /// The places that hold all those within [`DOUBT`] of it.
    pub fn doubtful(self) -> std::ops::Range<usize> {
        let place = self.0 as usize >> 16;
        match self.0 >> 8 & 0xff {
            0 => 0..0,
            1 => place..place + 1,
            _ => 0..SPAN,
        }
    }

    /// Whether [`Self::doubtful`] also has those that were counted as [`above`](Self::above).
    pub fn is_all_in_doubt(self) -> bool {
        self.doubtful().len() == SPAN
    }
}
