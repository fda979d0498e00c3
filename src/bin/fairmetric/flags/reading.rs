//! How to read tables.

use std::path::Path;

use clap::Args;
use fairmetric::{Error, ReadOptions, Table};

use super::{Needs, given, units};
use crate::failure::{Failure, Outcome};

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadingFlags {
    /// The separator: one character, `tab` or `space` [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = units::delimiter)]
    delimiter: Option<char>,
    /// The encoding of every text file that has no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The decimal mark: `.` or `,` [default: detected]
    #[arg(long, value_name = "CHAR")]
    decimal: Option<char>,
    /// The character around a cell that holds the separator, or `none` [default: "]
    #[arg(long, value_name = "CHAR", value_parser = quote)]
    quote: Option<Quote>,
    /// The character, such as \, that makes the next one ordinary within a quoted cell
    #[arg(long, value_name = "CHAR")]
    escape: Option<char>,
    /// Lines to skip before the header
    #[arg(long, value_name = "N")]
    skip_rows: Option<usize>,
    /// Rows to skip between the header and the data, such as a survey's questions
    #[arg(long, value_name = "N")]
    skip_after_header: Option<usize>,
    /// The file has no header; its columns are c1, c2, …
    #[arg(long)]
    no_header: bool,
    /// Names for the columns of a file without a header
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// Columns of groups, labels or decisions in which every value is meant, even a word among numbers
    /// or a number far from the rest
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub(super) literal: Vec<String>,
}

#[derive(Clone, Copy)]
struct Quote(Option<char>);

fn quote(text: &str) -> Result<Quote, &'static str> {
    match text.to_lowercase().as_str() {
        "none" | "" => Ok(Quote(None)),
        _ => text
            .parse()
            .map(|mark| Quote(Some(mark)))
            .map_err(|_| "expected one character or `none`"),
    }
}

impl ReadingFlags {
    /// For the command's main table, or for its answers if it has no table.
    pub fn options(&self, needs: &Needs) -> ReadOptions {
        let mut options = self.beside().no_header(self.no_header).text_columns(&needs.text);
        options = options.literal(self.literal.iter().chain(&needs.categorical));
        options = match &needs.all_but {
            Some(unused) => options.unused_columns(unused),
            None => options.used_columns(needs.used.iter().chain(&needs.text)),
        };
        options = given(options, self.delimiter, ReadOptions::delimiter);
        options = given(options, self.decimal, ReadOptions::decimal);
        options = given(options, self.quote.map(|quote| quote.0), ReadOptions::quote);
        options = given(options, self.escape, ReadOptions::escape);
        options = given(options, self.skip_rows, ReadOptions::skip_rows);
        options = given(options, self.skip_after_header, ReadOptions::skip_after_header);
        given(options, Some(&self.columns).filter(|names| !names.is_empty()), ReadOptions::columns)
    }

    /// For a file of answers or labels beside that table. All but its encoding is detected.
    pub fn beside(&self) -> ReadOptions {
        given(ReadOptions::new(), self.encoding.clone(), ReadOptions::encoding)
    }

    pub fn table(&self, path: &Path, needs: &Needs) -> Outcome<Table> {
        Ok(Table::read(path, &self.options(needs))?)
    }
}

/// An error about a file that was read [`beside`](ReadingFlags::beside) a table, without the advice that
/// would change how the table is read.
pub fn failure_beside(error: Error) -> Failure {
    let others = ["delimiter", "escape", "quote", "skip_after_header", "skip_rows"];
    Failure { message: error.without_advice_on(&others), ..error.into() }
}

/// Standard input can be read only once.
pub fn single_stdin(inputs: &[&Path]) -> Outcome {
    if inputs.iter().filter(|&&path| path == Path::new("-")).count() > 1 {
        return Err(Failure::usage("only one input can be `-`, standard input"));
    }
    Ok(())
}
