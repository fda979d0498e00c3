//! Choosing the feature columns, and learning each one's type.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::bins::MAX_BINS;
use super::ids::Ids;
use super::numeric::are_dead;
use super::profile::TableProfile;
use super::training::{TrainingColumn, TrainingRows};
use super::{Categorical, Encoder, Encoding, MAX_DENSE_FEATURES, Scale};
use crate::data::cells::Columns;
use crate::diagnostic::{Diagnostic, Notices, Result, bail, message};
use crate::io::{ColumnSums, Table, Unread, fold_name, is_in, quoted};

/// A category of fewer rows could be one household's address, or one person's name.
const MIN_CATEGORY_ROWS: usize = 5;

impl Encoder {
    /// The `reserved` columns have other roles and are never features.
    pub fn fit(
        table: &Table,
        training: TrainingRows<'_>,
        encoding: &Encoding,
        reserved: &[&str],
        notices: &mut Notices,
    ) -> Result<Self> {
        let TrainingRows { rows, weights, .. } = training;
        let Encoding { bins, ref missing, .. } = *encoding;
        match bins {
            1 => bail!(Usage, [bins] " must be at least 2, or 0 for none"),
            _ if bins > MAX_BINS => bail!(Limit, [bins = bins] " is over the limit of {MAX_BINS}"),
            _ if rows.is_empty() => bail!(Data, (table.name()) ": there are no rows to train on"),
            _ => {}
        }
        let given = [&table.roles.labels, &table.roles.groups, &table.roles.weights];
        let mut reserved = reserved.to_vec();
        reserved.extend(given.into_iter().flat_map(Option::as_deref));
        let columns = Columns::new(table, missing, &reserved);
        let features = choose_features(&columns, training, encoding, notices)?;
        let declared = named(&columns, &encoding.categorical, message!([categorical]))?;
        ColumnSums::default().refuse(table)?;
        let fewest = encoding.min_category_rows.unwrap_or(MIN_CATEGORY_ROWS);
        let counts = OnceLock::new();
        let fit_column = |&at: &usize| {
            let column = TrainingColumn { cells: columns.at(at), training };
            let mut own = Notices::default();
            if !declared[at] && column.are_numbers()? {
                let numeric = column.numeric(encoding.scale.unwrap_or_default(), bins, &mut own)?;
                if table.header.shown_name(at) == column.cells.name {
                    column.mention_numeric_id(&mut own);
                }
                return Ok((Some(numeric), None, own));
            }
            let levels = column.levels(declared[at], &mut own)?;
            let has_rare = levels.iter().any(|(level, rows)| level.is_some() && *rows < fewest);
            let find_counts = || training.counts(&features);
            let counts = has_rare.then(|| *counts.get_or_init(find_counts)).flatten();
            let mut levels = column.common_levels(levels, fewest, counts);
            if levels.is_empty() {
                let left_out = message!((quoted(column.cells.name)) " is left out, since none of its "
                    "values has {fewest} rows; " [min_category_rows = 1] " keeps it");
                own = Notices::default();
                own.push(left_out);
                return Ok((None, None, own));
            }
            // Each tool has its own case for these, and Parquet has none.
            let is_boolean = |name: &&mut String| is_in("true false", &name.to_lowercase());
            levels.iter_mut().flatten().filter(is_boolean).for_each(|n| n.make_ascii_lowercase());
            Ok((None, Some(Categorical { name: column.cells.name.into(), levels }), own))
        };
        let mut encoder = Self { bins, missing: missing.clone(), ..Self::default() };
        for fitted in features.par_iter().map(fit_column).collect::<Vec<Result<_>>>() {
            let (numeric, categorical, more) = fitted?;
            encoder.numeric.extend(numeric);
            encoder.categorical.extend(categorical);
            notices.merge(more);
        }
        for (name, elements) in &table.header.lists {
            let is_used = features.iter().any(|at| elements.contains(at));
            encoder.lists.extend(is_used.then(|| (name.clone(), elements.len())));
        }
        let durations = features.iter().filter(|&&at| table.columns[at].ticks.is_some());
        encoder.durations = durations.map(|&at| table.header.names[at].clone()).collect();
        let sizes = Vec::from_iter(encoder.numeric.iter().map(|own| own.center.abs() + own.scale));
        for (column, _) in encoder.numeric.iter_mut().zip(are_dead(&sizes)).filter(|own| own.1) {
            // Standardised, its noise would weigh as much as any other column.
            column.scale = 1.0;
            notices.push(format!("{} is all but 0, so it is not scaled", quoted(&column.name)));
        }
        if encoder.columns().is_empty() {
            bail!(Data, (table.name()) ": no column is left to be a feature, since no category has "
                "{fewest} rows; lower " [min_category_rows]);
        }
        let dense = encoder.shape().dense;
        if dense > MAX_DENSE_FEATURES {
            bail!(Limit, (table.name()) ": {dense} numeric features are over the limit "
                "of {MAX_DENSE_FEATURES}; choose fewer with " [features] " or " [ignore]);
        }
        let profile = TableProfile::sample(rows).map(|sample| {
            let bound = encoder.bind_rows(&columns, Some(&sample), &mut Notices::default());
            bound.map(|bound| bound.profile(&sample, weights))
        });
        encoder.profile = profile.transpose()?.unwrap_or_else(|| encoder.guess_profile()).into();
        Ok(encoder)
    }

    /// A fit that starts from a model keeps its encoding. Repeating the first fit's options is fine;
    /// asking for another encoding is an error rather than a request ignored.
    pub fn check_same(
        &self,
        asked: &Encoding,
        table: &Table,
        rows: &[u32],
        reserved: &[&str],
    ) -> Result<()> {
        let has_other_columns = || -> Result<bool> {
            let mut asked = Encoding { bins: 0, missing: self.missing.clone(), ..asked.clone() };
            let fit = |asked: &Encoding| {
                let rows = TrainingRows::plain(rows);
                Self::fit(table, rows, asked, reserved, &mut Notices::default())
            };
            let adds_some = !fit(&asked)?.columns().iter().all(|name| self.uses(name));
            // The model may have a column that a new fit would take for ids, or find too sparse.
            if asked.features.is_empty() {
                asked = asked.features(self.columns());
            }
            let fresh = fit(&asked.min_category_rows(1))?;
            let has = |of: &Self, name: &str, is_numeric: bool| {
                let place = of.columns().iter().position(|own| fold_name(own) == fold_name(name));
                place.is_some_and(|place| (place < of.numeric.len()) == is_numeric)
            };
            let mut own = self.columns().into_iter().enumerate();
            Ok(adds_some || !own.all(|(at, name)| has(&fresh, name, at < self.numeric.len())))
        };
        let has_other_scale =
            ![Scale::Standard, self.scale()].contains(&asked.scale.unwrap_or_default());
        let names_columns = asked.features.len() + asked.ignore.len() + asked.categorical.len() > 0;
        let other = match asked.bins {
            bins if bins != 0 && bins != self.bins => message!([bins]),
            _ if has_other_scale && !self.numeric.is_empty() => message!([scale]),
            _ if asked.missing.is_some() && asked.missing != self.missing => message!([missing]),
            _ if names_columns && has_other_columns()? => message!([features] ", " [ignore] " or "
                [categorical]),
            _ => return Ok(()),
        };
        bail!(Usage, "the " [init] " model was fitted with other " other ", and keeps its encoding")
    }
}

/// Whether each column is among those that a setting names.
fn named(columns: &Columns<'_>, names: &[String], setting: Diagnostic) -> Result<Vec<bool>> {
    let (table, taken) = (columns.table, [&columns.taken, names].concat());
    let mut is_named = vec![false; table.columns.len()];
    for name in names {
        let found = table.find_all(name, &taken).map_err(|error| error.within(setting.clone()))?;
        is_named[found].fill(true);
    }
    Ok(is_named)
}

fn choose_features(
    columns: &Columns<'_>,
    rows: TrainingRows<'_>,
    encoding: &Encoding,
    notices: &mut Notices,
) -> Result<Vec<usize>> {
    let wanted = named(columns, &encoding.features, message!([features]))?;
    let header = &columns.table.header;
    let (unread, ignored): (Vec<_>, Vec<_>) =
        encoding.ignore.iter().cloned().partition(|name| header.why_unread(name).is_some());
    let ignored = named(columns, &ignored, message!([ignore]))?;
    for (name, why) in header.unread.iter().filter(|_| encoding.features.is_empty()) {
        if let Unread::Faulty(reason) = why
            && !unread.iter().any(|own| fold_name(own) == fold_name(name))
        {
            bail!(Data, (columns.table.name()) ": the column " (quoted(name)) " {reason}, or leave it "
                "out with " [ignore = name]);
        }
    }
    let with_role: Vec<_> = columns.taken.iter().flat_map(|name| header.matches(name)).collect();
    let mut features = Vec::new();
    for (at, name) in header.names.iter().enumerate() {
        let (shown, is_element) = (quoted(name), header.shown_name(at) != name);
        let left_out =
            |what| message!("{shown} holds {what} and is left out; " [features] " can bring it in");
        match (wanted[at], with_role.contains(&&at)) {
            _ if ignored[at] || !(wanted[at] || encoding.features.is_empty()) => {}
            (true, true) => notices.push(shown + " has another role, so it is not a feature"),
            (false, true) => {}
            (false, _) if header.is_row_labels(at) => notices.push(left_out("row labels")),
            (false, _) if is_element => features.push(at),
            (false, _) if holds_ids(columns, at, rows)? => notices.push(left_out("ids")),
            _ => {
                if let Some(role) = columns.taken.iter().find(|n| fold_name(n) == fold_name(name)) {
                    notices.push(message!("{shown} is a feature although it is named like "
                        (quoted(role)) "; " [ignore] " leaves it out"));
                }
                features.push(at);
            }
        }
    }
    if features.is_empty() {
        bail!(Data, (columns.table.name()) ": no column is left to be a feature; check " [features]
            " and " [ignore] {", or " [delimiter]});
    }
    Ok(features)
}

/// Ids that repeat are an error: only the user knows whether their rows are of one person.
fn holds_ids(columns: &Columns<'_>, at: usize, training: TrainingRows<'_>) -> Result<bool> {
    let cells = columns.at(at);
    let (ids, name) = (Ids::among(&cells, training.rows), cells.name);
    if ids == Some(Ids::Repeated) {
        let by_person = (training.dataset.filter(|dataset| dataset.id.is_none()))
            .map(|_| message!("if it names the people, give " [person_id = name] "; otherwise "));
        let by_person = by_person.unwrap_or_default();
        bail!(Data, (cells.about("")) " holds ids, and some of them repeat; " by_person
            "leave it out with " [ignore = name] ", or make it a feature with " [features]);
    }
    Ok(ids.is_some())
}
