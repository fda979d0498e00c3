//! Clusters as runs of *seats*. A seat belongs to one cluster and one side for good, so whoever trades
//! seats within a side keeps every quota.

use std::ops::Range;

pub(super) struct Clusters {
    /// The row in each seat.
    pub rows: Vec<u32>,
    /// Each seat's side. They rise within a cluster.
    pub sides: Vec<u16>,
    /// Each cluster's first seat, and last the number of seats.
    starts: Vec<u32>,
}

impl Clusters {
    pub fn new(rows: Vec<u32>, sides: Vec<u16>, sizes: &[u32]) -> Self {
        let mut starts = vec![0];
        sizes.iter().for_each(|size| starts.push(starts[starts.len() - 1] + size));
        Self { rows, sides, starts }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn seats(&self, cluster: usize) -> Range<usize> {
        self.starts[cluster] as usize..self.starts[cluster + 1] as usize
    }

    pub fn members(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.count()).map(|cluster| &self.rows[self.seats(cluster)])
    }
}
