//! Results go to standard output; progress, notices and warnings go to standard error.

use std::io::{IsTerminal, Write};

use fairmetric::{Notices, RunOptions};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::Value;

use crate::failure::Outcome;

#[derive(Clone, Copy, Default)]
pub struct Console {
    pub json: bool,
    pub quiet: bool,
}

/// Text from a table must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

pub fn to_json(report: impl Serialize) -> Value {
    serde_json::to_value(report).expect("reports are plain data")
}

/// A fit's report, with the audit of any test rows.
pub fn with_test(report: impl Serialize, test: impl Serialize) -> Value {
    let mut report = to_json(report);
    report["test"] = to_json(test);
    report
}

impl Console {
    pub fn write(&self, bytes: &[u8]) -> Outcome {
        let mut out = std::io::stdout().lock();
        // JSON escapes only some control characters, and a terminal obeys the others too.
        let escape = |character: char| match character {
            '\x7f'..='\u{9f}' => format!("\\u{:04x}", u32::from(character)),
            _ => character.to_string(),
        };
        let escaped = || String::from_iter(String::from_utf8_lossy(bytes).chars().map(escape));
        let escaped = out.is_terminal().then(escaped);
        out.write_all(escaped.as_ref().map_or(bytes, String::as_bytes))?;
        Ok(out.flush()?)
    }

    /// Prints a command's result in the form that was asked for.
    pub fn result(&self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) -> Outcome {
        let output = if self.json { format!("{:#}\n", json()) } else { printable(&text()) };
        self.write(output.as_bytes())
    }

    pub fn say(&self, label: &str, message: &str) {
        // With standard error gone, there is nowhere left to complain.
        let _ = writeln!(std::io::stderr(), "{label}: {}", printable(message));
    }

    /// A summary, where standard output has the rows.
    pub fn aside(&self, text: &str) {
        if !self.quiet {
            let _ = write!(std::io::stderr(), "{}", printable(text));
        }
    }

    pub fn notices(&self, notices: impl IntoIterator<Item = impl AsRef<str>>) {
        if !self.quiet {
            notices.into_iter().for_each(|notice| self.say("notice", notice.as_ref()));
        }
    }

    pub fn warnings(&self, warnings: impl IntoIterator<Item = impl AsRef<str>>) {
        warnings.into_iter().for_each(|warning| self.say("warning", warning.as_ref()));
    }

    pub fn announce(&self, notices: &Notices) {
        self.notices(notices.messages());
        self.warnings(notices.warnings());
    }

    /// Adds a progress bar to `run`. It is drawn only on a terminal.
    pub fn with_progress(&self, run: RunOptions) -> (RunOptions, ProgressBar) {
        const STEPS: u64 = 1000;
        let bar = if self.quiet { ProgressBar::hidden() } else { ProgressBar::new(STEPS) };
        if bar.is_hidden() {
            return (run, bar);
        }
        let style = ProgressStyle::with_template("{bar:32} {percent:>3}%  {elapsed:>3}  {msg}");
        bar.set_style(style.expect("the template is valid"));
        let bar = bar.with_finish(ProgressFinish::AndClear);
        let shown = bar.clone();
        let run = run.on_progress(move |progress| {
            if !progress.objective.is_nan() {
                shown.set_message(format!("objective {:.5}", progress.objective));
            }
            shown.set_position((progress.fraction * STEPS as f64) as u64);
        });
        (run, bar)
    }
}
