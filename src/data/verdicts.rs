//! The columns of an answer that name no item: what was chosen, whether a pair is similar, and the
//! answer's weight.

use super::cells::Cells;
use super::key::{ValueKey, flag};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{
    OneMeans, TripletFormat, Triplets, chosen_by_one, fold, fold_name, is_in, is_missing, listed,
    quoted, says_chosen, says_similar, strings,
};

/// More would leave f32 sums no room.
const MAX_WEIGHT: f64 = 1e12;

/// Words for the places of two or three items on offer.
const PLACES: [&str; 9] = [
    "left middle right",
    "left center right",
    "left centre right",
    "first second third",
    "a b c",
    "left right",
    "l r",
    "first second",
    "a b",
];

/// A way to read a choice: its description, and the function from a row and its cell to the place
/// among the items on offer.
type ChoiceReading<'a> = (String, Box<dyn Fn(usize, &str) -> Option<usize> + 'a>);

pub(super) fn similarity(text: &str) -> Option<bool> {
    match (ValueKey::of(text) == ValueKey::of("-1"), &*fold(text)) {
        (true, _) => Some(false),
        (_, word @ ("similar" | "same" | "dissimilar" | "different")) => says_similar(word),
        _ => flag(text).map(|(_, is)| is),
    }
}

/// A file without a header has the documented order and meaning.
fn is_unnamed(name: &str) -> bool {
    name.strip_prefix('c').unwrap_or(name).parse::<usize>().is_ok()
}

fn ends_in_number(name: &str, number: &str) -> bool {
    name.trim_start_matches(|c: char| !c.is_ascii_digit()) == number
}

/// The `words` in the order of the column `names` that have them, if each is in some name.
fn in_column_order(
    mut words: Vec<String>,
    names: &[String],
    has: fn(&str, &str) -> bool,
) -> Vec<String> {
    let place = |word: &String| names.iter().position(|name| has(name, word));
    if words.iter().all(|word| place(word).is_some()) {
        words.sort_by_key(place);
    }
    words
}

impl Triplets {
    /// For each answer, the place of the chosen item, or for a pair 0 if it is similar and 1 if not.
    /// An unanswered question has `None`. Other formats have no verdicts.
    pub(super) fn verdicts(&self, notices: &mut Notices) -> Result<Option<Vec<Option<usize>>>> {
        match (self.options.format, self.verdict) {
            (TripletFormat::Pairs, Some(at)) => self.similarities(at, notices).map(Some),
            (TripletFormat::Pairs, None) => bail!(Data, (self.answers.name()) ": to learn from "
                "pairs, a third column must say whether each is similar"),
            (_, verdict) => verdict.map(|at| self.choices(at, notices)).transpose(),
        }
    }

    fn similarities(&self, at: usize, notices: &mut Notices) -> Result<Vec<Option<usize>>> {
        let (name, column) = (&self.answers.header.names[at], &self.answers.columns[at]);
        let shown = quoted(name);
        let is_word = |row: usize| says_similar(&column.text(row)).is_some();
        let is_flag = |row: usize| similarity(&column.text(row)).is_some() && !is_word(row);
        let is_negated = match (self.options.one_means, says_similar(name)) {
            (Some(OneMeans::Similar), _) => false,
            (Some(OneMeans::Dissimilar), _) => true,
            (_, Some(is_similar)) => {
                let kind = if is_similar { "similar" } else { "dissimilar" };
                if !is_similar || fold_name(name) == "label" {
                    notices.push(format!("going by its name, {shown} is true of {kind} pairs"));
                }
                !is_similar
            }
            _ if is_unnamed(name) || !(0..column.len()).any(is_flag) => false,
            _ => {
                bail!(Data, (self.answers.name()) ": the name {shown} does not say which pairs are "
                    "similar; give " [one_means = "similar"] " or " [one_means = "dissimilar"])
            }
        };
        let problem = message!("does not say whether the pair is similar; use 1 and 0, yes and no, or "
            "same and different" {", or name the columns with " [triplet_columns]});
        let read = |row: usize| match similarity(&column.text(row)) {
            // The words mean what they say under any name.
            Some(is) => Ok(Some((is == (is_negated && !is_word(row))).into())),
            None if is_missing(&column.text(row)) => Ok(None),
            None => Err(self.answers.cell_error(row, at, problem.clone())),
        };
        (0..self.answers.rows()).map(read).collect()
    }

    /// Which of two items on offer a 1 chooses, where that is said.
    fn chosen_by_one(&self, at: usize) -> Option<usize> {
        let names = &self.answers.header.names;
        match self.options.one_means {
            Some(OneMeans::First) => Some(0),
            Some(OneMeans::Second) => Some(1),
            _ => chosen_by_one(&names[at], [&names[1], &names[2]]),
        }
    }

    /// Each way to name the items on offer, as a word or number for each.
    fn names_of_choices(&self, at: usize) -> Vec<Vec<String>> {
        let names = &self.answers.header.names[self.on_offer()];
        let numbers = |from: usize| (from..from + names.len()).map(|n| n.to_string()).collect();
        let by_number = match self.chosen_by_one(at).filter(|_| names.len() == 2) {
            // Under a name like `chose_left`, 1 says that the left was chosen.
            Some(0) => [["1", "0"], ["true", "false"]].map(strings),
            Some(_) => [["0", "1"], ["false", "true"]].map(strings),
            // Under `stim2` and `stim1`, in that order, a 1 means the second.
            None => [0, 1].map(|from| in_column_order(numbers(from), names, ends_in_number)),
        };
        // Columns that are named `right` and `left`, in that order, mean what they say.
        let has_word = |name: &str, word: &str| is_in(&fold_name(name), word);
        let by_word = (PLACES.iter().map(|words| strings(words.split(' '))))
            .filter(|words| words.len() == names.len())
            .map(|words| in_column_order(words, names, has_word));
        [names.to_vec()].into_iter().chain(by_number).chain(by_word).collect()
    }

    fn readings(&self, at: usize) -> Vec<ChoiceReading<'_>> {
        let names = &self.answers.header.names[self.on_offer()];
        let by_words = |words: Vec<String>| -> ChoiceReading<'_> {
            let each = words.iter().zip(names).map(|(w, n)| format!("{w} for {}", quoted(n)));
            let keys = Vec::from_iter(words.iter().map(|word| ValueKey::of(&fold_name(word))));
            let read = move |_, text: &str| {
                let key = match ValueKey::of(text) {
                    number @ ValueKey::Number(..) => number,
                    _ => ValueKey::of(&fold_name(text)),
                };
                keys.iter().position(|known| *known == key)
            };
            (Vec::from_iter(each.take(3)).join(", "), Box::new(read))
        };
        let itself = move |row: usize, text: &str| {
            let items = &self.answers.columns[self.on_offer()];
            let find = |text| items.iter().position(|item| item.text(row) == text);
            find(text).or_else(|| find(text.strip_suffix(".0")?))
        };
        let by_item: ChoiceReading<'_> = ("the chosen item itself".into(), Box::new(itself));
        self.names_of_choices(at).into_iter().map(by_words).chain([by_item]).collect()
    }

    /// The whole column must read one way: in one row, `1` could be any of three things.
    fn choices(&self, at: usize, notices: &mut Notices) -> Result<Vec<Option<usize>>> {
        let (column, heading) = (&self.answers.columns[at], &self.answers.header.names[at]);
        let name = quoted(heading);
        let read = |(_, reading): &ChoiceReading<'_>| -> Result<Vec<Option<usize>>, usize> {
            let of_row = |row: usize| match reading(row, &column.text(row)) {
                None if !is_missing(&column.text(row)) => Err(row),
                place => Ok(place),
            };
            (0..column.len()).map(of_row).collect()
        };
        let is_said =
            self.chosen_by_one(at).is_some() || says_chosen(heading) || is_unnamed(heading);
        let is_flag = |row| flag(&column.text(row)).is_some() || is_missing(&column.text(row));
        if self.on_offer().len() == 2 && !is_said && (0..column.len()).all(is_flag) {
            bail!(Data, (self.answers.name()) ": the name {name} does not say which item a 1 chooses; "
                "give " [one_means = "first"] " or " [one_means = "second"]);
        }
        let readings = self.readings(at);
        let results: Vec<_> = readings.iter().map(read).collect();
        let mut fitting = (readings.iter().zip(&results))
            .filter_map(|((way, _), places)| Some((way, places.as_ref().ok()?)));
        let Some((way, places)) = fitting.next() else {
            let row = results.iter().filter_map(|result| result.as_ref().err()).max();
            let offered = listed(&self.answers.header.names[self.on_offer()]);
            let problem = message!("does not say which of {offered} was chosen; throughout, use the "
                "column's name, its place from 0 or from 1, or the item itself");
            return Err(self.answers.cell_error(row.copied().unwrap_or(0), at, problem));
        };
        if let Some((other, _)) = fitting.find(|(_, others)| *others != places) {
            bail!(Data, (self.answers.name()) ": {name} could be read as {way}, or as {other}; write "
                "the chosen column's name instead");
        }
        if column.text(0).parse::<f64>().is_ok() {
            notices.push(format!("{name} is read as {way}"));
        }
        Ok(places.clone())
    }

    /// Each answer's weight.
    pub(super) fn weigher(&self) -> impl Fn(usize) -> Result<f32> {
        let cells = self.weight.map(|at| Cells::new(&self.answers, at, &None));
        move |row| match cells.as_ref().map(|cells| (cells, cells.number(row))) {
            None => Ok(1.0),
            Some((_, weight @ 0.0..=MAX_WEIGHT)) => Ok(weight as f32),
            Some((cells, _)) => Err(cells.error(row, "is not a weight: a number from 0 to 1e12")),
        }
    }
}
