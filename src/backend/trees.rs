//! Grows and walks trees on a backend.
