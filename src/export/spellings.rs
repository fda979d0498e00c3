//! The spellings of each category that an export can list. Which category a spelling is of is left to the
//! rule that `predict` uses.

use foldhash::HashSet;

use crate::data::key::{FLAGS, finder, is_number};
use crate::data::{Level, MissingMarks};
use crate::io::{MISSING_MARKS, spell, trim};

/// How far a number is padded with zeros, before it and after its point.
const MOST_DIGITS: usize = 15;
const MOST_PLACES: usize = 6;

pub(super) struct Spellings {
    /// Each spelling and its code. Of two that a format cannot tell apart, the first counts.
    pub known: Vec<(String, usize)>,
    /// The numbers that are categories, in whatever way they are written, and their codes.
    pub numbers: Vec<(f64, usize)>,
    /// The code of a cell that is null.
    pub null: usize,
    /// The code of any other text.
    pub other: usize,
    /// Whether letter case tells spellings apart.
    pub are_exact: bool,
}

impl Spellings {
    /// The codes are places among the levels, or their count for none.
    pub fn of_levels(levels: &[Level], marks: &MissingMarks) -> Self {
        let names = || (0..levels.len()).filter_map(|at| Some((at, levels[at].as_deref()?)));
        let flags = FLAGS.as_flattened().iter().flat_map(|flag| variants(flag));
        let own =
            names().map(|(_, name)| name.to_owned()).chain(names().flat_map(|own| variants(own.1)));
        let find = finder(names(), ["true", "false"]);
        let found = own.chain(flags).filter_map(|text| find(&text).map(|code| (text, code)));
        let (other, missing) = (levels.len(), levels.iter().position(Option::is_none));
        let marks: Vec<&str> = match marks {
            Some(marks) => marks.iter().map(String::as_str).chain([""]).collect(),
            None => MISSING_MARKS.iter().copied().chain(["NaN"]).collect(),
        };
        let number = |text: &str| text.parse::<f64>().ok().filter(|_| is_number(text));
        let of_levels = names().filter_map(|(_, name)| number(name));
        let of_levels =
            of_levels.chain([0.0, 1.0]).filter_map(|own| Some((own, find(&format!("{own:e}"))?)));
        let of_marks = marks.iter().filter_map(|mark| number(trim(mark)).zip(missing));
        let mut seen = HashSet::default();
        let numbers =
            of_levels.chain(of_marks).filter(|own| seen.insert(own.0.to_bits())).collect();
        let marks = marks.into_iter().flat_map(variants).filter(|text| !text.ends_with('.'));
        let mut seen = HashSet::default();
        let all = found.chain(marks.filter_map(|text| Some((text, missing?))));
        let known = all.filter(|(text, _)| seen.insert(text.clone())).collect();
        Self { known, numbers, null: missing.unwrap_or(other), other, are_exact: false }
    }

    /// The known spellings, and the numbers with the zeros that codes and amounts are padded with.
    pub fn with_zeros(&self) -> Vec<(String, usize)> {
        let padded = |&(number, code): &(f64, usize)| {
            let widths = (1..=MOST_DIGITS).map(move |width| format!("{:0>width$}", spell(number)));
            let places = (1..=MOST_PLACES).map(move |places| format!("{number:.places$}"));
            let is_same = move |text: &String| text.parse() == Ok(number);
            widths.chain(places).filter(is_same).map(move |text| (text, code))
        };
        let (all, mut seen) = (self.numbers.iter().flat_map(padded), HashSet::default());
        self.known
            .iter()
            .cloned()
            .chain(all)
            .filter(|(text, _)| seen.insert(text.clone()))
            .collect()
    }

    /// Items that are known by name.
    pub fn of_names(names: &[String]) -> Self {
        let known = names.iter().cloned().zip(0..).collect();
        Self { known, numbers: Vec::new(), null: names.len(), other: names.len(), are_exact: true }
    }
}

/// A name as it is, in the usual letter cases, and with or without a final full stop.
fn variants(name: &str) -> Vec<String> {
    let (lower, upper) = (name.to_lowercase(), name.to_uppercase());
    let capitalised = upper.chars().take(1).chain(lower.chars().skip(1)).collect();
    let ending = match name.strip_suffix('.') {
        Some(bare) => bare.to_owned(),
        None if is_number(name) => name.to_owned(),
        None => format!("{name}."),
    };
    vec![name.to_owned(), lower, upper, capitalised, ending]
}
