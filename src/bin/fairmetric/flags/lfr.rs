//! What `fit lfr` and `tune` have in common.

use std::path::{Path, PathBuf};

use clap::Args;
use fairmetric::{
    Alphas, Audit, AuditOptions, Distance, Fairness, LfrFit, LfrParams, LossScale, Mode, Model,
    StopReason, Table,
};
use indicatif::ProgressBar;

use super::{EncodingFlags, Needs, ReadingFlags, RunFlags, TripletFlags, given, single_stdin};
use crate::console::Console;
use crate::failure::Outcome;
use crate::rescue::Rescue;
use crate::signals::Signals;

pub const WEIGHTED: &str = "The weighted model (any of these selects it)";

#[derive(Args)]
#[command(next_help_heading = None)]
#[command(mut_arg("id", |flag| flag.help(ID).help_heading(None)))]
pub struct LfrFlags {
    /// The table: delimited text (gzipped or not), Parquet or .npy, or a folder or quoted pattern of such
    /// parts; `-` is standard input
    data: PathBuf,
    /// Where to write the model
    #[arg(short, long, value_name = "MODEL")]
    pub output: PathBuf,
    /// The groups: a column (sex), one value against the rest (race=Black) or a threshold
    /// ('age>25'); given twice, the groups are crossed
    #[arg(long, value_name = "SPEC", required = true)]
    sensitive: Vec<String>,
    /// The column to predict, or a rule for the positive rows ('grade>=10')
    #[arg(long, value_name = "SPEC")]
    target: Option<String>,
    /// The target's positive label [default: 1, true or yes, else the later of two]
    #[arg(long, value_name = "VALUE", requires = "target", allow_hyphen_values = true)]
    positive: Option<String>,
    /// Keep every label of the target as a class of its own
    #[arg(long, requires = "target")]
    multiclass: bool,
    /// The column that says how many rows each row stands for; 0 leaves a row out
    #[arg(long, value_name = "COL")]
    weight: Option<String>,
    /// Among whom the groups must be treated alike [default: parity]
    #[arg(long, value_name = "CRITERION")]
    fairness: Option<Fairness>,
    /// The score from which a decision is positive; the model keeps it [default: 0.5]
    #[arg(long, value_name = "T")]
    threshold: Option<f64>,
    /// Set the threshold so that this share of the rows gets the positive label, or the nearest that the
    /// scores allow
    #[arg(long, value_name = "R", conflicts_with = "threshold")]
    positive_rate: Option<f64>,
    /// Let the model read the sensitive column, which some laws forbid
    #[arg(long)]
    use_group: bool,
    /// Report figures on this table too
    #[arg(long, value_name = "FILE", conflicts_with = "holdout")]
    test: Option<PathBuf>,
    /// Keep this share of the rows out of the fit, and report figures on them
    #[arg(long, value_name = "FRACTION")]
    holdout: Option<f64>,
    /// What the weighted model is trained to release [default: soft]
    #[arg(long, help_heading = WEIGHTED)]
    mode: Option<Mode>,
    /// The distance from a row to a prototype [default: squared]
    #[arg(long, help_heading = WEIGHTED)]
    distance: Option<Distance>,
    /// The feature weights inside the distance [default: shared]
    #[arg(long, help_heading = WEIGHTED)]
    alphas: Option<Alphas>,
    /// Whether the losses are normalised [default: mean]
    #[arg(long, value_name = "SCALE", help_heading = WEIGHTED)]
    loss_scale: Option<LossScale>,
    /// Fit from this many starting points and keep the lowest objective [default: 1]
    #[arg(long, value_name = "N", help_heading = WEIGHTED)]
    restarts: Option<usize>,
    /// Judgements of which rows are alike, to shape the feature weights
    #[arg(long, value_name = "FILE", help_heading = WEIGHTED)]
    triplets: Option<PathBuf>,
    /// Fit in this metric's space, with fixed alphas
    #[arg(long, value_name = "MODEL", help_heading = "Model")]
    metric: Option<PathBuf>,
    #[command(flatten)]
    encoding: EncodingFlags,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    triplet_file: TripletFlags,
}

const ID: &str = "A column that names the people, so that each counts once and is held out whole; \
    any --triplets then hold its values, rather than row numbers";

/// A fit that is ready to run, but for its tables.
pub struct LfrJob<'a> {
    flags: &'a LfrFlags,
    pub params: LfrParams,
    pub rescue: Rescue,
    pub signals: Signals,
    pub bar: ProgressBar,
    needs: Needs,
}

impl LfrFlags {
    /// The files that are read, apart from `--init`.
    pub fn inputs(&self) -> Vec<&Path> {
        let optional = [&self.test, &self.triplets, &self.metric].into_iter().flatten();
        std::iter::once(&self.data).chain(optional).map(PathBuf::as_path).collect()
    }

    pub fn init(&self) -> Option<&Path> {
        self.run.init.as_deref()
    }

    pub fn job(&self, bins: Option<usize>, console: &Console) -> Outcome<LfrJob<'_>> {
        single_stdin(&self.inputs())?;
        self.triplet_file.without_id().check_used(self.triplets.is_some())?;
        let rescue = Rescue::new(&self.output, &self.inputs(), self.init())?;
        let signals = Signals::default();
        let (run, bar) = console.with_progress(self.run.options(&signals));
        let keeper = rescue.clone();
        let mut params = (self.sensitive.iter().fold(LfrParams::new(), LfrParams::sensitive))
            .encoding(self.encoding.encoding(bins))
            .run(run)
            .checkpoint(self.run.checkpoint_every, move |model| keeper.keep(model.clone()));
        params = given(params, self.target.clone(), LfrParams::target);
        params = given(params, self.positive.clone(), LfrParams::positive);
        params = given(params, self.multiclass.then_some(true), LfrParams::multiclass);
        params = given(params, self.weight.clone(), LfrParams::weight);
        params = given(params, self.triplet_file.id.clone(), LfrParams::id);
        params = given(params, self.fairness, LfrParams::fairness);
        params = given(params, self.threshold, LfrParams::threshold);
        params = given(params, self.positive_rate, LfrParams::positive_rate);
        params = given(params, self.use_group.then_some(true), LfrParams::use_group);
        params = given(params, self.holdout, LfrParams::holdout);
        params = given(params, self.mode, LfrParams::mode);
        params = given(params, self.distance, LfrParams::distance);
        params = given(params, self.alphas, LfrParams::alphas);
        params = given(params, self.loss_scale, LfrParams::loss_scale);
        params = given(params, self.restarts, LfrParams::restarts);
        // Groups and labels may be codes, whose spelling matters.
        let roles =
            self.sensitive.iter().chain(&self.target).flat_map(|spec| spec.split('=').next());
        let mut needs = self.encoding.needs().text(&self.triplet_file.id).text(roles);
        if let Some(path) = &self.metric {
            let metric = Model::load(path)?.into_metric()?;
            needs = needs.with_metric(&metric);
            params = params.metric(metric);
        }
        if let Some(path) = self.init() {
            let init = Model::load(path)?.into_lfr()?;
            needs = needs.with_lfr(&init);
            params = params.init(init);
        }
        if let Some(path) = &self.triplets {
            params = params.triplets(self.triplet_file.read(path, &self.reading, true)?);
        }
        Ok(LfrJob { flags: self, params, rescue, signals, bar, needs })
    }
}

impl LfrJob<'_> {
    /// Reads the training table and any test table, for these params. From here on, a signal saves the model.
    pub fn read_tables(&self, params: &LfrParams) -> Outcome<(Table, Option<Table>)> {
        let read = |path: &PathBuf| self.flags.reading.table(path, &self.needs);
        let tables = (read(&self.flags.data)?, self.flags.test.as_ref().map(read).transpose()?);
        if let (table, Some(test)) = &tables {
            params.check_test_table(table, test)?;
        }
        self.signals.listen()?;
        Ok(tables)
    }

    pub fn audit_options(&self) -> AuditOptions {
        AuditOptions::new().seed(self.flags.run.seed)
    }

    /// Audits the test rows, if there are any, and saves the model: as the output if all went
    /// well, and otherwise beside it.
    pub fn conclude(
        &self,
        fit: &LfrFit,
        (table, test): &(Table, Option<Table>),
        probes: bool,
        console: &Console,
    ) -> Outcome<Option<Audit>> {
        if fit.stop_reason == StopReason::Interrupted {
            self.rescue.keep(fit.model.clone());
            return Ok(None);
        }
        let options = self.audit_options().probes(probes).confidence(fit.params.level());
        let audit = match test {
            Some(test) => Some(options.audit_beside(fit, table, test)),
            None => self.flags.holdout.map(|_| options.audit_holdout(fit, table)),
        };
        let audit = audit.transpose().map_err(|error| {
            self.rescue.keep(fit.model.clone());
            self.rescue.explain(error)
        })?;
        self.rescue.finish(fit.model.clone())?;
        if let Some(audit) = &audit {
            let about_test = |messages: &[String], known: &[String]| -> Vec<String> {
                let new =
                    messages.iter().filter(|message| test.is_some() || !known.contains(message));
                new.map(|message| format!("test rows: {message}")).collect()
            };
            console.notices(about_test(&audit.notices.messages(), &fit.notices.messages()));
            console.warnings(about_test(&audit.notices.warnings(), &fit.notices.warnings()));
        }
        Ok(audit)
    }
}
