//! How to read tables and triplet files, and how to encode columns.

use std::path::Path;

use clap::{Args, ValueEnum};
use fairmetric::{
    Encoding, MetricModel, ReadOptions, Scale, Table, TripletFormat, TripletOptions, Triplets,
};

use super::{given, units};
use crate::failure::{Failure, Outcome};

#[derive(Args)]
#[command(next_help_heading = "Reading (detected unless given)")]
pub struct ReadingFlags {
    /// The separator: one character, `tab` or `space`
    #[arg(long, value_name = "CHAR", value_parser = units::delimiter)]
    delimiter: Option<char>,
    /// The text encoding, such as utf-8, utf-16le or windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The decimal mark: `.` or `,`
    #[arg(long, value_name = "CHAR")]
    decimal: Option<char>,
    /// Lines to skip before the header
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// The file has no header; its columns are c1, c2, …
    #[arg(long)]
    no_header: bool,
    /// Names for the columns of a file without a header
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
}

impl ReadingFlags {
    /// `text_columns` keep their exact spelling even if they look like numbers.
    pub fn options(
        &self,
        text_columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> ReadOptions {
        let mut options = ReadOptions::new().no_header(self.no_header).text_columns(text_columns);
        options = given(options, self.delimiter, ReadOptions::delimiter);
        options = given(options, self.encoding.clone(), ReadOptions::encoding);
        options = given(options, self.decimal, ReadOptions::decimal);
        options = given(options, self.skip_rows, ReadOptions::skip_rows);
        given(options, Some(&self.columns).filter(|names| !names.is_empty()), ReadOptions::columns)
    }

    pub fn table(&self, path: &Path, text_columns: &[String]) -> Outcome<Table> {
        Ok(Table::read(path, &self.options(text_columns))?)
    }
}

/// Standard input can be read only once.
pub fn single_stdin(inputs: &[&Path]) -> Outcome {
    if inputs.iter().filter(|&&path| path == Path::new("-")).count() > 1 {
        return Err(Failure::usage("only one input can be `-`, standard input"));
    }
    Ok(())
}

#[derive(Clone, Copy, ValueEnum)]
enum ScaleFlag {
    /// To mean 0 and standard deviation 1; two-valued columns become 0 and 1
    Standard,
    /// As given
    None,
    /// By the median and the typical distance from it, with outliers and heavy tails compressed
    Robust,
}

#[derive(Args)]
#[command(next_help_heading = "Encoding")]
pub struct EncodingFlags {
    /// Use only these columns as features
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    features: Vec<String>,
    /// Leave these columns out
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Treat these columns as categories, even if they are numbers or have many values
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub categorical: Vec<String>,
    /// The spellings of a missing value, in place of NA, null, ? and the like; '' for none. An empty
    /// cell is always missing, and the model keeps the list
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    missing: Option<Vec<String>>,
    /// How numeric columns are scaled
    #[arg(long, value_name = "HOW", default_value = "standard")]
    scale: ScaleFlag,
}

impl EncodingFlags {
    pub fn encoding(&self, bins: Option<usize>) -> Encoding {
        let scale = match self.scale {
            ScaleFlag::Standard => Scale::Standard,
            ScaleFlag::None => Scale::None,
            ScaleFlag::Robust => Scale::Robust,
        };
        let columns = Encoding::new().features(&self.features).ignore(&self.ignore);
        let columns = given(columns, self.missing.clone(), Encoding::missing);
        columns.categorical(&self.categorical).scale(scale).bins(bins.unwrap_or(0))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatFlag {
    /// The anchor, the item nearer to it, the item farther from it
    Ordered,
    /// Two items that belong together, then the odd one
    OddOneOut,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Triplet files")]
pub struct TripletFlags {
    /// The three columns that matter
    #[arg(long, value_name = "ANCHOR,NEAR,FAR", value_delimiter = ',')]
    triplet_columns: Vec<String>,
    /// What a line's three entries mean
    #[arg(long, value_name = "FORMAT", default_value = "ordered")]
    triplet_format: FormatFlag,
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
            Self { triplet_format: FormatFlag::OddOneOut, .. } => "--triplet-format",
            _ if !self.triplet_columns.is_empty() => "--triplet-columns",
            _ => return Ok(()),
        };
        Err(Failure::usage(format!("{flag} needs --triplets")))
    }

    /// `reading` is for a triplet file that is the only input; beside a table, its form is detected.
    pub fn read(&self, path: &Path, reading: Option<&ReadingFlags>) -> Outcome<Triplets> {
        let mut options = TripletOptions::new().format(match self.triplet_format {
            FormatFlag::Ordered => TripletFormat::Ordered,
            FormatFlag::OddOneOut => TripletFormat::OddOneOut,
        });
        options = match self.triplet_columns.as_slice() {
            [] => options,
            [anchor, near, far] => options.columns([anchor, near, far]),
            _ => {
                return Err(Failure::usage("--triplet-columns takes three names: ANCHOR,NEAR,FAR"));
            }
        };
        options = given(options, self.id.as_deref(), TripletOptions::id);
        options = given(options, self.index_base.map(usize::from), TripletOptions::index_base);
        options =
            given(options, reading.map(|flags| flags.options([""; 0])), TripletOptions::reading);
        Ok(Triplets::read(path, &options)?)
    }
}
