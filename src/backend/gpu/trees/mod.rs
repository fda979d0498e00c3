//! The dispatches that grow and walk trees.
