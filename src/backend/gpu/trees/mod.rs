//! The dispatches that grow and walk trees.

mod columns;
mod lockstep;
mod records;
mod walk;

pub(crate) use self::lockstep::boost;
#[cfg(test)]
pub(crate) use self::lockstep::histograms;
pub(crate) use self::walk::walk;
