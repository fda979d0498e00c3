//! The box that an optimiser's variables stay in.

/// Large problems bound only their last few variables, so the free ones before those are not stored.
pub(super) struct Bounds {
    first: usize,
    lower: Vec<f64>,
    upper: Vec<f64>,
}

impl Bounds {
    /// The bounds are those of the last of so many `variables`.
    pub fn new(variables: usize, lower: &[f64], upper: &[f64]) -> Self {
        let is_free =
            |&(&low, &high): &(&f64, &f64)| low == f64::NEG_INFINITY && high == f64::INFINITY;
        let free = lower.iter().zip(upper).take_while(is_free).count();
        let (lower, upper) = (lower[free..].to_vec(), upper[free..].to_vec());
        Self { first: variables - lower.len(), lower, upper }
    }

    /// Clamps the `values` of the variables from `first` on. NaN stays NaN.
    #[inline(always)]
    pub fn clamp(&self, first: usize, values: &mut [f64]) {
        let (free, passed) = (self.first.saturating_sub(first), first.saturating_sub(self.first));
        let bounds = self.lower[passed..].iter().zip(&self.upper[passed..]);
        for (x, (&lower, &upper)) in
            values.get_mut(free..).unwrap_or_default().iter_mut().zip(bounds)
        {
            let raised = if *x < lower { lower } else { *x };
            *x = if raised > upper { upper } else { raised };
        }
    }

    pub fn clamped(&self, variable: usize, x: f64) -> f64 {
        variable.checked_sub(self.first).map_or(x, |at| x.max(self.lower[at]).min(self.upper[at]))
    }

    /// The variables that the gradient presses against a bound, ascending.
    pub fn held(&self, point: &[f64], gradient: &[f64]) -> Vec<usize> {
        let is_held = |&variable: &usize| {
            let (x, g, at) = (point[variable], gradient[variable], variable - self.first);
            (x <= self.lower[at] && g > 0.0) || (x >= self.upper[at] && g < 0.0)
        };
        (self.first..point.len()).filter(is_held).collect()
    }
}
