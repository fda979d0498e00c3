//! The dispatches that grow and walk trees.

mod columns;
mod lockstep;
mod records;
mod walk;

#[cfg(test)]
pub(crate) use self::lockstep::histograms;
pub(crate) use self::lockstep::{boost, has_room};
pub(crate) use self::walk::walk;
