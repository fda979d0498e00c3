//! Which columns are released, as what, and which have other roles.

use foldhash::HashSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::params::ReleaseParams;
use crate::data::encoder::identifying::Contents;
use crate::data::{
    Cells, Columns, Dataset, Encoder, Encoding, Level, LevelCodes, MissingMarks, Sensitive, Target,
    TrainingRows,
};
use crate::diagnostic::{Error, Notices, Result, bail, message};
use crate::io::{Table, listed, quoted};
use crate::problem::variant::Fairness;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Schema {
    pub sensitive: Sensitive,
    pub target: Option<Target>,
    missing: MissingMarks,
    /// The columns that are replaced by centres, in the table's order. A list has one for each element.
    pub fields: Vec<Field>,
    /// The columns and lists that are copied.
    pub copied: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Field {
    pub name: String,
    /// The name of its list, or else its own.
    pub shown: String,
    pub kind: Kind,
    pub is_preserved: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Kind {
    Number {
        mean: f64,
        deviation: f64,
    },
    /// The categories that are common enough to release.
    Category(Vec<Level>),
}

/// A field of one table.
pub(super) struct FieldCells<'a> {
    pub field: &'a Field,
    pub cells: Cells<'a>,
    /// For a category.
    pub codes: Option<LevelCodes<'a>>,
}

impl Schema {
    /// Also returns the table's groups and labels.
    pub fn fit<'a>(
        params: &ReleaseParams,
        table: &'a Table,
        notices: &mut Notices,
    ) -> Result<(Self, Dataset<'a>)> {
        let columns = Columns::new(table, &params.missing, &[""; 0]);
        let rows = Vec::from_iter(0..table.rows() as u32);
        let sensitive = Sensitive::fit(&columns, &params.sensitive, false)?;
        let target =
            params.target.as_ref().map(|spec| target(params, &columns, spec)).transpose()?;
        let mut reserved = sensitive.columns();
        if let Some(column) = target.as_ref().map(Target::column).filter(|c| reserved.contains(c)) {
            bail!(Usage, (quoted(column)) " cannot be both " [target] " and " [sensitive]);
        }
        let copied = copied(params, table, &reserved, notices)?;
        for name in &copied {
            reserved
                .extend(table.header.names[table.find_all(name, &[])?].iter().map(String::as_str));
        }
        if let Some(id) = &params.id {
            reserved.push(one_row_each(&columns, id, &rows)?);
        }
        let dataset =
            Dataset::read_whole(columns, target.clone(), Some(sensitive.clone()), None, notices)?;
        let fields = fields(params, table, &rows, &reserved, notices)?;
        Ok((Self { sensitive, target, missing: params.missing.clone(), fields, copied }, dataset))
    }

    /// The groups and labels of some of the rows that it was fitted for.
    pub fn read_part<'a>(&self, table: &'a Table) -> Result<Dataset<'a>> {
        let columns = Columns::new(table, &self.missing, &[""; 0]);
        let (target, sensitive) = (self.target.clone(), Some(self.sensitive.clone()));
        Dataset::read_part(columns, target, sensitive, None, &mut Notices::default())
    }

    /// Tells of spellings that are merged.
    pub fn mention_spellings(&self, columns: &Columns<'_>, notices: &mut Notices) -> Result<()> {
        self.cells(columns, notices).map(drop)
    }

    pub(super) fn cells<'a>(
        &'a self,
        columns: &Columns<'a>,
        notices: &mut Notices,
    ) -> Result<Vec<FieldCells<'a>>> {
        let bind = |field: &'a Field| {
            let cells = columns.at(columns.table.find_first(&field.name, &[])?);
            let codes = match &field.kind {
                Kind::Category(levels) => Some(cells.lookup(levels, notices)),
                // The schema may be from a sample, which had no such cell.
                Kind::Number { .. } if cells.entries.iter().any(|entry| entry.is_infinite()) => {
                    let word =
                        (0..columns.table.rows()).find(|&row| cells.number(row).is_infinite());
                    let advice = message!("correct it, or name the column in " [categorical] " or " [ignore]);
                    word.map(|row| Err(cells.number_error(row, advice))).transpose()?
                }
                Kind::Number { .. } => None,
            };
            Ok(FieldCells { field, cells, codes })
        };
        self.fields.iter().map(bind).collect()
    }
}

/// Odds keep every label of a plain column apart.
fn target(params: &ReleaseParams, columns: &Columns<'_>, spec: &str) -> Result<Target> {
    let (table, positive) = (columns.table, params.positive.as_deref());
    let multiclass = params.criterion() == Fairness::Odds && positive.is_none() && table.has(spec);
    Target::fit(columns, spec, positive, multiclass, 0..table.rows())
        .map_err(|error| Error::new(error.kind(), error.without_advice_on(&["multiclass"])))
}

fn copied(
    params: &ReleaseParams,
    table: &Table,
    sensitive: &[&str],
    notices: &mut Notices,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for name in &params.keep {
        let places = table.find_all(name, &[]).map_err(|error| error.within(message!([keep])))?;
        let own = match table.header.list(name) {
            Some(_) => vec![table.header.shown_name(places.start).to_owned()],
            None => table.header.names[places].to_vec(),
        };
        for name in own {
            if sensitive.contains(&name.as_str()) {
                notices.warn(
                    message!([keep] " copies " (quoted(&name)) ", so the output shows the group"),
                );
            }
            names.extend((!names.contains(&name)).then_some(name));
        }
    }
    Ok(names)
}

/// The name of the column of ids.
fn one_row_each<'a>(columns: &Columns<'a>, id: &str, rows: &[u32]) -> Result<&'a str> {
    let cells = columns.ids(id)?;
    let people = cells.people(rows)?;
    match rows.iter().find(|&&row| people[row as usize].first != row) {
        Some(&row) => Err(cells.error(row as usize, message!("is a repeated id, and a release needs "
            "one row for each person, or a cluster could be one person's rows; keep one row each, or "
            "to balance the rows all the same, name the column in " [ignore] " instead"))),
        None => Ok(cells.name),
    }
}

/// Leaves out the columns that could point to people, and takes codes for categories, unless the user has
/// said what a column is.
fn screened(
    mut encoding: Encoding,
    table: &Table,
    rows: &[u32],
    reserved: &[&str],
    notices: &mut Notices,
) -> Result<Encoding> {
    if !encoding.features.is_empty() {
        return Ok(encoding);
    }
    let named = encoding.ignore.iter().chain(&encoding.categorical).map(String::as_str);
    let settled = HashSet::from_iter(
        named.chain(reserved.iter().copied()).flat_map(|name| table.find_all(name, &[])).flatten(),
    );
    let names = &table.header.names;
    let open = (0..names.len())
        .into_par_iter()
        .filter(|at| !settled.contains(at) && table.header.shown_name(*at) == names[*at]);
    let found: Vec<_> = open
        .map(|at| (&names[at], Contents::of(Cells::new(table, at, &encoding.missing), rows)))
        .collect();
    let with = |contents| {
        Vec::from_iter(found.iter().filter(|own| own.1 == contents).map(|own| own.0.clone()))
    };
    let [ids, varied, codes] = [Contents::Ids, Contents::Varied, Contents::Codes].map(with);
    if !ids.is_empty() {
        notices.push(message!("these columns hold ids, and are left out: " (listed(&ids)) "; " [keep] " copies one"));
    }
    if !varied.is_empty() {
        notices.warn(
            message!("these columns have many different values, as names, dates and free text do, "
            "and are left out: " (listed(&varied)) "; " [keep] " copies one, and " [categorical]
            " releases its common values"),
        );
    }
    if !codes.is_empty() {
        notices.push(format!(
            "these columns have leading zeros, so they are released as categories: {}",
            listed(&codes)
        ));
    }
    if settled.len() + ids.len() + varied.len() == names.len() && encoding.categorical.is_empty() {
        bail!(Data, (table.name()) ": no column is left to release, apart from ids, names, dates and free "
            "text; check " [ignore] ", " [keep] " and " [categorical] {", or " [delimiter]});
    }
    encoding.ignore.extend(ids.into_iter().chain(varied));
    encoding.categorical.extend(codes);
    Ok(encoding)
}

fn fields(
    params: &ReleaseParams,
    table: &Table,
    rows: &[u32],
    reserved: &[&str],
    notices: &mut Notices,
) -> Result<Vec<Field>> {
    let ReleaseParams { features, ignore, categorical, missing, min_category_rows, .. } =
        params.clone();
    let encoding =
        Encoding { features, ignore, categorical, missing, min_category_rows, ..Encoding::new() };
    let encoding = screened(encoding, table, rows, reserved, notices)?;
    let mut told = Notices::default();
    let encoder = Encoder::fit(table, TrainingRows::plain(rows), &encoding, reserved, &mut told)?;
    // Its warnings are of values that upset a scale, and a release goes by ranks.
    told.notes().into_iter().for_each(|note| notices.add_note(note));

    let numbers = encoder.numeric.into_iter().map(|column| {
        (column.name, Kind::Number { mean: column.mean.unwrap_or(0.0), deviation: column.scale })
    });
    let categories =
        encoder.categorical.into_iter().map(|own| (own.name, Kind::Category(own.levels)));
    let mut by_place = vec![None; table.columns.len()];
    for (name, kind) in numbers.chain(categories) {
        let place = table.find_first(&name, &[])?;
        let shown = table.header.shown_name(place).to_owned();
        by_place[place] = Some(Field { name, shown, kind, is_preserved: false });
    }
    for name in &params.preserve {
        let places =
            table.find_all(name, &[]).map_err(|error| error.within(message!([preserve])))?;
        if by_place[places.clone()].iter().all(Option::is_none) {
            bail!(Usage, [preserve] " favours a column that is released as centres, and "
                (quoted(name)) " is left out or copied");
        }
        by_place[places].iter_mut().flatten().for_each(|field| field.is_preserved = true);
    }
    Ok(by_place.into_iter().flatten().collect())
}
