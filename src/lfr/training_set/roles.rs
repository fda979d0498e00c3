//! Gives a table's columns the roles that a fit asks for, and checks that there is something to learn.

use std::borrow::Cow;

use crate::data::{Attribute, Columns, Dataset, Sensitive, Target, Weights};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{Table, listed};
use crate::lfr::config::LfrConfig;
use crate::problem::strata::Size;
use crate::problem::variant::Fairness;
use crate::run::random::{self, Purpose};

/// Usable rows in two parts, each ascending.
pub(crate) struct Partition<'a> {
    pub training: Cow<'a, [u32]>,
    pub held_out: Vec<u32>,
}

impl<'a> Dataset<'a> {
    /// With the notices of the table, of any triplets and of the roles.
    pub(crate) fn for_fit(config: &LfrConfig, table: &'a Table) -> Result<(Self, Notices)> {
        let mut notices = table.notices.clone();
        config.triplets.iter().for_each(|triplets| notices.merge(triplets.answers.notices.clone()));
        let (settings, roles) = (config.settings, &config.roles);
        let init = config.init.as_ref().map(|init| &init.schema);
        let from_metric = config.metric.as_ref().and_then(|metric| metric.encoder());
        let inherited = init.map(|init| init.space.encoder()).or(from_metric);
        let specs =
            roles.sensitive.iter().chain(&roles.target).chain(&roles.weight).chain(&roles.id);
        let named = specs.flat_map(|spec| spec.split(['=', '<', '>']).take(1).chain([&**spec]));
        let named = Vec::from_iter(named);
        let own = || Columns::new(table, &config.encoding.missing, &named);
        let columns = inherited.map_or_else(own, |encoder| encoder.columns_of(table, &named));
        let weights =
            roles.weight.as_ref().map(|name| Weights::read(&columns, name)).transpose()?;
        let fit_target = |spec: &String| {
            // A resumed fit must not swap the labels under its scores.
            if let Some(target) = init.and_then(|init| init.target.as_ref())
                && roles.positive.is_none()
                && target.column().eq_ignore_ascii_case(spec)
            {
                return Ok(target.clone());
            }
            let counts = Weights::counts(&weights);
            let rows = (0..table.rows()).filter(|&row| counts(row));
            Target::fit(&columns, spec, roles.positive.as_deref(), settings.multiclass, rows)
        };
        let (target, sensitive) = rayon::join(
            || roles.target.as_ref().map(fit_target),
            || {
                let fit = || Sensitive::fit(&columns, &roles.sensitive, settings.each());
                (!roles.sensitive.is_empty()).then(fit)
            },
        );
        let (target, sensitive) = (target.transpose()?, sensitive.transpose()?);
        let mut dataset = Self::read(columns, target, sensitive, weights, &mut notices)?;
        dataset.lift_weights();
        roles.id.iter().try_for_each(|id| dataset.count_by(id, &mut notices))?;
        let taken = dataset.role_columns();
        let has_two = |column: &&str| taken.iter().filter(|&role| role == column).count() > 1;
        if let Some(column) = dataset.id.as_deref().filter(has_two) {
            bail!(Usage, "`{column}` cannot be both " [person_id] " and " [target] ", " [sensitive]
                " or " [weight]);
        }
        if let Some(column) = dataset.weights.as_ref().map(|own| &*own.column).filter(has_two) {
            bail!(Usage, "`{column}` cannot be both " [weight] " and " [target] " or " [sensitive]);
        }
        if let Some(column) = dataset.target.as_ref().map(Target::column).filter(has_two) {
            bail!(Usage, "`{column}` cannot be both " [target] " and " [sensitive]);
        }
        for attribute in dataset.compared().iter().filter(|_| dataset.sensitive.is_some()) {
            match attribute.groups.as_slice() {
                [] => bail!(Data, (table.name()) ": no usable row has a value for "
                    (listed(&attribute.spec)) "; check " [sensitive]),
                [only] => bail!(Data, (table.name()) ": every usable row is in the one group `"
                    (attribute.qualified(only)) "`, and fairness needs two; check " [sensitive]),
                _ => {}
            }
        }
        dataset.check_labels(&dataset.by_row().sizes(&dataset.usable), &mut notices)?;
        dataset.check_contrasts(settings.fairness)?;
        if let (Some(score), None) = (&roles.score, &dataset.target) {
            let training = dataset.hold_out(config)?.training.into_owned();
            dataset.label_by_rank(score, &training)?;
        }
        Ok((dataset, notices))
    }

    /// The rows that lack a group or a weight.
    pub(crate) fn unusable(&self) -> Vec<u32> {
        let mut usable = self.usable.iter().peekable();
        let all = 0..self.columns.table.rows() as u32;
        all.filter(|row| usable.next_if_eq(&row).is_none()).collect()
    }

    /// Refuses one label for everyone, and warns of lone ones. The `sizes` are by stratum.
    pub(crate) fn check_labels(&self, sizes: &[Size], notices: &mut Notices) -> Result<()> {
        let Some(target) = &self.target else { return Ok(()) };
        let weight = |class: usize| -> f64 {
            let sizes = sizes[class..].iter().step_by(self.by_row().per_group());
            sizes.map(|size| size.weight.max(size.rows as f64)).sum()
        };
        let (file, column) = (self.columns.table.name(), target.column());
        let sized = || target.classes.iter().zip((0..).map(weight));
        if let [(label, _)] = sized().filter(|class| class.1 > 0.0).collect::<Vec<_>>()[..] {
            bail!(Data, "{file}: every usable row has the one label `{label}` in `{column}`");
        }
        let lone: Vec<_> = sized().filter(|class| class.1 <= 1.0).map(|class| class.0).collect();
        if !lone.is_empty() {
            notices.warn(message!("these labels of `{column}` have at most one row each, too few "
                "to learn from; check their spelling: " (listed(lone))));
        }
        Ok(())
    }

    /// Weights that sum to 1 would pass for a table of one row, which the ridge flattens.
    fn lift_weights(&mut self) {
        let Some(Weights { values, .. }) = &mut self.weights else { return };
        let total: f64 = self.usable.iter().map(|&row| values[row as usize]).sum();
        let mean = total / self.usable.len() as f64;
        if mean < 1.0 {
            values.iter_mut().for_each(|weight| *weight /= mean.max(f64::MIN_POSITIVE));
        }
    }

    /// Refuses a criterion that has no two groups to compare.
    fn check_contrasts(&self, fairness: Fairness) -> Result<()> {
        let roles = self.by_row();
        if fairness == Fairness::Parity || self.sensitive.is_none() {
            return Ok(());
        }
        let mut occurs = vec![false; roles.strata()];
        self.usable.iter().for_each(|&row| occurs[roles.stratum(row)] = true);
        let has_pair = |attribute: &Attribute| {
            roles.contrasts(fairness).iter().any(|contrast| {
                let present = (0..roles.groups).filter(|&group| occurs[contrast.side(group).start]);
                let parts = present.map(|group| usize::from(attribute.of_crossed[group]));
                let mut known = parts.filter(|&part| part < attribute.groups.len());
                known.next().is_some_and(|first| known.any(|part| part != first))
            })
        };
        if !self.compared().iter().all(has_pair) {
            bail!(Data, (self.columns.table.name()) ": " [fairness = fairness] " compares the groups "
                "among people with the same label, and no two groups have any to compare");
        }
        Ok(())
    }

    pub(crate) fn hold_out(&self, config: &LfrConfig) -> Result<Partition<'_>> {
        match config.roles.holdout {
            Some(fraction) => self.split(&self.usable, fraction, config.run.seed, Purpose::Holdout),
            None => Ok(Partition { training: (&self.usable).into(), held_out: Vec::new() }),
        }
    }

    /// Splits the people of `rows` so that both parts have the same mix of groups and labels.
    pub(crate) fn split(
        &self,
        rows: &[u32],
        fraction: f64,
        seed: u64,
        purpose: Purpose,
    ) -> Result<Partition<'_>> {
        let (roles, random) = (self.as_given(), random::stream(seed, purpose, 0));
        let stratum = |row: u32| roles.stratum(row);
        let (training, held_out) = match roles.people {
            None => random::split(rows, fraction, stratum, random),
            Some(_) => {
                let people: Vec<u32> =
                    rows.iter().copied().filter(|&row| roles.person(row) == row).collect();
                let aside = random::split(&people, fraction, stratum, random).1;
                rows.iter().partition(|&&row| aside.binary_search(&roles.person(row)).is_err())
            }
        };
        if held_out.is_empty() {
            let setting = match purpose {
                Purpose::Holdout => message!([holdout = fraction]),
                _ => message!([validation = fraction]),
            };
            bail!(Data, setting " of " (rows.len()) " rows rounds to no row");
        }
        Ok(Partition { training: training.into(), held_out })
    }
}
