//! Numbers as people write them.

use super::is_missing;

/// Which mark separates the decimals in a column. The other one groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notation {
    Point,
    Comma,
    /// Nothing has shown which. `1.234` has a decimal point, and `1,234` is ambiguous.
    LikelyPoint,
    /// Nothing has shown which, and `1.234` is ambiguous too.
    Unknown,
}

/// What a trimmed cell means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CellValue {
    Missing,
    /// Always finite.
    Number(f64),
    /// Infinite, or a number that needs another decimal mark than its column's, or that mark to be known.
    Unusable,
    Text,
}

impl CellValue {
    #[inline]
    pub fn of(cell: &str, notation: Notation) -> Self {
        if matches!(notation, Notation::Point | Notation::LikelyPoint)
            && let Ok(number) = fast_float2::parse::<f64, _>(cell)
            && number.is_finite()
        {
            // Adding zero turns -0 into 0, so that equal numbers have equal bits.
            return Self::Number(number + 0.0);
        }
        let (point, comma) = (|| parse(cell, '.'), || parse(cell, ','));
        let own = match notation {
            Notation::Point => point(),
            Notation::Comma => comma(),
            _ => point().or_else(comma).filter(|&number| comma().is_none_or(|n| n == number)),
        };
        match own.filter(|number| number.is_finite()) {
            Some(number) => Self::Number(number + 0.0),
            None if point().or_else(comma).is_some() => Self::Unusable,
            None if is_missing(cell) => Self::Missing,
            None => Self::Text,
        }
    }
}

/// Whether a cell is written as a number in any notation.
pub(crate) fn is_numeric(cell: &str) -> bool {
    !matches!(CellValue::of(cell, Notation::LikelyPoint), CellValue::Missing | CellValue::Text)
}

/// Whether a cell is neither a number in any notation nor missing.
pub(crate) fn is_word(cell: &str) -> bool {
    CellValue::of(cell, Notation::LikelyPoint) == CellValue::Text
}

/// Reads a number with the given decimal mark and optional groups of thousands.
pub(crate) fn parse(cell: &str, decimal: char) -> Option<f64> {
    if cell.starts_with(|c: char| c.is_ascii_alphabetic() && !matches!(c, 'i' | 'I')) {
        return None;
    }
    let plain: String = cell.chars().map(to_ascii).collect();
    let (sign, unsigned) = plain.split_at(plain.starts_with(['-', '+']).into());
    let end = unsigned.find([decimal, 'e', 'E']).unwrap_or(unsigned.len());
    let (whole, rest) = unsigned.split_at(end);
    let whole = match whole.chars().find(|c| matches!(c, '.' | ',' | ' ' | '\'')) {
        Some(separator) => is_grouped(whole, separator).then(|| whole.replace(separator, ""))?,
        None => whole.to_owned(),
    };
    let point = if rest.starts_with(decimal) { "." } else { "" };
    let digits = [sign, &whole, point, &rest[point.len()..]].concat();
    fast_float2::parse(&digits).ok().filter(|number: &f64| !number.is_nan())
}

fn is_grouped(whole: &str, separator: char) -> bool {
    !whole.starts_with('0')
        && whole.split(separator).enumerate().all(|(index, group)| {
            let fits = group.len() == 3 || (index == 0 && matches!(group.len(), 1 | 2));
            fits && group.bytes().all(|byte| byte.is_ascii_digit())
        })
}

/// Unicode normalisation would go too far here: it turns `10²` into `102`.
fn to_ascii(c: char) -> char {
    match c {
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(c) - 0xfee0) as u8),
        '\u{2212}' | '\u{2013}' => '-',
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        '\u{2019}' => '\'',
        other => other,
    }
}

/// The shortest spelling that reads back as the same number.
pub(crate) fn spell(number: f64) -> String {
    let is_moderate = number == 0.0 || (1e-5..1e16).contains(&number.abs());
    if is_moderate { number.to_string() } else { format!("{number:e}") }
}
