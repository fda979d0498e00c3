//! Sparse matrices in the form that `gather_segments` and `sum_segments` walk.

use super::plan::cut;

/// Entries that one invocation sums.
pub(crate) const SEGMENT: usize = 128;

/// Where a list's parts are in its piece, in words.
#[derive(Clone, Copy, Debug)]
pub(crate) struct List {
    pub entries: usize,
    pub segments: usize,
    pub runs: usize,
    pub segment_count: usize,
    pub run_count: usize,
}

impl List {
    /// Appends a list to `words`. `each_entry` must give the same (row, source, value) entries both
    /// times that it is called.
    pub fn append(
        words: &mut Vec<u32>,
        row_count: usize,
        each_entry: impl Fn(&mut dyn FnMut(usize, u32, u32)),
    ) -> Self {
        let mut next = vec![0; row_count + 1];
        each_entry(&mut |row, _, _| next[row + 1] += 1);
        let (mut segments, mut runs) = (Vec::new(), Vec::new());
        for row in 0..row_count {
            next[row + 1] += next[row];
            if next[row + 1] > next[row] {
                runs.push([segments.len() as u32, row as u32]);
                let parts = cut(next[row]..next[row + 1], SEGMENT);
                segments.extend(parts.map(|part| [part.start as u32, row as u32]));
            }
        }
        let (entries, entry_count) = (words.len(), next[row_count]);
        let list = Self {
            entries,
            segments: entries + 2 * entry_count,
            runs: entries + 2 * (entry_count + segments.len() + 1),
            segment_count: segments.len(),
            run_count: runs.len(),
        };
        runs.push([segments.len() as u32, 0]);
        segments.push([entry_count as u32, 0]);
        words.reserve_exact(2 * (entry_count + segments.len() + runs.len()));
        words.resize(list.segments, 0);
        each_entry(&mut |row, source, value| {
            words[entries + 2 * next[row]..][..2].copy_from_slice(&[source, value]);
            next[row] += 1;
        });
        words.extend(segments.as_flattened().iter().chain(runs.as_flattened()));
        list
    }

    pub fn entry_count(&self) -> usize {
        (self.segments - self.entries) / 2
    }

    /// The most segments that so many entries in so many rows can make.
    pub fn most_segments(entries: usize, rows: usize) -> usize {
        entries.min(rows) + entries / SEGMENT
    }

    /// The most words that such a list can take.
    pub fn most_words(entries: usize, rows: usize) -> usize {
        2 * (entries + 2 * Self::most_segments(entries, rows) + 2)
    }
}
