//! A guard between a Parquet file's pages and the code that decodes them.

use std::sync::{Arc, Mutex, PoisonError};

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};

/// One column's pages. The readers of a file share its cursor, so they take turns to fetch a
/// page, and are then free to decode in parallel. A page that would make the decoder allocate
/// without bound, or panic, is refused.
pub(super) struct Pages {
    reader: Box<dyn PageReader>,
    cursor: Arc<Mutex<()>>,
    physical: Physical,
    has_dictionary: bool,
}

impl Pages {
    pub fn new(reader: Box<dyn PageReader>, physical: Physical, cursor: &Arc<Mutex<()>>) -> Self {
        Self { reader, cursor: Arc::clone(cursor), physical, has_dictionary: false }
    }

    fn in_turn<T>(&mut self, action: impl FnOnce(&mut dyn PageReader) -> T) -> T {
        let _turn = self.cursor.lock().unwrap_or_else(PoisonError::into_inner);
        action(self.reader.as_mut())
    }

    fn screen(&mut self, page: Page) -> Result<Page> {
        let is_sound = if page.is_data_page() {
            self.has_dictionary
                || !matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
        } else {
            self.has_dictionary = true;
            holds_values(page.buffer(), page.num_values() as usize, self.physical)
        };
        is_sound
            .then_some(page)
            .ok_or_else(|| ParquetError::General("a dictionary is incomplete".into()))
    }
}

/// Whether the bytes can hold as many plainly encoded values as their page claims.
fn holds_values(bytes: &[u8], count: usize, physical: Physical) -> bool {
    fn skip_string(bytes: &[u8]) -> Option<&[u8]> {
        let (length, rest) = bytes.split_first_chunk()?;
        rest.get(u32::from_le_bytes(*length) as usize..)
    }
    match physical {
        Physical::BYTE_ARRAY => (0..count).try_fold(bytes, |rest, _| skip_string(rest)).is_some(),
        _ => count <= bytes.len().max(2),
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.in_turn(|reader| reader.get_next_page())?.map(|page| self.screen(page)).transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.in_turn(|reader| reader.peek_next_page())
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.in_turn(|reader| reader.skip_next_page())
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dictionary_must_hold_what_it_claims() {
        let two_strings = b"\x01\0\0\0a\x02\0\0\0bc";
        assert!(holds_values(two_strings, 2, Physical::BYTE_ARRAY));
        assert!(!holds_values(two_strings, 3, Physical::BYTE_ARRAY));
        assert!(!holds_values(&[0; 16], 1 << 30, Physical::DOUBLE));
    }
}
