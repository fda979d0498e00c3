//! A fit that starts from a model keeps that model's encoding. Repeating the first fit's options is
//! fine; asking for another encoding is an error rather than a request ignored.

use crate::data::{Encoder, Encoding, Scale, Table};
use crate::diagnostic::Notices;
use crate::{Error, Result};

impl Encoder {
    pub fn check_same(
        &self,
        asked: &Encoding,
        table: &Table,
        rows: &[u32],
        reserved: &[&str],
    ) -> Result<()> {
        let refuse = |flags: &str| {
            Err(Error::usage(format!(
                "the --init model was fitted with other {flags}, and keeps its encoding"
            )))
        };
        if asked.bins != 0 && asked.bins != self.bins() {
            return refuse("--bins");
        }
        if asked.scale == Scale::None && !self.is_unscaled() {
            return refuse("--scale");
        }
        if [&asked.features, &asked.ignore, &asked.categorical].iter().all(|names| names.is_empty())
        {
            return Ok(());
        }
        let fresh =
            Encoder::fit(table, rows, &asked.clone().bins(0), reserved, &mut Notices::default())?;
        let is_same = fresh.columns().len() == self.columns().len()
            && fresh.columns().iter().all(|column| self.uses(column))
            && fresh.text_columns().len() == self.text_columns().len();
        if is_same { Ok(()) } else { refuse("--features, --ignore or --categorical") }
    }
}
