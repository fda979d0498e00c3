//! The rows as the groups are compared: crossed, or once for each attribute.

use super::lfr::LfrData;
use super::strata::{RowRoles, Stratum};
use super::variant::Fairness;
use crate::data::Attributes;

impl<'a> LfrData<'a> {
    /// Each row once for each attribute, by stacked stratum. Totals and means over these are those of
    /// the rows themselves, in proportion. No backend takes them, since a row has no one group.
    pub fn stacked(&self, attributes: &Attributes) -> Self {
        let roles = RowRoles { group_of: &[], groups: attributes.parts(), ..self.roles };
        let mut members = vec![Vec::new(); roles.strata()];
        for [crossed, stacked] in attributes.strata(roles.per_group()) {
            members[stacked].push(&self.strata[crossed]);
        }
        let (mut rows, mut strata) = (Vec::new(), Vec::new());
        for (index, members) in members.iter().enumerate() {
            let (first, class) = (rows.len(), members[0].class);
            members.iter().for_each(|own| rows.extend_from_slice(&self.rows[own.rows.clone()]));
            let weight = members.iter().map(|own| own.weight).sum();
            let group = index / roles.per_group();
            strata.push(Stratum { group, class, rows: first..rows.len(), weight });
        }
        let times = attributes.len() as f64;
        Self {
            source: self.source,
            shape: self.shape.clone(),
            roles,
            rows,
            unmeasured: vec![false; strata.len()],
            strata,
            weight: times * self.weight,
            mean: self.mean.clone(),
            spread: times * self.spread,
        }
    }

    /// Of stacked rows: [`RowRoles::unmeasured`] within each attribute.
    pub fn unmeasured_in(&self, attributes: &Attributes, fairness: Fairness) -> Vec<bool> {
        let (mut all, each) = (vec![false; self.strata.len()], self.roles.per_group());
        for (_, groups) in attributes.stacked() {
            let roles = RowRoles { groups: groups.len(), ..self.roles };
            let strata = groups.start * each..groups.end * each;
            all[strata.clone()].copy_from_slice(&roles.unmeasured(fairness, &self.strata[strata]));
        }
        all
    }
}
