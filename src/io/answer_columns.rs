//! The forms that answers come in, and which of a file's columns play which part.

use self::TripletFormat::{Choice, OddOneOut, Ordered, Pairs, Quadruplets, Ranking};
use super::{
    Table, fold_name, is_in, listed, place_in_triplet, quoted, says_chosen, says_similar, words_of,
};
use crate::diagnostic::{Diagnostic, Error, Notices, Result, bail, error, message};

/// What the entries of an answer mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TripletFormat {
    /// The anchor, the item nearer to it, and the item farther from it.
    #[default]
    Ordered,
    /// Two items that belong together, then the odd one. `(a, b, odd)` gives the triplets
    /// `(a, b, odd)` and `(b, a, odd)`. Or three items in any order, and then which is the odd one.
    OddOneOut,
    /// The anchor, the items on offer, and which was chosen as the nearest: by its column's name, by
    /// its place from 0 or from 1, or by the item itself.
    Choice,
    /// The anchor, then items from the nearest to the farthest. Columns named `positive`, `negative_1`,
    /// `negative_2`, … are one nearer item and several in no order.
    Ranking,
    /// Two items, and whether they are similar.
    #[cfg_attr(feature = "cli", value(skip))]
    Pairs,
    /// Two items that are nearer to each other than the next two are.
    #[cfg_attr(feature = "cli", value(skip))]
    Quadruplets,
}

/// Each item of a ranking is compared with all that follow it.
const MAX_RANKED: usize = 1000;

const CHOSEN: &str = "chosen choice answer response selected pick picked";
const COUNTS: &str = "count counts votes weight n freq frequency";
/// What an experiment records beside its answers.
const RECORDS: &str = "worker participant subject user rater session trial rt time timestamp \
    response_time id";

/// Whether a name is one of the `customary` ones, but for an `is` before it or an `id` after it.
fn is_among(name: &str, customary: &str) -> bool {
    let name = fold_name(name);
    is_in(customary, &name.trim_start_matches("is ").trim_end_matches(" id").replace(' ', "_"))
}

/// The columns that could hold answers. An index does only if it has the name of a part of one.
fn free_columns(file: &Table, weight: Option<usize>) -> Vec<usize> {
    let header = &file.header;
    let is_part = |at| !header.is_row_labels(at) || place_in_triplet(&header.names[at]).is_some();
    (0..header.names.len()).filter(|&at| is_part(at) && Some(at) != weight).collect()
}

/// Whether a name is one such as `negative_2`, `neg1`, `hard_negative` or `negatives[0]`.
fn is_negative(name: &str) -> bool {
    let name = words_of(&name.replace(|c: char| c.is_numeric() || "[]".contains(c), " "));
    let fillers = "hard id ids pid pids idx doc document passage text";
    let words = Vec::from_iter(name.split(' ').filter(|word| !is_in(fillers, word)));
    matches!(words[..], ["negative" | "negatives" | "neg" | "negs"])
}

/// The anchor, the positive and the negatives, if the columns' names say that there are several.
pub(super) fn with_negatives(
    file: &Table,
    named: &[String],
    weight: Option<usize>,
) -> Option<Vec<usize>> {
    let names = &file.header.names;
    let mut offered = if named.is_empty() { free_columns(file, weight) } else { Vec::new() };
    for name in named {
        offered.extend(file.find_all(name, &[]).ok()?);
    }
    let (negatives, mut pair): (Vec<usize>, Vec<usize>) =
        offered.iter().partition(|&&at| is_negative(&names[at]));
    let place = |at: &usize| place_in_triplet(&names[*at]);
    let is_positive = |at: &usize| is_among(&names[*at], "pos") || place(at) == Some(1);
    let is_anchor = |at: &usize| place(at) == Some(0);
    // Mined negatives follow a data set's own two columns, whatever those are called.
    if pair.len() > 2 {
        pair.retain(|at| is_anchor(at) || is_positive(at));
    }
    pair.sort_by_key(|at| (!is_anchor(at), is_positive(at)));
    let fits = matches!(pair[..], [anchor, positive] if !is_positive(&anchor) && !is_anchor(&positive))
        && (2..MAX_RANKED - 1).contains(&negatives.len());
    let columns = [pair, negatives].concat();
    (fits && (named.is_empty() || columns == offered)).then_some(columns)
}

/// The columns that matter, in the order of the `format`. `named` are those that the user chose.
pub(super) fn choose(
    file: &Table,
    format: TripletFormat,
    named: &[String],
    weight: Option<usize>,
    notices: &mut Notices,
) -> Result<Option<Vec<usize>>> {
    let names = &file.header.names;
    let free = free_columns(file, weight);
    let negatives = with_negatives(file, named, weight).filter(|_| format == Ranking);
    let chosen = match named {
        _ if negatives.is_some() => negatives,
        [] => by_custom(names, &free, format).filter(|chosen| fits(format, chosen.len())),
        _ => Some(by_name(file, format, named, weight)?),
    };
    let Some(chosen) = chosen else { return Ok(None) };
    let has_anchor = place_in_triplet(&names[chosen[0]]) == Some(0);
    if named.is_empty() && format == Ranking && !has_anchor && fold_name(&names[free[0]]) == "id" {
        bail!(Data, (file.name()) ": `id` could be the anchor or number the answers; name the anchor "
            "and the ranked columns with " [triplet_columns]);
    } else if named.is_empty() && chosen != free {
        notices.push(message!("going by their names, the triplets are the columns "
            (listed(chosen.iter().map(|&at| &names[at]))) ", in that order"
            {"; " [answer_columns] " chooses others"}));
    }
    let unused = || free.iter().filter(|at| !chosen.contains(at)).map(|&at| &names[at]);
    if let Some(name) = unused().find(|name| weight.is_none() && is_among(name, COUNTS)) {
        notices.warn(message!("the column " (quoted(name)) " is not used, so each answer counts "
            "once" {"; for a fit to count by it, pass " [answer_weight = name]}));
    } else if unused().next().is_some() {
        let is_choice = format == Ordered && unused().any(|n| is_among(n, CHOSEN));
        let advice = if is_choice { as_choice() } else { "".into() };
        notices.push(message!("these columns are not used: " (listed(unused())) advice));
    }
    Ok(Some(chosen))
}

fn as_choice() -> Diagnostic {
    message!("; if a column says which item was chosen, pass " [triplet_format = "choice"]
        ", or which is odd, " [triplet_format = "odd-one-out"])
}

fn fits(format: TripletFormat, columns: usize) -> bool {
    match format {
        Ordered => columns == 3,
        OddOneOut => (3..=4).contains(&columns),
        Choice => (4..=MAX_RANKED).contains(&columns),
        Ranking => (3..=MAX_RANKED).contains(&columns),
        // Pairs to predict have no answer.
        Pairs => (2..=3).contains(&columns),
        Quadruplets => columns == 4,
    }
}

fn needs(format: TripletFormat) -> String {
    String::from(match format {
        Ordered => "a triplet needs three columns",
        OddOneOut => {
            "odd-one-out needs three items with the odd one last, or a fourth column that says \
             which it is"
        }
        Choice => "a choice needs four columns: the anchor, two items and which was chosen",
        Ranking => return format!("a ranking needs from 3 to {MAX_RANKED} columns"),
        Pairs => "a pair needs three columns: two items and whether they are similar",
        Quadruplets => "a quadruplet needs four columns",
    })
}

fn by_name(
    file: &Table,
    format: TripletFormat,
    named: &[String],
    weight: Option<usize>,
) -> Result<Vec<usize>> {
    if !fits(format, named.len()) {
        bail!(Usage, (needs(format)) ", but " [triplet_columns] " names " (named.len()));
    }
    let chosen: Result<Vec<_>> = named.iter().map(|name| file.find(name, named)).collect();
    let chosen = chosen.map_err(|error| error.within(message!([triplet_columns])))?;
    let is_taken = |at: usize| chosen[..at].contains(&chosen[at]) || Some(chosen[at]) == weight;
    if (0..chosen.len()).any(is_taken) {
        bail!(Usage, [triplet_columns] " must name different columns, and no weights");
    }
    Ok(chosen)
}

/// Chooses the columns by their customary names, or else by their order.
fn by_custom(names: &[String], free: &[usize], format: TripletFormat) -> Option<Vec<usize>> {
    let only = |is_it: &dyn Fn(&str) -> bool| {
        let mut found = free.iter().copied().filter(|&at| is_it(&names[at]));
        found.next().filter(|_| found.next().is_none())
    };
    let [anchor, near, far] = [0, 1, 2].map(|place| only(&|n| place_in_triplet(n) == Some(place)));
    let mut columns = free.to_vec();
    let is_record = |at: usize| is_among(&names[at], RECORDS) || is_among(&names[at], COUNTS);
    // Drops what an experiment records unless there are the `usual` number of columns, and moves
    // one column to the front and one to the end.
    let mut arrange = |usual: usize, first: Option<usize>, last: Option<usize>| {
        if columns.len() != usual {
            columns.retain(|&at| !is_record(at));
        }
        columns.sort_by_key(|&at| (Some(at) != first, Some(at) == last));
    };
    match format {
        Ordered | OddOneOut => match [anchor, near, far] {
            [Some(anchor), Some(near), Some(far)] => columns = vec![anchor, near, far],
            _ if format == OddOneOut && free.len() > 3 => {
                let means_odd = |word: &str| word.starts_with("odd") || word == "outlier";
                let odd = only(&|name| words_of(name).split(' ').any(means_odd))
                    .or_else(|| only(&|name| says_chosen(name) || ["c4", "3"].contains(&name)));
                // Any other column could be a rater's confidence, which may also run from 1 to 3.
                arrange(0, None, Some(odd?));
            }
            _ if format == OddOneOut => columns.sort_by_key(|&at| Some(at) == far),
            _ => {}
        },
        Choice => {
            let chosen = only(&|name| is_among(name, CHOSEN));
            arrange(4, anchor, chosen);
            let sides = ["left", "right"].map(|side| only(&|name| is_among(name, side)));
            // Any further column might be another item on offer, or no item at all.
            if columns.len() != 4 {
                columns = vec![anchor?, sides[0]?, sides[1]?, chosen?];
            }
        }
        Ranking => arrange(0, only(&|n| place_in_triplet(n) == Some(0) && n.len() > 1), None),
        Pairs => arrange(3, None, only(&|name| says_similar(name).is_some())),
        Quadruplets => arrange(4, None, None),
    }
    Some(columns)
}

/// Why no columns could be chosen.
pub(super) fn wrong_width(
    file: &Table,
    format: TripletFormat,
    weight: Option<usize>,
    is_transposed: bool,
) -> Error {
    let free = free_columns(file, weight);
    let (width, names) = (free.len(), listed(free.iter().map(|&at| &file.header.names[at])));
    let besides = if weight.is_some() { " besides the weights" } else { "" };
    match format {
        _ if width < 3 && !file.header.unread.is_empty() => {
            error!(Data, (needs(format)) ", and " (quoted(&file.header.unread[0].0)) " is a list "
                "or is nested; give each item a column, such as negative_1 and negative_2")
        }
        OddOneOut if width == 4 && !is_transposed => {
            error!(Data, "no name among {names} says which item is the odd one; list three items with the odd "
                "one last, or three and then the column that gives it, in " [triplet_columns])
        }
        _ if width < 3 && weight.is_none() => {
            error!(Data, (needs(format)) ", but there are {width}" {"; check " [delimiter]})
        }
        _ if (width..=4).any(|more| fits(format, more)) && !fits(format, width) => {
            error!(Data, (needs(format)) ", but there are {width}{besides} ({names})")
        }
        Ordered | OddOneOut if is_transposed => {
            error!(Data, "there are three rows of {width} columns; transpose the file, so that "
                "each triplet is a row")
        }
        Ordered => {
            let choice = as_choice();
            error!(Data, "there are {width} columns{besides} ({names}); name the three that matter with "
                [triplet_columns = "ANCHOR,NEAR,FAR"] choice ", and for items in order of "
                "nearness " [triplet_format = "ranking"])
        }
        _ => {
            error!(Data, (needs(format)) ", but there are {width}{besides} ({names}); name those that "
            "matter with " [triplet_columns])
        }
    }
}
