//! When two spellings are the same value, and how a value is shown in a message.

use unicode_normalization::UnicodeNormalization;

/// The usual spellings of a missing value, in any letter case.
pub(crate) const MISSING_MARKS: [&str; 10] =
    ["", "?", "na", "n/a", "nan", "-nan", "null", "#n/a", "<na>", "\\n"];

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// Removes the spaces, control characters and invisible marks around a cell.
#[inline]
pub(crate) fn trim(cell: &str) -> &str {
    let visible = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
    if visible(cell.as_bytes().first()) && visible(cell.as_bytes().last()) {
        return cell;
    }
    cell.trim_matches(|c: char| c <= ' ' || c.is_whitespace() || is_invisible(c))
}

/// Whether a trimmed cell stands for no value.
pub(crate) fn is_missing(cell: &str) -> bool {
    cell.len() <= 4 && MISSING_MARKS.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// The form in which text is compared: without letter case, Unicode composition, typographic
/// punctuation, repeated spaces or a final full stop.
pub(crate) fn fold(text: &str) -> String {
    let lower = if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        let plain = text.nfkc().filter(|&c| !is_invisible(c)).map(|c| match c {
            '\u{2018}' | '\u{2019}' => '\'',
            '\u{201c}' | '\u{201d}' => '"',
            '\u{2010}'..='\u{2014}' | '\u{2212}' => '-',
            other => other,
        });
        // Going through upper case makes `ß` and `SS` agree.
        plain.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect()
    };
    let mut folded = lower.split_whitespace().collect::<Vec<_>>().join(" ");
    if folded.len() > 1 && folded.ends_with('.') {
        folded.pop();
    }
    folded
}

/// As [`fold`], for column names: `hours-per-week`, `hours.per.week` and `Hours per week` agree.
pub(crate) fn fold_name(name: &str) -> String {
    fold(&fold(trim(name)).replace(['_', '-', '.'], " "))
}

/// As [`fold_name`], with the words of `CamelCase` apart too.
pub(crate) fn words_of(name: &str) -> String {
    let mut spaced = String::new();
    for (before, letter) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.push(letter);
    }
    fold_name(&spaced)
}

/// Whether a word is one of those in a `list` that has spaces between them.
pub(crate) fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|own| own == word)
}

/// A value in backticks, cut short and without control characters, so that it is safe to print.
pub(crate) fn quoted(value: &str) -> String {
    let escaped = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    let shown: String = value.chars().take(60).map(escaped).collect();
    format!("`{shown}{}`", if value.chars().nth(60).is_some() { "…" } else { "" })
}

/// The first few values, quoted, and how many more there are.
pub(crate) fn listed(values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut values = values.into_iter();
    let shown: Vec<_> = values.by_ref().take(10).map(|value| quoted(value.as_ref())).collect();
    match values.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The name that `wanted` is most likely a misspelling of.
pub(crate) fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic, and a name may be as long as a cell.
    let short = |name: &str| fold_name(name).chars().take(64).collect::<String>();
    let wanted = short(wanted);
    let likeness = |name| strsim::normalized_damerau_levenshtein(&wanted, &short(name));
    let alike = names.map(|name| (likeness(name), name));
    alike.filter(|found| found.0 >= 0.3).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name)
}

pub(crate) fn strings(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}
