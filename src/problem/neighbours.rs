//! A search for nearest neighbours. Every backend gives the same answer, to the last bit: the fast
//! ones use their f32 matrix products only to rule rows out.

use crate::data::Features;

/// The rows to search, and what to look for among them.
#[derive(Clone, Copy)]
pub(crate) struct Neighbourhood<'a> {
    /// The candidates, and after them any rows that are only queries.
    pub points: &'a Features,
    pub candidates: usize,
    /// Without them, all rows are of one class.
    pub classes: Option<&'a [u32]>,
    /// How many neighbours to find of the query's own class, and of other classes.
    pub wanted: [usize; 2],
}

/// A query's neighbours of its own class and of others, as (squared distance, row). The nearest is
/// first, ties go to the earlier row, and no row is its own neighbour.
pub(crate) type Nearest = [Vec<(f64, u32)>; 2];

impl<'a> Neighbourhood<'a> {
    /// The `count` nearest of the first `candidates` rows, whatever their class.
    pub fn plain(points: &'a Features, candidates: usize, count: usize) -> Self {
        Self { points, candidates, classes: None, wanted: [count, 0] }
    }

    pub fn class(&self, row: u32) -> u32 {
        self.classes.map_or(0, |classes| classes[row as usize])
    }

    /// The multiply-adds of one query.
    pub fn work(&self) -> usize {
        self.candidates * (self.points.shape.columns() + 8)
    }

    #[inline(always)]
    pub fn distance(&self, a: usize, b: usize) -> f64 {
        let points = self.points;
        let ((a_chunks, a_rest), (b_chunks, b_rest)) =
            (points.dense_row(a).as_chunks::<8>(), points.dense_row(b).as_chunks::<8>());
        let mut sums = [0.0; 8];
        for (a, b) in a_chunks.iter().zip(b_chunks) {
            (0..8).for_each(|lane| sums[lane] += (a[lane] - b[lane]) * (a[lane] - b[lane]));
        }
        let rest: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| (a - b) * (a - b)).sum();
        let codes = points.code_row(a).iter().zip(points.code_row(b)).zip(&points.shape.levels);
        let ones = codes.filter(|((a, b), _)| a != b).map(|((&a, &b), &levels)| {
            u32::from((a as usize) < levels) + u32::from((b as usize) < levels)
        });
        sums.iter().sum::<f64>() + rest + f64::from(ones.sum::<u32>())
    }
}

/// One query's nearest rows so far.
pub(crate) struct Shortlist {
    query: u32,
    pub nearest: Nearest,
    /// For each list, the distance beyond which a row cannot join it.
    pub limits: [f64; 2],
}

impl Shortlist {
    pub fn new(among: &Neighbourhood<'_>, query: u32) -> Self {
        let limit = |wanted| if wanted == 0 { f64::NEG_INFINITY } else { f64::MAX };
        Self {
            query,
            nearest: among.wanted.map(Vec::with_capacity),
            limits: among.wanted.map(limit),
        }
    }

    /// Measures a row, and keeps it if it is near enough. One whose distance overflows never is.
    #[inline(always)]
    pub fn offer(&mut self, among: &Neighbourhood<'_>, row: u32) {
        let side = usize::from(among.class(row) != among.class(self.query));
        let (list, limit) = (&mut self.nearest[side], &mut self.limits[side]);
        // Tables with many duplicates of a row would otherwise measure each against all the others.
        if row == self.query || (*limit == 0.0 && list.last().is_some_and(|last| last.1 < row)) {
            return;
        }
        let found = (among.distance(self.query as usize, row as usize), row);
        if found.0 <= *limit {
            let (place, wanted) = (list.partition_point(|&kept| kept < found), among.wanted[side]);
            if place < wanted {
                list.truncate(wanted - 1);
                list.insert(place, found);
                *limit = list.get(wanted - 1).map_or(*limit, |last| last.0);
            }
        }
    }
}
