//! When two spellings are one value.

use foldhash::HashMap;

use crate::io::{CellValue, EXACT_DIGITS, Notation, fold, spell, trim};

/// Ways to say false and true.
pub(crate) const FLAGS: [[&str; 2]; 5] =
    [["0", "1"], ["false", "true"], ["no", "yes"], ["f", "t"], ["n", "y"]];

/// Keys sort numbers first, by size, and the missing one last.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ValueKey {
    /// The integer that sorts as the number does, and its shortest form.
    Number(i64, String),
    Text(String),
    Missing,
}

impl ValueKey {
    /// The key of a spelling that has a point for any decimal mark.
    pub fn of(text: &str) -> Self {
        let is_long_id = text.len() > EXACT_DIGITS && text.bytes().all(|b| b.is_ascii_digit());
        match CellValue::of(trim(text), Notation::Point) {
            CellValue::Number(number) if !is_long_id => {
                let bits = number.to_bits() as i64;
                Self::Number(bits ^ ((bits >> 63) & i64::MAX), spell(number))
            }
            _ => Self::Text(fold(trim(text))),
        }
    }
}

pub(crate) fn is_number(text: &str) -> bool {
    matches!(ValueKey::of(text), ValueKey::Number(..))
}

/// A number's shortest form, or any other text as it is.
pub(super) fn shortest(text: &str) -> String {
    if let ValueKey::Number(_, shortest) = ValueKey::of(text) { shortest } else { text.to_owned() }
}

/// Whether a number has more to it than a `.0` and marks for thousands, as `0420` and `2.10` do.
pub(super) fn is_code(number: &str) -> bool {
    let whole = number.trim_end_matches('0').strip_suffix('.').unwrap_or(number);
    whole.replace([',', ' ', '\'', '+'], "") != shortest(number)
}

/// Which of the ways to say false and true this is, and what it says.
pub(super) fn flag(text: &str) -> Option<(usize, bool)> {
    let (ValueKey::Number(_, text) | ValueKey::Text(text)) = ValueKey::of(text) else {
        return None;
    };
    FLAGS.as_flattened().iter().position(|flag| *flag == text).map(|at| (at / 2, at % 2 == 1))
}

/// Whether these values only say true or false. A letter beside other words is a code.
pub(super) fn are_flags(texts: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    let ways = texts.into_iter().try_fold(0, |ways, text| Some(ways | 1 << flag(text.as_ref())?.0));
    ways.is_some_and(|ways| [0b00111_u8, 0b01010, 0b10100].iter().any(|kin| ways & !kin == 0))
}

/// Finds a value among the names of levels: as it is spelled, else by its key, else as true or false.
/// One level alone does not show that its column is a flag, so the values to be `found` must.
pub(crate) fn finder<'a>(
    names: impl Iterator<Item = (usize, &'a str)>,
    found: impl IntoIterator<Item = impl AsRef<str>>,
) -> impl Fn(&str) -> Option<usize> {
    let mut names: Vec<_> = names.collect();
    names.sort_by_key(|&(_, name)| std::cmp::Reverse(name.len()));
    let mut by_key = HashMap::default();
    if are_flags(names.iter().map(|name| name.1)) && (names.len() > 1 || are_flags(found)) {
        for (place, truth) in names.iter().filter_map(|&(at, name)| Some((at, flag(name)?.1))) {
            by_key.extend(FLAGS.map(|way| (ValueKey::of(way[usize::from(truth)]), place)));
        }
    }
    by_key.extend(names.iter().map(|&(place, name)| (ValueKey::of(name), place)));
    let by_name: HashMap<_, _> = names.into_iter().map(|(place, name)| (name, place)).collect();
    move |text| by_name.get(text).or_else(|| by_key.get(&ValueKey::of(text))).copied()
}

/// The place among `names` of a value that a user typed.
pub(super) fn place_of(value: &str, names: &[String]) -> Option<usize> {
    finder(names.iter().map(String::as_str).enumerate(), [value])(trim(value))
}
