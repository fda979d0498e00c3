//! Where each constant and each sum of one model sits. The CPU and GPU kernels both go by this.

use crate::backend::tiles::Inputs;
use crate::problem::lfr::{Packing, RowPass};

/// In floats. Every offset and stride is a multiple of 4.
///
/// The reconstruction's slope by the memberships is 2(VVᵀM − Vx). The kernels form its first part as
/// *mixing* · *mixed*. With few prototypes these are 2VVᵀ and M. With more prototypes than features
/// they are 2V and x̂ = VᵀM, so that the cost stays linear in K.
///
/// Kernels that rebuild may *sum residuals*: they sum (x̂ − x)·M in place of x̂·M, and so need no
/// Σ input·M. The first place of the bias's row then holds Σ ‖x̂ − x‖².
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Offsets {
    pub prototypes: usize,
    /// K rounded up to 4 or 8. A table row holds this many logits, then this many terms of −2Vx; a row
    /// of moments holds Σ input·M, then Σ input·slope.
    pub half: usize,
    /// `2 * half`.
    pub stride: usize,
    /// One per set of alphas.
    pub tables: usize,
    /// A row per input, then one value per dense feature: its alpha among the constants, and
    /// Σ x²·(sum of slopes) among the moments.
    pub table_len: usize,
    /// Where those per-feature values start within a table.
    pub per_feature: usize,
    /// Whether *mixed* is x̂.
    pub rebuilds: bool,
    /// The length of *mixed*: K, or the number of features.
    pub mixed: usize,
    /// Constants: *mixing*, transposed. It has `mixed` rows of `half`, and zeros up to a multiple of 4.
    pub mixing: usize,
    /// Constants: V if it `rebuilds`, in `half` rows of `mixed` rounded up to 4.
    pub rebuilding: usize,
    /// Constants: [`Self::stratum_len`] for each stratum.
    pub strata: usize,
    /// A stratum's constants: `half` *outcomes*, which are the prototypes' probabilities of its
    /// class; `half` gradients by its memberships; and its [`Scalars`].
    pub stratum_len: usize,
    pub constants_len: usize,
    /// Moments: after the table come Σ (gradient by the score)·M and then Σ *mixed*·M, in rows
    /// this far apart. Of MᵀM, only the upper triangle is summed.
    pub product_stride: usize,
}

impl Offsets {
    pub fn new(inputs: &Inputs, packing: Packing, strata: usize) -> Self {
        Self::laid_out(inputs, packing, strata, packing.prototypes > packing.features, 8)
    }

    /// For kernels that sum residuals when they rebuild. That takes three products of K × features, in
    /// place of two of K × dense features and 1.6 of K × K.
    pub fn summing_residuals(inputs: &Inputs, packing: Packing, strata: usize) -> Self {
        let rebuilds = 15 * packing.features < 10 * inputs.dense + 8 * packing.prototypes;
        // Long rows start on cache lines, so that no vector of 16 lanes straddles two.
        let line = if packing.prototypes > 24 { 16 } else { 8 };
        Self::laid_out(inputs, packing, strata, rebuilds, line)
    }

    /// The rows of tables and of moments start on multiples of `line`.
    fn laid_out(
        inputs: &Inputs,
        packing: Packing,
        strata: usize,
        rebuilds: bool,
        line: usize,
    ) -> Self {
        let half = packing.prototypes.next_multiple_of(line / 2);
        let stride = 2 * half;
        let tables = packing.alpha_rows.max(1);
        let per_feature = inputs.len() * stride;
        let table_len = per_feature + inputs.dense.next_multiple_of(line);
        let mixed = if rebuilds { packing.features } else { packing.prototypes };
        let (mixing, mixing_len) = (tables * table_len, mixed.next_multiple_of(4) * half);
        let rebuilding = mixing + mixing_len;
        let first_stratum = rebuilding + if rebuilds { mixing_len } else { 0 };
        let stratum_len = stride + size_of::<Scalars>() / 4;
        Self {
            prototypes: packing.prototypes,
            half,
            stride,
            tables,
            table_len,
            per_feature,
            rebuilds,
            mixed,
            mixing,
            rebuilding,
            strata: first_stratum,
            stratum_len,
            constants_len: first_stratum + strata * stratum_len,
            product_stride: half.next_multiple_of(line),
        }
    }

    /// The nearest place in a table's row, up to this one, where a vector can start.
    pub fn aligned(&self, place: usize) -> usize {
        if self.stride.is_multiple_of(16) { place / 16 * 16 } else { place / 8 * 8 }
    }

    /// The set of alphas, and so the table, that a group uses.
    pub fn set(&self, group: usize) -> usize {
        if self.tables > 1 { group } else { 0 }
    }

    /// The sums that one span of rows gives. Backward these are moments, which add up by set of
    /// alphas. Otherwise they are `half` memberships, the decision and the loss, by stratum.
    pub fn sums_len(&self, pass: RowPass) -> usize {
        match pass {
            RowPass::Backward => self.table_len + (1 + self.mixed) * self.product_stride,
            RowPass::Forward | RowPass::Count => self.half + 4,
        }
    }
}

/// The last of a stratum's constants. The shaders read them as two quads.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub(crate) struct Scalars {
    /// The slope of a row's outcome by its score p: 1 in the positive class and −1 in the other.
    pub sign: f32,
    /// The outcome at which p is the threshold.
    pub level: f32,
    pub padding: [f32; 3],
    /// The gradients by the decision, the loss and the reconstruction.
    pub by_decision: f32,
    pub by_loss: f32,
    pub by_reconstruction: f32,
}
