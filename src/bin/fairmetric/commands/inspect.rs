//! `fairmetric inspect`

use std::path::PathBuf;

use fairmetric::ndarray::{ArrayView1, ArrayView2, Axis};
use fairmetric::{LfrModel, MetricKind, MetricModel, Model, Term};
use serde_json::{Value, json};

use super::fit_metric::params_json;
use crate::console::Console;
use crate::failure::Outcome;
use crate::metric_summary::optimality;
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
    match model {
        Model::Lfr(model) => {
            console.result(|| lfr_json(&model, version), || lfr_text(&model, version))
        }
        other => {
            let model = other.into_metric()?;
            console.result(|| metric_json(&model, version), || metric_text(&model, version))
        }
    }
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
    report
}

/// The largest values first, with their shares of the total.
fn ranking(
    title: &str,
    header: [&str; 2],
    names: &[String],
    values: ArrayView1<'_, f64>,
) -> String {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    let total = values.sum().max(f64::MIN_POSITIVE);
    let row = |&index: &usize| {
        vec![
            names[index].clone(),
            number(values[index]),
            format!("{:.1}%", 100.0 * values[index] / total),
        ]
    };
    let shown: Vec<_> = order.iter().take(SHOWN).map(row).collect();
    let part = if order.len() > SHOWN {
        format!(" (the largest {SHOWN} of {})", count(order.len()))
    } else {
        String::new()
    };
    format!("\n{title}{part}\n{}", table(&[header[0], header[1], "share"], &shown, 1))
}

fn lfr_text(model: &LfrModel, version: u64) -> String {
    let (s, features, prototypes) = (model.settings(), model.features(), model.prototypes());
    let space =
        model.metric().map(|metric| format!(", in the space of a {} metric", metric.kind()));
    let weights =
        Term::ALL.iter().map(|&term| format!("{} {}", term.name, term.weight(s.weighted())));
    let mut text = format!("A fair representation, format version {version}\n");
    let guided = if s.has_guide() { ", guided by trees" } else { "" };
    let mut lines = vec![
        (
            "Model",
            format!(
                "{} prototypes over {} features{}{guided}",
                s.prototypes,
                count(features.len()),
                space.unwrap_or_default()
            ),
        ),
        (
            "Form",
            format!(
                "{} mode, {} distance, {} alphas, {} losses, {} bins",
                s.mode(),
                s.weighted().distance,
                s.alphas,
                s.weighted().loss_scale,
                s.bins
            ),
        ),
        ("Weights", weights.collect::<Vec<_>>().join(", ")),
        ("Columns", some_of(model.columns().into_iter().map(str::to_owned), 20)),
        ("Target", summary::target(model)),
        ("Fairness", summary::fairness(model)),
        ("Groups", some_of(model.groups().iter().cloned(), 12)),
        ("Its fit", summary::stop(model.stop_reason())),
    ];
    // A guided code uses no distance or alphas, and no constrained one has weights to tell of.
    lines.retain(|line| s.constrained().is_none() || !["Form", "Weights"].contains(&line.0));
    lines.extend(summary::reads_group(model));
    text += &fields(&lines);
    let importances = model.guide_importances();
    let (Some(centre), Some(alpha)) =
        (prototypes.mean_axis(Axis(0)), model.alpha().mean_axis(Axis(0)))
    else {
        return text;
    };
    let describe = |(k, &score): (usize, &f64)| {
        // A guided code's prototype is the mean of its rows, and need not draw them.
        let offset = &prototypes.row(k) - &centre;
        let draw = if importances.is_some() { offset } else { offset * &alpha };
        let mut order: Vec<usize> = (0..draw.len()).collect();
        order.sort_by(|&a, &b| draw[b].abs().total_cmp(&draw[a].abs()));
        let traits = order
            .iter()
            .take(3)
            .map(|&d| format!("{}{}", if draw[d] < 0.0 { "-" } else { "+" }, features[d]));
        let likeliest =
            model.class_scores().and_then(|all| all.row(k).iter().position(|&p| p == score));
        let label = likeliest.map(|class| format!(" for {}", model.classes()[class]));
        let score = figure(model.target().map(|_| score)) + &label.unwrap_or_default();
        vec![k.to_string(), score, traits.collect::<Vec<_>>().join("  ")]
    };
    let described: Vec<_> = model.prototype_scores().iter().enumerate().map(describe).collect();
    text += "\n";
    let traits = if importances.is_some() {
        "what sets its rows apart"
    } else {
        "what draws rows to it most"
    };
    text += &table(&["code", "score", traits], &described, 3);
    if let Some(importances) = importances.filter(|_| model.target().is_some()) {
        let (columns, shares): (Vec<_>, Vec<_>) = importances.into_iter().unzip();
        text += &ranking(
            "What the guide predicts the label from",
            ["column", "gain"],
            &columns,
            (&shares).into(),
        );
        text += "\nThe codes also rest on what evens out the groups. `audit` ranks the columns by what\n\
            they do to the decisions.\n";
    } else if !s.has_guide() && s.alphas != fairmetric::Alphas::Fixed {
        text += &ranking("Feature weights", ["feature", "alpha"], &features, alpha.view());
    }
    text
}

fn metric_text(model: &MetricModel, version: u64) -> String {
    let features = model.features();
    let source = if model.items().is_some() { "named items" } else { "features" };
    let mut text = format!("A {} metric, format version {version}\n", model.kind());
    text += &fields(&[
        (
            "Model",
            format!(
                "{} dimensions from {} {source}, cost {}, loss {}, prior {}",
                model.rank(),
                count(features.len()),
                model.cost(),
                model.loss(),
                model.prior(),
            ),
        ),
        ("Its fit", summary::stop(model.stop_reason())),
        ("Duality gap", optimality(model)),
    ]);
    if model.kind() != MetricKind::Diagonal {
        text += &ranking(
            "Eigenvalues",
            ["axis", "eigenvalue"],
            &model.output_columns(),
            model.eigenvalues().view(),
        );
    }
    if model.items().is_none() || model.kind() == MetricKind::Diagonal {
        text += &ranking(
            "Feature weights",
            ["feature", "weight"],
            &features,
            model.feature_weights().view(),
        );
    }
    text
}
