//! `fairmetric tune`

use clap::{ArgMatches, Command, FromArgMatches};
use fairmetric::{
    Candidate, DEFAULT_GAP, LfrParams, LfrSettings, Mode, Selection, Term, TuneParams, Tuned,
};

use crate::console::{Console, with_test};
use crate::failure::{Failure, Outcome, bail};
use crate::flags::LfrFlags;
use crate::summary::{self, figure};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, after_help = DEFAULT_GRID)]
#[command(mut_arg("target", |flag| flag.required(true).help(TARGET)))]
#[command(mut_arg("guide", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    search: TuneParams,
    #[command(flatten)]
    base: Base,
    #[command(flatten)]
    files: LfrFlags,
}

/// The flags of `fit lfr`, but for those that the search has taken for its lists and limits.
struct Base(LfrParams);

impl clap::Args for Base {
    fn augment_args(command: Command) -> Command {
        let is_free =
            |flag: &&clap::Arg| command.get_arguments().all(|own| own.get_id() != flag.get_id());
        let all = LfrParams::augment_args(Command::new("fit"));
        let free: Vec<_> = all.get_arguments().filter(is_free).cloned().collect();
        command.next_help_heading(None).args(free)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Base {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        // The search has removed its own values, so these are left at their defaults.
        let mut params = LfrParams::default();
        params.update_from_arg_matches(matches).map(|()| Self(params))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

const TARGET: &str = "The column to predict, or a rule for the positive rows (`grade>=10`)";
const DEFAULT_GRID: &str = "By default this traces the guided code's frontier from one guide. A list of \
    weights, --bins, --validation or another flag of the weighted model searches a grid of those models. \
    Unless parity or decision weights are listed, that grid climbs a ladder of both from 0, with and \
    without 16 bins. Otherwise it is exactly the product of the lists, and all else takes the defaults \
    of `fit lfr --mode soft`.";

pub fn run(args: &Args, console: &Console) -> Outcome {
    let has_limits = args.search.max_gap.or(args.search.min_ratio).is_some();
    if let Some(rule) = args.search.select.filter(|&rule| has_limits && rule != Selection::Auc) {
        bail!(usage, "--select {rule} cannot be used with --max-gap or --min-ratio");
    }
    let job = args.files.job(args.base.0.clone(), console)?;
    let mut inputs = args.files.inputs();
    inputs.extend(args.files.fit.init.as_deref());
    let progress_file = job.fitting.rescue.beside("tune-progress.json", &inputs)?;
    let search = args.search.clone().around(job.params.clone());
    let config = progress_file.iter().fold(search, TuneParams::progress_file).resolve()?;

    let tables = job.read_tables()?;
    let tuned = job.fitting.run(|| config.fit(&tables.training, tables.test.as_ref()))?;
    console.announce(&tuned.notices);
    if let count @ 1.. = tuned.resumed {
        console.notices([format!("{count} candidates were taken from an earlier, unfinished run")]);
    }
    let test = tuned.fit.as_ref().map_or(Ok(None), |fit| job.conclude(fit, &tables))?;
    let finished = tuned.fit.as_ref().filter(|_| !tuned.interrupted);
    if let Some(path) = progress_file.filter(|_| !tuned.interrupted) {
        // If it stays behind, it only spares the same search some work.
        let _ = std::fs::remove_file(path);
    }

    let refit = |fit| format!("\n{}{}", summary::lfr_fit(fit, test.as_ref()), args.files.saved());
    let text = || frontier(&tuned) + &finished.map(refit).unwrap_or_default();
    let printed = console.result(|| with_test(&tuned, &test), text);
    if tuned.interrupted {
        let (done, planned) = (tuned.candidates.len(), config.candidates.len());
        return Err(job.fitting.signals.failure(format!(
            "{done} of {planned} candidates are finished. Repeat the same command to go on from there"
        )));
    }
    match &tuned.miss {
        Some(miss) => Err(Failure::target_missed(miss).and("So no model was saved.")),
        None => printed,
    }
}

/// The candidates that no other beats on both accuracy and gap, and the chosen or closest one.
fn frontier(tuned: &Tuned) -> String {
    let Some(first) = tuned.candidates.first() else { return String::new() };
    let settings = |s: &LfrSettings| -> Vec<(&str, f64)> {
        let weights = Term::ALL.iter().map(|&term| (term.name, term.weight(s.weighted())));
        let gap = s.constrained().map_or(0.0, |own| own.max_gap.unwrap_or(DEFAULT_GAP));
        let shape = [("K", s.prototypes as f64), ("bins", s.bins as f64), ("max gap", gap)];
        shape.into_iter().chain(weights).collect()
    };
    let firsts = settings(&first.params);
    let varies =
        |&at: &usize| tuned.candidates.iter().any(|c| settings(&c.params)[at] != firsts[at]);
    let varied: Vec<usize> = (0..firsts.len()).filter(varies).collect();
    let mark = |index| match Some(index) {
        own if own == tuned.selected => "chosen",
        own if own == tuned.closest => "closest",
        _ => "",
    };
    let mut shown: Vec<(&str, &Candidate)> = (0..).map(mark).zip(&tuned.candidates).collect();
    shown.retain(|(mark, candidate)| candidate.on_frontier || !mark.is_empty());
    shown.sort_by(|a, b| a.1.gap.total_cmp(&b.1.gap));
    let row = |(mark, c): &(&str, &Candidate)| {
        let gap = format!("{} ± {}", figure(c.gap), figure(c.gap_error));
        let mut row = vec![(*mark).to_owned(), figure(c.accuracy), gap];
        row.extend([Some(c.train_gap), Some(c.delta), c.auc, c.disparate_impact].map(figure));
        row.extend(varied.iter().map(|&at| settings(&c.params)[at].1.to_string()));
        row
    };
    let is_net = first.params.mode() == Mode::Code && first.params.constrained().is_none();
    let less_noise = if is_net { " less noise" } else { "" };
    let gap = format!("{}{less_noise}", first.gap_name());
    let mut header = vec!["", "accuracy", &gap, "in training", "delta", "AUC", "ratio"];
    header.extend(varied.iter().map(|&at| firsts[at].0));
    let mut text = format!("Tried {} candidates in {:.1} s", tuned.candidates.len(), tuned.seconds);
    if let constant @ 1.. = tuned.candidates.iter().filter(|own| own.constant).count() {
        text += &format!(" ({constant} predict one class for everyone)");
    }
    text += match first.params.constrained() {
        Some(_) => ". The frontier, out of fold:\n\n",
        None => ". The frontier on the validation rows:\n\n",
    };
    let mut rows = Vec::from_iter(shown.iter().map(row));
    if let Some(own) = tuned.score {
        let figures =
            [Some(own.accuracy), Some(own.gap), None, None, own.auc, own.disparate_impact];
        let cells = figures.map(figure).into_iter().chain(varied.iter().map(|_| figure(None)));
        rows.push(["your score".to_owned()].into_iter().chain(cells).collect());
    }
    text + &summary::table(&header, &rows, 1)
}
