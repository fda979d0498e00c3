//! Results as Parquet.

use std::io;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::destination::Destination;
use super::writer::OutputColumn;

/// Blocks are gathered into row groups of about this many cells.
const GROUP_CELLS: usize = 1 << 19;

pub(super) struct ParquetWriter {
    /// Held until the first block shows the schema.
    destination: Option<Destination>,
    file: Option<SerializedFileWriter<Destination>>,
    pending: Vec<OutputColumn>,
}

impl ParquetWriter {
    pub fn new(destination: Destination) -> Self {
        Self { destination: Some(destination), file: None, pending: Vec::new() }
    }

    /// `names` come with the first block.
    pub fn write(
        &mut self,
        names: Option<&[String]>,
        block: &[(String, OutputColumn)],
    ) -> io::Result<()> {
        if let Some(names) = names {
            self.pending = block.iter().map(|(_, values)| values.clone()).collect();
            self.start(names).map_err(to_io)?;
        } else {
            for (pending, (_, values)) in self.pending.iter_mut().zip(block) {
                match (pending, values) {
                    (OutputColumn::Numbers(all), OutputColumn::Numbers(more)) => all.extend(more),
                    (OutputColumn::Integers(all), OutputColumn::Integers(more)) => all.extend(more),
                    (OutputColumn::Text(all), OutputColumn::Text(more)) => {
                        all.extend_from_slice(more)
                    }
                    _ => return Err(io::Error::other("a column changed its type")),
                }
            }
        }
        if self.pending.iter().map(OutputColumn::len).sum::<usize>() >= GROUP_CELLS {
            self.write_group().map_err(to_io)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Destination> {
        self.start(&[]).and_then(|()| self.write_group()).map_err(to_io)?;
        self.file
            .ok_or_else(|| io::Error::other("an earlier write failed"))?
            .into_inner()
            .map_err(to_io)
    }

    /// Writes the start of the file, unless that is done.
    fn start(&mut self, names: &[String]) -> Result<(), ParquetError> {
        let Some(destination) = self.destination.take() else { return Ok(()) };
        let field = |(name, values): (&String, &OutputColumn)| {
            let (physical, logical) = match values {
                OutputColumn::Numbers(_) => (Physical::DOUBLE, None),
                OutputColumn::Integers(_) => (Physical::INT64, None),
                OutputColumn::Text(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            };
            let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
            field.with_repetition(Repetition::REQUIRED).build().map(Arc::new)
        };
        let fields = names.iter().zip(&self.pending).map(field).collect::<Result<_, _>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        self.file = Some(SerializedFileWriter::new(destination, schema.into(), properties.into())?);
        Ok(())
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let has_rows = self.pending.iter().any(|values| values.len() > 0);
        let Some(file) = self.file.as_mut().filter(|_| has_rows) else { return Ok(()) };
        let mut group = file.next_row_group()?;
        for values in &mut self.pending {
            let Some(mut column) = group.next_column()? else { break };
            match values {
                OutputColumn::Numbers(values) => {
                    column.typed::<DoubleType>().write_batch(&std::mem::take(values), None, None)?
                }
                OutputColumn::Integers(values) => {
                    let values: Vec<i64> = values.drain(..).map(i64::from).collect();
                    column.typed::<Int64Type>().write_batch(&values, None, None)?
                }
                OutputColumn::Text(values) => {
                    let values: Vec<ByteArray> =
                        values.drain(..).map(|text| text.into_bytes().into()).collect();
                    column.typed::<ByteArrayType>().write_batch(&values, None, None)?
                }
            };
            column.close()?;
        }
        group.close().map(drop)
    }
}

/// Keeps the kind of an I/O error, so that a closed pipe or a full disk is known as one.
fn to_io(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => {
            cause.downcast().map_or_else(io::Error::other, |cause| *cause)
        }
        other => io::Error::other(other),
    }
}
