//! Grows and walks trees on all cores.
