//! The distinct spellings of a column, stored once each.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Strings numbered in order of first appearance.
#[derive(Clone, Debug, Default)]
pub(super) struct Dictionary {
    text: String,
    spans: Vec<(usize, usize)>,
    index: HashTable<u32>,
    hasher: RandomState,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn get(&self, entry: u32) -> &str {
        let (start, end) = self.spans[entry as usize];
        &self.text[start..end]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.spans.iter().map(|&(start, end)| &self.text[start..end])
    }

    /// The number of a spelling, which is added if it is new.
    #[inline]
    pub fn intern(&mut self, spelling: &str) -> u32 {
        let Self { text, spans, index, hasher } = self;
        let hash = hasher.hash_one(spelling.as_bytes());
        let bytes = |entry: &u32| {
            let (start, end) = spans[*entry as usize];
            &text.as_bytes()[start..end]
        };
        if let Some(&entry) = index.find(hash, |entry| bytes(entry) == spelling.as_bytes()) {
            return entry;
        }
        let entry = spans.len() as u32;
        index.insert_unique(hash, entry, |entry| hasher.hash_one(bytes(entry)));
        spans.push((text.len(), text.len() + spelling.len()));
        text.push_str(spelling);
        entry
    }
}
