//! Cells in as few bytes as they allow.

use super::widen;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RawCell {
    /// Always finite.
    Number(f64),
    /// A place in the column's dictionary.
    Entry(u32),
}

impl RawCell {
    #[inline]
    fn from_code(code: u32) -> Self {
        if code & 1 == 0 { Self::Number((code >> 1).into()) } else { Self::Entry(code >> 1) }
    }

    /// An even code 2n is the whole number n, and an odd code 2k + 1 is entry k.
    #[inline]
    pub fn code(self) -> Option<u32> {
        match self {
            Self::Entry(entry) => Some(entry << 1 | 1),
            Self::Number(n) => (f64::from(n as u32) == n && n < 1e9).then(|| 2 * n as u32),
        }
    }

    /// Among floats, an entry is a quiet NaN with its number in the low bits.
    #[inline]
    pub(super) fn boxed(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Entry(entry) => f64::from_bits(0x7ff8 << 48 | u64::from(entry)),
        }
    }
}

const QUIET_NAN: u32 = 0x7fc << 20;
/// The entries that fit in the NaN of an `f32`.
const F32_ENTRIES: u32 = 1 << 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Layout {
    #[default]
    Code8,
    Code16,
    Code32,
    /// Only for numbers that came as `f32`.
    F32,
    F64,
}

/// All the cells move to a wider layout when one does not fit.
#[derive(Clone, Debug, Default)]
pub(crate) struct Packed {
    bytes: Vec<u8>,
    layout: Layout,
}

impl Packed {
    #[inline]
    pub fn cell_bytes(&self) -> usize {
        match self.layout {
            Layout::Code8 => 1,
            Layout::Code16 => 2,
            Layout::Code32 | Layout::F32 => 4,
            Layout::F64 => 8,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() >> self.cell_bytes().trailing_zeros()
    }

    /// Whether it can tell at a glance that no cell is a number.
    pub fn has_only_entries(&self) -> bool {
        self.layout == Layout::Code8 && self.bytes.iter().fold(1, |all, code| all & code) == 1
    }

    /// The cells' bytes, if they are `f32`s. Any entries among them are NaN.
    pub fn as_f32(&self) -> Option<&[[u8; 4]]> {
        (self.layout == Layout::F32).then(|| self.bytes.as_chunks().0)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> RawCell {
        self.get_as(self.layout, row)
    }

    /// Sets each of `out` from its row's cell. A common layout has its own loop, which is faster.
    #[inline(always)]
    pub fn map_into<'o, T: 'o>(
        &self,
        rows: &[u32],
        out: impl Iterator<Item = &'o mut T>,
        of: impl Fn(RawCell) -> T,
    ) {
        let pairs = out.zip(rows.iter().map(|&row| row as usize));
        match self.layout {
            Layout::Code8 => {
                pairs.for_each(|(out, row)| *out = of(self.get_as(Layout::Code8, row)))
            }
            Layout::F32 => pairs.for_each(|(out, row)| *out = of(self.get_as(Layout::F32, row))),
            Layout::F64 => pairs.for_each(|(out, row)| *out = of(self.get_as(Layout::F64, row))),
            _ => pairs.for_each(|(out, row)| *out = of(self.get(row))),
        }
    }

    #[inline(always)]
    fn get_as(&self, layout: Layout, row: usize) -> RawCell {
        let bytes = &self.bytes;
        match layout {
            Layout::Code8 => RawCell::from_code(bytes[row].into()),
            Layout::Code16 => {
                RawCell::from_code(u16::from_ne_bytes(bytes.as_chunks().0[row]).into())
            }
            Layout::Code32 => RawCell::from_code(u32::from_ne_bytes(bytes.as_chunks().0[row])),
            Layout::F32 => match f32::from_ne_bytes(bytes.as_chunks().0[row]) {
                boxed if boxed.is_nan() => RawCell::Entry(boxed.to_bits() % F32_ENTRIES),
                number => RawCell::Number(widen(number) + 0.0),
            },
            Layout::F64 => match f64::from_ne_bytes(bytes.as_chunks().0[row]) {
                boxed if boxed.is_nan() => RawCell::Entry(boxed.to_bits() as u32),
                number => RawCell::Number(number),
            },
        }
    }

    #[inline(always)]
    pub fn push(&mut self, cell: RawCell) {
        match cell.code() {
            _ if self.layout == Layout::F64 => self.bytes.extend(cell.boxed().to_ne_bytes()),
            Some(code) => self.push_code(code),
            None => self.widen_and_push(Layout::F64, cell),
        }
    }

    #[inline(always)]
    pub fn push_code(&mut self, code: u32) {
        let cell = || RawCell::from_code(code);
        match self.layout {
            Layout::Code8 if code < 1 << 8 => self.bytes.push(code as u8),
            Layout::Code16 if code < 1 << 16 => self.bytes.extend((code as u16).to_ne_bytes()),
            Layout::Code32 => self.bytes.extend(code.to_ne_bytes()),
            Layout::F64 => self.bytes.extend(cell().boxed().to_ne_bytes()),
            Layout::F32 if code & 1 == 1 && code >> 1 < F32_ENTRIES => {
                self.bytes.extend((QUIET_NAN | code >> 1).to_ne_bytes());
            }
            Layout::Code8 => self.widen_and_push(Layout::Code16, cell()),
            Layout::Code16 => self.widen_and_push(Layout::Code32, cell()),
            Layout::F32 => self.widen_and_push(Layout::F64, cell()),
        }
    }

    /// Adds finite numbers. Given none, it only prepares an empty column for them.
    #[inline]
    pub fn push_f32(&mut self, numbers: &[f32]) {
        if self.bytes.is_empty() {
            self.layout = Layout::F32;
        }
        match self.layout {
            Layout::F32 => self.bytes.extend_from_slice(bytemuck::cast_slice(numbers)),
            _ => numbers.iter().for_each(|&number| self.push(RawCell::Number(widen(number) + 0.0))),
        }
    }

    #[cold]
    fn widen_and_push(&mut self, layout: Layout, cell: RawCell) {
        let mut wide = Self { bytes: Vec::new(), layout };
        (0..self.len()).map(|row| self.get(row)).chain([cell]).for_each(|cell| wide.push(cell));
        *self = wide;
    }

    /// Adds cells whose entry k is `entries[k]` here.
    pub fn append(&mut self, other: &Self, entries: &[u32]) {
        if self.bytes.is_empty() {
            self.layout = other.layout;
        }
        let is_alike = self.layout == other.layout;
        if is_alike && entries.iter().copied().eq(0..entries.len() as u32) {
            self.bytes.extend(&other.bytes);
        } else if is_alike && self.layout == Layout::Code8 && entries.iter().all(|&e| e < 128) {
            let mut codes: [u8; 256] = std::array::from_fn(|code| code as u8);
            (codes[1..].iter_mut().step_by(2).zip(entries))
                .for_each(|(c, &e)| *c = 2 * e as u8 + 1);
            self.bytes.extend(other.bytes.iter().map(|&code| codes[usize::from(code)]));
        } else {
            (0..other.len()).for_each(|row| match other.get(row) {
                RawCell::Entry(entry) => self.push(RawCell::Entry(entries[entry as usize])),
                _ if other.layout == Layout::F32 => {
                    self.push_f32(&[f32::from_ne_bytes(other.bytes.as_chunks().0[row])]);
                }
                number => self.push(number),
            });
        }
    }
}
