//! A fit that starts from a model keeps that model's encoding. Repeating the first fit's options is
//! fine; asking for another encoding is an error rather than a request ignored.

use crate::data::{Encoder, Encoding, Notices, Scale, Table};
use crate::{Error, Result};

pub(crate) fn check_encoding(
    inherited: &Encoder,
    asked: &Encoding,
    (table, rows): (&Table, &[u32]),
    reserved: &[&str],
) -> Result<()> {
    let refuse = |flags: &str| {
        Err(Error::usage(format!(
            "the --init model was fitted with other {flags}, and keeps its encoding"
        )))
    };
    if asked.bins != 0 && asked.bins != inherited.bins() {
        return refuse("--bins");
    }
    let is_unscaled =
        |feature| [0.0, 1.0].iter().all(|&x| inherited.original_units(feature, x) == x);
    if asked.scale == Scale::None && !(0..inherited.shape().dense).all(is_unscaled) {
        return refuse("--scale");
    }
    if [&asked.features, &asked.ignore, &asked.categorical].iter().all(|names| names.is_empty()) {
        return Ok(());
    }
    let fresh =
        Encoder::fit(table, rows, &asked.clone().bins(0), reserved, &mut Notices::default())?;
    let text_columns = |encoder: &Encoder| -> Vec<String> {
        encoder.categorical_columns().into_iter().map(|(name, _)| name.to_lowercase()).collect()
    };
    let is_same = fresh.columns().len() == inherited.columns().len()
        && fresh.columns().iter().all(|column| inherited.uses(column))
        && text_columns(&fresh).iter().all(|column| text_columns(inherited).contains(column));
    if is_same { Ok(()) } else { refuse("--features, --ignore or --categorical") }
}
