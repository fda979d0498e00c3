//! What a Parquet file says of itself: its sizes, and what pandas left in it.

use std::fs::File;
use std::sync::Arc;

use parquet::column::page::PageReader;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;
use serde::Deserialize;

use super::damage::damaged;
use crate::diagnostic::Result;
use crate::io::ExpansionLimit;
use crate::io::input::encrypted;

/// The file's metadata, mended where a writer is known to err and checked where the reader trusts it.
pub(super) fn sound_metadata(file: &File) -> Result<ParquetMetaData> {
    let shared = Arc::new(file.try_clone().map_err(damaged)?);
    let metadata = ParquetMetaDataReader::new().parse_and_finish(file).map_err(damaged)?;
    // A run of equal values takes next to no bytes in a page, but each takes room once it is read.
    let unpacked = |chunk: &ColumnChunkMetaData| {
        chunk.uncompressed_size().max(chunk.num_values().saturating_mul(4)).max(0) as u64
    };
    let chunks = metadata.row_groups().iter().flat_map(|row_group| row_group.columns());
    let packed = file.metadata().map_err(damaged)?.len();
    ExpansionLimit::PARQUET.check(packed, chunks.map(unpacked).fold(0, u64::saturating_add))?;
    let mut metadata = metadata.into_builder();
    let mut row_groups = metadata.take_row_groups();
    for chunk in row_groups.iter_mut().flat_map(|row_group| row_group.columns_mut()) {
        if chunk.crypto_metadata().is_some() {
            return Err(encrypted());
        }
        // Some Java writers give 0 for "none".
        let offset = chunk.dictionary_page_offset().filter(|&offset| offset > 0);
        let mended = chunk.clone().into_builder().set_dictionary_page_offset(offset);
        *chunk = mended.build().map_err(damaged)?;
        // The reader allocates for as many values as a dictionary claims.
        let mut pages =
            SerializedPageReader::new(shared.clone(), chunk, 0, None).map_err(damaged)?;
        if pages.peek_next_page().is_ok_and(|page| page.is_some_and(|page| page.is_dict))
            && let Ok(Some(page)) = pages.get_next_page()
            && page.num_values() as usize > page.buffer().len().max(2)
        {
            return Err(damaged("a dictionary has fewer values than it claims"));
        }
        // Rows are counted as they are read, but one row's list could be of any length.
        let mut values = 0;
        while chunk.column_descr().max_rep_level() > 0
            && let Some(page) = pages.peek_next_page().map_err(damaged)?
        {
            values += page.num_levels.unwrap_or(0);
            pages.skip_next_page().map_err(damaged)?;
        }
        if values as i64 > chunk.num_values() {
            return Err(damaged("a list has more values than it claims"));
        }
    }
    Ok(metadata.set_row_groups(row_groups).build())
}

/// A level of the index that pandas saved a frame with.
#[derive(Deserialize, PartialEq)]
#[serde(untagged)]
pub(super) enum IndexLevel {
    Column(String),
    /// Evenly spaced numbers, which take no column.
    Range {
        name: Option<String>,
        start: i64,
        stop: i64,
        step: i64,
    },
}

pub(super) fn pandas_index(metadata: &ParquetMetaData) -> Vec<IndexLevel> {
    #[derive(Deserialize)]
    struct Pandas {
        index_columns: Vec<IndexLevel>,
    }
    let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let text = pairs.find(|pair| pair.key == "pandas").and_then(|pair| pair.value.as_ref());
    let pandas = text.and_then(|text| serde_json::from_str::<Pandas>(text).ok());
    pandas.map(|pandas| pandas.index_columns).unwrap_or_default()
}
