//! The arithmetic of growing, which every backend must follow to the bit.
//!
//! A GPU rounds `exp` and division as it likes, and may fuse a product with a sum. So the loss comes
//! from a table, whose entries have 11 bits and the weights 13, and their products are exact.

use std::sync::LazyLock;

/// The table has so many entries to a unit of log-odds, about 0.
pub(crate) const TABLE_STEPS: f32 = 128.0;
pub(crate) const TABLE_LEN: usize = 8192;
/// No leaf moves the log-odds further, so one tree raises no row's slope more than 3.6 times.
pub(crate) const LARGEST_VALUE: f32 = 1.25;
/// The least and the most of [`Scale`]'s power.
pub(crate) const POWERS: (i32, i32) = (-64, 24);
/// A row's dither is its number times the first of these, plus the tree's number times the second.
pub(crate) const DITHER_STEPS: [u32; 2] = [0x9e37_79b9, 0x6a09_e667];
/// The heaviest weight, and the inverse of the lightest.
pub(crate) const HEAVIEST: f32 = (1_u64 << 60) as f32;

/// The cross-entropy at each log-odds against the label.
pub(crate) struct LossTable {
    /// The size of its slope in the high half and its curvature in the low, each as [`unpack`] reads it.
    pub derivatives: [u32; TABLE_LEN],
    pub losses: [f32; TABLE_LEN],
}

pub(crate) static LOSS_TABLE: LazyLock<LossTable> = LazyLock::new(|| {
    let against = |entry: usize| (entry as f64 - (TABLE_LEN / 2) as f64) / f64::from(TABLE_STEPS);
    let pack = |x: f64| ((x as f32).to_bits() + (1 << 12) - PACKED_ZERO) >> 13;
    let derivatives = std::array::from_fn(|entry| {
        let odds = against(entry).exp();
        pack(odds / (1.0 + odds)) << 16 | pack(odds / (1.0 + odds).powi(2))
    });
    LossTable { derivatives, losses: std::array::from_fn(|at| against(at).exp().ln_1p() as f32) }
});

/// The bits of 2⁻⁶³, the least number that half an entry can hold.
pub(crate) const PACKED_ZERO: u32 = 64 << 23;

fn unpack(half: u32) -> f32 {
    f32::from_bits((half << 13) + PACKED_ZERO)
}

/// What a row is to one forest: its weight to 13 bits, negative for a yes. The lowest bit marks a row
/// that is only checked. A row of all zeros takes no part.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
pub(crate) struct SignedWeight(u32);

impl SignedWeight {
    pub fn new(weight: f32, label: bool, is_checked: bool) -> Self {
        let rounded = (weight.clamp(1.0 / HEAVIEST, HEAVIEST).to_bits() + (1 << 10)) >> 11 << 11;
        Self(u32::from(label) << 31 | rounded | u32::from(is_checked))
    }

    pub fn label(self) -> bool {
        self.0 >> 31 == 1
    }

    pub fn weight(self) -> f32 {
        f32::from_bits(self.0 & 0x7fff_fffe)
    }

    pub fn is_checked(self) -> bool {
        self.0 & 1 == 1
    }

    pub fn is_trained(self) -> bool {
        self.0 != 0 && !self.is_checked()
    }

    #[inline]
    fn entry(self, margin: f32) -> usize {
        let against = f32::from_bits(margin.to_bits() ^ (self.0 & 1 << 31));
        let place = against * TABLE_STEPS + ((TABLE_LEN / 2) as f32 + 0.5);
        (place as u32 as usize).min(TABLE_LEN - 1)
    }

    /// The size of its loss's slope, and the curvature.
    #[inline]
    pub fn derivatives(self, margin: f32, table: &LossTable) -> [f32; 2] {
        let entry = table.derivatives[self.entry(margin)];
        [entry >> 16, entry & 0xffff].map(|half| self.weight() * unpack(half))
    }

    #[inline]
    pub fn loss(self, margin: f32, table: &LossTable) -> f32 {
        self.weight() * table.losses[self.entry(margin)]
    }
}

/// A loss in whole units, of which a power of 2 make 1.
#[inline]
pub(crate) fn whole_loss(loss: f32, units: f32) -> u64 {
    u64::from((loss * units).min((1 << 30) as f32) as u32)
}

/// The loss's slope and curvature in whole units, summed over some rows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
pub(crate) struct GradientSums {
    pub slope: i32,
    pub curvature: i32,
}

impl std::ops::Add for GradientSums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { slope: self.slope + other.slope, curvature: self.curvature + other.curvature }
    }
}

impl std::ops::Sub for GradientSums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { slope: self.slope - other.slope, curvature: self.curvature - other.curvature }
    }
}

/// The units of one tree's gradients: 2 to this power make 1.
///
/// It follows the sum of the slopes' sizes, and not the weights. So every sum fits 32 bits, and a class
/// has about half of the units however rare or light it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scale(pub i32);

impl Scale {
    /// For slopes whose sizes add up to this.
    pub fn of(size: f64) -> Self {
        Self((28.0 - size.log2().floor()).clamp(POWERS.0.into(), POWERS.1.into()) as i32)
    }

    /// For the next tree, if the sizes of so many rows' slopes came to `size` units in this one. Each
    /// may have lost a unit. They are brought below 2²⁹, from where one tree cannot take them to 2³¹.
    pub fn next(self, size: u32, rows: u32) -> Self {
        Self((self.0 + (size + rows).leading_zeros() as i32 - 3).clamp(POWERS.0, POWERS.1))
    }

    pub fn units(self) -> f32 {
        f32::from_bits(((127 + self.0) as u32) << 23)
    }

    /// The least curvature on each side of a split, and the least gain, which is a χ² with one degree
    /// of freedom. It is 1, where a row has at most ¼, unless rounding alone could reach that.
    #[inline(always)]
    pub fn least(self) -> i32 {
        1 << self.0.max(4)
    }

    /// The curvature with the ridge on a leaf's value.
    #[inline(always)]
    fn ridged(self, sums: GradientSums) -> f32 {
        (sums.curvature as u32 + 2 * self.least() as u32) as f32
    }

    /// Twice what a Newton step on these rows would take off the loss.
    #[inline(always)]
    pub fn merit(self, sums: GradientSums) -> f32 {
        sums.slope as f32 * sums.slope as f32 / self.ridged(sums)
    }

    /// That step, times a rate.
    pub fn value(self, sums: GradientSums, rate: f32) -> f32 {
        (-sums.slope as f32 / self.ridged(sums) * rate).clamp(-LARGEST_VALUE, LARGEST_VALUE)
    }
}
