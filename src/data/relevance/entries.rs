//! Whether a column of judgements names a table's rows by id or by number, and which rows.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::data::cells::Cells;
use crate::data::encoder::ids::is_named_as_id;
use crate::diagnostic::{Diagnostic, Notices, Result, bail, message};
use crate::io::{Judgements, Table, bare_name, is_in, quoted};

/// The customary names of a table's column of ids, without their punctuation.
pub(crate) const QUERY_IDS: &str = "id queryid qid questionid topicid";
pub(crate) const DOCUMENT_IDS: &str = "id documentid docid corpusid passageid pid docno chunkid";
/// Published judgements name a few documents that their corpus lacks. More show a mistake.
const MOST_UNKNOWN: f64 = 0.1;
/// So many row numbers may be ids too, by accident.
const MOST_BY_ACCIDENT: f64 = 0.1;

pub(crate) fn is_customary_id(name: &str) -> bool {
    [QUERY_IDS, DOCUMENT_IDS].iter().any(|names| is_in(names, &bare_name(name)))
}

/// A column of the judgements, and the table whose rows it names.
pub(super) struct Entries<'a> {
    pub judgements: &'a Judgements,
    pub column: usize,
    pub table: &'a Table,
    /// The setting that names the table's column of ids.
    pub setting: &'static str,
}

/// The row that each pair names, if the table has it.
type NamedRows = Vec<Option<u32>>;

impl Entries<'_> {
    /// The table's column of ids, if the entries are those, and the rows. Unless a column is `given`, it is
    /// the `usual` one, or else the one that knows the most entries. It is likely to have a `customary` name,
    /// or that of the entries' own column.
    pub fn rows(
        &self,
        given: Option<&String>,
        usual: Option<&String>,
        customary: &str,
        base: usize,
        notices: &mut Notices,
    ) -> Result<(Option<String>, NamedRows)> {
        let (Self { table, judgements, .. }, setting) =
            (self, Diagnostic::setting(self.setting, None));
        let (names, file) = (&table.header.names, judgements.pairs.name());
        let may_guess = judgements.options.index_base.is_none();
        if let Some(name) = given.or(usual.filter(|name| may_guess && table.has(name))) {
            let id = table.find(name, &[]).map_err(|error| error.within(setting))?;
            return self.known(id, self.by_id(id), notices);
        }
        let own_name = bare_name(&judgements.pairs.header.names[self.column]);
        let is_likely = |&at: &usize| {
            let name = bare_name(&names[at]);
            is_in(customary, &name)
                || (name == own_name && !name.ends_with(|c: char| c.is_ascii_digit()))
        };
        // Of two columns that know as many entries, the likely one is meant.
        let (likely, others): (Vec<_>, Vec<_>) =
            (0..names.len()).filter(|_| may_guess).partition(is_likely);
        let with_rows = |id| (id, self.by_id(id));
        let others = others.into_iter().filter(|&at| self.may_hold_ids(at)).map(with_rows);
        let best = (likely.into_iter().map(with_rows))
            .chain(others.filter(|(_, (_, twins))| twins.is_none()))
            .min_by_key(|(_, (rows, _))| unknown(rows));
        match (best, self.by_number(base)) {
            (Some((id, (by_id, _))), Ok(numbered))
                if known_share(&by_id) > MOST_BY_ACCIDENT && by_id != numbered =>
            {
                let (id, table) = (&names[id], table.name());
                let setting = Diagnostic::setting(self.setting, Some(id.clone()));
                bail!(Data, "the entries of {file} could be the row numbers of {table}, or its ids in "
                    (quoted(id)) "; pass " setting " or " [first_row = base]);
            }
            (Some((id, by_id)), numbered)
                if is_mostly_known(&by_id.0)
                    || (numbered.is_err() && unknown(&by_id.0) < by_id.0.len()) =>
            {
                self.known(id, by_id, notices)
            }
            (_, numbered) => {
                if table.skipped_rows() > 0 {
                    notices.warn(message!("the row numbers of {file} do not count the rows that were skipped in "
                        (table.name()) "; if they were meant to, they name the wrong rows, so name the rows by " setting));
                }
                Ok((None, numbered?))
            }
        }
    }

    pub fn are_some_ids(&self) -> bool {
        let mut ids = (0..self.table.columns.len()).filter(|&at| self.may_hold_ids(at));
        ids.any(|id| is_mostly_known(&self.by_id(id).0))
    }

    /// A data frame's row labels are ids, unless they only count the rows.
    fn may_hold_ids(&self, column: usize) -> bool {
        let (table, name) = (self.table, &self.table.header.names[column]);
        let only_counts = || {
            let cells = Cells::new(table, column, &None);
            (0..table.rows()).all(|row| cells.number(row) == row as f64)
        };
        is_named_as_id(name)
            || is_customary_id(name)
            || (table.header.is_row_labels(column) && !only_counts())
    }

    /// With the rows, the first two of the table that have one of the entries as their id.
    fn by_id(&self, id: usize) -> (NamedRows, Option<[usize; 2]>) {
        /// pandas writes `3.0` for the id 3 in a column that has had a gap.
        fn plain(name: Cow<'_, str>) -> Cow<'_, str> {
            let whole = name.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok());
            whole.map(|whole| whole.to_owned().into()).unwrap_or(name)
        }
        let pairs = &self.judgements.pairs;
        let entries = || (0..pairs.rows()).map(|row| plain(pairs.columns[self.column].text(row)));
        let (mut rows, mut twins) = (HashMap::from_iter(entries().map(|name| (name, None))), None);
        for row in 0..self.table.rows() {
            let name = plain(self.table.columns[id].text(row));
            if let Some(earlier) = rows
                .get_mut(&*name)
                .filter(|_| !name.is_empty())
                .and_then(|own| own.replace(row as u32))
            {
                twins.get_or_insert([earlier as usize, row]);
            }
        }
        (entries().map(|name| rows[&name]).collect(), twins)
    }

    /// Refuses ids that repeat, and more than a few entries that are no id.
    fn known(
        &self,
        id: usize,
        (rows, twins): (NamedRows, Option<[usize; 2]>),
        notices: &mut Notices,
    ) -> Result<(Option<String>, NamedRows)> {
        let (table, name) = (self.table, &self.table.header.names[id]);
        if let Some([earlier, row]) = twins {
            return Err(table.cell_error(row, id, message!("is also the id of " (table.place(earlier)) ", so a pair cannot name either")));
        }
        if let Some(row) = rows.iter().position(Option::is_none) {
            let (count, all) = (unknown(&rows), rows.len());
            let problem = message!("is not an id in " (quoted(name)) " of " (table.name()));
            let first = self.judgements.pairs.cell_error(row, self.column, problem);
            if !is_mostly_known(&rows) {
                bail!(Data, "{first}; {count} of the {all} pairs name no row there");
            }
            notices.warn(format!(
                "{first}; the pairs that name no row there, {count} of {all}, are left out"
            ));
        }
        Ok((Some(name.clone()), rows))
    }

    fn by_number(&self, base: usize) -> Result<NamedRows> {
        let (pairs, count, file) = (&self.judgements.pairs, self.table.rows(), self.table.name());
        let cells = Cells::new(pairs, self.column, &None);
        let row_of = |pair: usize, base: usize| {
            let row = cells.number(pair) - base as f64;
            (f64::from(row as u32) == row && (row as usize) < count).then_some(row as u32)
        };
        let rows = Vec::from_iter((0..pairs.rows()).map(|pair| row_of(pair, base)));
        let Some(pair) = rows.iter().position(Option::is_none) else { return Ok(rows) };
        let setting = Diagnostic::setting(self.setting, None);
        let advice = match (0..pairs.rows()).all(|pair| row_of(pair, 1 - base).is_some()) {
            true => message!("the entries seem to need "[first_row = 1 - base]),
            false => message!("if the entries are ids, name their column with " setting),
        };
        Err(cells.error(
            pair,
            message!("is no row of {file}, which has {count}, counted from {base}; " advice),
        ))
    }
}

fn unknown(rows: &NamedRows) -> usize {
    rows.iter().filter(|row| row.is_none()).count()
}

fn known_share(rows: &NamedRows) -> f64 {
    1.0 - unknown(rows) as f64 / rows.len() as f64
}

fn is_mostly_known(rows: &NamedRows) -> bool {
    unknown(rows) as f64 <= MOST_UNKNOWN * rows.len() as f64
}
