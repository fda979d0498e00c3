//! The released columns, kept by cluster until someone needs them by row.

use ndarray::{Array2, Axis};

use super::centres::FieldCentres;
use super::schema::{FieldCells, Schema};
use crate::diagnostic::Result;
use crate::io::Table;

#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct ReleasedRows {
    /// In the table's order, and by the table's names.
    pub columns: Vec<(String, ReleasedCells)>,
    pub cluster_of: Vec<u32>,
}

/// One column, by cluster.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub enum ReleasedCells {
    /// NaN is a missing cell.
    Numbers(Vec<f64>),
    Lists(Array2<f64>),
    /// Places among the values. Each value has a row of the table that holds it, unless there is none
    /// or it stands for rare categories. Its text is `None` if it is empty.
    Categories {
        codes: Vec<u32>,
        texts: Vec<Option<String>>,
        examples: Vec<Option<u32>>,
    },
    /// By row, as a table of that one column or list.
    Copied(Box<Table>),
}

impl ReleasedRows {
    pub(super) fn new(
        schema: &Schema,
        table: &Table,
        fields: &[FieldCells<'_>],
        centres: Vec<FieldCentres>,
        cluster_of: Vec<u32>,
    ) -> Result<Self> {
        let (mut placed, mut centres) = (Vec::new(), centres.into_iter());
        for run in fields.chunk_by(|a, b| a.field.shown == b.field.shown) {
            let own = Vec::from_iter(centres.by_ref().take(run.len()));
            let is_whole =
                table.header.list(&run[0].field.shown).is_some_and(|list| list.len() == run.len());
            match as_lists(&own).filter(|_| is_whole) {
                Some(lists) => placed.push((
                    run[0].cells.index,
                    run[0].field.shown.clone(),
                    ReleasedCells::Lists(lists),
                )),
                None => placed.extend(run.iter().zip(own).map(|(own, centres)| {
                    (own.cells.index, own.field.name.clone(), cells(own, centres))
                })),
            }
        }
        for name in &schema.copied {
            let copy = ReleasedCells::Copied(Table::new().with_copy_of(table, name)?.into());
            placed.push((table.find_all(name, &[])?.start, name.clone(), copy));
        }
        placed.sort_by_key(|column| column.0);
        Ok(Self {
            columns: placed.into_iter().map(|(_, name, cells)| (name, cells)).collect(),
            cluster_of,
        })
    }

    pub(super) fn table(&self) -> Result<Table> {
        let clusters = Vec::from_iter(self.cluster_of.iter().map(|&cluster| cluster as usize));
        self.columns.iter().try_fold(Table::new(), |table, (name, cells)| match cells {
            ReleasedCells::Numbers(values) => {
                table.with_numbers(name, clusters.iter().map(|&at| values[at]))
            }
            ReleasedCells::Lists(lists) => {
                table.with_list(name, lists.select(Axis(0), &clusters).view())
            }
            ReleasedCells::Categories { codes, texts, .. } => {
                let texts =
                    Vec::from_iter(texts.iter().map(|text| text.as_deref().unwrap_or_default()));
                table.with_categories(name, &texts, clusters.iter().map(|&at| Some(codes[at])))
            }
            ReleasedCells::Copied(copy) => table.with_copy_of(copy, name),
        })
    }
}

fn as_lists(elements: &[FieldCentres]) -> Option<Array2<f64>> {
    let numbers = elements
        .iter()
        .map(|own| if let FieldCentres::Numbers(values) = own { Some(values) } else { None });
    let numbers: Vec<_> = numbers.collect::<Option<_>>()?;
    Some(Array2::from_shape_fn((numbers[0].len(), numbers.len()), |(cluster, at)| {
        numbers[at][cluster]
    }))
}

fn cells(own: &FieldCells<'_>, centres: FieldCentres) -> ReleasedCells {
    match centres {
        FieldCentres::Numbers(values) => ReleasedCells::Numbers(values),
        FieldCentres::Categories(codes, examples) => {
            let text =
                |row: &Option<u32>| Some(own.cells.column.text((*row)? as usize).into_owned());
            let texts =
                examples.iter().map(|row| text(row).filter(|text| !text.is_empty())).collect();
            ReleasedCells::Categories { codes, texts, examples }
        }
    }
}
