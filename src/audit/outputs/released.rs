//! Reads released columns as whoever is handed them would: nothing is merged, and a gap is a value.

use foldhash::{HashMap, HashSet};

use crate::data::{Columns, Features, Shape};
use crate::diagnostic::{Result, message};
use crate::io::spell;

/// A column gives a dense feature if it has numbers, and a category for whatever else tells its cells
/// apart: words, gaps, and spellings of one number.
pub(super) fn read(columns: &Columns<'_>, names: &[String], rows: &[u32]) -> Result<Features> {
    let (mut dense, mut coded, mut levels) = (Vec::new(), Vec::new(), Vec::new());
    let named: Result<Vec<_>> = names.iter().map(|name| columns.get_all(name)).collect();
    for cells in named.map_err(|error| error.within(message!([released])))?.into_iter().flatten() {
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
