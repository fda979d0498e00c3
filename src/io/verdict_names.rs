//! What the name of a column of 0 and 1 says that a 1 means.

use super::{is_in, words_of};

/// What a 1 says in the last column of pairs or of a choice, where its name does not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum OneMeans {
    /// The pair is similar
    Similar,
    /// The pair is not similar
    Dissimilar,
    /// The first of the two items on offer is the nearer
    First,
    /// The second is
    Second,
}

const ALIKE: &str = "alike dup duplicate duplicates equal equivalent identical match matched \
    matches matching paraphrase related same similar similarity";
const UNLIKE: &str = "diff differ different differs distinct unlike";
const DENIALS: [&str; 6] = ["not", "non", "no", "dis", "mis", "un"];
/// Words around those that change nothing, as in `is_same_person`.
const NEUTRAL: &str = "are author class cluster entity flag group id identity is label pair \
    person speaker";
/// What may stand beside the item that a 1 chooses, as in `first_is_closer`.
const NEARER: &str = "answer best better choice chose chosen closer closest is item more most \
    nearer nearest option pick picked preferred response selected similar the was winner wins won";
/// Words for which of the items was chosen.
const PLACES: &str = "answer choice chosen idx index item option pick picked position preferred \
    response selected side winner";

/// Whether a column of this name, or a cell with this word, says that a pair is similar, or that it is not.
pub(crate) fn says_similar(name: &str) -> Option<bool> {
    let all = words_of(name);
    let telling: Vec<&str> = all.split(' ').filter(|word| !is_in(NEUTRAL, word)).collect();
    let plain =
        |word: &str| (is_in(ALIKE, word) || is_in(UNLIKE, word)).then(|| is_in(ALIKE, word));
    let denied = |word: &str| {
        DENIALS.iter().find_map(|denial| plain(word.strip_prefix(denial)?)).map(|is| !is)
    };
    let of_word = |word: &str| plain(word).or_else(|| denied(word));
    match telling[..] {
        // By the custom of embedding libraries.
        [] => (all == "label").then_some(true),
        [word] => of_word(word).or_else(|| of_word(word.strip_prefix("is")?)),
        [denial, word] if DENIALS.contains(&denial) => of_word(word).map(|is| !is),
        _ => None,
    }
}

/// Whether a column of choices with this name has the place of the chosen item. One such as `closer` or
/// `is_chosen` may as well answer yes or no for the first.
pub(crate) fn says_chosen(name: &str) -> bool {
    let name = words_of(name);
    let words = || name.split(' ');
    words().any(|word| is_in(PLACES, word))
        && words().all(|word| is_in(PLACES, word) || is_in(NEARER, word))
        && !words().any(|word| is_in("is was wins won", word))
}

/// The one of two items that a 1 chooses, going by a name such as `chose_left`.
pub(crate) fn chosen_by_one(name: &str, items: [&str; 2]) -> Option<usize> {
    let (name, items) = (words_of(name), items.map(words_of));
    let words = name
        .split(' ')
        .map(|word| word.strip_prefix("chose").filter(|rest| rest.len() > 1).unwrap_or(word));
    let item_of = |word: &str| {
        let has = |item: usize| is_in(&items[item], word);
        let by_place = ["left first", "right second"].iter().position(|sides| is_in(sides, word));
        (has(0) != has(1)).then(|| usize::from(has(1))).or(by_place)
    };
    let mut named = words
        .filter(|word| !is_in(NEARER, word) && !items.iter().all(|item| is_in(item, word)))
        .map(item_of);
    let first = named.next()??;
    named.all(|other| other == Some(first)).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_only_where_its_meaning_is_plain() {
        let cases = [
            ("similar is_same SamePerson is_duplicate not_different label", Some(true)),
            (
                "not_similar isDifferent diff mismatch non-match dissimilar NotSame unrelated",
                Some(false),
            ),
            ("y target flag less_similar same_or_different distance similar_item", None),
        ];
        for (names, expected) in cases {
            names.split(' ').for_each(|name| assert_eq!(says_similar(name), expected, "{name}"));
        }
        let cases = [
            ("first_is_closer chose_left choseleft LeftWins optionA_chosen", Some(0)),
            ("second_closer chose_right b_wins", Some(1)),
            ("first_is_farther not_left left_or_right correct chosen", None),
        ];
        for (names, expected) in cases {
            for name in names.split(' ') {
                assert_eq!(chosen_by_one(name, ["option_a", "option_b"]), expected, "{name}");
            }
        }
        for (names, expected) in [
            ("choice chosen winner Response closer_index", true),
            ("is_closer closer similar won is_best is_chosen was_selected is_more_similar", false),
        ] {
            names.split(' ').for_each(|name| assert_eq!(says_chosen(name), expected, "{name}"));
        }
    }
}
