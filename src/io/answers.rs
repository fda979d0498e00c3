//! Answers of the form "i is more like j than k".

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::{
    Column, Input, Limit, Notation, ReadOptions, Table, TableReader, is_row_labels, listed,
    place_in_triplet, setters, strings,
};
use crate::diagnostic::{Error, Notices, Result, bail, error, message};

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
    pub(crate) id: Option<String>,
    pub(crate) index_base: Option<usize>,
}

impl TripletOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// How to read the file as a table. Whether it has a header is worked out unless this says.
        reading: ReadOptions => reading;
        /// The three columns that matter, in the order of the [`TripletFormat`].
        columns: [impl Into<String>; 3] => columns, strings;
        /// What the three entries mean.
        format: TripletFormat => format;
        /// The entries are values of this column of the table, not row numbers.
        id: impl Into<String> => id = Some;
        /// The number of the table's first row: 0 or 1.
        index_base: usize => index_base = Some;
    }
}

/// Comparisons between items, which are rows of a table or just names.
#[derive(Clone, Debug)]
pub struct Triplets {
    /// A row for each answer, and three columns.
    pub(crate) answers: Table,
    pub(crate) options: TripletOptions,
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
        Self::from_input(Input::new(reader, name), options)
    }

    /// As [`Triplets::read`], from a table with a row for each answer.
    pub fn from_table(table: Table, options: &TripletOptions) -> Result<Self> {
        let file = Table { name: Some("the triplets".into()), ..table.emptied() };
        Self::from_blocks(&file, &mut [Ok(table)].into_iter(), options)
    }

    /// Triplets of row numbers from 0: the anchor, the nearer row and the farther row.
    pub fn from_rows(rows: impl IntoIterator<Item = [usize; 3]>) -> Result<Self> {
        let (mut table, empty) = (Table::new(), Column::new(Notation::Point, true));
        ["anchor", "near", "far"].iter().try_for_each(|name| table.add(name, empty.clone()))?;
        for triplet in rows.into_iter().take(Limit::TRIPLETS.0 + 1) {
            table.columns.iter_mut().zip(triplet).for_each(|(c, row)| c.push_integer(row as i128));
        }
        Self::from_table(table, &TripletOptions::new().index_base(0))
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

    /// How many adjacent triplets each answer gives.
    pub(crate) fn per_answer(&self) -> usize {
        if self.options.format == TripletFormat::OddOneOut { 2 } else { 1 }
    }

    fn from_input(input: Input, options: &TripletOptions) -> Result<Self> {
        let mut reading = options.reading.clone();
        reading.answers = Some(options.columns.clone());
        let mut reader = TableReader::new(input, &reading)?;
        let mut triplets = Self::from_blocks(&reader.template.emptied(), &mut reader, options)?;
        triplets.answers.notices.merge(reader.template.notices);
        Ok(triplets)
    }

    /// Block by block, so that the other columns of a wide file are never held.
    fn from_blocks(file: &Table, blocks: Blocks<'_>, options: &TripletOptions) -> Result<Self> {
        if let Some(base @ 2..) = options.index_base {
            bail!(Usage, [index_base] " must be 0 or 1, not {base}");
        }
        let mut answers = Table { columns: Vec::new(), header: Arc::default(), ..file.emptied() };
        let Some(chosen) = options.choose_columns(file, &mut answers.notices)? else {
            let is_transposed = blocks.next().is_some_and(|b| b.is_ok_and(|b| b.rows() == 3));
            return Err(wrong_width(file, is_transposed && file.has("c1")).within(file.name()));
        };
        for at in chosen {
            answers.add(&file.header.names[at], file.columns[at].emptied())?;
        }
        let mut triplets = Self { answers, options: options.clone() };
        for block in blocks {
            let (block, answers) = (block?, &mut triplets.answers);
            answers.places.append(&block.places, answers.rows(), 0);
            answers.columns.iter_mut().zip(chosen).for_each(|(c, at)| c.append(&block.columns[at]));
            Limit::TRIPLETS.check(triplets.len()).map_err(|error| error.within(file.name()))?;
        }
        Ok(triplets)
    }
}

type Blocks<'a> = &'a mut dyn Iterator<Item = Result<Table>>;

fn wrong_width(file: &Table, is_transposed: bool) -> Error {
    match file.columns.len() {
        width @ ..3 => error!(Data, "a triplet needs three columns, but there are {width}"
            {"; check " [delimiter]}),
        width if is_transposed => error!(Data, "there are three rows of {width} columns; "
            "transpose the file, so that each triplet is a row"),
        width => error!(Data, "there are {width} columns (" (listed(file.column_names())) "); "
            "name the three that matter with " [triplet_columns = "ANCHOR,NEAR,FAR"]),
    }
}

impl TripletOptions {
    /// The anchor, near and far columns, or `None` if the file does not say which they are.
    fn choose_columns(&self, file: &Table, notices: &mut Notices) -> Result<Option<[usize; 3]>> {
        if let [anchor, near, far] = &self.columns[..] {
            let placed = |error: Error| error.within(message!([triplet_columns]));
            let find = |name: &str| file.find(name, &self.columns).map_err(placed);
            return match [find(anchor)?, find(near)?, find(far)?] {
                [a, b, c] if a != b && a != c && b != c => Ok(Some([a, b, c])),
                _ => bail!(Usage, [triplet_columns] " must name three different columns"),
            };
        }
        let names = &file.header.names;
        let columns = || (0..names.len()).filter(|&at| !is_row_labels(&names[at]));
        let in_order = <[usize; 3]>::try_from(Vec::from_iter(columns())).ok();
        let only_with = |place| {
            let mut named = columns().filter(|&at| place_in_triplet(&names[at]) == Some(place));
            named.next().filter(|_| named.next().is_none())
        };
        let (mut chosen, is_odd) = (in_order, self.format == TripletFormat::OddOneOut);
        match ([0, 1, 2].map(only_with), &mut chosen) {
            ([Some(anchor), Some(near), Some(far)], _) => chosen = Some([anchor, near, far]),
            ([.., Some(odd)], Some(order)) if is_odd => order.sort_by_key(|&at| at == odd),
            _ => {}
        }
        if let Some(names) = chosen.filter(|_| chosen != in_order).map(|c| c.map(|at| &names[at])) {
            notices.push(message!("going by their names, the triplets are the columns "
                (listed(names)) ", in that order" {"; " [triplet_columns] " chooses others"}));
        }
        Ok(chosen)
    }
}
