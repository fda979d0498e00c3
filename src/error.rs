//! The crate's one error type.

use std::fmt;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is out of range, or two settings contradict each other.
    Usage,
    /// A table or a triplet file cannot be used as it stands.
    Data,
    /// The job is larger than one of the stated limits.
    Limit,
    /// A model file is damaged, or comes from a newer version.
    ModelFile,
    /// There is no GPU, or it failed.
    Device,
    /// The stop flag was set before there was a model to return.
    Interrupted,
    /// The operating system refused a read or a write.
    Io(std::io::ErrorKind),
}

/// An error whose message names the cause and, where there is one, the option that mends it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn data(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn limit(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    pub(crate) fn model_file(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::ModelFile, message)
    }

    pub(crate) fn device(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Device, message)
    }

    /// `action` completes "cannot …", as in "read data.csv".
    pub(crate) fn io(action: impl fmt::Display, cause: &std::io::Error) -> Self {
        Self::new(ErrorKind::Io(cause.kind()), format!("cannot {action}: {cause}"))
    }

    /// Puts the place of the error, such as a file's name, before its message.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }
}
