//! A 32-bit float as the number that a CSV of the same table holds.

/// The biased exponents of floats from about 1e-8 to 1.6e7.
const FIRST: usize = 100;
const LAST: usize = 150;

/// For each of them, the least power of ten that makes the step between floats 1 or more, and half
/// of that scaled step.
const SCALES: [(f64, f64); LAST - FIRST + 1] = {
    let (mut scales, mut scale, mut step) = ([(0.0, 0.0); LAST - FIRST + 1], 1.0, 1.0);
    let mut at = scales.len();
    while at > 0 {
        if step * scale < 1.0 {
            scale *= 10.0;
        }
        (at, step) = (at - 1, step / 2.0);
        scales[at] = (scale, step * scale);
    }
    scales
};

/// The `f64` with the same shortest decimal spelling: 0.1 rather than 0.10000000149.
///
/// Every pass over a column of `f32` calls this for each cell, so it avoids spelling the number.
#[inline(always)]
pub(crate) fn widen(number: f32) -> f64 {
    let (exponent, fraction) = ((number.to_bits() >> 23 & 0xff) as usize, number.to_bits() << 9);
    // Below a power of two the floats lie closer than above it.
    let Some(&(scale, half_step)) =
        SCALES.get(exponent.wrapping_sub(FIRST)).filter(|_| fraction != 0)
    else {
        return by_spelling(number);
    };
    // The scaled step is under 10, so at most one multiple of 10 reads back as this float. That is the
    // shortest spelling, and without one it is the nearest whole number.
    let scaled = f64::from(number) * scale;
    let tens = round(scaled * 0.1) * 10.0;
    std::hint::select_unpredictable((scaled - tens).abs() < half_step, tens, round(scaled)) / scale
}

/// To the nearest whole number, without the call into libm that baseline x86-64 makes.
#[inline(always)]
fn round(number: f64) -> f64 {
    const SHIFT: f64 = (3_u64 << 51) as f64;
    (number + SHIFT) - SHIFT
}

fn by_spelling(number: f32) -> f64 {
    if !number.is_finite() || (number.abs() < 1e7 && number == (number as i32) as f32) {
        return number.into();
    }
    fast_float2::parse(zmij::Buffer::new().format_finite(number)).unwrap_or(number.into())
}

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;

    fn assert_agrees(stride: usize) {
        let differs = |&bits: &u32| {
            let number = f32::from_bits(bits);
            !number.is_nan() && widen(number).to_bits() != by_spelling(number).to_bits()
        };
        assert_eq!((0..u32::MAX).into_par_iter().step_by(stride).find_any(differs), None);
    }

    #[test]
    fn a_float_widens_to_its_shortest_decimal() {
        assert_eq!([0.1, -0.7, 1234.56, 3e-12, 0.5].map(widen), [0.1, -0.7, 1234.56, 3e-12, 0.5]);
        assert_agrees(1021);
    }

    #[test]
    #[ignore = "it takes minutes"]
    fn every_float_does() {
        assert_agrees(1);
    }
}
