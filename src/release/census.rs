//! How many rows each group has with each label. The counts of a table's parts merge.

use serde::{Deserialize, Serialize};

use crate::data::{Dataset, NO_GROUP};
use crate::diagnostic::{Notices, Result, message};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Census {
    /// Each group's rows by class, and last those that lack one.
    pub groups: Vec<(String, Vec<usize>)>,
    /// The same for the rows that lack a group.
    pub ungrouped: Vec<usize>,
    /// How many rows follow one of another group, and how many follow any.
    changes: [usize; 2],
}

impl Census {
    pub fn of(dataset: &Dataset<'_>) -> Self {
        let roles = dataset.by_row();
        let (codes, mut ungrouped) = (&dataset.groups.codes, vec![0; roles.classes + 1]);
        let mut groups =
            Vec::from_iter(dataset.groups.names.iter().map(|n| (n.clone(), ungrouped.clone())));
        for (row, &code) in codes.iter().enumerate() {
            let counts =
                if code == NO_GROUP { &mut ungrouped } else { &mut groups[usize::from(code)].1 };
            counts[roles.label(row as u32)] += 1;
        }
        let pairs = dataset.usable.windows(2);
        let changes =
            pairs.clone().filter(|pair| codes[pair[0] as usize] != codes[pair[1] as usize]);
        Self { groups, ungrouped, changes: [changes.count(), pairs.len()] }
    }

    pub fn merge(&mut self, other: Self) {
        let add =
            |own: &mut [usize], more: &[usize]| own.iter_mut().zip(more).for_each(|(a, b)| *a += b);
        for (name, counts) in other.groups {
            match self.groups.iter_mut().find(|group| group.0 == name) {
                Some((_, own)) => add(own, &counts),
                None => self.groups.push((name, counts)),
            }
        }
        self.ungrouped.resize(other.ungrouped.len(), 0);
        add(&mut self.ungrouped, &other.ungrouped);
        add(&mut self.changes, &other.changes);
    }

    pub fn sizes(&self) -> impl Iterator<Item = (&String, usize)> {
        self.groups.iter().map(|(name, counts)| (name, counts.iter().sum()))
    }

    /// Warns of what the guarantee does not reach. The `dataset` is the table, or a sample of it.
    pub fn warn(&self, dataset: &Dataset<'_>, notices: &mut Notices) -> Result<()> {
        if let count @ 1.. = self.ungrouped.iter().sum::<usize>() {
            let rows =
                if count == 1 { "1 row lacks".to_owned() } else { format!("{count} rows lack") };
            let text = message!("{rows} a sensitive value; such a row is released as a cluster near it, "
                "and is outside the guarantee");
            dataset.mention_lacking(text, true, notices)?;
        }
        let rows = self.sizes().map(|(_, size)| size as f64).sum::<f64>();
        let by_chance =
            1.0 - self.sizes().map(|(_, size)| (size as f64 / rows).powi(2)).sum::<f64>();
        let [changes, pairs] = self.changes.map(|count| count as f64);
        // Under a random order, the count's deviation is at most about the root of its mean.
        let (excess, expected) = ((changes - by_chance * pairs).abs(), by_chance * pairs);
        if excess > 0.1 * expected && excess > 4.0 * (expected * by_chance.min(0.5)).sqrt() + 2.0 {
            notices.warn(
                "the order of the rows gives the group away, and the release keeps that order; \
                shuffle the rows, and drop any row numbers, before you hand them over",
            );
        }
        Ok(())
    }
}
