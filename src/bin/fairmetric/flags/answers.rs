//! Files of answers, and how to read them.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use fairmetric::{MetricModel, OneMeans, TripletFormat, TripletOptions, Triplets};

use super::{Needs, ReadingFlags, failure_beside, given};
use crate::failure::{Failure, Outcome};

#[derive(Args)]
pub struct AnswerFiles {
    /// The answers: lines of i, j, k that say "i is more like j than k"
    #[arg(long, value_name = "FILE")]
    pub triplets: Option<PathBuf>,
    /// Lines of two items, and whether they are similar
    #[arg(long, value_name = "FILE")]
    pairs: Option<PathBuf>,
    /// Lines of a, b, c, d that say "a and b are more alike than c and d"
    #[arg(long, value_name = "FILE")]
    quadruplets: Option<PathBuf>,
}

impl AnswerFiles {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.triplets, &self.pairs, &self.quadruplets].into_iter().filter_map(Option::as_deref)
    }

    /// The triplets, the pairs and the quadruplets. Any named columns are those of the first given.
    pub fn read(
        &self,
        how: &TripletFlags,
        reading: &ReadingFlags,
        has_table: bool,
    ) -> Outcome<[Option<Triplets>; 3]> {
        let mut how = how.clone();
        let triplets =
            self.triplets.as_ref().map(|path| how.read(path, reading, has_table)).transpose()?;
        let mut is_first = triplets.is_none();
        let mut read = |path: &Option<PathBuf>, format| {
            let Some(path) = path else { return Ok(None) };
            how.ranked = None;
            if !std::mem::take(&mut is_first) {
                how.triplet_columns.clear();
            }
            how.read_as(format, path, reading, has_table).map(Some)
        };
        Ok([
            triplets,
            read(&self.pairs, TripletFormat::Pairs)?,
            read(&self.quadruplets, TripletFormat::Quadruplets)?,
        ])
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatFlag {
    /// The anchor, the item nearer to it, the item farther from it
    Ordered,
    /// Two items that belong together, then the odd one; or three items, and which is odd
    OddOneOut,
    /// The anchor, two items, and which was chosen: its column's name, 0/1, 1/2 or the item
    Choice,
    /// The anchor, then items from the nearest to the farthest
    Ranking,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Triplet files")]
pub struct TripletFlags {
    /// The columns that matter, in the order of the format
    #[arg(long, value_name = "ANCHOR,NEAR,FAR", value_delimiter = ',')]
    triplet_columns: Vec<String>,
    /// What a line's entries mean
    #[arg(long, value_name = "FORMAT", default_value = "ordered")]
    triplet_format: FormatFlag,
    /// How many of a ranking's items are in order; the rest are only farther [default: all]
    #[arg(long, value_name = "N")]
    ranked: Option<usize>,
    /// What a 1 says in the last column of pairs or of a choice [default: what its name says]
    #[arg(long, value_name = "WHAT")]
    one_means: Option<OneMeans>,
    #[arg(skip)]
    pub answer_weight: Option<String>,
    /// Entries are values of this column of DATA, rather than row numbers
    #[arg(long, value_name = "COL", conflicts_with = "index_base")]
    pub id: Option<String>,
    /// The number of the first row [default: as in a given metric's own triplets, else 0]
    #[arg(long, value_name = "0|1", value_parser = clap::value_parser!(u8).range(0..=1))]
    index_base: Option<u8>,
}

impl TripletFlags {
    /// These flags, but naming rows as a metric's own triplets did unless they say otherwise.
    pub fn or_as_in(&self, metric: Option<&MetricModel>) -> Self {
        let mut flags = self.clone();
        if let (Some(metric), None, None) = (metric, &self.id, self.index_base) {
            flags.id = metric.id().map(str::to_owned);
            flags.index_base = (metric.index_base() == 1).then_some(1);
        }
        flags
    }

    /// For a command in which `--id` also names people, and so needs no triplets.
    pub fn without_id(&self) -> Self {
        Self { id: None, ..self.clone() }
    }

    /// Without a triplet file these flags would do nothing, and an id would become a feature.
    pub fn check_used(&self, has_file: bool) -> Outcome {
        let flag = match self {
            _ if has_file => return Ok(()),
            Self { id: Some(_), .. } => {
                return Err(Failure::usage(
                    "--id needs --triplets; to leave a column out, use --ignore",
                ));
            }
            Self { index_base: Some(_), .. } => "--index-base",
            Self { one_means: Some(_), .. } => "--one-means",
            Self { answer_weight: Some(_), .. } => "--weight",
            _ if !self.triplet_columns.is_empty() => "--triplet-columns",
            _ => return self.check_format(false),
        };
        Err(Failure::usage(format!("{flag} needs --triplets")))
    }

    /// A format is of triplets alone: pairs and quadruplets have one form each.
    pub fn check_format(&self, has_triplets: bool) -> Outcome {
        match (self.triplet_format, self.ranked) {
            _ if has_triplets => Ok(()),
            (FormatFlag::Ordered, None) => Ok(()),
            (_, Some(_)) => Err(Failure::usage("--ranked needs --triplets")),
            _ => Err(Failure::usage("--triplet-format needs --triplets")),
        }
    }

    /// Beside a table, a file's form is detected.
    pub fn read(&self, path: &Path, reading: &ReadingFlags, has_table: bool) -> Outcome<Triplets> {
        let format = match self.triplet_format {
            FormatFlag::Ordered => TripletFormat::Ordered,
            FormatFlag::OddOneOut => TripletFormat::OddOneOut,
            FormatFlag::Choice => TripletFormat::Choice,
            FormatFlag::Ranking => TripletFormat::Ranking,
        };
        self.read_as(format, path, reading, has_table)
    }

    fn read_as(
        &self,
        format: TripletFormat,
        path: &Path,
        reading: &ReadingFlags,
        has_table: bool,
    ) -> Outcome<Triplets> {
        let mut options =
            TripletOptions::new().format(format).answer_columns(&self.triplet_columns);
        options = given(options, self.one_means, TripletOptions::one_means);
        options = given(options, self.ranked, TripletOptions::ranked);
        options = given(options, self.answer_weight.as_deref(), TripletOptions::weight);
        options = given(options, self.id.as_deref(), TripletOptions::id);
        options = given(options, self.index_base.map(usize::from), TripletOptions::index_base);
        match has_table {
            true => {
                Triplets::read(path, &options.reading(reading.beside())).map_err(failure_beside)
            }
            false => Ok(Triplets::read(path, &options.reading(reading.options(&Needs::all())))?),
        }
    }
}
