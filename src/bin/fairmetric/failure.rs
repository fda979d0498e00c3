//! Why a command did not finish, and the exit code that says so.

use fairmetric::ErrorKind;

pub type Outcome<T = ()> = Result<T, Failure>;

/// Returns a [`Failure`] of some kind. Its message is these format strings, one after another.
macro_rules! bail {
    ($kind:ident, $($text:literal)+) => {
        return Err($crate::failure::Failure::$kind([$(format!($text)),+].concat()))
    };
}
pub(crate) use bail;

#[derive(Debug)]
pub struct Failure {
    pub code: u8,
    pub label: &'static str,
    pub message: String,
}

impl Failure {
    pub fn failed(message: impl Into<String>) -> Self {
        Self { code: 1, label: "error", message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self { code: 2, ..Self::failed(message) }
    }

    pub fn target_missed(message: impl Into<String>) -> Self {
        Self { code: 3, ..Self::failed(message) }
    }

    /// Whoever reads our output has all they wanted.
    pub fn closed_pipe() -> Self {
        Self { code: 0, ..Self::failed("") }
    }

    pub fn and(mut self, more: impl std::fmt::Display) -> Self {
        self.message = format!("{}\n{more}", self.message);
        self
    }
}

impl From<fairmetric::Error> for Failure {
    fn from(error: fairmetric::Error) -> Self {
        match error.kind() {
            ErrorKind::Io(std::io::ErrorKind::BrokenPipe) => Self::closed_pipe(),
            ErrorKind::Usage => Self::usage(error.to_string()),
            ErrorKind::Missed => Self::target_missed(error.to_string()),
            _ => Self::failed(error.to_string()),
        }
    }
}

/// The program itself only writes to standard output.
impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe => Self::closed_pipe(),
            _ => Self::failed(format!("cannot write to standard output: {error}")),
        }
    }
}
