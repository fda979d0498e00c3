//! Files of answers, such as "i is more like j than k".

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::TripletFormat::{Choice, OddOneOut, Ordered, Pairs, Quadruplets, Ranking};
use super::answer_columns::{TripletFormat, choose, with_negatives, wrong_width};
use super::{
    Column, Input, Limit, Notation, OneMeans, ReadOptions, Table, TableReader, is_missing,
};
use crate::diagnostic::{Error, Result, bail, message};
use crate::options::{options, setter};

options! {
    /// How to read a triplet file. By default it has three columns of row numbers counted from 0.
    #[command(next_help_heading = "Triplet files")]
    pub struct TripletOptions {
        /// What a line's entries mean.
        #[arg(long = "triplet-format", value_name = "FORMAT", default_value = "ordered")]
        format: TripletFormat,
        /// The columns that matter, in the order of the format.
        #[arg(id = "triplet_columns", long = "triplet-columns", value_name = "ANCHOR,NEAR,FAR", value_delimiter = ',')]
        columns: Vec<String>,
        /// How many of a ranking's items are in order. The rest are only farther. Default: all.
        #[arg(long, value_name = "N")]
        ranked: Option<usize>,
        /// What a 1 says in the last column of pairs or of a choice. Default: what its name says.
        #[arg(long, value_name = "WHAT")]
        one_means: Option<OneMeans>,
        /// The number of the table's first row. Default: 0, or as in a given metric's own triplets or pairs.
        #[arg(long, value_name = "0|1", conflicts_with = "id")]
        index_base: Option<usize>,
        /// The entries are values of this column of the table, not row numbers.
        #[arg(skip)]
        id: Option<String>,
        /// Each answer counts as many times as this column says.
        #[arg(skip)]
        weight: Option<String>,
    }
    internal {
        reading: ReadOptions,
    }
}

impl TripletOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setter! {
        /// How to read the file as a table. Whether it has a header is worked out unless this says.
        reading: ReadOptions => reading
    }
}

/// Comparisons between items, which are rows of a table or just names.
#[derive(Clone, Debug)]
pub struct Triplets {
    /// A row for each answer.
    pub(crate) answers: Table,
    /// How many of its columns hold items. They come first.
    pub(crate) items: usize,
    /// The column that says which was chosen or is odd, or whether a pair is similar.
    pub(crate) verdict: Option<usize>,
    pub(crate) weight: Option<usize>,
    pub(crate) options: TripletOptions,
}

impl Triplets {
    /// Reads text with or without a header, Parquet or `.npy`. `-` is standard input.
    pub fn read(path: impl AsRef<Path>, options: &TripletOptions) -> Result<Self> {
        Self::from_file(|reading| TableReader::open(path, reading), options)
    }

    /// As [`Triplets::read`], from a stream. `name` stands for it in messages.
    pub fn from_reader(
        reader: impl Read + Send + 'static,
        name: &str,
        options: &TripletOptions,
    ) -> Result<Self> {
        Self::from_file(|reading| TableReader::new(Input::new(reader, name), reading), options)
    }

    /// As [`Triplets::read`], from a table with a row for each answer.
    pub fn from_table(table: Table, options: &TripletOptions) -> Result<Self> {
        let file = Table { name: Some("the triplets".into()), ..table.emptied() };
        Self::from_blocks(&file, std::iter::once(Ok(table)), options)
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

    /// The number of comparisons, counting all that an answer gives, before any are left out.
    pub fn len(&self) -> usize {
        self.answers.rows() * self.comparisons(0).len()
    }

    /// Whether there are no comparisons.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The columns of the items that a verdict can name. Verdict 0 means the first of them.
    pub(crate) fn on_offer(&self) -> Range<usize> {
        usize::from(self.options.format != OddOneOut)..self.items
    }

    /// An answer's comparisons under a verdict, each as the columns of its a, b, c and d.
    pub(crate) fn comparisons(&self, verdict: usize) -> Vec<[usize; 4]> {
        let nearer = |near: usize, far: usize| [0, near, 0, far];
        match self.options.format {
            Ordered => vec![nearer(1, 2)],
            OddOneOut => {
                let [a, b, odd] =
                    [[1, 2, 0], [0, 2, 1], [0, 1, 2]][self.verdict.map_or(2, |_| verdict)];
                vec![[a, b, a, odd], [b, a, b, odd]]
            }
            Choice => {
                let others = (1..self.items).filter(|&far| far != 1 + verdict);
                others.map(|far| nearer(1 + verdict, far)).collect()
            }
            Ranking => {
                let in_order = (1..self.items).take(self.options.ranked.unwrap_or(self.items));
                let before = |near| (near + 1..self.items).map(move |far| nearer(near, far));
                in_order.flat_map(before).collect()
            }
            Pairs => vec![[nearer(1, 0), nearer(0, 1)][verdict]],
            Quadruplets => vec![[0, 1, 2, 3]],
        }
    }

    fn from_file(
        open: impl FnOnce(&ReadOptions) -> Result<TableReader>,
        options: &TripletOptions,
    ) -> Result<Self> {
        let mut reading = options.reading.clone();
        reading.answers = Some(options.columns.iter().chain(&options.weight).cloned().collect());
        let mut reader = open(&reading)?;
        let mut triplets = Self::from_blocks(&reader.template.emptied(), &mut reader, options)?;
        triplets.answers.notices.merge(reader.template.notices);
        Ok(triplets)
    }

    /// Block by block, so that the other columns of a wide file are never all in memory.
    fn from_blocks(
        file: &Table,
        mut blocks: impl Iterator<Item = Result<Table>>,
        options: &TripletOptions,
    ) -> Result<Self> {
        if let Some(base @ 2..) = options.index_base {
            bail!(Usage, [index_base] " must be 0 or 1, not {base}");
        }
        let placed = |error: Error| error.within(message!([answer_weight]));
        let weight = options.weight.as_ref().map(|name| file.find(name, &[]).map_err(placed));
        let (weight, mut options) = (weight.transpose()?, options.clone());
        if matches!(options.format, Ordered | Ranking)
            && with_negatives(file, &options.columns, weight).is_some()
        {
            (options.format, options.ranked) = (Ranking, options.ranked.or(Some(1)));
        }
        let format = options.format;
        let mut answers = Table { columns: Vec::new(), header: Arc::default(), ..file.emptied() };
        let chosen = choose(file, format, &options.columns, weight, &mut answers.notices)?;
        let Some(mut chosen) = chosen else {
            let has_three_rows = blocks.next().is_some_and(|b| b.is_ok_and(|b| b.rows() == 3));
            let is_transposed = has_three_rows && file.has("c1");
            return Err(wrong_width(file, format, weight, is_transposed).within(file.name()));
        };
        let items = match format {
            Choice => chosen.len() - 1,
            OddOneOut => 3,
            Pairs => 2,
            _ => chosen.len(),
        };
        if options.ranked.is_some() && format != Ranking {
            bail!(Usage, [ranked] " is only for " [triplet_format = "ranking"]);
        } else if let Some(ranked) = options.ranked.filter(|ranked| !(1..items).contains(ranked)) {
            bail!(Usage, [ranked] " must be from 1 to " (items - 1) ", the items after the anchor, "
                "not {ranked}");
        }
        let (verdict, weight_at) = ((items < chosen.len()).then_some(items), chosen.len());
        chosen.extend(weight);
        for &at in &chosen {
            answers.add(&file.header.names[at], file.columns[at].emptied())?;
        }
        let weight = weight.map(|_| weight_at);
        let mut triplets = Self { answers, items, verdict, weight, options };
        for block in blocks {
            let (block, answers) = (block?, &mut triplets.answers);
            answers.places.append(&block.places, answers.rows(), 0);
            for (column, &at) in answers.columns.iter_mut().zip(&chosen) {
                column.append(&block.columns[at]);
            }
            Limit::TRIPLETS.check(triplets.len()).map_err(|error| error.within(file.name()))?;
        }
        if matches!(format, Ranking | Choice) {
            (2..weight_at).for_each(|at| triplets.mend_gaps(at));
        }
        Ok(triplets)
    }

    /// In a column with gaps, R writes `NA` for them, and pandas writes `3.0` for the item `3`.
    fn mend_gaps(&mut self, at: usize) {
        let (rows, columns) = (0..self.answers.rows(), &self.answers.columns);
        // The anchor and the first item have no gaps, so they show how items are spelled.
        let is_odd = |item: &str| !item.is_empty() && is_missing(item) || item.ends_with(".0");
        let has_gaps = rows.clone().any(|row| is_missing(&columns[at].text(row)));
        if !has_gaps || columns[..2].iter().flat_map(Column::entries).any(is_odd) {
            return;
        }
        let mut mended = Column::new(Notation::Point, true);
        for text in rows.map(|row| columns[at].text(row)) {
            let whole = text.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
            mended.push_text(if is_missing(&text) { "" } else { whole.unwrap_or(&text) });
        }
        self.answers.columns[at] = mended;
    }
}
