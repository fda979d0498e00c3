//! Trees on every backend.
