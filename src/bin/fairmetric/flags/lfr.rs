//! The files that `fit lfr` and `tune` read and write.

use std::path::{Path, PathBuf};

use fairmetric::{Audit, AuditOptions, LfrFit, LfrParams, Model, OutputFile, StopReason, Table};

use super::{FitFlags, Fitting, Needs, ReadingFlags, TripletFlags};
use crate::console::Console;
use crate::failure::{Outcome, bail};
use crate::rescue::is_same_file;

#[derive(clap::Args)]
#[command(next_help_heading = None)]
pub struct LfrFlags {
    /// The table: delimited text (gzipped or not), Parquet or .npy, or a folder or quoted pattern of such
    /// parts; `-` is standard input
    data: PathBuf,
    /// Report figures on this table too
    #[arg(long, value_name = "FILE", conflicts_with = "holdout")]
    test: Option<PathBuf>,
    /// Write a report on the model, as one self-contained page. It is of the --holdout or --test rows,
    /// and without those has no certificate
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Judgements of which rows are alike, which shape the weighted model's feature weights. With --id
    /// they hold its values, rather than row numbers
    #[arg(long, value_name = "FILE", help_heading = "Triplet files")]
    triplets: Option<PathBuf>,
    /// Fit in this metric's space, with fixed alphas
    #[arg(long, value_name = "MODEL", help_heading = "Model")]
    metric: Option<PathBuf>,
    #[command(flatten)]
    pub fit: FitFlags,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    triplet_file: TripletFlags,
}

/// A fit of a fair representation that is ready to run, but for its tables.
pub struct LfrJob<'a> {
    flags: &'a LfrFlags,
    pub params: LfrParams,
    pub fitting: Fitting<'a>,
    needs: Needs,
}

pub struct Tables {
    pub training: Table,
    pub test: Option<Table>,
}

impl LfrFlags {
    /// The files that are read, apart from `--init`.
    pub fn inputs(&self) -> Vec<&Path> {
        let optional = [&self.test, &self.triplets, &self.metric].into_iter().flatten();
        std::iter::once(&self.data).chain(optional).map(PathBuf::as_path).collect()
    }

    /// The last lines of a summary.
    pub fn saved(&self) -> String {
        let report = self.html.as_ref().map(|html| format!("Saved {}\n", html.display()));
        self.fit.saved() + &report.unwrap_or_default()
    }

    /// Adds to the params the models and triplets that these flags name.
    pub fn job<'a>(&'a self, mut params: LfrParams, console: &'a Console) -> Outcome<LfrJob<'a>> {
        self.triplet_file.check_used(self.triplets.is_some())?;
        if let Some(html) = &self.html {
            OutputFile::check(
                html,
                &[self.inputs().as_slice(), self.fit.init.as_deref().as_slice()].concat(),
            )?;
            if is_same_file(html, &self.fit.output) {
                bail!(usage, "--html and -o name the same file");
            }
        }
        let fitting = self.fit.start(&self.inputs(), &mut params.run, console)?;
        params = params.checkpoint(self.fit.checkpoint_every, fitting.keeper());
        // Groups and labels may be codes, whose spelling matters.
        let roles =
            params.sensitive.iter().chain(&params.target).flat_map(|spec| spec.split('=').next());
        let mut needs =
            Needs::of(&params.encoding).text(&params.id).text(roles).numbers(&params.score);
        if let Some(path) = &self.metric {
            let metric = Model::load(path)?.into_metric()?;
            needs = needs.with_metric(&metric);
            params = params.metric(metric);
        }
        if let Some(path) = &self.fit.init {
            let init = Model::load(path)?.into_lfr()?;
            needs = needs.with_lfr(&init);
            params = params.init(init);
        }
        if let Some(path) = &self.triplets {
            let how = self.triplet_file.with(&params.id, &None);
            params = params.triplets(how.read(path, &self.reading, true)?);
        }
        Ok(LfrJob { flags: self, params, fitting, needs })
    }
}

impl LfrJob<'_> {
    pub fn read_tables(&self) -> Outcome<Tables> {
        let read = |path: &PathBuf| self.flags.reading.table(path, &self.needs);
        let training = read(&self.flags.data)?;
        Ok(Tables { training, test: self.flags.test.as_ref().map(read).transpose()? })
    }

    /// Audits the test rows, if there are any, and saves the model: as the output if all went
    /// well, and otherwise beside it. Then writes any report.
    pub fn conclude(&self, fit: &LfrFit, tables: &Tables) -> Outcome<Option<Audit>> {
        let (Fitting { rescue, console, .. }, Tables { training, test }) = (&self.fitting, tables);
        if fit.stop_reason == StopReason::Interrupted {
            rescue.keep(fit.model.clone());
            return Ok(None);
        }
        let (html, seed) = (self.flags.html.as_ref(), self.params.run.seed);
        let options = AuditOptions::new().seed(seed).confidence(fit.params.level());
        let options = options.probes(console.json || html.is_some());
        let audit = match test {
            Some(test) => Some(options.audit_beside(fit, training, test)),
            None => self.params.holdout.map(|_| options.audit_holdout(fit, training)),
        };
        let audit = audit.transpose().map_err(|error| {
            rescue.keep(fit.model.clone());
            rescue.explain(error)
        })?;
        rescue.finish(fit.model.clone())?;
        if let Some(audit) = &audit {
            let about_test = |messages: Vec<String>, known: Vec<String>| {
                let is_new = move |message: &String| test.is_some() || !known.contains(message);
                messages.into_iter().filter(is_new).map(|message| format!("test rows: {message}"))
            };
            console.notices(about_test(audit.notices.messages(), fit.notices.messages()));
            console.warnings(about_test(audit.notices.warnings(), fit.notices.warnings()));
        }
        if let Some(html) = html {
            let page = match &audit {
                Some(audit) => audit.html(),
                None => {
                    console.warnings([
                        "the report is of the training rows, so it has no certificate; \
                        --holdout 0.3 keeps some rows for it",
                    ]);
                    options.audit_test(&fit.model, training)?.html()
                }
            };
            OutputFile::save(html, page.as_bytes())?;
        }
        Ok(audit)
    }
}
