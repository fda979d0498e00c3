//! Sensitive attributes that are compared one by one. A row is always in one *crossed* group, which says
//! what it is in each attribute.

use std::ops::{Deref, Range};

use serde::{Deserialize, Serialize};

/// What a crossed group is in each of the specs, if that is known.
pub(crate) type GroupValues = Vec<Option<String>>;

/// One way to divide the crossed groups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attribute {
    /// `None` for the crossing itself.
    pub spec: Option<String>,
    pub groups: Vec<String>,
    /// Each crossed group's place among those, or their count if its value is unknown.
    pub of_crossed: Vec<u16>,
}

impl Attribute {
    /// Its groups, and one more for any rows whose value is unknown. Those are compared with no one.
    pub fn parts(&self) -> usize {
        let has_unknown = self.of_crossed.contains(&(self.groups.len() as u16));
        self.groups.len() + usize::from(has_unknown)
    }

    /// A group's name beside those of other attributes. That of a comparison has its column already.
    pub fn qualified(&self, group: &str) -> String {
        let column = self.spec.as_deref().and_then(|spec| spec.split(['=', '<', '>']).next());
        let is_comparison =
            |column: &&str| group.strip_prefix(*column).is_some_and(|s| s.starts_with(['<', '>']));
        match column.filter(|column| !is_comparison(column)) {
            Some(column) => format!("{column}: {group}"),
            None => group.to_owned(),
        }
    }
}

/// *Stacked*, the parts of all the attributes are numbered in a row, and each row is in one of each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attributes(Vec<Attribute>);

impl Deref for Attributes {
    type Target = [Attribute];

    fn deref(&self) -> &[Attribute] {
        &self.0
    }
}

impl Attributes {
    /// The crossed groups as the one attribute.
    pub fn crossed(names: &[String]) -> Self {
        let of_crossed = (0..names.len() as u16).collect();
        Self(vec![Attribute { spec: None, groups: names.to_vec(), of_crossed }])
    }

    /// An attribute for each spec. `values` are by crossed group.
    pub fn each(specs: impl Iterator<Item = String>, values: &[GroupValues]) -> Self {
        let attribute = |(at, spec): (usize, String)| {
            let mut groups = Vec::from_iter(values.iter().filter_map(|own| own[at].clone()));
            // Model files rely on this order.
            groups.sort();
            groups.dedup();
            let place = |own: &GroupValues| {
                groups
                    .iter()
                    .position(|name| Some(name) == own[at].as_ref())
                    .unwrap_or(groups.len())
            };
            let of_crossed = values.iter().map(|own| place(own) as u16).collect();
            Attribute { spec: Some(spec), groups, of_crossed }
        };
        Self(specs.enumerate().map(attribute).collect())
    }

    pub fn are_crossed(&self) -> bool {
        self[0].spec.is_none()
    }

    /// The number of stacked groups.
    pub fn parts(&self) -> usize {
        self.iter().map(Attribute::parts).sum()
    }

    /// Each attribute, and the stacked groups that are compared in it.
    pub fn stacked(&self) -> impl Iterator<Item = (&Attribute, Range<usize>)> {
        self.iter().scan(0, |next, attribute| {
            let first = std::mem::replace(next, *next + attribute.parts());
            Some((attribute, first..first + attribute.groups.len()))
        })
    }

    /// By stacked group, its name, unless it is that of the unknown values.
    pub fn names(&self) -> Vec<Option<String>> {
        let of = |own: &Attribute| {
            Vec::from_iter((0..own.parts()).map(|at| Some(own.qualified(own.groups.get(at)?))))
        };
        self.iter().flat_map(of).collect()
    }

    /// Pairs each crossed stratum with each stacked one that it is part of.
    pub fn strata(&self, per_group: usize) -> Vec<[usize; 2]> {
        let mut pairs = Vec::new();
        for (attribute, groups) in self.stacked() {
            for (crossed, &part) in attribute.of_crossed.iter().enumerate() {
                let firsts = [crossed, groups.start + usize::from(part)].map(|at| at * per_group);
                pairs.extend((0..per_group).map(|class| firsts.map(|first| first + class)));
            }
        }
        pairs
    }
}
