//! Warns of groups whose rates are mostly noise, for a fit and an audit alike.

use super::cell::Cell;
use super::strata::TINY_GROUP;
use super::tally::Tally;
use super::variant::Fairness;
use crate::data::Dataset;
use crate::diagnostic::{Notices, message};

impl Dataset<'_> {
    /// Names the groups that have few rows, or few among those whom the criterion compares.
    pub(crate) fn warn_of_tiny_groups(
        &self,
        tally: &Tally,
        fairness: Fairness,
        notices: &mut Notices,
    ) {
        let (mut tiny, mut thin) = (Vec::new(), Vec::new());
        let size_if_tiny = |cell: &Cell| match cell.effective_rows().round() as usize {
            TINY_GROUP.. => None,
            worth if worth < cell.rows => Some(format!("{}, which are worth {worth}", cell.rows)),
            _ => Some(cell.rows.to_string()),
        };
        let target = self.target.as_ref().filter(|_| fairness != Fairness::Parity);
        let attributes = self.compared();
        let tallies = Vec::from_iter(attributes.iter().map(|own| tally.of_attribute(own)));
        let groups = attributes.names().into_iter().zip(tallies.iter().flat_map(Tally::groups));
        for (name, (by_class, all_rows)) in groups.filter_map(|(name, own)| Some((name?, own))) {
            if let Some(size) = size_if_tiny(&all_rows) {
                tiny.push(format!("{name} ({size})"));
            } else if let Some(target) = target {
                for class in self.by_row().contrasts(fairness).iter().map(|c| c.within.start) {
                    let (label, size) = (&target.classes[class], size_if_tiny(&by_class[class]));
                    thin.extend(size.map(|size| format!("{name} with `{label}` ({size})")));
                }
            }
        }
        let compared = message!("rows of a label that " [fairness = fairness] " compares them in");
        for (names, what) in [(tiny, "rows".into()), (thin, compared)] {
            if !names.is_empty() && self.sensitive.is_some() {
                let more = if names.len() > 8 { ", …" } else { "" };
                notices.warn(message!("these groups have fewer than {TINY_GROUP} " what
                ", so their rates are mostly noise: "
                (names[..names.len().min(8)].join(", ")) "{more}"));
            }
        }
    }
}
