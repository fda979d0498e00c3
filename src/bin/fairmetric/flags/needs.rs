//! What a command needs of a table's columns, which decides how they are read.

use fairmetric::{Encoding, LfrModel, MetricModel, RetrievalModel};

#[derive(Clone, Default)]
pub struct Needs {
    /// These keep their exact spelling even if they look like numbers.
    pub(super) text: Vec<String>,
    pub(super) used: Vec<String>,
    /// Unless this is `None`, all the other columns are used too, but for these.
    pub(super) all_but: Option<Vec<String>>,
    pub(super) categorical: Vec<String>,
}

impl Needs {
    pub fn all() -> Self {
        Self { all_but: Some(Vec::new()), ..Self::default() }
    }

    pub fn of(Encoding { features, ignore, categorical, .. }: &Encoding) -> Self {
        let all_but = features.is_empty().then(|| ignore.clone());
        let (text, used) = (categorical.clone(), features.clone());
        Self { text, used, all_but, categorical: categorical.clone() }
    }

    pub fn text(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.text.extend(names.into_iter().map(Into::into));
        self
    }

    pub fn numbers(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.used.extend(names.into_iter().map(Into::into));
        self
    }

    /// A column that is left out of the features may still be needed for another role.
    pub fn reading_all_named(mut self) -> Self {
        let is_named = |name: &String| self.text.contains(name) || self.used.contains(name);
        self.all_but.iter_mut().for_each(|unused| unused.retain(|own| !is_named(own)));
        self
    }

    pub fn with_metric(self, model: &MetricModel) -> Self {
        Self { all_but: None, ..self }.text(model.text_columns()).numbers(model.columns())
    }

    /// Ids, and the queries' embedding, are found among the columns that were not named.
    pub fn with_the_rest(self) -> Self {
        Self { all_but: Some(self.all_but.unwrap_or_default()), ..self }
    }

    pub fn of_retrieval(model: &RetrievalModel) -> Self {
        Self::all().text(model.ids())
    }

    /// Groups, labels and ids may be codes, whose spelling matters.
    pub fn with_lfr(self, model: &LfrModel) -> Self {
        let roles = model.sensitive_columns().into_iter().chain(model.target()).chain(model.id());
        let needs = Self { all_but: None, ..self }.text(roles);
        needs.text(model.text_columns()).numbers(model.columns())
    }
}
