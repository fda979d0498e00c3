//! `fairmetric inspect`

use std::path::PathBuf;

use fairmetric::ndarray::{ArrayView2, Axis, aview1};
use fairmetric::{
    Alphas, LfrModel, LinearMap, MetricKind, MetricModel, Model, RetrievalModel, Term, Weighted,
};
use serde_json::{Value, json};

use super::fit_metric::params_json;
use crate::console::Console;
use crate::failure::Outcome;
use crate::metric_summary::optimality;
use crate::retrieval_summary;
use crate::summary::{self, count, fields, figure, number, some_of, table};

/// Rows of a ranking; `--json` has them all.
const SHOWN: usize = 15;

#[derive(clap::Args)]
pub struct Args {
    /// A fair representation or a metric
    model: PathBuf,
}

pub fn run(args: &Args, console: &Console) -> Outcome {
    let (model, version) = Model::load_with_version(&args.model)?;
    let digest = model.digest();
    let json = |mut report: Value| {
        report["digest"] = json!(digest);
        report
    };
    let text = |report: String| format!("{report}\nSHA-256 {digest}\n");
    match model {
        Model::Lfr(model) => {
            console.result(|| json(lfr_json(&model, version)), || text(lfr_text(&model, version)))
        }
        Model::Retrieval(model) => console.result(
            || json(retrieval_json(&model, version)),
            || text(retrieval_text(&model, version)),
        ),
        other => {
            let model = other.into_metric()?;
            console.result(
                || json(metric_json(&model, version)),
                || text(metric_text(&model, version)),
            )
        }
    }
}

/// Both keys are null for a metric that has no such map.
fn with_map(mut report: Value, map: Option<LinearMap>) -> Value {
    report["matrix"] = json!(map.as_ref().map(|own| rows(own.matrix.view())));
    report["offset"] = json!(map.map(|own| own.offset.to_vec()));
    report
}

fn retrieval_json(model: &RetrievalModel, version: u64) -> Value {
    let report = json!({
        "kind": "retrieval",
        "format_version": version,
        "params": model.settings(),
        "map": model.kind(),
        "stop_reason": model.stop_reason(),
        "features": model.columns(),
    });
    with_map(report, Some(model.linear_map()))
}

fn retrieval_text(model: &RetrievalModel, version: u64) -> String {
    let lines = [
        ("Model", retrieval_summary::map(model)),
        ("Columns", model.list().map_or_else(|| some_of(model.columns(), 5), str::to_owned)),
        ("Its fit", summary::stop(model.stop_reason())),
    ];
    format!("A metric for search, format version {version}\n{}", fields(&lines))
}

fn rows(matrix: ArrayView2<'_, f64>) -> Vec<Vec<f64>> {
    matrix.rows().into_iter().map(|row| row.to_vec()).collect()
}

fn lfr_json(model: &LfrModel, version: u64) -> Value {
    json!({
        "kind": "lfr",
        "format_version": version,
        "params": model.settings(),
        "target": model.target(),
        "score": model.score(),
        "mean_scores": model.mean_scores(),
        "labels": model.labels(),
        "classes": model.classes(),
        "weight_column": model.weight(),
        "sensitive": model.sensitive(),
        "groups": model.groups(),
        "stop_reason": model.stop_reason(),
        "features": model.features(),
        "prototypes": rows(model.prototypes()),
        "prototype_scores": model.prototype_scores().to_vec(),
        "class_scores": model.class_scores().map(rows),
        "alpha": rows(model.alpha()),
        "reads_group": model.reads_group(),
        "guide_importances": model.guide_importances(),
        "metric": model.metric().map(|metric| metric_json(metric, version)),
    })
}

fn metric_json(model: &MetricModel, version: u64) -> Value {
    let mut report = json!({
        "kind": "metric",
        "format_version": version,
        "params": params_json(model),
        "stop_reason": model.stop_reason(),
        "duality_gap": model.duality_gap(),
        "features": model.features(),
        "eigenvalues": model.eigenvalues().to_vec(),
    });
    match model.components() {
        Some(components) => report["components"] = json!(rows(components)),
        None => report["weights"] = json!(model.feature_weights().to_vec()),
    }
    with_map(report, model.linear_map().ok())
}

/// The largest values first, with their shares of the total.
fn ranking(title: &str, header: [&str; 3], names: &[String], values: &[f64]) -> String {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    let total = aview1(values).sum().max(f64::MIN_POSITIVE);
    let row = |&index: &usize| {
        let share = format!("{:.1}%", 100.0 * values[index] / total);
        vec![names[index].clone(), number(values[index]), share]
    };
    let shown: Vec<_> = order.iter().take(SHOWN).map(row).collect();
    let mut text = format!("\n{title}");
    if order.len() > SHOWN {
        text += &format!(" (the largest {SHOWN} of {})", count(order.len()));
    }
    text + "\n" + &table(&header, &shown, 1)
}

fn lfr_text(model: &LfrModel, version: u64) -> String {
    let (s, features, prototypes) = (model.settings(), model.features(), model.prototypes());
    let mut shape = format!("{} prototypes over {} features", s.prototypes, count(features.len()));
    shape.extend(model.metric().map(|own| format!(", in the space of a {} metric", own.kind())));
    shape.extend(s.has_guide().then_some(", guided by trees"));
    let mut lines = vec![("Model", shape)];
    // A guided code uses no distance or alphas, and no constrained one has weights to tell of.
    if s.constrained().is_none() {
        let Weighted { distance, loss_scale, .. } = s.weighted();
        let form = format!("{} mode, {distance} distance, {} alphas", s.mode(), s.alphas);
        lines.push(("Form", format!("{form}, {loss_scale} losses, {} bins", s.bins)));
        let weight = |&term: &Term| format!("{} {}", term.name, term.weight(s.weighted()));
        lines.push(("Weights", Term::ALL.iter().map(weight).collect::<Vec<_>>().join(", ")));
    }
    lines.extend([
        ("Columns", some_of(model.columns(), 20)),
        ("Target", summary::target(model)),
        ("Fairness", summary::fairness(model)),
        ("Groups", some_of(model.groups(), 12)),
        ("Its fit", summary::stop(model.stop_reason())),
    ]);
    lines.extend(summary::score(model).into_iter().chain(summary::reads_group(model)));
    let mut text = format!("A fair representation, format version {version}\n{}", fields(&lines));
    let importances = model.guide_importances();
    let centre = prototypes.mean_axis(Axis(0)).expect("a model has prototypes");
    let alpha = model.alpha().mean_axis(Axis(0)).expect("a model has a row of alphas");
    let describe = |(k, &score): (usize, &f64)| {
        // A guided code's prototype is the mean of its rows, and need not draw them.
        let offset = &prototypes.row(k) - &centre;
        let draw = if importances.is_some() { offset } else { offset * &alpha };
        let mut order: Vec<usize> = (0..draw.len()).collect();
        order.sort_by(|&a, &b| draw[b].abs().total_cmp(&draw[a].abs()));
        let signed =
            |&d: &usize| format!("{}{}", if draw[d] < 0.0 { "-" } else { "+" }, features[d]);
        let traits: Vec<_> = order.iter().take(3).map(signed).collect();
        let likeliest =
            model.class_scores().and_then(|all| all.row(k).iter().position(|&p| p == score));
        let label = likeliest.map(|class| format!(" for {}", model.classes()[class]));
        let score = figure(model.target().map(|_| score)) + &label.unwrap_or_default();
        vec![k.to_string(), score, traits.join("  ")]
    };
    let described: Vec<_> = model.prototype_scores().iter().enumerate().map(describe).collect();
    text += "\n";
    let traits = match importances {
        Some(_) => "what sets its rows apart",
        None => "what draws rows to it most",
    };
    text += &table(&["code", "score", traits], &described, 3);
    if let Some(importances) =
        importances.filter(|_| model.target().is_some() && model.score().is_none())
    {
        let (columns, shares): (Vec<_>, Vec<_>) = importances.into_iter().unzip();
        let title = "What the guide predicts the label from";
        text += &ranking(title, ["column", "gain", "share"], &columns, &shares);
        text += "\nThe codes also rest on what evens out the groups. `audit` ranks the columns by what\n\
            they do to the decisions.\n";
    } else if !s.has_guide() && s.alphas != Alphas::Fixed {
        text +=
            &ranking("Feature weights", ["feature", "alpha", "share"], &features, &alpha.to_vec());
    }
    text
}

fn metric_text(model: &MetricModel, version: u64) -> String {
    let features = model.features();
    let source = if model.items().is_some() { "named items" } else { "features" };
    let shape = format!("{} dimensions from {} {source}", model.rank(), count(features.len()));
    let settings = format!("cost {}, loss {}, prior {}", model.cost(), model.loss(), model.prior());
    let mut text = format!("A {} metric, format version {version}\n", model.kind());
    text += &fields(&[
        ("Model", format!("{shape}, {settings}")),
        ("Its fit", summary::stop(model.stop_reason())),
        ("Duality gap", optimality(model)),
    ]);
    if model.kind() != MetricKind::Diagonal {
        let (axes, values) = (model.output_columns(), model.eigenvalues().to_vec());
        text += &ranking("Eigenvalues", ["axis", "eigenvalue", "share"], &axes, &values);
    }
    if model.items().is_none() || model.kind() == MetricKind::Diagonal {
        let weights = model.feature_weights().to_vec();
        text += &ranking("Feature weights", ["feature", "weight", "share"], &features, &weights);
    }
    text
}
