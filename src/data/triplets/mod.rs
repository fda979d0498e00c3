//! Answers of the form "i is more like j than k".

mod resolve;

pub(crate) use resolve::Triplet;

use std::io::Read;
use std::path::Path;

use super::column::Column;
use super::header::is_row_labels;
use super::number::Notation;
use super::read::{Expect, Input, ReadOptions, TableReader};
use super::spelling::{fold_name, listed};
use super::strings;
use super::table::Table;
use crate::diagnostic::Notices;
use crate::diagnostic::{Error, Result};
use crate::limits::MAX_TRIPLETS;

/// What the three entries of an answer mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TripletFormat {
    /// The anchor, the item nearer to it, and the item farther from it.
    #[default]
    Ordered,
    /// Two items that belong together, then the odd one. `(a, b, odd)` gives the triplets
    /// `(a, b, odd)` and `(b, a, odd)`.
    OddOneOut,
}

/// How to read a triplet file. By default it has three columns of row numbers counted from 0.
#[derive(Clone, Debug, Default)]
pub struct TripletOptions {
    reading: ReadOptions,
    columns: Vec<String>,
    format: TripletFormat,
    id: Option<String>,
    index_base: Option<usize>,
}

impl TripletOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How to read the file as a table. Whether it has a header is worked out unless this says.
    pub fn reading(self, reading: ReadOptions) -> Self {
        Self { reading, ..self }
    }

    /// The three columns that matter, in the order of the [`TripletFormat`].
    pub fn columns(self, names: [impl Into<String>; 3]) -> Self {
        Self { columns: strings(names), ..self }
    }

    /// What the three entries mean.
    pub fn format(self, format: TripletFormat) -> Self {
        Self { format, ..self }
    }

    /// The entries are values of this column of the table, not row numbers.
    pub fn id(self, column: impl Into<String>) -> Self {
        Self { id: Some(column.into()), ..self }
    }

    /// The number of the table's first row: 0 or 1.
    pub fn index_base(self, index_base: usize) -> Self {
        Self { index_base: Some(index_base), ..self }
    }
}

/// Comparisons between items, which are rows of a table or just names.
///
/// ```
/// use fairmetric::{Table, TripletOptions, Triplets};
///
/// let table = Table::new().with_text("fruit", ["lime", "lemon", "plum"])?;
/// let answers = "anchor,near,far\nlemon,lime,plum\n".as_bytes();
/// let triplets = Triplets::from_reader(answers, "answers.csv", &TripletOptions::new().id("fruit"))?;
/// assert_eq!(triplets.to_rows(&table)?, [[1, 0, 2]]);
/// # Ok::<(), fairmetric::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Triplets {
    /// A row for each answer, and three columns.
    answers: Table,
    format: TripletFormat,
    id: Option<String>,
    index_base: Option<usize>,
}

impl Triplets {
    /// Reads text with or without a header, Parquet or `.npy`. `-` is standard input.
    pub fn read(path: impl AsRef<Path>, options: &TripletOptions) -> Result<Self> {
        Self::from_input(Input::open(path.as_ref())?, options)
    }

    /// As [`Triplets::read`], from a stream. `name` stands for it in messages.
    pub fn from_reader(
        reader: impl Read + Send + 'static,
        name: &str,
        options: &TripletOptions,
    ) -> Result<Self> {
        Self::from_input(Input::stream(reader, name), options)
    }

    /// Triplets of row numbers from 0: the anchor, the nearer row and the farther row.
    pub fn from_rows(rows: impl IntoIterator<Item = [usize; 3]>) -> Result<Self> {
        let mut columns = [(); 3].map(|()| Column::new(Notation::Point, true));
        for triplet in rows.into_iter().take(MAX_TRIPLETS + 1) {
            columns
                .iter_mut()
                .zip(triplet)
                .for_each(|(column, row)| column.push_integer(row as i128));
        }
        let mut answers = Table::named("the triplets");
        for (name, column) in ["anchor", "near", "far"].into_iter().zip(columns) {
            answers.add(name, column)?;
        }
        Self::new(answers, &TripletOptions::new().index_base(0))
    }

    /// The number of triplets, counting two for an odd-one-out answer, before any are left out.
    pub fn len(&self) -> usize {
        self.answers.rows() * self.per_answer()
    }

    /// Whether there are no triplets.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What was skipped or guessed while the file was read.
    pub fn notices(&self) -> &[String] {
        self.answers.notices()
    }

    /// The triplets as row numbers of `table`, from 0. Those that name a row twice are left out.
    pub fn to_rows(&self, table: &Table) -> Result<Vec<[usize; 3]>> {
        let rows = self.resolve(table, &mut Notices::default())?;
        Ok(rows.into_iter().map(|triplet| triplet.map(|row| row as usize)).collect())
    }

    pub(crate) fn reading_notices(&self) -> Notices {
        self.answers.reading_notices()
    }

    pub(crate) fn id_column(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The number that the entries give to the first row.
    pub(crate) fn index_base(&self) -> usize {
        self.index_base.unwrap_or(0)
    }

    /// How many adjacent triplets each answer gives.
    pub(crate) fn per_answer(&self) -> usize {
        if self.format == TripletFormat::OddOneOut { 2 } else { 1 }
    }

    fn new(answers: Table, options: &TripletOptions) -> Result<Self> {
        let TripletOptions { format, index_base, .. } = *options;
        let triplets = Self { answers, format, id: options.id.clone(), index_base };
        if triplets.len() > MAX_TRIPLETS {
            let message = format!("there are more triplets than the limit of {MAX_TRIPLETS}");
            return Err(Error::limit(message).within(triplets.answers.name()));
        }
        Ok(triplets)
    }

    fn from_input(input: Input, options: &TripletOptions) -> Result<Self> {
        if let Some(base @ 2..) = options.index_base {
            return Err(Error::usage(format!("--index-base must be 0 or 1, not {base}")));
        }
        let mut reading = options.reading.clone();
        reading.all_text = true;
        let mut reader = TableReader::new(input, &reading, Expect::Triplets(&options.columns))?;
        let mut notices = Vec::new();
        let Some(chosen) = choose_columns(reader.template(), options, &mut notices)? else {
            return Err(wrong_width(&mut reader));
        };
        let mut answers = Table::named(reader.template().name());
        for index in chosen {
            let template = reader.template();
            answers.add(template.column_name(index), template.columns[index].emptied())?;
        }
        // Block by block, so that the other columns of a wide file are never held.
        for block in &mut reader {
            let block = block?;
            answers.places.are_lines = block.places.are_lines;
            answers.places.append(&block.places, answers.rows(), 0);
            for (column, index) in answers.columns.iter_mut().zip(chosen) {
                column.append(&block.columns[index]);
            }
            if answers.rows() > MAX_TRIPLETS {
                break;
            }
        }
        answers.notices = [reader.notices(), &notices].concat();
        Self::new(answers, options)
    }
}

/// Where a column of this name belongs in a triplet, if the name is a customary one.
pub(super) fn role_of(name: &str) -> Option<usize> {
    const NAMES: [&[&str]; 3] = [
        &["anchor", "head", "query", "reference", "i"],
        &["near", "nearer", "closer", "winner", "positive", "similar", "j"],
        &["far", "farther", "loser", "negative", "dissimilar", "odd", "k"],
    ];
    let name = fold_name(name);
    let name = name.strip_suffix(" id").unwrap_or(&name);
    NAMES.iter().position(|names| names.contains(&name))
}

/// The anchor, near and far columns, or `None` if the file does not say which they are.
fn choose_columns(
    file: &Table,
    options: &TripletOptions,
    notices: &mut Vec<String>,
) -> Result<Option<[usize; 3]>> {
    if let [anchor, near, far] = &options.columns[..] {
        let find = |name: &str| file.find(name).map_err(|error| error.within("--triplet-columns"));
        let [a, b, c] = [find(anchor)?, find(near)?, find(far)?];
        if a == b || a == c || b == c {
            return Err(Error::usage("--triplet-columns must name three different columns"));
        }
        return Ok(Some([a, b, c]));
    }
    let columns = || (0..file.columns.len()).filter(|&c| !is_row_labels(file.column_name(c)));
    let in_order = <[usize; 3]>::try_from(columns().collect::<Vec<_>>()).ok();
    let with_role = |role| {
        let mut named = columns().filter(|&c| role_of(file.column_name(c)) == Some(role));
        named.next().filter(|_| named.next().is_none())
    };
    let by_name = match ([0, 1, 2].map(with_role), options.format) {
        ([Some(anchor), Some(near), Some(far)], _) => Some([anchor, near, far]),
        ([.., Some(odd)], TripletFormat::OddOneOut) => in_order.map(|mut odd_last| {
            odd_last.sort_by_key(|&column| column == odd);
            odd_last
        }),
        _ => in_order,
    };
    if let Some(chosen) = by_name.filter(|_| by_name != in_order) {
        notices.push(format!(
            "going by their names, the triplets are the columns {}, in that order; \
             --triplet-columns chooses others",
            listed(chosen.map(|column| file.column_name(column)))
        ));
    }
    Ok(by_name)
}

fn wrong_width(reader: &mut TableReader) -> Error {
    let first = reader.next().and_then(Result::ok);
    let file = reader.template();
    let width = file.columns.len();
    let message = if width < 3 {
        format!("a triplet needs three columns, but there are {width}; check --delimiter")
    } else if first.is_some_and(|block| block.rows() == 3) && file.has("c1") {
        format!(
            "there are three rows of {width} columns; transpose the file, so that each triplet is a row"
        )
    } else {
        format!(
            "there are {width} columns ({}); name the three that matter with --triplet-columns ANCHOR,NEAR,FAR",
            listed(file.column_names())
        )
    };
    Error::data(message).within(file.name())
}
