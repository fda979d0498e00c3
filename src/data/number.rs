//! Numbers as people write them.

use super::spelling::is_missing;

/// Which mark separates the decimals in a column. The other one groups thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Notation {
    #[default]
    Point,
    Comma,
    /// Nothing has shown which. `1.234` has a decimal point, and `1,234` is ambiguous.
    LikelyPoint,
    /// Nothing has shown which, and `1.234` is ambiguous too.
    Unknown,
}

/// What a trimmed cell means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    Missing,
    /// Always finite.
    Number(f64),
    Infinite,
    /// A number that differs with the decimal mark, which is not known.
    Ambiguous {
        with_point: f64,
        with_comma: f64,
    },
    /// A number, but only with the decimal mark that its column does not use.
    OtherNotation,
    Text,
}

impl Value {
    #[inline]
    pub fn of(cell: &str, notation: Notation) -> Self {
        if matches!(notation, Notation::Point | Notation::LikelyPoint)
            && let Ok(number) = fast_float2::parse::<f64, _>(cell)
            && number.is_finite()
        {
            // Adding zero turns -0 into 0, so that equal numbers have equal bits.
            return Self::Number(number + 0.0);
        }
        Self::of_unusual(cell, notation)
    }

    fn of_unusual(cell: &str, notation: Notation) -> Self {
        if is_missing(cell) {
            return Self::Missing;
        }
        let own = match notation {
            Notation::Point => parse(cell, '.'),
            Notation::Comma => parse(cell, ','),
            _ => match (parse(cell, '.'), parse(cell, ',')) {
                (Some(with_point), Some(with_comma)) if with_point != with_comma => {
                    return Self::Ambiguous { with_point, with_comma };
                }
                (with_point, with_comma) => with_point.or(with_comma),
            },
        };
        match own {
            Some(number) if number.is_finite() => Self::Number(number + 0.0),
            Some(_) => Self::Infinite,
            None if parse(cell, '.').or_else(|| parse(cell, ',')).is_some() => Self::OtherNotation,
            None => Self::Text,
        }
    }

    /// Whether the cell was meant as a number, usable or not.
    pub fn is_numeric(self) -> bool {
        !matches!(self, Self::Missing | Self::Text)
    }
}

/// Whether a cell is written as a number in any notation.
pub(super) fn is_numeric(cell: &str) -> bool {
    Value::of(cell, Notation::LikelyPoint).is_numeric()
}

/// Reads a number with the given decimal mark and optional groups of thousands.
pub(super) fn parse(cell: &str, decimal: char) -> Option<f64> {
    if cell.starts_with(|c: char| c.is_ascii_alphabetic() && !matches!(c, 'i' | 'I')) {
        return None;
    }
    let plain =
        if cell.is_ascii() { cell } else { &cell.chars().map(ascii_twin).collect::<String>() };
    let unsigned = plain.strip_prefix(['-', '+']).unwrap_or(plain);
    let (whole, rest) =
        unsigned.split_at(unsigned.find([decimal, 'e', 'E']).unwrap_or(unsigned.len()));

    let mut digits = String::with_capacity(plain.len());
    digits.push_str(&plain[..plain.len() - unsigned.len()]);
    match whole.chars().find(|c| matches!(c, '.' | ',' | ' ' | '\'')) {
        Some(separator) if is_grouped(whole, separator) => digits.extend(whole.split(separator)),
        Some(_) => return None,
        None => digits.push_str(whole),
    }
    if let Some(decimals) = rest.strip_prefix(decimal) {
        digits.push('.');
        digits.push_str(decimals);
    } else {
        digits.push_str(rest);
    }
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
fn ascii_twin(c: char) -> char {
    match c {
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(c) - 0xfee0) as u8),
        '\u{2212}' | '\u{2013}' => '-',
        '\u{a0}' | '\u{2009}' | '\u{202f}' => ' ',
        '\u{2019}' => '\'',
        other => other,
    }
}

/// The shortest spelling that reads back as the same number.
pub(super) fn spell(number: f64) -> String {
    if number == 0.0 || (1e-5..1e16).contains(&number.abs()) {
        number.to_string()
    } else {
        format!("{number:e}")
    }
}

/// The `f64` with the same shortest decimal spelling, which is what a CSV of the same table holds:
/// 0.1 rather than 0.10000000149.
pub(super) fn widen(number: f32) -> f64 {
    if !number.is_finite() || (number.abs() < 1e7 && number == (number as i32) as f32) {
        return number.into();
    }
    fast_float2::parse(zmij::Buffer::new().format_finite(number)).unwrap_or(number.into())
}
