//! How to read tables.

use std::path::Path;

use clap::Args;
use fairmetric::{Error, ReadOptions, Table};

use super::Needs;
use crate::failure::{Failure, Outcome, bail};

#[derive(Args)]
pub struct ReadingFlags {
    #[command(flatten)]
    options: ReadOptions,
    /// The character around a cell that holds the separator, or `none` [default: "]
    #[arg(long, value_name = "CHAR", value_parser = quote)]
    quote: Option<Quote>,
    /// Columns of groups, labels or decisions in which every value is meant, even a word among numbers
    /// or a number far from the rest
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    pub(super) literal: Vec<String>,
}

#[derive(Clone, Copy)]
struct Quote(Option<char>);

fn quote(text: &str) -> Result<Quote, &'static str> {
    match (text.to_lowercase().as_str(), text.parse()) {
        ("none" | "", _) => Ok(Quote(None)),
        (_, Ok(mark)) => Ok(Quote(Some(mark))),
        _ => Err("expected one character or `none`"),
    }
}

impl ReadingFlags {
    /// For the command's main table, or for its answers if it has no table.
    pub fn options(&self, needs: &Needs) -> ReadOptions {
        let mut options = self.options.clone().text_columns(&needs.text);
        options = options.literal(self.literal.iter().chain(&needs.categorical));
        if let Some(Quote(quote)) = self.quote {
            options = options.quote(quote);
        }
        match &needs.all_but {
            Some(unused) => options.unused_columns(unused),
            None => options.used_columns(needs.used.iter().chain(&needs.text)),
        }
    }

    /// For a file of answers or labels beside that table. All but its encoding is detected.
    pub fn beside(&self) -> ReadOptions {
        self.options.encoding.iter().fold(ReadOptions::new(), ReadOptions::encoding)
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
        bail!(usage, "only one input can be `-`, standard input");
    }
    Ok(())
}
