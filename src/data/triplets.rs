//! From a triplet file's entries to rows of a table, or to a list of items.

use std::borrow::Cow;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::answers::Answers;
use super::cells::Cells;
use super::key::{ValueKey, is_number};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::TripletFormat::{Pairs, Quadruplets, Ranking};
use crate::io::{Spellings, Table, Triplets, nearest, quoted, strings};

/// What the entries of answers stand for.
#[derive(Clone, Copy)]
pub(crate) enum Naming<'a> {
    /// An entry that is no row is an error.
    Rows(&'a Table),
    /// An answer that names any other item is left out.
    Names(&'a [String]),
}

/// The item that has each name.
type ItemsByName<'a> = HashMap<Cow<'a, str>, u32>;

/// Gives the item in a row and column of the answers, or `None` if it is unknown.
type Entries<'a> = Box<dyn Fn(usize, usize) -> Result<Option<u32>> + 'a>;

impl Triplets {
    /// The triplets as row numbers of `table`, from 0. Those that name a row twice are left out.
    pub fn to_rows(&self, table: &Table) -> Result<Vec<[usize; 3]>> {
        let rows = self.resolve(Naming::Rows(table), &mut Notices::default())?.into_triplets()?;
        Ok(rows.into_iter().map(|triplet| triplet.map(|row| row as usize)).collect())
    }

    /// The usable answers.
    pub(crate) fn resolve(&self, naming: Naming<'_>, notices: &mut Notices) -> Result<Answers> {
        let (mut answers, mut items) = (Answers::default(), Vec::<u32>::new());
        answers.triplets.reserve(self.len());
        let (mut unknown, mut twice, mut unanswered, file) = (0, 0, 0, self.answers.name());
        let (weigh, ordered) =
            (self.weigher(), self.options.ranked.map_or(self.items, |ranked| ranked + 1));
        self.walk(naming, true, notices, |row, entries, comparisons| {
            let Some(comparisons) = comparisons else {
                unanswered += 1;
                return Ok(());
            };
            // A ranking's unordered items each stand alone, so one that is a repeat spoils no other.
            let is_repeat = |at: usize| {
                at >= ordered && entries[at].is_some() && entries[..at].contains(&entries[at])
            };
            items.clear();
            items.extend(entries[..ordered].iter().flatten());
            let is_twice = match (self.options.format, &items[..]) {
                (Quadruplets, &[a, b, c, d]) => {
                    a == b || c == d || [a, b] == [c, d] || [a, b] == [d, c]
                }
                _ => (1..items.len()).any(|at| items[..at].contains(&items[at])),
            };
            let (weight, mut is_new) = (weigh(row)?, true);
            for columns in comparisons {
                let [Some(a), Some(b), Some(c), Some(d)] = columns.map(|at| entries[at]) else {
                    unknown += usize::from(weight > 0.0);
                    continue;
                };
                if is_twice || is_repeat(columns[3]) {
                    twice += 1;
                } else if weight > 0.0 {
                    answers.push([[a, b], [c, d]], weight, std::mem::take(&mut is_new));
                }
            }
            Ok(())
        })?;
        if answers.is_empty() && twice + unknown == 0 {
            bail!(Data, "{file}: no triplets are left: none is answered and has a weight above 0");
        } else if answers.is_empty() {
            bail!(Data, "{file}: no triplets are left: {twice} name an item twice, and "
                "{unknown} name an unknown item");
        }
        let (same, unseen) = match self.options.format {
            Pairs | Quadruplets => (
                "answer[s] name[s|] the same item or pair twice and [is|are] left out",
                "answer[s] name[s|] an item unseen in training and [is|are] left out",
            ),
            _ => (
                "triplet[s] name[s|] the same item twice and [is|are] left out",
                "triplet[s] name[s|] an item unseen in training and [is|are] left out",
            ),
        };
        notices.count(twice, same);
        notices.count(unknown, unseen);
        notices.count(unanswered, "question[s] [has|have] no answer and [is|are] left out");
        Ok(answers)
    }

    /// Shows `visit` each row with its items and, if it is answered, its comparisons as columns.
    /// Unless they are to be `judged`, all pairs count as similar.
    pub(crate) fn walk(
        &self,
        naming: Naming<'_>,
        judged: bool,
        notices: &mut Notices,
        mut visit: impl FnMut(usize, &[Option<u32>], Option<&[[usize; 4]]>) -> Result<()>,
    ) -> Result<()> {
        if self.is_empty() {
            bail!(Data, (self.answers.name()) ": there are no triplets");
        }
        self.refuse_other_forms()?;
        // Verdicts that go unused are still read: a column that holds none shows a misread file.
        let verdicts =
            if judged || self.verdict.is_some() { self.verdicts(notices)? } else { None };
        let verdicts = verdicts.filter(|_| judged || self.options.format != Pairs);
        let count = if verdicts.is_some() { self.on_offer().len().max(2) } else { 1 };
        let by_verdict: Vec<_> = (0..count).map(|verdict| self.comparisons(verdict)).collect();
        let item = match (naming, &self.options.id) {
            (Naming::Names(names), _) => self.by_name(names, notices),
            (Naming::Rows(table), Some(id)) => self.by_id(table, id)?,
            (Naming::Rows(table), None) => self.by_number(table, notices),
        };
        let (mut entries, is_ranking) = (Vec::new(), self.options.format == Ranking);
        for row in 0..self.answers.rows() {
            // A ranking may be shorter than others in its file.
            let is_blank =
                |at: usize| is_ranking && at > 0 && self.answers.columns[at].text(row).is_empty();
            entries.clear();
            for at in 0..self.items {
                entries.push(if is_blank(at) { None } else { item(row, at)? });
            }
            let verdict = verdicts.as_ref().map_or(Some(0), |verdicts| verdicts[row]);
            let comparisons = verdict.map(|verdict| &by_verdict[verdict][..]);
            if (0..self.items).any(is_blank) {
                let mut filled = by_verdict[0].clone();
                filled.retain(|columns| !columns.iter().any(|&at| is_blank(at)));
                visit(row, &entries, Some(&filled[..]).filter(|filled| !filled.is_empty()))?;
            } else {
                visit(row, &entries, comparisons)?;
            }
        }
        Ok(())
    }

    fn by_id<'a>(&'a self, table: &'a Table, id: &str) -> Result<Entries<'a>> {
        let id = table.find(id, &[]).map_err(|error| error.within(message!([id])))?;
        let mut rows = ItemsByName::default();
        for (row, name) in (0..table.rows()).map(|row| (row, table.columns[id].text(row))) {
            if let Some(Some(earlier)) = (!name.is_empty()).then(|| rows.insert(name, row as u32)) {
                let earlier = table.place(earlier as usize);
                let problem = message!("is also the id of {earlier}; " [id] " needs unique values");
                return Err(table.cell_error(row, id, problem));
            }
        }
        let find = self.finder(&rows);
        let unknown = move |row, at: usize| {
            let known = BTreeSet::from_iter(rows.keys().map(|name| &**name));
            let near = nearest(&self.answers.columns[at].text(row), known.into_iter());
            let hint = near.map_or("".into(), |near| format!("; the nearest is {}", quoted(near)));
            let (id, file) = (quoted(&table.header.names[id]), table.name());
            self.answers.cell_error(row, at, message!("is not an id in {id} of {file}{hint}"))
        };
        Ok(Box::new(move |row, at| find(row, at).map(Some).ok_or_else(|| unknown(row, at))))
    }

    /// The distinct entries of some files, sorted: by size if all are numbers.
    pub(crate) fn item_names<'a>(files: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let spellings = files.into_iter().flat_map(Self::spellings);
        let names = BTreeSet::from_iter(spellings.flat_map(|found| found.texts));
        let mut names = strings(names.into_iter().filter(|name| !name.is_empty()));
        if names.iter().all(|name| is_number(name)) {
            names.sort_by_cached_key(|name| ValueKey::of(name));
        }
        names
    }

    fn by_name(&self, names: &[String], notices: &mut Notices) -> Entries<'_> {
        let mut folded = HashMap::default();
        let find_alike = |name| Some([folded.insert(ValueKey::of(name), name)?, name].map(quoted));
        if let Some([a, b]) = names.iter().map(String::as_str).find_map(find_alike) {
            notices.push(format!("{a} and {b} are different items: names are only trimmed"));
        }
        let find = self.finder(&names.iter().map(|name| Cow::from(&**name)).zip(0..).collect());
        Box::new(move |row, at| match find(row, at) {
            None if self.answers.columns[at].text(row).is_empty() => {
                Err(self.answers.cell_error(row, at, "names no item".into()))
            }
            item => Ok(item),
        })
    }

    fn spellings(&self) -> Vec<Spellings<'_>> {
        let columns = self.answers.columns[..self.items].iter();
        columns.filter_map(|column| column.spellings(0..column.len(), usize::MAX)).collect()
    }

    /// Finds the item in a row and column, having compared each distinct spelling once.
    fn finder(&self, items: &ItemsByName<'_>) -> impl Fn(usize, usize) -> Option<u32> + use<'_> {
        let spellings = self.spellings();
        let find = |name: &Cow<'_, str>| items.get(&**name).copied();
        let items: Vec<Vec<_>> =
            spellings.iter().map(|s| s.texts.iter().map(find).collect()).collect();
        move |row, at| items[at][spellings[at].place(row)]
    }

    fn by_number<'a>(&'a self, table: &'a Table, notices: &mut Notices) -> Entries<'a> {
        let columns =
            Vec::from_iter((0..self.items).map(|at| Cells::new(&self.answers, at, &None)));
        let (base, rows, file) = (self.options.index_base.unwrap_or(0), table.rows(), table.name());
        let is_row = move |index: f64| f64::from(index as u32) == index && (index as usize) < rows;
        let problem = move |columns: &[Cells<'_>], entry: f64| {
            let other = 1 - base;
            let fits = |cells: &Cells<'_>, row| is_row(cells.number(row) - other as f64);
            let all_fit = (0..self.answers.rows()).all(|row| columns.iter().all(|c| fits(c, row)));
            let advice = match all_fit {
                true => message!({ "; the entries seem to need "[index_base = other] }),
                false => message!({ "; if the entries are ids, name their column with "[id] }),
            };
            match entry {
                _ if !entry.is_finite() => message!("is not a row number" advice),
                _ if entry.fract() != 0.0 => "is not a whole number, so it is not a row".into(),
                ..0.0 => "is negative, so it is not a row".into(),
                _ => message!("is out of range: {file} has {rows} rows, counted from {base}"
                    advice),
            }
        };
        let names_zero = |row: usize| columns.iter().any(|cells| cells.number(row) == 0.0);
        if self.options.index_base.is_none() && !(0..self.answers.rows()).any(names_zero) {
            notices.push(message!("rows are counted from 0, but " (self.answers.name())
                " never names row 0" {"; if it counts from 1, pass " [index_base = 1]}));
        }
        if table.skipped_rows() > 0 {
            notices.warn(message!("the triplets' row numbers do not count the rows that were "
                "skipped in {file}; if they were meant to, they name the wrong rows, so name "
                "the rows by " [id]));
        }
        Box::new(move |row, at| match columns[at].number(row) {
            entry if is_row(entry - base as f64) => Ok(Some(entry as u32 - base as u32)),
            entry => Err(columns[at].error(row, problem(&columns, entry))),
        })
    }
}
