//! One column's cells in as few bytes as they allow.
//!
//! A cell is a number or an entry of the column's dictionary. Which of the two depends on the
//! cell alone, never on its neighbours, so a row reads the same in any block of any size.
//! Whether the *column* is numeric is decided later, by whoever uses it.

use std::borrow::Cow;

use foldhash::HashMap;
use string_interner::symbol::SymbolU32;
use string_interner::{StringInterner, Symbol, backend::StringBackend};

use super::{Limit, Notation, Value, spell, trim};
use crate::diagnostic::{Result, bail};

/// An `f64` holds every whole number of this many digits.
pub(crate) const EXACT_DIGITS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell {
    /// Always finite.
    Number(f64),
    Entry(u32),
}

impl Cell {
    #[inline]
    fn from_code(code: u32) -> Self {
        if code & 1 == 0 { Self::Number((code >> 1).into()) } else { Self::Entry(code >> 1) }
    }

    #[inline]
    pub fn code(self) -> Option<u32> {
        match self {
            Self::Entry(entry) => Some(entry << 1 | 1),
            Self::Number(n) => (f64::from(n as u32) == n && n < 1e9).then(|| 2 * n as u32),
        }
    }

    /// Among `f64` cells, an entry is a quiet NaN with its number in the low bits.
    #[inline]
    fn boxed(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Entry(entry) => f64::from_bits(0x7ff8 << 48 | u64::from(entry)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// Cells of 8 bytes are `f64`. In narrower ones, an even code 2n is the whole number n, and an
    /// odd code 2k + 1 is entry k. All widen when one does not fit.
    bytes: Vec<u8>,
    pub cell_bytes: usize,
    entries: StringInterner<StringBackend>,
    pub notation: Notation,
    /// Whether every number's spelling matters, as in an id.
    keeps_spelling: bool,
    /// If it does, the cells that had spaces around them, as they were. Its others are empty, and it
    /// ends with the last such cell.
    padded: Option<Box<Column>>,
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
    pub fn place_of(&self, cell: Cell) -> usize {
        match cell {
            Cell::Entry(entry) => entry as usize,
            Cell::Number(number) => self.numbers[&number.to_bits()],
        }
    }
}

impl Column {
    pub fn new(notation: Notation, keeps_spelling: bool) -> Self {
        let entries = Default::default();
        Self { bytes: vec![], cell_bytes: 1, entries, notation, keeps_spelling, padded: None }
    }

    /// An empty column that reads cells as this one does.
    pub fn emptied(&self) -> Self {
        Self::new(self.notation, self.keeps_spelling)
    }

    pub fn len(&self) -> usize {
        self.bytes.len() >> self.cell_bytes.trailing_zeros()
    }

    /// The spellings, in the order of their numbers.
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(_, spelling)| spelling)
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell {
        self.cell_of_width(self.cell_bytes, row)
    }

    /// Sets each of `out` from its row's cell. Each width has its own loop, which is faster.
    #[inline(always)]
    pub fn map_into<'o, T: 'o>(
        &self,
        rows: &[u32],
        out: impl Iterator<Item = &'o mut T>,
        of: impl Fn(Cell) -> T,
    ) {
        let pairs = out.zip(rows);
        match self.cell_bytes {
            1 => pairs.for_each(|(out, &row)| *out = of(self.cell_of_width(1, row as usize))),
            8 => pairs.for_each(|(out, &row)| *out = of(self.cell_of_width(8, row as usize))),
            _ => pairs.for_each(|(out, &row)| *out = of(self.cell(row as usize))),
        }
    }

    #[inline(always)]
    fn cell_of_width(&self, cell_bytes: usize, row: usize) -> Cell {
        match cell_bytes {
            1 => Cell::from_code(self.bytes[row].into()),
            2 => Cell::from_code(u16::from_le_bytes(self.bytes.as_chunks().0[row]).into()),
            4 => Cell::from_code(u32::from_le_bytes(self.bytes.as_chunks().0[row])),
            _ => match f64::from_le_bytes(self.bytes.as_chunks().0[row]) {
                boxed if boxed.is_nan() => Cell::Entry(boxed.to_bits() as u32),
                number => Cell::Number(number),
            },
        }
    }

    /// A number that two rows share just if their cells are equal.
    #[inline]
    pub fn identity(&self, row: usize) -> u64 {
        self.cell(row).boxed().to_bits()
    }

    /// `None` if the rows hold more than so many distinct numbers.
    pub fn spellings(&self, of: impl Iterator<Item = usize>, most: usize) -> Option<Spellings<'_>> {
        let mut texts: Vec<_> = self.entries().map(Cow::from).collect();
        let (mut rows, mut numbers) = (vec![0; texts.len()], HashMap::default());
        for row in of {
            let place = match self.cell(row) {
                Cell::Entry(entry) => entry as usize,
                Cell::Number(_) if numbers.len() > most => return None,
                Cell::Number(number) => *numbers.entry(number.to_bits()).or_insert_with(|| {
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
            Cell::Number(number) => return spell(number).into(),
            Cell::Entry(entry) => SymbolU32::try_from_usize(entry as usize),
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
        let Value::Number(number) = Value::of(cell, self.notation) else { return None };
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
                return self.push_code(whole << 1);
            }
            // `2.10` may be a code beside `2.1`. Such short spellings are few, so they are kept.
            let may_be_code = rest.len() < 5 && (*first == b'0' || cell.ends_with('0'));
            if !may_be_code && let Some(number) = self.plain_number(cell) {
                return self.push(Cell::Number(number));
            }
        }
        let entry = self.entries.get_or_intern(cell).to_usize() as u32;
        self.push_code(entry << 1 | 1);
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
            _ if number.is_finite() => self.push(Cell::Number(number + 0.0)),
            _ if number.is_nan() => self.push_text(""),
            _ => self.push_text(&number.to_string()),
        }
    }

    /// Adds a whole number without rounding it, since a long one is often an id.
    #[inline]
    pub fn push_integer(&mut self, integer: i128) {
        match integer.unsigned_abs() < 10_u128.pow(EXACT_DIGITS as u32) {
            true => self.push(Cell::Number(integer as i64 as f64)),
            false => self.push_text(&integer.to_string()),
        }
    }

    /// Adds cells that are indices into `count` values, which `text` gives.
    pub fn push_categories<'t>(
        &mut self,
        codes: impl Iterator<Item = Option<u32>>,
        (count, text): (usize, impl Fn(usize) -> Cow<'t, str>),
    ) -> Result<()> {
        let mut known = vec![None; count];
        for (row, code) in (self.len()..).zip(codes) {
            match code.map(|code| (code, known.get_mut(code as usize))) {
                None => self.push_text(""),
                Some((_, Some(Some(cell)))) => self.push(*cell),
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

    #[inline]
    fn push(&mut self, cell: Cell) {
        match cell.code() {
            _ if self.cell_bytes == 8 => self.bytes.extend(cell.boxed().to_le_bytes()),
            Some(code) => self.push_code(code),
            None => self.widen_and_push(8, cell),
        }
    }

    #[inline(always)]
    pub(super) fn push_code(&mut self, code: u32) {
        match self.cell_bytes {
            1 if code < 1 << 8 => self.bytes.push(code as u8),
            2 if code < 1 << 16 => self.bytes.extend((code as u16).to_le_bytes()),
            4 => self.bytes.extend(code.to_le_bytes()),
            8 => self.bytes.extend(Cell::from_code(code).boxed().to_le_bytes()),
            narrow => self.widen_and_push(2 * narrow, Cell::from_code(code)),
        }
    }

    #[cold]
    fn widen_and_push(&mut self, cell_bytes: usize, cell: Cell) {
        let mut wide = Self { cell_bytes, ..self.emptied() };
        (0..self.len()).map(|row| self.cell(row)).chain([cell]).for_each(|cell| wide.push(cell));
        (self.bytes, self.cell_bytes) = (wide.bytes, wide.cell_bytes);
    }

    /// Adds cells that may be in another notation. It fails with the row of one that is no number
    /// there, and would become one here.
    pub fn append_translated(&mut self, other: &Self) -> Result<(), usize> {
        let own_notation = self.notation;
        let differs = |text| {
            let there = Value::of(text, other.notation);
            (there != Value::of(text, own_notation)).then_some(there)
        };
        let changed: Vec<Option<Value>> = other.entries().map(differs).collect();
        if changed.iter().all(Option::is_none) {
            self.append(other);
            return Ok(());
        }
        let mut translated = other.clone();
        translated.bytes.clear();
        for (row, cell) in (0..other.len()).map(|row| (row, other.cell(row))) {
            translated.push(match cell {
                Cell::Entry(entry) => match changed[entry as usize] {
                    Some(Value::Number(number)) => Cell::Number(number),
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
        let is_as_wide = self.cell_bytes == other.cell_bytes;
        if is_as_wide && entries.iter().copied().eq(0..entries.len() as u32) {
            self.bytes.extend(&other.bytes);
        } else if is_as_wide && self.cell_bytes == 1 && self.entries.len() <= 128 {
            let mut codes: [u8; 256] = std::array::from_fn(|code| code as u8);
            (codes[1..].iter_mut().step_by(2).zip(entries)).for_each(|(c, e)| *c = 2 * e as u8 + 1);
            self.bytes.extend(other.bytes.iter().map(|&code| codes[usize::from(code)]));
        } else {
            (0..other.len()).for_each(|row| match other.cell(row) {
                Cell::Entry(entry) => self.push(Cell::Entry(entries[entry as usize])),
                number => self.push(number),
            });
        }
    }
}
