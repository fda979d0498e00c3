//! A table of results as a Parquet file.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, FixedSizeListArray, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray,
};
use arrow_schema::Field;
use fairmetric::OutputFile;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;

use super::column::OutputColumn::{self, Categories, Integers, Lists, Numbers, Text};

/// A row group is held in memory until it is complete.
const GROUP_VALUES: usize = 1 << 19;

/// The first block shows the schema, and the Arrow writer then takes the file.
pub struct Writer {
    file: Option<OutputFile>,
    arrow: Option<ArrowWriter<OutputFile>>,
}

impl Writer {
    pub fn new(file: OutputFile) -> Self {
        Self { file: Some(file), arrow: None }
    }

    pub fn write<'a>(
        &mut self,
        columns: impl Iterator<Item = (&'a str, OutputColumn)>,
        is_f32: bool,
    ) -> Result<()> {
        let floats = |values: Vec<f64>| -> ArrayRef {
            match is_f32 {
                true => Arc::new(Float32Array::from_iter_values(values.iter().map(|&x| x as f32))),
                false => Arc::new(Float64Array::from(values)),
            }
        };
        let (mut width, mut has_lists) = (0, false);
        let array = |(name, column)| {
            width += if let Lists(lists) = &column { lists.ncols() } else { 1 };
            // Every block must have the first one's schema, whether or not it has a missing cell.
            let is_nullable = matches!(column, Categories(..));
            let array: ArrayRef = match column {
                Numbers(values) => floats(values),
                Integers(codes) => Arc::new(Int64Array::from(codes)),
                Categories(texts, codes) => Arc::new(StringArray::from_iter(
                    codes.iter().map(|&at| texts[at as usize].as_deref()),
                )),
                Text(values) => Arc::new(StringArray::from(values)),
                Lists(lists) => {
                    has_lists = true;
                    let values = floats(lists.iter().copied().collect());
                    let element = Field::new("element", values.data_type().clone(), true);
                    let size = lists.ncols() as i32;
                    Arc::new(FixedSizeListArray::new(element.into(), size, values, None))
                }
            };
            (name, array, is_nullable)
        };
        let batch = RecordBatch::try_from_iter_with_nullable(columns.map(array))?;
        if let Some(file) = self.file.take() {
            // An embedding's numbers do not repeat, so a dictionary would only add to them.
            let properties = WriterProperties::builder()
                .set_compression(Compression::SNAPPY)
                .set_dictionary_enabled(!has_lists)
                .set_max_row_group_row_count(Some(GROUP_VALUES.div_ceil(width)));
            self.arrow =
                Some(ArrowWriter::try_new(file, batch.schema(), Some(properties.build()))?);
        }
        self.arrow.iter_mut().try_for_each(|writer| writer.write(&batch))
    }

    pub fn finish(self) -> Result<OutputFile> {
        self.file.map_or_else(|| self.arrow.expect("it has the file").into_inner(), Ok)
    }
}
