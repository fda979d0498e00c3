//! Grows and walks trees by their definitions.
