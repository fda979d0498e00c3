//! A metric's fit, laid out for people.

use fairmetric::{MetricFit, MetricKind, MetricLoss, MetricModel, MetricTrial, Prior, Scale};

use crate::summary::{self, count, figure, number};

pub fn optimality(model: &MetricModel) -> String {
    if let Some(gap) = model.duality_gap() {
        let percent = 100.0 * gap;
        format!("{gap:.1e}: the objective is proven to be within {percent:.4}% of the optimum")
    } else if model.is_untouched() {
        "none: this is the untouched distance".to_owned()
    } else if model.loss() == MetricLoss::TSte {
        "none: the t-ste loss is not convex, so no optimum is proven".to_owned()
    } else {
        "none: below full rank the problem is not convex, so no optimum is proven".to_owned()
    }
}

pub fn describe(fit: &MetricFit) -> String {
    let model = &fit.model;
    let inputs = match model.items() {
        Some(_) => format!("{} named items", count(fit.items)),
        None => format!("{} features of {} items", count(fit.feature_count), count(fit.items)),
    };
    let mut shape = format!("{} dimensions from {inputs}", model.rank());
    if model.prior() == Prior::Identity {
        shape += ", drawn towards the Euclidean distance";
    }
    let [total, penalty, loss] = [fit.objective, fit.penalty, fit.hinge].map(number);
    let objective =
        format!("{total} = penalty {penalty} + {} × {} {loss}", model.cost(), model.loss());
    let stop = summary::stop(fit.stop_reason);
    let mut fields = vec![
        ("Model", shape),
        ("Objective", objective),
        ("Duality gap", optimality(model)),
        ("Stopped", format!("{stop} after {} passes of {}", count(fit.passes), fit.solver)),
    ];
    let mut lead = format!("Fitted a {} metric", model.kind());
    if fit.untouched {
        let columns =
            if model.scale() == Scale::None { "as given" } else { "with the numbers scaled" };
        fields = vec![("Model", format!("the Euclidean distance of {inputs}, {columns}"))];
        lead = "Nothing beat the untouched distance, so the model is that. Searched".to_owned();
    }
    let from_labels = fit.mining_seconds.is_some();
    if let Some(accuracy) = fit.validation_accuracy.map(figure) {
        let what = match from_labels {
            true => "nearest neighbours have the right label",
            false => "answers are predicted",
        };
        let flattered = if fit.trials.is_empty() { "" } else { ", which chose the settings" };
        let validation = format!("{accuracy} of {what} in {} of 5 folds{flattered}", fit.folds);
        fields.push(("Validation", validation));
    }
    let row = |name: &str, triplets, learned: f64, plain: Option<f64>| {
        vec![name.to_owned(), count(triplets), figure(learned), figure(plain)]
    };
    let mut rows =
        vec![row("training", fit.triplets, fit.train_accuracy, fit.train_euclidean_accuracy)];
    if let Some(accuracy) = fit.test_accuracy {
        rows.push(row("test", fit.test_triplets, accuracy, fit.euclidean_accuracy));
    }
    let unit = if fit.cutoff.is_some() { "comparisons" } else { "triplets" };
    let mut text = format!("{lead} in {:.2} s on {}\n", fit.seconds, summary::device(&fit.device));
    text += &format!("{}{}\n", neighbours(fit), summary::fields(&fields));
    text += &summary::table(&["", unit, "accuracy", "plain Euclidean"], &rows, 1);
    if from_labels && fit.knn_accuracy.is_none() {
        text += "  Triplets from labels are chosen to be hard for the Euclidean distance, so a gain \
            on them\n  proves little. --holdout or --test measures nearest neighbours.\n";
    }
    text + &trials(&fit.trials)
}

fn neighbours(fit: &MetricFit) -> String {
    let rows = [
        ("This metric", fit.knn_accuracy),
        ("Euclidean", fit.euclidean_knn_accuracy),
        ("Euclidean, unscaled", fit.unscaled_knn_accuracy),
    ];
    let rows: Vec<_> =
        rows.iter().filter_map(|&(name, share)| Some((name, figure(share?)))).collect();
    if rows.is_empty() {
        return String::new();
    }
    let title = "rows that it never saw, the share whose nearest training row has their label";
    format!("\nOf {} {title}\n{}\n", count(fit.test_rows), summary::fields(&rows))
}

/// A line for each form at its best cost, and the flags of the one that won.
fn trials(trials: &[MetricTrial]) -> String {
    let Some(chosen) = trials.iter().find(|trial| trial.chosen) else { return String::new() };
    let form = |trial: &MetricTrial| {
        (trial.kind, trial.rank, trial.loss, trial.prior, trial.untouched, trial.scale)
    };
    let by_score = |a: &&MetricTrial, b: &&MetricTrial| a.brier_score.total_cmp(&b.brier_score);
    let paths = trials.chunk_by(|a, b| form(a) == form(b));
    let mut paths: Vec<_> =
        paths.filter_map(|path| Some((path.iter().min_by(by_score)?, path))).collect();
    paths.sort_by(|a, b| by_score(&a.0, &b.0));
    let row = |(best, path): (&MetricTrial, &[MetricTrial])| {
        let mut row = vec![if best.chosen { "*" } else { "" }.to_owned()];
        if best.untouched {
            let kind = if best.scale == Some(Scale::None) { "untouched" } else { "only scaled" };
            row.extend([kind, "-", "-", &best.rank.to_string(), "-", "-"].map(String::from));
        } else {
            let costs = format!("{} to {}", path[0].cost, path[path.len() - 1].cost);
            row.extend([best.kind.to_string(), best.loss.to_string(), best.prior.to_string()]);
            row.extend([best.rank.to_string(), costs, best.cost.to_string()]);
        }
        row.extend([best.accuracy, best.brier_score].map(figure));
        row
    };
    let header = ["", "kind", "loss", "prior", "rank", "costs", "best", "accuracy", "Brier score"];
    let size = match chosen.kind {
        MetricKind::LowRank => format!("--rank {}", chosen.rank),
        kind => format!("--kind {kind}"),
    };
    let prior = match (chosen.prior, chosen.scale) {
        (Prior::Identity, Some(Scale::Standard)) => " --prior identity --scale standard",
        (Prior::Identity, _) => " --prior identity",
        _ => "",
    };
    let choice = match chosen.untouched {
        true => "the untouched distance".to_owned(),
        false => format!("{size} --loss {} --cost {}{prior}", chosen.loss, chosen.cost),
    };
    let table = summary::table(&header, &Vec::from_iter(paths.into_iter().map(row)), 4);
    format!("\nCross-validated {} settings, and chose {choice}\n{table}", trials.len())
}
