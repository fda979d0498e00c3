//! Choosing the feature columns, and learning each one's type.

use rayon::prelude::*;

use super::bins::MAX_BINS;
use super::numeric::Numeric;
use super::profile::Profile;
use super::training::{Training, refuse_totals_row};
use super::{Categorical, Encoder, Encoding, MAX_DENSE_FEATURES, Scale};
use crate::data::cells::{Cells, Columns};
use crate::diagnostic::{Diagnostic, Notices, Result, bail, message};
use crate::io::{Table, fold_name, is_row_labels, quoted};

impl Encoder {
    /// Learns from the given rows, each as if repeated by any weight. The `reserved` columns have other
    /// roles and are never features.
    pub fn fit(
        table: &Table,
        (rows, weights): (&[u32], Option<&[f64]>),
        encoding: &Encoding,
        reserved: &[&str],
        notices: &mut Notices,
    ) -> Result<Self> {
        let Encoding { bins, ref missing, .. } = *encoding;
        match bins {
            1 => bail!(Usage, [bins] " must be at least 2, or 0 for none"),
            _ if bins > MAX_BINS => bail!(Limit, [bins = bins] " is over the limit of {MAX_BINS}"),
            _ if rows.is_empty() => bail!(Data, (table.name()) ": there are no rows to train on"),
            _ => {}
        }
        let columns = Columns::new(table, missing, reserved);
        let features = choose_features(&columns, encoding, notices)?;
        let declared = named(&columns, &encoding.categorical, message!([categorical]))?;
        refuse_totals_row(table, rows)?;
        let fit_column = |at: usize| {
            let on = Training { cells: Cells::new(table, at, missing), rows, weights };
            let mut own = Notices::default();
            if !declared[at] && on.are_numbers()? {
                let numeric = Numeric::fit(&on, encoding, &mut own)?;
                on.mention_numeric_id(&mut own);
                return Ok((Some(numeric), None, own));
            }
            let mut levels = on.levels(declared[at], &mut own)?;
            // Each tool has its own case for these, and Parquet has none.
            let is_boolean =
                |name: &&mut String| ["true", "false"].contains(&&*name.to_lowercase());
            levels.iter_mut().flatten().filter(is_boolean).for_each(|n| n.make_ascii_lowercase());
            Ok((None, Some(Categorical { name: on.cells.name.into(), levels }), own))
        };
        let mut encoder = Self { bins, missing: missing.clone(), ..Self::default() };
        for fitted in features.into_par_iter().map(fit_column).collect::<Vec<Result<_>>>() {
            let (numeric, categorical, more) = fitted?;
            encoder.numeric.extend(numeric);
            encoder.categorical.extend(categorical);
            notices.merge(more);
        }
        let dense = encoder.shape().dense;
        if dense > MAX_DENSE_FEATURES {
            bail!(Limit, (table.name()) ": {dense} numeric features are over the limit "
                "of {MAX_DENSE_FEATURES}; choose fewer with " [features] " or " [ignore]);
        }
        let profile = Profile::sample(rows).map(|sample| {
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
            let asked = Encoding { bins: 0, missing: self.missing.clone(), ..asked.clone() };
            let fresh = Self::fit(table, (rows, None), &asked, reserved, &mut Notices::default())?;
            let counts = |encoder: &Self| (encoder.numeric.len(), encoder.categorical.len());
            Ok(counts(&fresh) != counts(self)
                || !fresh.columns().iter().all(|name| self.uses(name)))
        };
        let has_other_scale = ![Scale::Standard, self.scale()].contains(&asked.scale.or_default());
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
        is_named[table.find(name, &taken).map_err(|error| error.within(setting.clone()))?] = true;
    }
    Ok(is_named)
}

fn choose_features(of: &Columns<'_>, how: &Encoding, notices: &mut Notices) -> Result<Vec<usize>> {
    let wanted = named(of, &how.features, message!([features]))?;
    let (ignored, header) = (named(of, &how.ignore, message!([ignore]))?, &of.table.header);
    let with_role: Vec<_> = of.taken.iter().flat_map(|name| header.matches(name)).collect();
    let mut features = Vec::new();
    for (at, name, shown) in header.names.iter().enumerate().map(|(at, n)| (at, n, quoted(n))) {
        match (wanted[at], with_role.contains(&&at)) {
            _ if ignored[at] || !(wanted[at] || how.features.is_empty()) => {}
            (true, true) => notices.push(shown + " has another role, so it is not a feature"),
            (false, true) => {}
            (false, _) if is_row_labels(name) => notices.push(message!("{shown} holds row labels "
                "and is left out; " [features] " can bring it in")),
            _ => {
                if let Some(twin) = of.taken.iter().find(|n| fold_name(n) == fold_name(name)) {
                    notices.push(message!("{shown} is a feature although it is named like "
                        (quoted(twin)) "; " [ignore] " leaves it out"));
                }
                features.push(at);
            }
        }
    }
    if features.is_empty() {
        bail!(Data, (of.table.name()) ": no column is left to be a feature; check " [features]
            " and " [ignore] {", or " [delimiter]});
    }
    Ok(features)
}
