//! One column's cells, and the dictionary of its texts.
//!
//! A cell is a number or an entry of the column's dictionary. Which of the two depends on the
//! cell alone, never on its neighbours, so a row reads the same in any block of any size.
//! Whether the *column* is numeric is decided later, by whoever uses it.

use std::borrow::Cow;

use foldhash::HashMap;
use string_interner::symbol::SymbolU32;
use string_interner::{StringInterner, Symbol, backend::StringBackend};

use super::{CellValue, Limit, Notation, Packed, RawCell, spell, trim, widen};
use crate::diagnostic::{Result, bail};

/// An `f64` holds every whole number of this many digits.
pub(crate) const EXACT_DIGITS: usize = 15;

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub cells: Packed,
    entries: StringInterner<StringBackend>,
    pub notation: Notation,
    /// Whether every number's spelling matters, as in an id.
    keeps_spelling: bool,
    /// If it does, the cells that had spaces around them, as they were. Its others are empty, and it
    /// ends with the last such cell.
    padded: Option<Box<Column>>,
    /// Whether the user has said that every value is meant: a word among numbers, or a far number.
    pub is_literal: bool,
    /// In a column of durations, which are in seconds, the whole numbers that the file holds.
    pub ticks: Option<Box<Column>>,
}

/// A column's entries, and then the distinct numbers in some of its rows.
pub(crate) struct Spellings<'a> {
    pub column: &'a Column,
    pub texts: Vec<Cow<'a, str>>,
    /// How many of those rows have each.
    pub rows: Vec<usize>,
    numbers: HashMap<u64, usize>,
}

impl Spellings<'_> {
    /// The place of the spelling of one of those rows.
    #[inline(always)]
    pub fn place(&self, row: usize) -> usize {
        self.place_of(self.column.cell(row))
    }

    #[inline(always)]
    pub fn place_of(&self, cell: RawCell) -> usize {
        match cell {
            RawCell::Entry(entry) => entry as usize,
            RawCell::Number(number) => self.numbers[&number.to_bits()],
        }
    }
}

impl Column {
    pub fn new(notation: Notation, keeps_spelling: bool) -> Self {
        let (cells, entries, padded, is_literal, ticks) = Default::default();
        Self { cells, entries, notation, keeps_spelling, padded, is_literal, ticks }
    }

    /// An empty column that reads cells as this one does.
    pub fn emptied(&self) -> Self {
        let ticks = self.ticks.as_ref().map(|ticks| ticks.emptied().into());
        Self { is_literal: self.is_literal, ticks, ..Self::new(self.notation, self.keeps_spelling) }
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// The spellings, in the order of their numbers.
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(_, spelling)| spelling)
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> RawCell {
        self.cells.get(row)
    }

    /// A number that is the same for two rows just if their cells are equal.
    #[inline]
    pub fn identity(&self, row: usize) -> u64 {
        self.cell(row).boxed().to_bits()
    }

    /// The same, where spaces around a cell make it another.
    pub fn verbatim_identity(&self, row: usize) -> (u64, Option<u64>) {
        let padded =
            self.padded.as_ref().filter(|own| row < own.len() && !own.text(row).is_empty());
        (self.identity(row), padded.map(|padded| padded.identity(row)))
    }

    /// `None` if the rows hold more than so many distinct numbers.
    pub fn spellings(&self, of: impl Iterator<Item = usize>, most: usize) -> Option<Spellings<'_>> {
        let mut texts: Vec<_> = self.entries().map(Cow::from).collect();
        let (mut rows, mut numbers) = (vec![0; texts.len()], HashMap::default());
        for row in of {
            let place = match self.cell(row) {
                RawCell::Entry(entry) => entry as usize,
                RawCell::Number(_) if numbers.len() > most => return None,
                RawCell::Number(number) => *numbers.entry(number.to_bits()).or_insert_with(|| {
                    texts.push(spell(number).into());
                    rows.push(0);
                    rows.len() - 1
                }),
            };
            rows[place] += 1;
        }
        Some(Spellings { column: self, texts, rows, numbers })
    }

    /// A cell as it was read, or a number in its shortest form if the spelling hardly matters.
    pub fn text(&self, row: usize) -> Cow<'_, str> {
        let text = match self.cell(row) {
            RawCell::Number(number) => return spell(number).into(),
            RawCell::Entry(entry) => SymbolU32::try_from_usize(entry as usize),
        };
        let text = text.and_then(|symbol| self.entries.resolve(symbol)).unwrap_or_default();
        self.plain_number(text).map_or(text.into(), |number| spell(number).into())
    }

    /// `007` and very long digit strings are usually ids, and `1.0` may be a label beside `1`.
    #[inline]
    fn plain_number(&self, cell: &str) -> Option<f64> {
        if self.keeps_spelling || cell.ends_with(|c: char| c.is_ascii_alphabetic()) {
            return None;
        }
        let CellValue::Number(number) = CellValue::of(cell, self.notation) else { return None };
        let digits = cell.strip_prefix('-').unwrap_or(cell);
        let is_id = (digits.starts_with('0') || digits.len() > EXACT_DIGITS)
            && digits.bytes().all(|byte| byte.is_ascii_digit());
        (!is_id && f64::from(number as u8) != number).then_some(number)
    }

    /// Adds a trimmed cell.
    #[inline]
    pub fn push_text(&mut self, cell: &str) {
        if let [first @ (b'0'..=b'9' | b'-' | b'+' | b'.' | b','), rest @ ..] = cell.as_bytes() {
            let is_short = rest.is_empty() || (rest.len() < 9 && *first > b'0');
            if is_short && let Ok(whole) = cell.parse::<u32>() {
                return self.cells.push_code(whole << 1);
            }
            // `2.10` may be a code beside `2.1`. Such short spellings are few, so they are kept.
            let may_be_code = rest.len() < 5 && (*first == b'0' || cell.ends_with('0'));
            if !may_be_code && let Some(number) = self.plain_number(cell) {
                return self.cells.push(RawCell::Number(number));
            }
        }
        let entry = self.entries.get_or_intern(cell).to_usize() as u32;
        self.cells.push_code(entry << 1 | 1);
    }

    /// Adds any text, within the limit.
    pub fn push_checked(&mut self, cell: &str) -> Result<()> {
        Limit::CELL.check(cell.len())?;
        self.push_text(trim(cell));
        self.keep_padding([(self.len() - 1, cell)]);
        Ok(())
    }

    /// Remembers any spaces around some rows' cells, if the spelling matters. The rows must rise.
    #[inline]
    pub fn keep_padding<'t>(&mut self, cells: impl IntoIterator<Item = (usize, &'t str)>) {
        if !self.keeps_spelling {
            return;
        }
        for (row, cell) in cells.into_iter().filter(|(_, cell)| trim(cell).len() < cell.len()) {
            self.padded_up_to(row).push_text(cell);
        }
    }

    fn padded_up_to(&mut self, row: usize) -> &mut Self {
        let padded = self.padded.get_or_insert_with(|| Self::new(self.notation, true).into());
        (padded.len()..row).for_each(|_| padded.push_text(""));
        padded
    }

    /// As [`text`](Self::text), with any spaces that were around the cell.
    pub fn verbatim(&self, row: usize) -> Cow<'_, str> {
        let padded = self.padded.as_ref().filter(|padded| row < padded.len());
        let padded = padded.map(|padded| padded.text(row)).filter(|cell| !cell.is_empty());
        padded.unwrap_or_else(|| self.text(row))
    }

    /// Adds a number. NaN is a missing cell.
    #[inline]
    pub fn push_number(&mut self, number: f64) {
        match number {
            _ if number.is_finite() => self.cells.push(RawCell::Number(number + 0.0)),
            _ if number.is_nan() => self.push_text(""),
            _ => self.push_text(&number.to_string()),
        }
    }

    /// As [`push_number`](Self::push_number), in four bytes each unless the column has other numbers.
    #[inline]
    pub fn push_f32(&mut self, numbers: &[f32]) {
        // Without an early exit, the check is vectorised.
        if numbers.iter().fold(true, |all, number| all & number.is_finite()) {
            return self.cells.push_f32(numbers);
        }
        for run in numbers.split_inclusive(|number| !number.is_finite()) {
            let gap = run.last().filter(|number| !number.is_finite());
            self.cells.push_f32(&run[..run.len() - gap.iter().len()]);
            gap.into_iter().for_each(|&gap| self.push_number(widen(gap)));
        }
    }

    /// Adds a whole number without rounding it, since a long one is often an id.
    #[inline]
    pub fn push_integer(&mut self, integer: i128) {
        match integer.unsigned_abs() < 10_u128.pow(EXACT_DIGITS as u32) {
            true => self.cells.push(RawCell::Number(integer as i64 as f64)),
            false => self.push_text(&integer.to_string()),
        }
    }

    /// Adds cells that are indices into `count` values, which `text` gives.
    pub fn push_categories<'t>(
        &mut self,
        codes: impl Iterator<Item = Option<u32>>,
        count: usize,
        text: impl Fn(usize) -> Cow<'t, str>,
    ) -> Result<()> {
        let mut known = vec![None; count];
        for (row, code) in (self.len()..).zip(codes) {
            match code.map(|code| (code, known.get_mut(code as usize))) {
                None => self.push_text(""),
                Some((_, Some(Some(cell)))) => self.cells.push(*cell),
                Some((code, Some(new))) => {
                    self.push_checked(&text(code as usize))?;
                    let is_padded = self.padded.as_ref().is_some_and(|padded| row < padded.len());
                    *new = (!is_padded).then(|| self.cell(row));
                }
                Some((code, None)) => bail!(Data, "row " (row + 1) " has the code {code}, but "
                    "there are {count} categories"),
            }
        }
        Ok(())
    }

    /// Adds cells that may be in another notation. It fails with the row of one that is no number
    /// there, and would become one here.
    pub fn append_translated(&mut self, other: &Self) -> Result<(), usize> {
        let differs = |text| {
            let there = CellValue::of(text, other.notation);
            (there != CellValue::of(text, self.notation)).then_some(there)
        };
        let changed: Vec<Option<CellValue>> = other.entries().map(differs).collect();
        if changed.iter().all(Option::is_none) {
            self.append(other);
            return Ok(());
        }
        let mut translated = Self { cells: Packed::default(), ..other.clone() };
        for (row, cell) in (0..other.len()).map(|row| (row, other.cell(row))) {
            translated.cells.push(match cell {
                RawCell::Entry(entry) => match changed[entry as usize] {
                    Some(CellValue::Number(number)) => RawCell::Number(number),
                    Some(_) => return Err(row),
                    None => cell,
                },
                number => number,
            });
        }
        self.append(&translated);
        Ok(())
    }

    pub fn append(&mut self, other: &Self) {
        if let Some(padded) = &other.padded {
            self.padded_up_to(self.len()).append(padded);
        }
        let intern = |spelling| self.entries.get_or_intern(spelling).to_usize() as u32;
        let entries: Vec<u32> = other.entries().map(intern).collect();
        self.cells.append(&other.cells, &entries);
        match (&mut self.ticks, &other.ticks) {
            (Some(own), Some(more)) => own.append(more),
            (own, _) => *own = None,
        }
    }
}
