//! One fit, from triplets or labels to model and report.

use std::time::Instant;

use serde::Serialize;

use super::model::Items;
use super::program::Program;
use super::search::Solution;
use super::solve;
use super::{MetricModel, MetricParams, mining, spectrum};
use crate::Result;
use crate::backend::DeviceInfo;
use crate::data::{Columns, Triplet};
use crate::data::{Encoder, Encoding, FeatureSource};
use crate::diagnostic::{Diagnostic, Notices, bail, error, message};
use crate::io::Table;
use crate::io::listed;
use crate::problem::comparisons::Comparisons;
use crate::run::curve::thinned;
use crate::run::fingerprint::Fingerprint;
use crate::run::random::{self, Purpose};
use crate::run::sketch::{Rows, Sketch};
use crate::run::{CheckpointClock, RunOptions, Solver, StopReason};

/// A fitted metric and how close to optimal it is. It serialises as the report alone.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MetricFit {
    /// The model.
    #[serde(skip)]
    pub model: MetricModel,
    /// Where the fit ran.
    pub device: DeviceInfo,
    /// The solver that started the fit; never [`Solver::Auto`].
    pub solver: Solver,
    /// The number of training triplets.
    pub triplets: usize,
    /// The number of items that they name.
    pub items: usize,
    /// The number of encoded features.
    pub feature_count: usize,
    /// `penalty` + C × `hinge`, in f64.
    pub objective: f64,
    /// The penalty on the metric's size.
    pub penalty: f64,
    /// By how much the triplets miss their margins, in sum and before C.
    pub hinge: f64,
    /// See [`MetricModel::duality_gap`].
    pub duality_gap: Option<f64>,
    /// Whether that gap is within the tolerance. Never true without a gap.
    pub converged: bool,
    /// Passes over the triplets.
    pub passes: usize,
    /// Why the fit ended.
    pub stop_reason: StopReason,
    /// The share of training triplets whose near item is strictly nearer.
    pub train_accuracy: f64,
    /// The same for the test triplets, if there are any.
    pub test_accuracy: Option<f64>,
    /// The plain Euclidean distance's accuracy: on the test triplets if there are any, else on the
    /// training triplets. `None` for items without features.
    pub euclidean_accuracy: Option<f64>,
    /// The plain Euclidean distance's accuracy on the training triplets.
    pub train_euclidean_accuracy: Option<f64>,
    /// The number of test triplets.
    pub test_triplets: usize,
    /// The time that the fit took.
    pub seconds: f64,
    /// Reasons not to trust the model.
    pub warnings: Vec<String>,
    /// What was unusual about the input, and how it was read.
    pub notices: Vec<String>,
    /// The warnings and the notices, for an interface that has other names for the settings.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
}

/// The labelled rows of a table.
struct Classes {
    of_row: Vec<Option<u32>>,
    training: Vec<u32>,
    held_out: Vec<u32>,
}

impl MetricParams {
    /// Fits a metric on the table's features.
    pub fn fit(&self, table: &Table) -> Result<MetricFit> {
        self.check()?;
        self.run.install(|| self.fit_on(Some(table)))
    }

    /// Fits on the triplets alone. Each item that they name is its own category, so the result is
    /// an embedding of the items.
    pub fn fit_items(&self) -> Result<MetricFit> {
        self.check()?;
        if self.labels.is_some() || self.encoding != Encoding::default() {
            bail!(Usage, [labels] " and the encoding options need " [table]);
        }
        self.run.install(|| self.fit_on(None))
    }

    fn fit_on(&self, table: Option<&Table>) -> Result<MetricFit> {
        let started = Instant::now();
        let mut notices = Notices::default();
        table.inspect(|table| notices.merge(table.notices.clone()));
        let all_rows: Vec<u32> = (0..table.map_or(0, Table::rows) as u32).collect();
        let classes = table
            .zip(self.labels.as_deref())
            .map(|(table, column)| self.classes(table, column, &mut notices));
        let classes = classes.transpose()?;
        let items = self.items(
            table,
            classes.as_ref().map_or(&all_rows, |classes| &classes.training),
            &mut notices,
        )?;
        // Rows without a label take no part, unless test triplets name them.
        let labelled = classes.as_ref().filter(|_| self.test_triplets.is_none());
        let source: Box<dyn FeatureSource> = match (&items, table.zip(labelled)) {
            (Items::Rows(encoder), Some((table, Classes { training, held_out, .. }))) => {
                let (columns, rows) = (
                    Columns::new(table, &None, self.labels.as_slice()),
                    [&training[..], held_out].concat(),
                );
                Box::new(encoder.bind_rows(&columns, Some(&rows), &mut notices)?)
            }
            _ => items.bind(table, &mut notices)?,
        };
        let (program, solver) = self.resolve(source.shape().width(), table.is_some())?;

        let (training, mut test) = match (&classes, &self.triplets) {
            (Some(classes), _) => mined(source.as_ref(), classes, &self.run)?,
            (None, triplets) => {
                let triplets = triplets.as_ref().expect("checked: triplets or labels");
                self.split(items.resolve(triplets, table, &mut notices)?, triplets.per_answer())?
            }
        };
        if let Some(triplets) = &self.test_triplets {
            test = items.resolve(triplets, table, &mut notices)?;
        }
        let data = Comparisons::new(source.as_ref(), training);
        data.check_cells(program.rank)?;
        let mut seen = self.init.as_ref().map(|init| init.seen.clone()).unwrap_or_default();
        let mut sketches = self.init.as_ref().map(|init| init.sketches.clone()).unwrap_or_default();
        if table.is_some() {
            Fingerprint::record(&mut seen, source.as_ref(), &[&all_rows]);
            Sketch::record(
                &mut sketches,
                Rows { source: source.as_ref(), rows: &all_rows, roles: None },
            );
        }

        let model_at = |parameters: &[f64], curve: &[f64], duality_gap, stop_reason| MetricModel {
            kind: program.kind,
            cost: program.cost,
            items: items.clone(),
            id: self.triplets.as_ref().and_then(|triplets| triplets.options.id.clone()),
            index_base: self.triplets.as_ref().and_then(|t| t.options.index_base).unwrap_or(0),
            labels: self.labels.clone(),
            parameters: match program.matrix(parameters) {
                weights if program.is_diagonal() => weights.to_owned(),
                g => spectrum::principal_axes(g),
            },
            duality_gap,
            stop_reason,
            loss_curve: thinned(curve),
            seen: seen.clone(),
            sketches: sketches.clone(),
        };
        let mut backend = solve::choose_backend(&data, (program, solver), &self.run)?;
        let mut clock = CheckpointClock::new(self.checkpoint.as_ref());
        let solution = solve::solve(
            &data,
            (program, solver),
            self.init.as_ref().map(|init| init.parameters.view()),
            (&self.run, started),
            &mut backend,
            &mut |best, curve, urgent| {
                clock.offer(urgent, || model_at(best, curve, None, StopReason::Interrupted))
            },
        )?;

        let model = model_at(&solution.parameters, &solution.curve, solution.gap, solution.stop);
        let (train_accuracy, train_euclidean_accuracy) = model.accuracies(&data);
        let test_triplets = test.len();
        let tested =
            (test_triplets > 0).then(|| model.accuracies(&Comparisons::new(source.as_ref(), test)));
        notices.merge(std::mem::take(&mut backend.notices));
        let collapse = collapse_warning(&solution, &data, classes.is_some());
        stop_warning(&solution, program).into_iter().chain(collapse).for_each(|w| notices.warn(w));
        Ok(MetricFit {
            model,
            device: backend.info(),
            solver,
            triplets: data.triplets.len(),
            items: data.items.rows,
            feature_count: program.features,
            objective: solution.objective,
            penalty: solution.penalty,
            hinge: solution.hinge,
            duality_gap: solution.gap,
            converged: solution.stop == StopReason::Converged,
            passes: solution.passes,
            stop_reason: solution.stop,
            train_accuracy,
            test_accuracy: tested.map(|accuracies| accuracies.0),
            euclidean_accuracy: tested.map_or(train_euclidean_accuracy, |accuracies| accuracies.1),
            train_euclidean_accuracy,
            test_triplets,
            seconds: started.elapsed().as_secs_f64(),
            warnings: notices.warnings(),
            notices: notices.messages(),
            diagnostics: notices.diagnostics(),
        })
    }

    fn items(&self, table: Option<&Table>, rows: &[u32], notices: &mut Notices) -> Result<Items> {
        let ids = self
            .triplets
            .iter()
            .chain(&self.test_triplets)
            .filter_map(|triplets| triplets.options.id.as_deref());
        let reserved: Vec<&str> = ids.chain(self.labels.as_deref()).collect();
        match (&self.init, table) {
            (Some(init), Some(table)) => {
                let encoder = init.require_encoder()?;
                encoder.check_same(&self.encoding, table, rows, &reserved)?;
                if let Some(column) = self.labels.as_ref().filter(|column| encoder.uses(column)) {
                    bail!(Usage, "the " [init] " model has the labels `{column}` among its "
                        "features");
                }
                Ok(init.items.clone())
            }
            (Some(init), None) => Ok(init.items.clone()),
            (None, Some(table)) => Ok(Items::Rows(Encoder::fit(
                table,
                (rows, None),
                &self.encoding,
                &reserved,
                notices,
            )?)),
            (None, None) if !reserved.is_empty() => {
                Err(error!(Usage, [id] " names a column of " [table] ", and there is none"))
            }
            (None, None) => {
                Ok(Items::Named(self.triplets.iter().flat_map(|t| t.item_names()).collect()))
            }
        }
    }

    fn classes(&self, table: &Table, column: &str, notices: &mut Notices) -> Result<Classes> {
        let inherited = self.init.as_ref().and_then(|init| init.encoder());
        let missing = inherited.map_or(&self.encoding.missing, |encoder| &encoder.missing);
        let (names, of_row) = Columns::new(table, missing, &[column]).get(column)?.classes(notices);
        let labelled: Vec<u32> =
            (0..table.rows() as u32).filter(|&row| of_row[row as usize].is_some()).collect();
        let problem = match names.len() {
            0 | 1 => Some("has fewer than two classes"),
            classes if classes == labelled.len() => {
                Some("has a different label in every row, so no two rows share a class")
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(error!(Data, "`{column}` {problem}; check "[labels]).within(table.name()));
        }
        if labelled.len() < table.rows() {
            notices.push(format!(
                "rows left out for lack of a label in `{column}`: {}",
                table.rows() - labelled.len()
            ));
        }
        let class = |row: u32| of_row[row as usize].unwrap_or(0) as usize;
        let mut sizes = vec![0; names.len()];
        labelled.iter().for_each(|&row| sizes[class(row)] += 1);
        let alone = sizes.iter().filter(|&&size| size == 1).count();
        if 2 * alone > labelled.len() {
            notices.warn(message!("{alone} of the " (labelled.len()) " labelled rows are alone "
                "in their class, so `{column}` looks like a measurement or an id; check "
                [labels]));
        } else if alone > 0 {
            let lone = names.iter().zip(&sizes).filter(|class| *class.1 == 1).map(|class| class.0);
            notices.push(message!("these classes of `{column}` have one row each, so no row is "
                "drawn to them; check their spelling: " (listed(lone))));
        }
        let (training, held_out) = match self.holdout {
            Some(fraction) => random::split(&labelled, fraction, class, self.holdout_stream()),
            None => (labelled, Vec::new()),
        };
        if self.holdout.is_some() && held_out.is_empty() {
            bail!(Data, [holdout] " sets no row aside; raise it");
        }
        Ok(Classes { of_row, training, held_out })
    }

    fn holdout_stream(&self) -> rand_chacha::ChaCha8Rng {
        random::stream(self.run.seed, Purpose::Holdout, 0)
    }

    /// Holds out whole answers, so that the two triplets of an odd-one-out stay together.
    fn split(
        &self,
        triplets: Vec<Triplet>,
        per_answer: usize,
    ) -> Result<(Vec<Triplet>, Vec<Triplet>)> {
        let Some(fraction) = self.holdout else { return Ok((triplets, Vec::new())) };
        let answers: Vec<u32> = (0..(triplets.len() / per_answer) as u32).collect();
        let (kept, held_out) = random::split(&answers, fraction, |_| 0, self.holdout_stream());
        if held_out.is_empty() {
            bail!(Data, [holdout = fraction] " of " (answers.len()) " answers is none");
        }
        let gather = |answers: Vec<u32>| -> Vec<Triplet> {
            answers
                .iter()
                .flat_map(|&answer| &triplets[answer as usize * per_answer..][..per_answer])
                .copied()
                .collect()
        };
        Ok((gather(kept), gather(held_out)))
    }
}

/// Held-out rows form triplets only among themselves.
fn mined(
    source: &dyn FeatureSource,
    classes: &Classes,
    run: &RunOptions,
) -> Result<(Vec<Triplet>, Vec<Triplet>)> {
    let mine = |rows| mining::mine(source, rows, &classes.of_row, run);
    let (training, test) = (mine(&classes.training)?, mine(&classes.held_out)?);
    if training.is_empty() || (test.is_empty() && !classes.held_out.is_empty()) {
        bail!(Data, [holdout] " leaves one side without two rows of a class and one of another; "
            "change it");
    }
    Ok((training, test))
}

fn stop_warning(solution: &Solution, program: Program) -> Option<Diagnostic> {
    let (event, advice) = match solution.stop {
        StopReason::Converged | StopReason::Completed => return None,
        StopReason::Stalled if !program.is_convex() => return None,
        StopReason::Stalled => (
            "stalled",
            message!("try a lower " [cost] ", " [scale = "standard"] " or "
                [device = "reference"]),
        ),
        StopReason::MaxIter => ("ran out of passes", message!("raise "[max_iter])),
        StopReason::MaxTime => ("ran out of time", message!("raise "[max_time])),
        StopReason::Interrupted => ("was interrupted", message!("go on with "[init])),
    };
    let state = match solution.gap {
        Some(gap) => format!("with a duality gap of {gap:.1e}, so the optimum is not proven"),
        None => "while it was still improving".to_owned(),
    };
    Some(message!("the fit {event} {state}; " advice))
}

/// The zero metric misses every margin by exactly 1.
fn collapse_warning(
    solution: &Solution,
    data: &Comparisons,
    from_labels: bool,
) -> Option<Diagnostic> {
    let (source, advice) = match from_labels {
        true => ("labels", "".into()),
        false => ("triplets", message!({ "; check the order of "[triplet_columns] })),
    };
    (solution.hinge >= data.triplets.len() as f64 * (1.0 - 1e-6)).then(|| {
        message!("the metric is no better than one that puts all items in one place: the "
            "features do not explain the {source}, or " [cost] " is too low" advice)
    })
}
