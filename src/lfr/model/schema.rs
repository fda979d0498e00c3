//! The columns that a model reads, and what it makes of each.

use super::space::Space;
use crate::data::{Attributes, Columns, Dataset, GroupValues, Sensitive, Target};
use crate::io::Table;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Schema {
    pub space: Space,
    pub target: Option<Target>,
    pub sensitive: Option<Sensitive>,
    /// The crossed groups.
    pub groups: Vec<String>,
    /// What those are in each attribute, if the attributes are compared one by one.
    pub group_values: Vec<GroupValues>,
    /// The column that weighted the training rows.
    pub weight: Option<String>,
    /// The column that named their people, if some had several rows.
    pub id: Option<String>,
}

impl Schema {
    pub fn new(space: Space, dataset: &Dataset<'_>) -> Self {
        let each = dataset.sensitive.as_ref().is_some_and(|sensitive| sensitive.each);
        Self {
            space,
            target: dataset.target.clone(),
            sensitive: dataset.sensitive.clone(),
            groups: dataset.groups.names.clone(),
            group_values: if each { dataset.groups.values.clone() } else { Vec::new() },
            weight: dataset.weights.as_ref().map(|weights| weights.column.clone()),
            id: dataset.people.as_ref().and(dataset.id.clone()),
        }
    }

    /// The attributes within which the fit compared the groups.
    pub fn compared(&self) -> Attributes {
        Sensitive::compared(self.sensitive.as_ref(), &self.groups, &self.group_values)
    }

    /// A table's columns as the model understands them.
    pub fn columns_of<'a>(&self, table: &'a Table) -> Columns<'a> {
        let encoder = self.space.encoder();
        let mut named = Vec::from_iter(self.target.as_ref().map(Target::column));
        named.extend(self.weight.as_deref());
        named.extend(self.sensitive.iter().flat_map(Sensitive::columns));
        named.extend(encoder.columns());
        encoder.columns_of(table, &named)
    }
}
