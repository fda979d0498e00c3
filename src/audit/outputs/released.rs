//! Reads released columns as whoever is handed them would: nothing is merged, and a gap is a value.

use foldhash::{HashMap, HashSet};

use super::Outputs;
use crate::audit::AuditOptions;
use crate::data::{Attribute, Cells, Columns, Dataset, Features, Shape, Target};
use crate::diagnostic::{Notices, Result, bail, message};
use crate::io::{listed, spell};
use crate::problem::strata::Contrast;
use crate::problem::variant::Fairness;
use crate::release::recount::{DistinctRows, Overlaps};

pub(super) struct Released<'a>(Vec<Cells<'a>>);

impl<'a> Released<'a> {
    pub fn find(
        options: &AuditOptions,
        outputs: &'a Outputs,
        dataset: &Dataset<'a>,
        notices: &mut Notices,
    ) -> Result<Self> {
        let own = dataset.columns.table;
        let table = outputs.released_table.as_deref().unwrap_or(own);
        if table.rows() != own.rows() {
            bail!(Data, (table.name()) " has " (table.rows()) " rows and " (own.name()) " has " (own.rows())
                ", so it is not a release of that table");
        }
        let columns = Columns { table, ..dataset.columns.clone() };
        let named = |names: &[String]| {
            let found: Result<Vec<_>> = names.iter().map(|name| columns.get_all(name)).collect();
            found.map(|found| Vec::from_iter(found.into_iter().flatten()))
        };
        let mut found =
            named(&outputs.released).map_err(|error| error.within(message!([released])))?;
        if outputs.released_table.is_none() {
            return Ok(Self(found));
        }
        let mut left_out =
            named(&outputs.ignore).map_err(|error| error.within(message!([ignore])))?;
        if found.is_empty() {
            let roles = dataset.target.iter().map(Target::column).chain(options.id.as_deref());
            let roles = Vec::from_iter(
                roles.chain(options.weight.as_deref()).flat_map(|name| columns.get(name)),
            );
            if !roles.is_empty() {
                let names = listed(roles.iter().map(|cells| cells.name));
                notices.push(format!(
                    "these released columns have other roles, and are not checked: {names}"
                ));
            }
            left_out.extend(roles);
            found.extend((0..table.columns.len()).map(|at| columns.at(at)));
        }
        found.retain(|cells| left_out.iter().all(|other| other.index != cells.index));
        if found.is_empty() {
            bail!(Usage, (table.name()) ": no column is left to check");
        }
        Ok(Self(found))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The largest distance between two groups that the criterion compares, and the number of distinct rows.
    pub fn recount(
        &self,
        dataset: &Dataset<'_>,
        rows: &[u32],
        criterion: Fairness,
    ) -> (Option<f64>, Option<usize>) {
        if self.is_empty() {
            return (None, None);
        }
        let (roles, mut distinct) = (dataset.by_row(), DistinctRows::new(rows.len()));
        for cells in &self.0 {
            distinct.split_by(|at| cells.column.verbatim_identity(rows[at] as usize));
        }
        let distance = |attribute: &Attribute, contrast: &Contrast| {
            let (mut totals, mut counted) = (vec![0.0; attribute.groups.len()], Vec::new());
            for (&row, &number) in rows.iter().zip(&distinct.of_row) {
                let group = attribute.of_crossed[usize::from(roles.group_of[row as usize])];
                if contrast.within.contains(&roles.label(row))
                    && let Some(total) = totals.get_mut(usize::from(group))
                {
                    *total += roles.weight(row);
                    counted.push((number, group, roles.weight(row)));
                }
            }
            Overlaps::count(totals, counted).distance()
        };
        let (attributes, contrasts) = (dataset.compared(), roles.contrasts(criterion));
        let all =
            attributes.iter().flat_map(|own| contrasts.iter().map(move |within| (own, within)));
        let distances = all.filter_map(|(attribute, contrast)| distance(attribute, contrast));
        let lacks_labels = criterion != Fairness::Parity && dataset.labels.is_none();
        (distances.reduce(f64::max).filter(|_| !lacks_labels), Some(distinct.count))
    }

    pub fn features(&self, rows: &[u32]) -> Result<Features> {
        features(&self.0, rows)
    }
}

/// A column gives a dense feature if it has numbers, and a category for whatever else tells its cells
/// apart: words, gaps, and spellings of one number.
fn features(columns: &[Cells<'_>], rows: &[u32]) -> Result<Features> {
    let (mut dense, mut coded, mut levels) = (Vec::new(), Vec::new(), Vec::new());
    for cells in columns {
        let numbers: Vec<f64> = rows.iter().map(|&row| cells.number(row as usize)).collect();
        let present = || numbers.iter().copied().filter(|x| x.is_finite());
        if let Some(at) = numbers.iter().position(|x| x.is_finite() && x.abs() > 1e100) {
            return Err(cells.error(rows[at] as usize, "is too large to compute with"));
        } else if let count @ 1.. = present().count() {
            let mean = present().sum::<f64>() / count as f64;
            let filled = numbers.iter().map(|&x| if x.is_finite() { x } else { mean });
            dense.push(filled.collect());
        }
        let (texts, places) = cells.exactly(rows);
        let spelled = numbers.iter().zip(&places).filter(|(x, _)| x.is_finite());
        let has_spellings = HashSet::from_iter(spelled.map(|(_, place)| place)).len()
            > HashSet::from_iter(present().map(f64::to_bits)).len();
        let mut kinds = HashMap::default();
        let code = |(&x, &place): (&f64, &u32)| {
            let text = &texts[place as usize];
            let kind = match x.is_finite() {
                true if has_spellings => (None, manner(text, &spell(x))),
                true => (None, String::new()),
                false => (Some(place), String::new()),
            };
            let next = kinds.len() as u32;
            *kinds.entry(kind).or_insert(next)
        };
        let codes: Vec<u32> = numbers.iter().zip(&places).map(code).collect();
        if kinds.len() > 1 {
            coded.push(codes);
            levels.push(kinds.len());
        }
    }
    let shape = Shape { dense: dense.len(), levels };
    Ok(Features { shape, rows: rows.len(), dense: by_row(&dense), codes: by_row(&coded) })
}

/// What a spelling has around a number's shortest form, as `0` and `.0` in `07.0`.
fn manner(text: &str, shortest: &str) -> String {
    match text.split_once(shortest) {
        Some((before, after)) => format!("{before}#{after}"),
        None => text.chars().filter(|letter| !letter.is_ascii_digit()).collect(),
    }
}

fn by_row<T: Copy>(columns: &[Vec<T>]) -> Vec<T> {
    let rows = 0..columns.first().map_or(0, Vec::len);
    rows.flat_map(|row| columns.iter().map(move |column| column[row])).collect()
}
