//! Adding columns to a table, from memory or as a file is opened.

use std::fmt::Display;
use std::sync::Arc;

use ndarray::{ArrayView1, ArrayView2, AsArray, Axis, Ix2};

use super::{
    Column, Float, Limit, Notation, RowSource, Table, Unread, append_rows, element_name, numbered,
    quoted, trim,
};
use crate::diagnostic::{Result, bail};

impl Table {
    /// A table of numbers whose columns are named `c1`, `c2`, …. NaN is a missing value.
    pub fn from_array<'a, T: Float + 'a>(array: impl AsArray<'a, T, Ix2>) -> Result<Self> {
        let mut table = Self::new();
        for (index, column) in columns_of(array.into())?.into_iter().enumerate() {
            table.add(&numbered(index), column)?;
        }
        Ok(table)
    }

    /// Adds each row's label, such as a `bool`, a number or a name, as the column `label`. A fit
    /// predicts it unless it is given another target.
    pub fn with_labels(mut self, labels: impl IntoIterator<Item = impl Display>) -> Result<Self> {
        self.roles.labels = Some("label".into());
        self.with_text("label", labels.into_iter().map(|label| label.to_string()))
    }

    /// Adds each row's group as the column `group`. A fit takes it as the sensitive column unless it
    /// is given another.
    pub fn with_groups(mut self, groups: impl IntoIterator<Item = impl Display>) -> Result<Self> {
        self.roles.groups = Some("group".into());
        self.with_text("group", groups.into_iter().map(|group| group.to_string()))
    }

    /// Adds how many rows each row stands for, as the column `weight`, which a fit then goes by.
    pub fn with_weights(mut self, weights: impl IntoIterator<Item = f64>) -> Result<Self> {
        self.roles.weights = Some("weight".into());
        self.with_numbers("weight", weights)
    }

    /// As [`with_numbers`](Self::with_numbers), for `f32` too.
    #[doc(hidden)]
    pub fn with_floats<T: Float>(
        mut self,
        name: impl Into<String>,
        values: ArrayView1<'_, T>,
    ) -> Result<Self> {
        let column = columns_of(values.insert_axis(Axis(1)))?.remove(0);
        self.add(&name.into(), column).map(|()| self)
    }

    /// Adds a list column, such as an embedding. Its elements are the columns `name[0]`, `name[1]`, …,
    /// and `name` stands for them all.
    pub fn with_list<T: Float>(
        mut self,
        name: impl Into<String>,
        lists: ArrayView2<'_, T>,
    ) -> Result<Self> {
        self.add_list(&name.into(), columns_of(lists)?).map(|()| self)
    }

    /// Adds a column of numbers. NaN is a missing value.
    pub fn with_numbers(
        mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = f64>,
    ) -> Result<Self> {
        let mut column = Column::new(Notation::Point, false);
        values.into_iter().take(Limit::ROWS.0 + 1).for_each(|value| column.push_number(value));
        self.add(&name.into(), column).map(|()| self)
    }

    /// Adds a column of text. As in a file, cells are trimmed, and `""`, `"NA"` and the like are
    /// missing values.
    pub fn with_text(
        mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let (name, mut column) = (name.into(), Column::new(Notation::Point, true));
        for value in values.into_iter().take(Limit::ROWS.0 + 1) {
            column.push_checked(value.as_ref()).map_err(|error| error.within(quoted(&name)))?;
        }
        self.add(&name, column).map(|()| self)
    }

    /// Adds a column whose cells are indices into `values`, as a data frame stores categories.
    /// `None` is a missing value.
    pub fn with_categories(
        mut self,
        name: impl Into<String>,
        values: &[impl AsRef<str>],
        codes: impl IntoIterator<Item = Option<u32>>,
    ) -> Result<Self> {
        let (name, mut column) = (name.into(), Column::new(Notation::Point, true));
        let text = |code: usize| values[code].as_ref().into();
        let codes = codes.into_iter().take(Limit::ROWS.0 + 1);
        column.push_categories(codes, values.len(), text).map_err(|e| e.within(quoted(&name)))?;
        self.add(&name, column).map(|()| self)
    }

    /// As [`ReadOptions::literal`](crate::ReadOptions::literal), for the columns that are here.
    #[must_use]
    pub fn literal(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for name in names {
            for &at in self.header.matches(name.as_ref()) {
                self.columns[at].is_literal = true;
            }
        }
        self
    }

    /// Records a data frame's column that was not read. Whoever asks for it gets the `reason`, which
    /// completes "the column …".
    #[doc(hidden)]
    pub fn without_column(mut self, name: &str, reason: &str) -> Self {
        self.add_unread(name, Unread::Skipped(reason.into()));
        self
    }

    /// Adds another table's column or list of this name.
    pub(crate) fn with_copy_of(mut self, other: &Self, name: &str) -> Result<Self> {
        match other.header.list(name) {
            Some(elements) => self.add_list(name, other.columns[elements].to_vec())?,
            None => self.add(name, other.columns[other.find(name, &[])?].clone())?,
        }
        Ok(self)
    }

    pub(super) fn add(&mut self, name: &str, column: Column) -> Result<()> {
        let (found, rows) = (column.len(), self.rows());
        Limit::COLUMNS.check(self.columns.len() + 1)?;
        Limit::ROWS.check(found)?;
        if !self.columns.is_empty() && found != rows {
            bail!(Data, (quoted(name)) " has {found} rows, but the table has {rows}");
        }
        if let Some(notice) = Arc::make_mut(&mut self.header).push(name) {
            self.notices.push(notice);
        }
        self.columns.push(column);
        Ok(())
    }

    pub(super) fn add_list(&mut self, name: &str, elements: Vec<Column>) -> Result<()> {
        let (name, first) = (trim(name).replace(char::is_control, " "), self.columns.len());
        for (index, column) in elements.into_iter().enumerate() {
            self.add(&element_name(&name, index), column)?;
        }
        let elements = first..self.columns.len();
        Arc::make_mut(&mut self.header).lists.push((name, elements));
        Ok(())
    }

    pub(super) fn add_unread(&mut self, name: &str, why: Unread) {
        Arc::make_mut(&mut self.header).unread.push((trim(name).to_owned(), why));
    }

    /// Adds a column that the file implies but does not hold. `push` gets it, and a row's number.
    pub(super) fn add_computed(
        &mut self,
        mut source: RowSource,
        name: &str,
        column: Column,
        push: impl Fn(&mut Column, usize) + Send + 'static,
    ) -> Result<RowSource> {
        self.add(name, column)?;
        let mut done = 0;
        Ok(Box::new(move |table| {
            let mut column = table.columns.pop().expect("it was added last");
            let more = source(table)?;
            while column.len() < table.rows() {
                push(&mut column, done);
                done += 1;
            }
            table.columns.push(column);
            Ok(more)
        }))
    }
}

fn columns_of<T: Float>(array: ArrayView2<'_, T>) -> Result<Vec<Column>> {
    Limit::ROWS.check(array.nrows())?;
    Limit::COLUMNS.check(array.ncols())?;
    let mut columns = vec![Column::new(Notation::Point, false); array.ncols()];
    append_rows(&mut columns, array);
    Ok(columns)
}
