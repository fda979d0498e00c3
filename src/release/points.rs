//! The rows as points, between which the distance is Euclidean.

/// Rows that are [fetched](Points::fetch) together.
pub(super) const AT_ONCE: usize = 64;

pub(super) struct Points {
    /// The first features, whose values are stored. Of the others, one for each categorical column is 1.
    pub dense: usize,
    pub coded: usize,
    /// For each row, its dense values as their bits, and then the numbers of its features that are 1.
    pub words: Vec<u32>,
    /// What each feature's squared difference counts for.
    pub weights: Vec<f32>,
}

impl Points {
    pub fn features(&self) -> usize {
        self.weights.len()
    }

    pub fn rows(&self) -> usize {
        self.words.len() / (self.dense + self.coded)
    }

    #[inline(always)]
    fn words_of(&self, row: u32) -> &[u32] {
        let width = self.dense + self.coded;
        &self.words[row as usize * width..][..width]
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> (&[f32], &[u32]) {
        let (dense, hot) = self.words_of(row).split_at(self.dense);
        (bytemuck::cast_slice(dense), hot)
    }

    /// Brings some rows into the cache. This loop waits for many at a time, where one that works on them
    /// would wait for each in turn.
    #[inline]
    pub fn fetch(&self, rows: impl Iterator<Item = u32>) {
        let ends = rows
            .map(|row| self.words_of(row))
            .map(|own| own[0] ^ own[own.len() / 2] ^ own[own.len() - 1]);
        std::hint::black_box(ends.fold(0, |all, own| all ^ own));
    }

    /// Calls `visit` with each of a row's features that is not known to be 0, and its value.
    #[inline(always)]
    pub fn for_each(&self, row: u32, mut visit: impl FnMut(usize, f32)) {
        let (dense, hot) = self.row(row);
        dense.iter().enumerate().for_each(|(feature, &value)| visit(feature, value));
        hot.iter().for_each(|&feature| visit(feature as usize, 1.0));
    }
}
