//! One column's cells in as few bytes as they allow.
//!
//! A cell is a number or an entry of the column's dictionary. Which of the two depends on the
//! cell alone, never on its neighbours, so a row reads the same in any block of any size.
//! Whether the *column* is numeric is decided later, by whoever uses it.

use std::borrow::Cow;

use super::dictionary::Dictionary;
use super::number::{Notation, Value, spell};

/// Whole numbers below this are stored as codes.
const WHOLE_LIMIT: u32 = 1_000_000_000;
/// An `f64` holds every whole number of this many digits.
pub(super) const EXACT_DIGITS: usize = 15;
/// Among `f64` cells, an entry is a quiet NaN with its number in the low bits.
const BOXED: u64 = 0x7ff8 << 48;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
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
    fn boxed(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Entry(entry) => f64::from_bits(BOXED | u64::from(entry)),
        }
    }
}

/// An even code 2n is the whole number n, and an odd code 2k + 1 is entry k. The store widens when
/// a cell does not fit.
#[derive(Clone, Debug)]
enum Store {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    F64(Vec<f64>),
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    store: Store,
    entries: Dictionary,
    notation: Notation,
    /// Whether a number's spelling matters, as in an id.
    keeps_spelling: bool,
}

impl Column {
    pub fn new(notation: Notation, keeps_spelling: bool) -> Self {
        let (store, entries) = (Store::U8(Vec::new()), Dictionary::default());
        Self { store, entries, notation, keeps_spelling }
    }

    /// An empty column that reads cells as this one does.
    pub fn emptied(&self) -> Self {
        Self::new(self.notation, self.keeps_spelling)
    }

    pub fn len(&self) -> usize {
        match &self.store {
            Store::U8(codes) => codes.len(),
            Store::U16(codes) => codes.len(),
            Store::U32(codes) => codes.len(),
            Store::F64(cells) => cells.len(),
        }
    }

    pub fn entries(&self) -> &Dictionary {
        &self.entries
    }

    pub fn notation(&self) -> Notation {
        self.notation
    }

    /// What each entry means.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.entries.iter().map(|spelling| Value::of(spelling, self.notation))
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell {
        match &self.store {
            Store::U8(codes) => Cell::from_code(codes[row].into()),
            Store::U16(codes) => Cell::from_code(codes[row].into()),
            Store::U32(codes) => Cell::from_code(codes[row]),
            Store::F64(cells) if cells[row].is_nan() => Cell::Entry(cells[row].to_bits() as u32),
            Store::F64(cells) => Cell::Number(cells[row]),
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        (0..self.len()).map(|row| self.cell(row))
    }

    pub fn spelling(&self, cell: Cell) -> Cow<'_, str> {
        match cell {
            Cell::Number(number) => spell(number).into(),
            Cell::Entry(entry) => self.entries.get(entry).into(),
        }
    }

    pub fn text(&self, row: usize) -> Cow<'_, str> {
        self.spelling(self.cell(row))
    }

    /// Adds a trimmed cell.
    #[inline]
    pub fn push_text(&mut self, cell: &str) {
        if let Some(b'0'..=b'9' | b'-' | b'+' | b'.' | b',') = cell.as_bytes().first() {
            if let Some(whole) = plain_whole(cell.as_bytes()) {
                return self.push_code(whole << 1);
            }
            if !self.keeps_spelling
                && !cell.as_bytes()[cell.len() - 1].is_ascii_alphabetic()
                && let Value::Number(number) = Value::of(cell, self.notation)
                && !spelling_may_matter(cell, number)
            {
                return self.push(Cell::Number(number));
            }
        }
        let entry = self.entries.intern(cell);
        self.push_code(entry << 1 | 1);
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
        if integer.unsigned_abs() < 10_u128.pow(EXACT_DIGITS as u32) {
            self.push(Cell::Number(integer as i64 as f64));
        } else {
            let entry = self.entries.intern(&integer.to_string());
            self.push(Cell::Entry(entry));
        }
    }

    /// Adds a cell that this column returned, or a finite number.
    #[inline]
    pub fn push(&mut self, cell: Cell) {
        match (&mut self.store, cell) {
            (Store::F64(cells), _) => cells.push(cell.boxed()),
            (_, Cell::Entry(entry)) => self.push_code(entry << 1 | 1),
            (_, Cell::Number(n)) if f64::from(n as u32) == n && (n as u32) < WHOLE_LIMIT => {
                self.push_code((n as u32) << 1);
            }
            _ => self.store = Store::F64(self.cells().chain([cell]).map(Cell::boxed).collect()),
        }
    }

    #[inline(always)]
    fn push_code(&mut self, code: u32) {
        match &mut self.store {
            Store::U8(codes) if code <= u8::MAX.into() => codes.push(code as u8),
            Store::U16(codes) if code <= u16::MAX.into() => codes.push(code as u16),
            Store::U32(codes) => codes.push(code),
            Store::F64(cells) => cells.push(Cell::from_code(code).boxed()),
            _ => self.widen_and_push(code),
        }
    }

    #[cold]
    fn widen_and_push(&mut self, code: u32) {
        match &self.store {
            Store::U8(codes) => self.store = Store::U16(codes.iter().map(|&c| c.into()).collect()),
            Store::U16(codes) => self.store = Store::U32(codes.iter().map(|&c| c.into()).collect()),
            Store::U32(_) | Store::F64(_) => {}
        }
        self.push_code(code);
    }

    pub fn append(&mut self, other: &Self) {
        let renumbered: Vec<u32> = other.entries.iter().map(|s| self.entries.intern(s)).collect();
        let unchanged = renumbered.iter().copied().eq(0..renumbered.len() as u32);
        let recode = |code: u32| match code & 1 {
            0 => code,
            _ => renumbered[(code >> 1) as usize] << 1 | 1,
        };
        match (&mut self.store, &other.store) {
            (Store::U8(ours), Store::U8(theirs)) if unchanged => ours.extend(theirs),
            (Store::U16(ours), Store::U16(theirs)) if unchanged => ours.extend(theirs),
            (Store::U32(ours), Store::U32(theirs)) if unchanged => ours.extend(theirs),
            (Store::F64(ours), Store::F64(theirs)) if unchanged => ours.extend(theirs),
            (_, Store::U8(theirs)) => theirs.iter().for_each(|&c| self.push_code(recode(c.into()))),
            (_, Store::U16(theirs)) => {
                theirs.iter().for_each(|&c| self.push_code(recode(c.into())))
            }
            (_, Store::U32(theirs)) => theirs.iter().for_each(|&c| self.push_code(recode(c))),
            (_, Store::F64(_)) => other.cells().for_each(|cell| match cell {
                Cell::Entry(entry) => self.push(Cell::Entry(renumbered[entry as usize])),
                number => self.push(number),
            }),
        }
    }

    /// The bytes that each row takes.
    #[cfg(test)]
    pub fn cell_bytes(&self) -> usize {
        match self.store {
            Store::U8(_) => 1,
            Store::U16(_) => 2,
            Store::U32(_) => 4,
            Store::F64(_) => 8,
        }
    }
}

/// A whole number below [`WHOLE_LIMIT`], if this is the way that it prints.
#[inline]
fn plain_whole(cell: &[u8]) -> Option<u32> {
    if cell.len() > 9 || (cell.len() > 1 && cell[0] == b'0') {
        return None;
    }
    cell.iter().try_fold(0, |whole, byte| {
        byte.is_ascii_digit().then(|| whole * 10 + u32::from(byte - b'0'))
    })
}

/// `007` and very long digit strings are usually ids, and `1.0` may be a label beside `1`.
#[inline]
fn spelling_may_matter(cell: &str, number: f64) -> bool {
    let unsigned = cell.strip_prefix('-').unwrap_or(cell);
    f64::from(number as u8) == number
        || ((unsigned.starts_with('0') || unsigned.len() > EXACT_DIGITS)
            && unsigned.bytes().all(|byte| byte.is_ascii_digit()))
}

/// A column seen as numbers. A missing cell is NaN, and one that is no usable number is infinite.
pub(super) struct Numbers<'a> {
    column: &'a Column,
    entries: Vec<f64>,
}

impl<'a> Numbers<'a> {
    pub fn new(column: &'a Column) -> Self {
        let entries = column.values().map(|value| match value {
            Value::Number(number) => number,
            Value::Missing => f64::NAN,
            _ => f64::INFINITY,
        });
        Self { column, entries: entries.collect() }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> f64 {
        match self.column.cell(row) {
            Cell::Number(number) => number,
            Cell::Entry(entry) => self.entries[entry as usize],
        }
    }
}
