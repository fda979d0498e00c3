//! Nearest neighbours by measuring every row.

use crate::backend::NeighbourBackend;
use crate::diagnostic::Result;
use crate::problem::neighbours::{Nearest, Neighbourhood, Shortlist};

pub(crate) struct ReferenceNeighbours<'a>(pub Neighbourhood<'a>);

impl NeighbourBackend for ReferenceNeighbours<'_> {
    fn nearest(&mut self, queries: &[u32]) -> Result<Vec<Nearest>> {
        let search = |&query: &u32| {
            let mut list = Shortlist::new(&self.0, query);
            (0..self.0.candidates as u32).for_each(|row| list.offer(&self.0, row));
            list.nearest
        };
        Ok(queries.iter().map(search).collect())
    }
}
