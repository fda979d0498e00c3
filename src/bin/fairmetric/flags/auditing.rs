//! What `audit` and `measure` have in common.

use std::path::{Path, PathBuf};

use clap::Args;
use fairmetric::{Audit, AuditOptions, ErrorKind, Model, OutputFile, Requirement};
use serde::Serialize;

use super::Needs;
use crate::console::{Console, to_json};
use crate::failure::{Failure, Outcome};

#[derive(Args)]
pub struct AuditFlags {
    #[command(flatten)]
    pub options: AuditOptions,
    /// Find the neighbours for consistency under this metric
    #[arg(long, value_name = "MODEL")]
    pub metric: Option<PathBuf>,
    /// Exit with 3, after all output, unless KEY>=V or KEY<=V holds of a --json figure, as in
    /// 'certificate.bound<=0.05' or 'disparate_impact>=0.8'; a null figure misses; repeatable
    #[arg(long, value_name = "LIMIT")]
    require: Vec<Requirement>,
    /// Write a report, as one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

impl AuditFlags {
    /// `inputs` are the other files that are read.
    pub fn check_files<'a>(&'a self, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Outcome {
        let inputs: Vec<&Path> =
            inputs.into_iter().chain(&self.metric).map(PathBuf::as_path).collect();
        super::single_stdin(&inputs)?;
        Ok(self.html.as_ref().map_or(Ok(()), |html| OutputFile::check(html, &inputs))?)
    }

    /// The options, and what they need of the table.
    pub fn options(&self) -> Outcome<(AuditOptions, Needs)> {
        let mut options = self.options.clone();
        let mut needs =
            Needs::default().text(options.sensitive.iter().flat_map(columns_in)).text(&options.id);
        if let Some(path) = &self.metric {
            let metric = Model::load(path)?.into_metric()?;
            needs = needs.with_metric(&metric);
            options = options.metric(metric);
        }
        Ok((options, needs))
    }

    pub fn deliver_audit(&self, audit: Audit, console: &Console) -> Outcome {
        console.announce(&audit.notices);
        self.deliver(&audit, Audit::html, crate::audit_summary::describe, console)
    }

    /// Writes the page and the result, and only then fails on a requirement that is missed.
    pub fn deliver<T: Serialize>(
        &self,
        audit: &T,
        page: impl FnOnce(&T) -> String,
        text: impl FnOnce(&T) -> String,
        console: &Console,
    ) -> Outcome {
        let met = match Requirement::check(&self.require, audit) {
            Err(error) if error.kind() != ErrorKind::Missed => return Err(error.into()),
            met => met,
        };
        let saved = self.html.as_ref().map(|html| OutputFile::save(html, page(audit).as_bytes()));
        let written = saved.transpose().map_err(Failure::from);
        let written = written.and_then(|_| console.result(|| to_json(audit), || text(audit)));
        // A reader that closes the pipe early must not open the gate.
        match written {
            Err(failure) if failure.code != 0 => Err(failure),
            written => met.map_err(Failure::from).and(written),
        }
    }
}

/// The column that a spec such as `zip=0420` may name, whose codes must keep their spelling.
pub fn columns_in(spec: impl AsRef<str>) -> [String; 2] {
    let spec = spec.as_ref();
    [spec.to_owned(), spec.split('=').next().unwrap_or_default().to_owned()]
}
