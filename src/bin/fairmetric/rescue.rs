//! Guards a fit's output: checks the path before the work, and keeps unfinished work beside it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fairmetric::{Model, OutputFile};

use crate::console::Console;
use crate::failure::{Failure, Outcome, bail};

#[derive(Clone)]
pub struct Rescue {
    output: PathBuf,
    /// `None` when the output is a device or a pipe, which has no "beside".
    path: Option<PathBuf>,
    /// Whether the fit resumes from `path`, which it may then advance but never remove.
    resumed: bool,
    written: Arc<AtomicBool>,
}

/// Neither need exist yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    place(a).is_some_and(|a| Some(a) == place(b)) || same_file::is_same_file(a, b).unwrap_or(false)
}

impl Rescue {
    pub fn new(output: &Path, inputs: &[&Path], init: Option<&Path>) -> Outcome<Self> {
        if output == Path::new("-") {
            bail!(usage, "a model needs a file: give -o a path");
        }
        OutputFile::check(output, &[inputs, init.as_slice()].concat())?;
        let mut rescue =
            Self { output: output.to_owned(), path: None, resumed: false, written: Arc::default() };
        rescue.path = rescue.beside("interrupted.json", inputs)?;
        rescue.resumed =
            rescue.path.as_deref().zip(init).is_some_and(|(path, init)| is_same_file(path, init));
        Ok(rescue)
    }

    /// `NAME.suffix` for the output `NAME.json`.
    pub fn beside(&self, suffix: &str, inputs: &[&Path]) -> Outcome<Option<PathBuf>> {
        if self.output.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(None);
        }
        let is_json =
            self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let mut path = if is_json { self.output.with_extension("") } else { self.output.clone() };
        path.as_mut_os_string().push(format!(".{suffix}"));
        OutputFile::check(&path, inputs)?;
        Ok(Some(path))
    }

    /// Saves a model that is not the final output. A failure here must not end the fit.
    pub fn keep(&self, model: impl Into<Model>) {
        match self.path.as_ref().map(|path| model.into().save(path)) {
            Some(Ok(())) => self.written.store(true, Ordering::SeqCst),
            Some(Err(error)) => Console::default().warnings([error.to_string()]),
            None => {}
        }
    }

    /// Adds to a failure where the kept model is, if there is one.
    pub fn explain(&self, failure: impl Into<Failure>) -> Failure {
        let Some(path) = self.kept().map(Path::display) else { return failure.into() };
        let advice = format!("To go on, repeat the command with --init {path}");
        failure.into().and(format_args!("The model as it stands is in {path}. {advice}"))
    }

    fn kept(&self) -> Option<&Path> {
        self.path.as_deref().filter(|_| self.written.load(Ordering::SeqCst))
    }

    /// Writes the output, and removes this run's checkpoint.
    pub fn finish(&self, model: impl Into<Model>) -> Outcome {
        model.into().save(&self.output).map_err(|error| self.explain(error))?;
        if let Some(path) = self.kept().filter(|_| !self.resumed) {
            // A checkpoint that stays behind does no harm.
            let _ = std::fs::remove_file(path);
        }
        Ok(())
    }
}
