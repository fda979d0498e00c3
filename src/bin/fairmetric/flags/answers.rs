//! Files of answers, and how to read them.

use std::path::{Path, PathBuf};

use clap::Args;
use fairmetric::{MetricModel, TripletFormat, TripletOptions, Triplets};

use super::{Needs, ReadingFlags, failure_beside};
use crate::failure::{Outcome, bail};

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
    /// The answers' entries are values of this column of DATA, rather than row numbers
    #[arg(long, value_name = "COL")]
    pub id: Option<String>,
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
            (how.options.format, how.options.ranked) = (format, None);
            if !std::mem::take(&mut is_first) {
                how.options.columns.clear();
            }
            how.read(path, reading, has_table).map(Some)
        };
        let pairs = read(&self.pairs, TripletFormat::Pairs)?;
        Ok([triplets, pairs, read(&self.quadruplets, TripletFormat::Quadruplets)?])
    }
}

#[derive(Args, Clone)]
pub struct TripletFlags {
    #[command(flatten)]
    pub options: TripletOptions,
}

impl TripletFlags {
    /// With a command's own `--id` and `--weight`, which may serve its rows too.
    pub fn with(&self, id: &Option<String>, weight: &Option<String>) -> Self {
        let mut flags = self.clone();
        (flags.options.id, flags.options.weight) = (id.clone(), weight.clone());
        flags
    }

    /// These flags, but naming rows as a metric's own triplets did unless they say otherwise.
    pub fn or_as_in(mut self, metric: Option<&MetricModel>) -> Self {
        let TripletOptions { id, index_base, .. } = &mut self.options;
        if let (Some(metric), None, None) = (metric, &id, &index_base) {
            *id = metric.id().map(str::to_owned);
            *index_base = (metric.index_base() == 1).then_some(1);
        }
        self
    }

    /// Without a triplet file these flags would do nothing, and an id would become a feature.
    pub fn check_used(&self, has_file: bool) -> Outcome {
        let flag = match &self.options {
            _ if has_file => return Ok(()),
            TripletOptions { id: Some(_), .. } => {
                bail!(usage, "--id needs --triplets; to leave a column out, use --ignore")
            }
            TripletOptions { index_base: Some(_), .. } => "--index-base",
            TripletOptions { one_means: Some(_), .. } => "--one-means",
            TripletOptions { weight: Some(_), .. } => "--weight",
            options if !options.columns.is_empty() => "--triplet-columns",
            _ => return self.check_format(false),
        };
        bail!(usage, "{flag} needs --triplets")
    }

    /// A format is of triplets alone: pairs and quadruplets have one form each.
    pub fn check_format(&self, has_triplets: bool) -> Outcome {
        match (self.options.format, self.options.ranked) {
            _ if has_triplets => Ok(()),
            (TripletFormat::Ordered, None) => Ok(()),
            (_, Some(_)) => bail!(usage, "--ranked needs --triplets"),
            _ => bail!(usage, "--triplet-format needs --triplets"),
        }
    }

    /// Beside a table, a file's form is detected.
    pub fn read(&self, path: &Path, reading: &ReadingFlags, has_table: bool) -> Outcome<Triplets> {
        let read = |how| Triplets::read(path, &self.options.clone().reading(how));
        match has_table {
            true => read(reading.beside()).map_err(failure_beside),
            false => Ok(read(reading.options(&Needs::all()))?),
        }
    }
}
