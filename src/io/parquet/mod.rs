//! Parquet files, through Arrow's arrays.

mod damage;
mod flat;
mod lists;
mod metadata;

use std::fs::File;
use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::file::metadata::ParquetMetaData;
use rayon::prelude::*;

use self::damage::damaged;
use self::metadata::{IndexLevel, pandas_index, sound_metadata};
use super::{Column, Limit, Notation, ReadOptions, RowSource, Table, Unread, block_rows, quoted};
use crate::diagnostic::{Result, bail};

/// Each of these completes "the column …".
const UNUSED: &str = "is a list or is nested, where one value is needed";
const UNSUPPORTED: &str = "has a type that is nested or unsupported";
const TOO_DEEP: &str =
    "has its numbers nested too deeply; save them as one list, as Spark's vector_to_array does";

/// How one of the file's columns is read.
enum ReadAs {
    Flat(DataType),
    Durations(TimeUnit),
    /// Lists of this length.
    Lists(usize),
    /// No row has a list to show its length, so this is one column of missing cells.
    MissingLists,
}

struct Parquet {
    file: File,
    metadata: Arc<ParquetMetaData>,
    /// The file's columns with the types to read them as, which Arrow's own metadata has no say in.
    fields: Vec<Arc<Field>>,
    rows: usize,
    index: Vec<IndexLevel>,
}

pub(super) fn open(file: File, options: &ReadOptions, table: &mut Table) -> Result<RowSource> {
    let mut parquet = Parquet::new(file)?;
    let metadata = parquet.metadata.clone();
    let (about, schema) = (metadata.file_metadata(), metadata.file_metadata().schema_descr());
    // Parquet has no type for durations. Only the schema that Arrow leaves in the file tells of them.
    let declared = parquet_to_arrow_schema(schema, about.key_value_metadata()).ok();
    let mut leaves = vec![0; parquet.fields.len()];
    (0..schema.num_columns()).for_each(|leaf| leaves[schema.get_column_root_idx(leaf)] = leaf);
    let names = options.names(parquet.fields.iter().map(|field| field.name().clone()))?;
    let (mut kept, mut readings) = (Vec::new(), Vec::new());
    for (root, (name, leaf)) in names.iter().cloned().zip(leaves).enumerate() {
        let field = parquet.fields[root].clone();
        let declared = declared.as_ref().map_or(&field, |all| &all.fields[root]).data_type();
        let flat = flat::type_to_read(&schema.column(leaf), field.data_type());
        let reading = match (flat, declared) {
            (Some(DataType::Int64), DataType::Duration(unit)) => Ok(ReadAs::Durations(*unit)),
            (Some(wanted), _) => Ok(ReadAs::Flat(wanted)),
            _ if !options.uses(&name, &names) => Err(Unread::Skipped(UNUSED.into())),
            _ if lists::is_list_of_numbers(declared) => {
                let length = parquet.length(leaf)?.map_err(Unread::Faulty);
                let elsewhere = options.list_lengths.get(&name).copied();
                length.map(|own| own.or(elsewhere).map_or(ReadAs::MissingLists, ReadAs::Lists))
            }
            _ if lists::hides_floats(declared) => Err(Unread::Faulty(TOO_DEEP.into())),
            _ => {
                table.notices.push(format!("{} is left out: it {UNSUPPORTED}", quoted(&name)));
                Err(Unread::Skipped(UNSUPPORTED.into()))
            }
        };
        let Ok(reading) = reading.map_err(|why| table.add_unread(&name, why)) else { continue };
        let mut column = options.column(&name, Notation::Point);
        match &reading {
            ReadAs::Flat(wanted) => {
                Arc::make_mut(&mut parquet.fields[root]).set_data_type(wanted.clone())
            }
            ReadAs::Durations(_) => column.ticks = Some(column.clone().into()),
            ReadAs::MissingLists => table.has_missing_list = true,
            ReadAs::Lists(_) => {}
        }
        if let ReadAs::Lists(length) = reading {
            table.add_list(&name, vec![column; length])?;
        } else {
            if parquet.index.contains(&IndexLevel::Column(field.name().clone())) {
                Arc::make_mut(&mut table.header).index.push(table.columns.len());
            }
            table.add(&name, column)?;
        }
        kept.push(leaf);
        readings.push((name, reading));
    }
    if parquet.rows == 0 {
        table.is_rowless = true;
        return Ok(Box::new(|_| Ok(false)));
    } else if let ([], Some((name, Unread::Faulty(reason)))) =
        (&kept[..], table.header.unread.first())
    {
        bail!(Data, "the column " (quoted(name)) " {reason}");
    } else if kept.is_empty() {
        bail!(Data, "there is no column of plain numbers or text");
    }
    let batches = parquet.batches(kept, block_rows(table.columns.len()))?;
    parquet.with_range_index(source(batches, readings, parquet.rows), table)
}

impl Parquet {
    fn new(file: File) -> Result<Self> {
        let metadata = Arc::new(sound_metadata(&file)?);
        let plain = parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None);
        let fields = plain.map_err(damaged)?.fields.to_vec();
        // Every row has a value or a gap in each column, and the limit on expansion has counted those.
        let rows = metadata.row_groups().iter().map(|row_group| {
            let values = row_group.columns().iter().map(|chunk| chunk.num_values());
            values.fold(row_group.num_rows(), i64::min).max(0) as usize
        });
        Ok(Self { rows: rows.sum(), index: pandas_index(&metadata), file, metadata, fields })
    }

    fn batches(&self, leaves: Vec<usize>, rows: usize) -> Result<ParquetRecordBatchReader> {
        let typed = ArrowReaderOptions::new().with_schema(Schema::new(self.fields.clone()).into());
        let metadata =
            ArrowReaderMetadata::try_new(self.metadata.clone(), typed).map_err(damaged)?;
        let mask = ProjectionMask::leaves(metadata.parquet_schema(), leaves);
        let file = self.file.try_clone().map_err(damaged)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
        reader.with_batch_size(rows).with_projection(mask).build().map_err(damaged)
    }

    /// The length of a column's first lists unless all are missing, or why they cannot be read.
    fn length(&self, leaf: usize) -> Result<Result<Option<usize>, String>> {
        let chunks = self.metadata.row_groups().iter().map(|row_group| row_group.column(leaf));
        let values: usize = chunks.map(|chunk| chunk.num_values().max(0) as usize).sum();
        let (usual, mut before) = (values / self.rows.max(1), 0);
        let too_long = format!("has lists of more than {} values; shorten them", Limit::COLUMNS.0);
        if usual > Limit::COLUMNS.0 {
            return Ok(Err(too_long));
        }
        for batch in self.batches(vec![leaf], block_rows(usual).min(1024))? {
            let batch = batch.map_err(damaged)?;
            let lists = batch.column(0).as_list();
            match lists::lengths(lists).flatten().find(|&length| length > 0) {
                Some(length) if length > Limit::COLUMNS.0 => return Ok(Err(too_long)),
                Some(length) => {
                    return Ok(lists::uneven(lists, length, before).map_or(Ok(Some(length)), Err));
                }
                None if lists.null_count() < lists.len() => {
                    return Ok(Err("has lists that are empty; make those missing".into()));
                }
                None => before += lists.len(),
            }
        }
        Ok(Ok(None))
    }

    /// Adds a named index that pandas has left out of the columns, so that a flag can name it.
    fn with_range_index(&self, source: RowSource, table: &mut Table) -> Result<RowSource> {
        let [IndexLevel::Range { name: Some(name), start, stop, step }] = &self.index[..] else {
            return Ok(source);
        };
        let [start, stop, step] = [start, stop, step].map(|&number| i128::from(number));
        let length = (stop - start + step - step.signum()).checked_div(step);
        // Another tool may have dropped rows and kept the metadata.
        if table.has(name) || length != Some(self.rows as i128) {
            return Ok(source);
        }
        Arc::make_mut(&mut table.header).index.push(table.columns.len());
        let push = move |to: &mut Column, row: usize| to.push_integer(start + step * row as i128);
        table.add_computed(source, name, Column::new(Notation::Point, false), push)
    }
}

impl ReadAs {
    /// So many rows of the file came `before` the array's.
    fn push(&self, array: &dyn Array, to: &mut [Column], name: &str, before: usize) -> Result<()> {
        match self {
            Self::Flat(_) => flat::push(array, &mut to[0]).map_err(|e| e.within(quoted(name))),
            Self::Durations(unit) => flat::push_durations(array, *unit, &mut to[0]),
            Self::Lists(length) => match lists::uneven(array.as_list(), *length, before) {
                Some(reason) => bail!(Data, "the column " (quoted(name)) " {reason}, or leave it "
                    "out with " [unused_columns = name]),
                None => lists::push(array.as_list(), to),
            },
            Self::MissingLists => {
                (0..array.len()).for_each(|_| to[0].push_text(""));
                Ok(())
            }
        }
    }
}

/// One batch is decoded while the one before it is stored.
fn source(
    mut batches: ParquetRecordBatchReader,
    readings: Vec<(String, ReadAs)>,
    rows: usize,
) -> RowSource {
    let (mut ahead, mut done) = (batches.next(), 0);
    Box::new(move |table| {
        let Some(batch) = ahead.take().transpose().map_err(damaged)? else { return Ok(false) };
        let before = done;
        done += batch.num_rows();
        if done > rows {
            return Err(damaged("there are more rows than it claims"));
        }
        table.places.mark(table.rows(), before + 1);
        let mut rest = &mut table.columns[..];
        let columns = Vec::from_iter(readings.iter().map(|(_, reading)| {
            let count = if let ReadAs::Lists(length) = reading { *length } else { 1 };
            rest.split_off_mut(..count).expect("they were added")
        }));
        let arrays = (batch.columns(), columns, &readings).into_par_iter();
        let fill = arrays.map(|(array, to, (name, reading))| reading.push(array, to, name, before));
        let filled: Vec<Result<()>>;
        (ahead, filled) = rayon::join(|| batches.next(), || fill.collect());
        filled.into_iter().collect::<Result<()>>().map(|()| true)
    })
}
