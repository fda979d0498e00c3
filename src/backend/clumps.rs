//! Rows that are all but equal. Bounds in f32 cannot tell them apart, so a search would measure each
//! against all the others. Searched by themselves, about their own centre, they are ordinary rows.

use foldhash::HashMap;
use rayon::prelude::*;

use super::strips::slack;
use crate::data::{FeatureSource, Features};
use crate::problem::neighbours::{Nearest, Neighbourhood};

/// The rows among which clumps are looked for.
const SAMPLE: usize = 256;
/// A clump with fewer of the sampled rows is too small to slow the search.
const FEWEST_SAMPLED: usize = 4;
/// A smaller search is quick in any case.
const FEWEST_PAIRS: usize = 1 << 24;
/// A clump's squared radius, as a multiple of the rounding error of a bound.
const WIDTH: f64 = 100.0;

pub(super) struct Clump {
    /// The places among the queries of those that are in it.
    pub places: Vec<usize>,
    /// The candidates near it, and then any of its queries that are not candidates.
    rows: Vec<u32>,
    candidates: usize,
    wanted: [usize; 2],
    pub queries: Vec<u32>,
    points: Features,
    classes: Option<Vec<u32>>,
    /// A power of 2 by which the points were multiplied.
    scale: f64,
    /// Within this squared distance of a query, there is no other candidate.
    reach: f64,
}

/// No query is in two of them.
pub(super) fn find(among: Neighbourhood<'_>, queries: &[u32]) -> Vec<Clump> {
    if among.candidates * queries.len() < FEWEST_PAIRS {
        return Vec::new();
    }
    let scattered = |at: usize| (at as f64 * 0.618_033_988_749_895).fract();
    let sample = (0..SAMPLE).map(|at| (scattered(at) * among.candidates as f64) as usize);
    let sample: Vec<usize> = sample.collect();
    let mut is_taken = vec![false; queries.len()];
    let (mut clumps, mut is_covered) = (Vec::new(), [false; SAMPLE]);
    for (at, &centre) in sample.iter().enumerate() {
        let distances: Vec<f64> = sample.iter().map(|&row| among.distance(centre, row)).collect();
        let mut sorted = distances.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        // The bounds are taken about the medians, and so about a row of any clump that has most rows.
        let far = sorted[SAMPLE * 3 / 4] + among.points.hot(centre).count() as f64;
        let radius = WIDTH * slack(&among.points.shape) * far + 1e-26;
        let is_new = |other: &usize| distances[*other] <= radius && !is_covered[*other];
        let members: Vec<usize> = (0..SAMPLE).filter(is_new).collect();
        if members.len() >= FEWEST_SAMPLED && !is_covered[at] && radius.is_finite() {
            members.into_iter().for_each(|other| is_covered[other] = true);
            let is_in = |place: &usize| {
                !is_taken[*place] && among.distance(centre, queries[*place] as usize) <= radius
            };
            let places: Vec<usize> = (0..queries.len()).into_par_iter().filter(is_in).collect();
            places.iter().for_each(|&place| is_taken[place] = true);
            if !places.is_empty() {
                clumps.push(Clump::new(among, centre, radius, places, queries));
            }
        }
    }
    clumps
}

impl Clump {
    /// `radius` is squared. A row within twice that of a query is within three times it of the centre.
    fn new(
        among: Neighbourhood<'_>,
        centre: usize,
        radius: f64,
        places: Vec<usize>,
        queries: &[u32],
    ) -> Self {
        let offset = |row: u32| among.distance(centre, row as usize);
        let is_near = |row: &u32| offset(*row) <= 9.1 * radius;
        let near: Vec<u32> = (0..among.candidates as u32).into_par_iter().filter(is_near).collect();
        // Ties go to the earlier row, so the later of many duplicates are no one's neighbours.
        let most = among.wanted[0].max(among.wanted[1]) + 1;
        let mut duplicates = HashMap::<_, usize>::default();
        let is_early = |&row: &u32| {
            let bits = among.points.dense_row(row as usize).iter().map(|x| x.to_bits());
            let key = (Vec::from_iter(bits), among.points.code_row(row as usize), among.class(row));
            let count = duplicates.entry(key).or_default();
            *count += 1;
            *count <= most
        };
        let mut rows: Vec<u32> = near.into_iter().filter(is_early).collect();
        let candidates = rows.len();
        let mut own_row = |query: u32| {
            rows[..candidates].binary_search(&query).unwrap_or_else(|_| {
                rows.push(query);
                rows.len() - 1
            }) as u32
        };
        let queries = places.iter().map(|&place| own_row(queries[place])).collect();
        let (mut points, mut scale) = (among.points.encode(&rows), 1.0);
        // Any other category would be further than this.
        if 9.1 * radius < 1.0 {
            (points.codes, points.shape.levels) = (Vec::new(), Vec::new());
            let widest = rows.iter().map(|&row| offset(row)).fold(0.0, f64::max);
            let power = (-widest.log2() / 2.0).clamp(0.0, 400.0) as i32;
            scale = if widest > 0.0 { 2_f64.powi(power) } else { 1.0 };
            points.dense.iter_mut().for_each(|x| *x *= scale);
        }
        let classes = among.classes.map(|_| rows.iter().map(|&row| among.class(row)).collect());
        let (wanted, reach) = (among.wanted, 4.0 * radius);
        Self { places, rows, candidates, wanted, queries, points, classes, scale, reach }
    }

    pub fn among(&self) -> Neighbourhood<'_> {
        let Self { ref points, candidates, wanted, .. } = *self;
        Neighbourhood { points, candidates, classes: self.classes.as_deref(), wanted }
    }

    /// A query's neighbours among all the rows, if those that were found in the clump are sure to be.
    pub fn settle(&self, mut found: Nearest) -> Option<Nearest> {
        for (distance, row) in found.iter_mut().flatten() {
            (*distance, *row) = (*distance / self.scale / self.scale, self.rows[*row as usize]);
        }
        let is_sure = |(list, wanted): (&Vec<(f64, u32)>, usize)| {
            list.len() == wanted && list.iter().all(|own| own.0 <= self.reach)
        };
        found.iter().zip(self.wanted).all(is_sure).then_some(found)
    }
}
