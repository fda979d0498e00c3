//! A cache of recent cells. Most cells equal one that their column had a few rows before, and a
//! look-up that does not branch on their length spares trimming, parsing and interning them.

use super::records::CsvRecords;
use crate::io::{Column, trim};

const LONGEST: usize = 24;
const SLOTS: usize = 1 << 10;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
/// Flattened and read from `LONGEST - n`, this is the mask that keeps a cell's first n bytes.
const MASKS: [[u8; LONGEST]; 2] = [[u8::MAX; LONGEST], [0; LONGEST]];

/// Adds rows, each given by its first cell, to the columns that are at these `places` in them.
pub(super) fn store(
    records: &CsvRecords,
    rows: &[usize],
    places: &[usize],
    columns: &mut [Column],
) {
    // In each slot a cell's bytes, its column and length, and its code in that column.
    let mut recent = [([0; 3], u32::MAX, 0); SLOTS];
    let words = |bytes: &[u8]| bytemuck::pod_read_unaligned::<[u64; 3]>(&bytes[..LONGEST]);
    let (text, bounds) = (&records.text[..], &records.bounds[..]);
    for rows in rows.chunks(64) {
        for (column, &at) in columns.iter_mut().zip(places) {
            // A column of wide cells seldom repeats itself.
            let longest = if column.cells.cell_bytes() > 2 { 0 } else { LONGEST };
            let cells = rows.iter().map(|first| bounds[first + at]..bounds[first + at + 1]);
            column.keep_padding((column.len()..).zip(cells.clone().map(|cell| &text[cell])));
            for cell in cells {
                let length = cell.end - cell.start;
                if length > longest {
                    column.push_text(trim(&text[cell]));
                    continue;
                }
                let (bytes, tag) = (words(&text.as_bytes()[cell.start..]), at << 8 | length);
                let mask = words(&MASKS.as_flattened()[LONGEST - length..]);
                let key = [0, 1, 2].map(|i| bytes[i] & mask[i]);
                let hash = (key[0] ^ key[1] << 5 ^ (tag as u64) << 20).wrapping_mul(MIXER);
                let slot = &mut recent[(hash >> (64 - SLOTS.ilog2())) as usize];
                if (0..3).fold(u64::from(slot.1 ^ tag as u32), |or, i| or | (slot.0[i] ^ key[i]))
                    == 0
                {
                    column.cells.push_code(slot.2);
                } else {
                    column.push_text(trim(&text[cell]));
                    let code = column.cell(column.len() - 1).code();
                    *slot = code.map_or(*slot, |code| (key, tag as u32, code));
                }
            }
        }
    }
}
