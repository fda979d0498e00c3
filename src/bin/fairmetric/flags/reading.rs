//! How to read tables, and how to encode columns.

use std::path::Path;

use clap::{Args, ValueEnum};
use fairmetric::{Encoding, ReadOptions, Scale, Table};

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
    /// Use only these columns as features, even if they hold ids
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
    /// How numeric columns are scaled [default: standard, or none under a metric's prior]
    #[arg(long, value_name = "HOW")]
    scale: Option<ScaleFlag>,
    /// Pool the categories that have fewer rows, and keep their names out of the model [default: 5]
    #[arg(long, value_name = "N")]
    min_category_rows: Option<usize>,
}

impl EncodingFlags {
    pub fn encoding(&self, bins: Option<usize>) -> Encoding {
        let scale = self.scale.map(|scale| match scale {
            ScaleFlag::Standard => Scale::Standard,
            ScaleFlag::None => Scale::None,
            ScaleFlag::Robust => Scale::Robust,
        });
        let columns = Encoding::new().features(&self.features).ignore(&self.ignore);
        let columns = given(columns, self.missing.clone(), Encoding::missing);
        let columns = given(columns, self.min_category_rows, Encoding::min_category_rows);
        given(columns, scale, Encoding::scale)
            .categorical(&self.categorical)
            .bins(bins.unwrap_or(0))
    }
}
