//! The nearest rows among a metric's points.

use ndarray::{Array2, Axis};

use crate::backend::neighbours;
use crate::data::Features;
use crate::diagnostic::{Notices, Result, bail, message};
use crate::options::require;
use crate::problem::neighbours::Neighbourhood;
use crate::run::RunOptions;

const MAX_NEIGHBOURS: usize = 10_000;
/// Queries × neighbours.
const MAX_FOUND: usize = 1 << 28;

/// Each query's nearest rows, nearest first. Ties go to the earlier row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Neighbours {
    /// Queries × neighbours: their rows, from 0.
    pub rows: Array2<usize>,
    /// Their Euclidean distances between the points of the metric's `transform`; not squared.
    pub distances: Array2<f64>,
    /// The warnings, and what was unusual about the input.
    pub notices: Notices,
}

impl Neighbours {
    /// `place` gives the points to search, and those of any queries that are not among them.
    pub(crate) fn find(
        count: usize,
        run: &RunOptions,
        place: impl FnOnce(&mut Notices) -> Result<(Array2<f64>, Option<Array2<f64>>)> + Send,
    ) -> Result<Self> {
        let is_allowed = (1..=MAX_NEIGHBOURS).contains(&count);
        require(is_allowed, message!([neighbours]), "from 1 to 10000", count)?;
        run.install(|| {
            let mut notices = Notices::default();
            let (mut values, queries) = place(&mut notices)?;
            let candidates = values.nrows();
            let has_queries = queries.is_some();
            queries.into_iter().for_each(|own| values.append(Axis(0), own.view()).expect("of one rank"));
            let first = if has_queries { candidates } else { 0 };
            let query_rows = Vec::from_iter(first as u32..values.nrows() as u32);
            let found = count.min(candidates.saturating_sub(usize::from(!has_queries)));
            if found == 0 {
                bail!(Data, "there is no other row to be a neighbour");
            } else if found < count {
                notices.push(format!("there are only {found} rows to be neighbours"));
            }
            if query_rows.len() * found > MAX_FOUND {
                bail!(Limit, (query_rows.len()) " queries × {found} neighbours is above the limit of "
                    "{MAX_FOUND}; lower " [neighbours] " or split the " [queries]);
            }
            let points = Features::from_dense(values);
            let among = Neighbourhood::plain(&points, candidates, found);
            let mut backend = neighbours::choose(&run.placement, among, query_rows.len())?;
            let lists = neighbours::nearest(&mut backend, among, &query_rows, || run.interrupted())?;
            notices.merge(backend.notices);
            if lists.len() < query_rows.len() {
                bail!(Interrupted, "the search for neighbours did not finish");
            } else if let Some(row) = lists.iter().position(|[list, _]| list.len() < found) {
                bail!(Data, "the distances of query {row}, counted from 0, are too large "
                    "to compute");
            }
            let shape = (lists.len(), found);
            let rows =
                Array2::from_shape_fn(shape, |(query, rank)| lists[query][0][rank].1 as usize);
            let distances =
                Array2::from_shape_fn(shape, |(query, rank)| lists[query][0][rank].0.sqrt());
            Ok(Self { rows, distances, notices })
        })
    }
}
