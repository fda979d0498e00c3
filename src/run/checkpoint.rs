//! Saves a long fit from time to time.

use std::time::{Duration, Instant};

use super::Callback;

/// Hands a model to a callback from time to time.
#[derive(Clone, Debug)]
pub(crate) struct Checkpoint<Model> {
    pub every: Duration,
    pub save: Callback<Model>,
}

/// When a [`Checkpoint`] is next due.
pub(crate) struct CheckpointClock<'a, Model> {
    checkpoint: Option<&'a Checkpoint<Model>>,
    last: Instant,
}

impl<'a, Model> CheckpointClock<'a, Model> {
    pub fn new(checkpoint: Option<&'a Checkpoint<Model>>) -> Self {
        Self { checkpoint, last: Instant::now() }
    }

    /// Builds and saves the model if the interval has passed, or if it is `urgent`.
    pub fn offer(&mut self, urgent: bool, model: impl FnOnce() -> Model) {
        if let Some(Checkpoint { every, save }) = self.checkpoint
            && (urgent || self.last.elapsed() >= *every)
        {
            (save.0)(&model());
            self.last = Instant::now();
        }
    }
}
