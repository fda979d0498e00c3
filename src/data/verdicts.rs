//! The columns of an answer that name no item: what was chosen, whether a pair is similar, and the
//! answer's weight.

use foldhash::HashSet;

use super::cells::Cells;
use super::key::{Key, flag};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{
    TripletFormat, Triplets, fold, fold_name, is_missing, listed, place_in_triplet, quoted,
    says_similar,
};

/// More would leave f32 sums no room.
const MAX_WEIGHT: f64 = 1e12;
/// So many answers show a pattern that is no accident.
const TELLING: usize = 20;

/// A way to read a choice: from a row and its cell to the place among the items on offer.
type Reading<'a> = (String, Box<dyn Fn(usize, &str) -> Option<usize> + 'a>);

fn similarity(text: &str) -> Option<bool> {
    match (Key::of(text) == Key::of("-1"), &*fold(text)) {
        (true, _) => Some(false),
        (_, word @ ("similar" | "same" | "dissimilar" | "different")) => says_similar(word),
        _ => flag(text).map(|(_, is)| is),
    }
}

/// Whether the name of a column of choices, such as `chose_left`, singles out this one of two items.
fn points_at(name: &str, items: [&str; 2], item: usize) -> bool {
    const SIDES: [&str; 2] = ["left", "right"];
    let (name, items) = (fold_name(name), items.map(fold_name));
    let has_side = |side: &&str| items.iter().any(|item| item.contains(side));
    let side = match SIDES.iter().any(has_side) {
        true => SIDES.into_iter().find(|side| items[item].contains(side)),
        false => Some(SIDES[item]),
    };
    let is_own = |word: &&str| !items[1 - item].split(' ').any(|other| other == *word);
    let is_said = |word: &str| {
        name.split(' ').any(|part| part == word || part.strip_prefix("chose") == Some(word))
    };
    side.is_some_and(|side| name.contains(side))
        || items[item].split(' ').filter(is_own).any(is_said)
}

impl Triplets {
    /// For each answer, the place of the chosen item, or for a pair 0 if it is similar and 1 if not.
    /// An unanswered question has `None`. Other formats have no verdicts.
    pub(super) fn verdicts(&self, notices: &mut Notices) -> Result<Option<Vec<Option<usize>>>> {
        match (self.options.format, self.verdict) {
            (TripletFormat::Choice, Some(at)) => self.choices(at, notices).map(Some),
            (TripletFormat::Pairs, Some(at)) => self.similarities(at, notices).map(Some),
            (TripletFormat::Pairs, None) => bail!(Data, (self.answers.name()) ": to learn from "
                "pairs, a third column must say whether each is similar"),
            _ => Ok(None),
        }
    }

    fn similarities(&self, at: usize, notices: &mut Notices) -> Result<Vec<Option<usize>>> {
        let (name, column) = (&self.answers.header.names[at], &self.answers.columns[at]);
        let is_negated = says_similar(name) == Some(false);
        let read = |row: usize| {
            match similarity(&column.text(row)) {
            // The words mean what they say under any name.
            Some(is) if is_negated && says_similar(&column.text(row)).is_none() => Ok(Some(is.into())),
            Some(is) => Ok(Some((!is).into())),
            None if is_missing(&column.text(row)) => Ok(None),
            None => Err(self.answers.cell_error(row, at, message!("does not say whether the pair is similar; use 1 and 0, yes and no, or same and different" {", or name the columns with " [triplet_columns]}))),
        }
        };
        if is_negated {
            notices
                .push(format!("going by its name, {} is true of dissimilar pairs", quoted(name)));
        }
        (0..self.answers.rows()).map(read).collect()
    }

    fn readings(&self, at: usize) -> Vec<Reading<'_>> {
        let (names, offered) = (&self.answers.header.names, self.items - 1);
        let by_words = move |words: Vec<String>| -> Reading<'_> {
            let each = words.iter().zip(&names[1..]).map(|(w, n)| format!("{w} for {}", quoted(n)));
            let keys: Vec<Key> = words.iter().map(|word| Key::of(&fold_name(word))).collect();
            let about = Vec::from_iter(each.take(3)).join(", ");
            (
                about,
                Box::new(move |_, text| {
                    let key = match Key::of(text) {
                        number @ Key::Number(..) => number,
                        _ => Key::of(&fold_name(text)),
                    };
                    keys.iter().position(|known| *known == key)
                }),
            )
        };
        let numbers = |from: usize| Vec::from_iter((from..from + offered).map(|n| n.to_string()));
        let itself = move |row: usize, text: &str| {
            let find =
                |text| (1..=offered).position(|item| self.answers.columns[item].text(row) == text);
            find(text).or_else(|| find(text.strip_suffix(".0")?))
        };
        let mut lists = vec![names[1..=offered].to_vec(), numbers(0), numbers(1)];
        if offered == 2 {
            lists.extend(
                [["left", "right"], ["l", "r"], ["first", "second"], ["a", "b"]]
                    .map(|w| w.map(String::from).to_vec()),
            );
            // Under a name like `chose_left`, 1 says that the left was chosen.
            let is_named = |item: usize| points_at(&names[at], [&names[1], &names[2]], item - 1);
            if is_named(1) != is_named(2) {
                lists[1..3].clone_from_slice(&[numbers(0), vec!["false".into(), "true".into()]]);
                lists[1..3].iter_mut().filter(|_| is_named(1)).for_each(|list| list.reverse());
            }
            // Columns that are named `right` and `left`, in that order, mean what they say.
            let own = |word: &String| {
                names[1..=2].iter().any(|name| fold_name(name).split(' ').any(|part| part == word))
            };
            for list in lists[3..].iter_mut().filter(|list| list.iter().all(own)) {
                list.sort_by_key(|word| !fold_name(&names[1]).split(' ').any(|part| part == word));
            }
        }
        let by_item: Reading<'_> = ("the chosen item itself".into(), Box::new(itself));
        lists.into_iter().map(by_words).chain([by_item]).collect()
    }

    /// The whole column must read one way: in one row, `1` could be any of three things.
    fn choices(&self, at: usize, notices: &mut Notices) -> Result<Vec<Option<usize>>> {
        let (column, name) = (&self.answers.columns[at], quoted(&self.answers.header.names[at]));
        let read = |(_, reading): &Reading<'_>| -> Result<Vec<Option<usize>>, usize> {
            let of_row = |row: usize| match reading(row, &column.text(row)) {
                None if !is_missing(&column.text(row)) => Err(row),
                place => Ok(place),
            };
            (0..column.len()).map(of_row).collect()
        };
        let readings = self.readings(at);
        let results: Vec<_> = readings.iter().map(read).collect();
        let mut fitting = readings
            .iter()
            .zip(&results)
            .filter_map(|(way, places)| Some((&way.0, places.as_ref().ok()?)));
        let Some((way, places)) = fitting.next() else {
            let row = results.iter().filter_map(|result| result.as_ref().err()).max();
            let offered = listed(&self.answers.header.names[1..self.items]);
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

    /// Refuses a file whose columns were taken by their order, and plainly hold something else.
    pub(super) fn refuse_other_forms(&self) -> Result<()> {
        let (table, rows) = (&self.answers, self.answers.rows());
        let distinct = |at: usize| {
            HashSet::from_iter((0..rows.min(10_000)).map(|row| table.columns[at].text(row)))
        };
        match self.options.format {
            _ if !self.options.columns.is_empty() => {}
            TripletFormat::Ordered | TripletFormat::OddOneOut => {
                let name = &table.header.names[2];
                let are_flags = place_in_triplet(name) != Some(2) || says_similar(name).is_some();
                let are_flags = are_flags
                    && (0..rows).all(|row| similarity(&table.columns[2].text(row)).is_some());
                let is_telling =
                    || rows >= TELLING && distinct(2).len() == 2 && distinct(0).len() > 4;
                if are_flags && (says_similar(name) == Some(true) || is_telling()) {
                    bail!(Data, (table.name()) ": " (quoted(name)) " only says yes or no, so these "
                        "are pairs; give them as " [pairs] {", or if they are triplets after all, "
                        "name their columns with " [triplet_columns]});
                }
            }
            TripletFormat::Ranking | TripletFormat::Quadruplets if rows >= TELLING => {
                let values: Vec<_> = (0..self.items).map(distinct).collect();
                let shares = |at: usize| {
                    let is_elsewhere = |value| {
                        (0..self.items).any(|other| other != at && values[other].contains(value))
                    };
                    2 * values[at].iter().filter(|&value| is_elsewhere(value)).count()
                        / values[at].len()
                };
                let lone: Vec<usize> = (1..self.items).filter(|&at| shares(at) == 0).collect();
                let is_foreign = |&&at: &&usize| {
                    (0..self.items)
                        .all(|other| other == at || values[other].is_disjoint(&values[at]))
                };
                let foreign = lone.iter().find(is_foreign).filter(|&&at| !values[at].contains(""));
                if let Some(&at) = foreign.filter(|_| 2 * lone.len() < self.items) {
                    bail!(Data, (table.name()) ": " (quoted(&table.header.names[at])) " shares no "
                        "item with the other columns; name the columns of items with "
                        [triplet_columns]);
                }
            }
            _ => {}
        }
        Ok(())
    }
}
