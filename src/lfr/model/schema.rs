//! The columns that a model reads, and what it makes of each.

use super::space::Space;
use crate::data::{Columns, Dataset, Sensitive, Target};
use crate::io::Table;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Schema {
    pub space: Space,
    pub target: Option<Target>,
    pub sensitive: Option<Sensitive>,
    pub groups: Vec<String>,
    /// The column that weighted the training rows.
    pub weight: Option<String>,
    /// The column that named their people, if some had several rows.
    pub id: Option<String>,
}

impl Schema {
    pub fn new(space: Space, dataset: &Dataset<'_>) -> Self {
        Self {
            space,
            target: dataset.target.clone(),
            sensitive: dataset.sensitive.clone(),
            groups: dataset.groups.names.clone(),
            weight: dataset.weights.as_ref().map(|weights| weights.column.clone()),
            id: dataset.people.as_ref().and(dataset.id.clone()),
        }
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
