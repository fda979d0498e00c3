//! Most cells repeat one that their column had a moment ago. Finding those without a branch on their
//! length spares trimming, parsing and hashing them, which pays for the `csv` crate's time.

use csv::StringRecord;

use crate::io::{Column, trim};

const LONGEST: usize = 24;
const SLOTS: usize = 1 << 10;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
/// A window into this keeps the first so many bytes of another.
const MASKS: [[u8; LONGEST]; 2] = [[u8::MAX; LONGEST], [0; LONGEST]];

/// In each slot a cell's bytes, its column and length, and its code in that column.
pub(super) struct Recent(Vec<([u64; 3], u32, u32)>);

impl Recent {
    pub fn new() -> Self {
        Self(vec![([0; 3], u32::MAX, 0); SLOTS])
    }

    /// Adds the record's cells at these `places` to their columns.
    #[inline]
    pub fn store(&mut self, record: &mut StringRecord, places: &[usize], columns: &mut [Column]) {
        // Every cell then has enough bytes after its start.
        record.push_field("........................");
        let words = |bytes: &[u8]| bytemuck::pod_read_unaligned::<[u64; 3]>(&bytes[..LONGEST]);
        let text = record.as_slice();
        for (column, &at) in columns.iter_mut().zip(places) {
            let cell = record.range(at).unwrap_or_default();
            let length = cell.len().min(LONGEST);
            let bytes = words(&text.as_bytes()[cell.start..]);
            let mask = words(&MASKS.as_flattened()[LONGEST - length..]);
            let (key, tag) = ([0, 1, 2].map(|i| bytes[i] & mask[i]), (at << 8 | length) as u32);
            let hash = (key[0] ^ key[1].rotate_left(5) ^ u64::from(tag) << 20).wrapping_mul(MIXER);
            let (seen, seen_tag, code) = &mut self.0[(hash >> (64 - SLOTS.ilog2())) as usize];
            if (0..3).fold(u64::from(*seen_tag ^ tag), |any, i| any | (seen[i] ^ key[i])) == 0 {
                column.push_code(*code);
                continue;
            }
            column.push_text(trim(&text[cell]));
            if let Some(new) = column.cell(column.len() - 1).code().filter(|_| length < LONGEST) {
                (*seen, *seen_tag, *code) = (key, tag, new);
            }
        }
    }
}
