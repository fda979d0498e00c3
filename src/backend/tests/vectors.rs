//! Objective values and gradients from JAX's automatic differentiation, and optima from Clarabel.

use std::time::Instant;

use ndarray::Array2;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::lfr::shape;
use super::{assert_close, on_backends};
use crate::backend::{Backend, Device};
use crate::data::Features;
use crate::lfr::objective::{Evaluation, Objective};
use crate::lfr::{LfrSettings, Method, Weighted};
use crate::metric::program::Program;
use crate::metric::solve::monitor::Solution;
use crate::metric::solve::problem::MetricProblem;
use crate::problem::comparisons::Comparisons;
use crate::problem::lfr::LfrData;
use crate::problem::strata::RowRoles;
use crate::problem::variant::MetricKind;
use crate::run::{RunOptions, Solver, StopReason};

pub(super) fn get<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

pub(super) fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        Value::Null => Vec::new(),
        number => vec![number.as_f64().unwrap()],
    }
}

fn dense(rows: &Value) -> Features {
    let (count, values) = (rows.as_array().unwrap().len(), numbers(rows));
    Features::from_dense(Array2::from_shape_vec((count, values.len() / count), values).unwrap())
}

/// Columns 2–4 and 5–6 as the two categorical columns that they are.
pub(super) fn coded(rows: &Value) -> Features {
    let rows: Vec<Vec<f64>> = get(rows);
    let code = |one_hot: &[f64]| one_hot.iter().position(|&x| x == 1.0).unwrap() as u32;
    Features {
        shape: shape(2, &[3, 2]),
        rows: rows.len(),
        dense: rows.iter().flat_map(|row| [row[0], row[1]]).collect(),
        codes: rows.iter().flat_map(|row| [code(&row[2..5]), code(&row[5..])]).collect(),
    }
}

fn lfr_values_and_gradients(backend: &Backend) {
    let file: Value =
        serde_json::from_str(include_str!("../../../tests/fixtures/vectors/lfr.json")).unwrap();
    let is_exact = backend.info().backend == Device::Reference;
    let (value_tolerance, gradient_tolerance) = if is_exact { (1e-9, 1e-9) } else { (1e-5, 1e-4) };
    let labels: Vec<u8> = get(&file["y"]);
    let rows: Vec<u32> = (0..labels.len() as u32).collect();
    let cases = file["cases"].as_array().unwrap();
    assert_eq!(cases.len(), 9);
    for (case, features) in
        cases.iter().flat_map(|case| [(case, coded(&file["x"])), (case, dense(&file["x"]))])
    {
        let weight = |name: &str| case["weights"][name].as_f64().unwrap_or(0.0);
        let weighted = Weighted {
            distance: get(&case["distance"]),
            loss_scale: get(&case["loss_scale"]),
            parity_weight: weight("parity"),
            reconstruction_weight: weight("reconstruction"),
            prediction_weight: weight("prediction"),
            decision_weight: weight("decision"),
            ridge: weight("ridge"),
            triplet_weight: weight("triplet"),
            ..Weighted::defaults(get(&case["mode"]), false)
        };
        let settings = LfrSettings {
            prototypes: 3,
            alphas: get(&case["alphas"]),
            method: Method::Weighted(weighted),
            ..LfrSettings::default()
        };
        let groups: Vec<u16> = get(&case["group"]);
        let group_count = usize::from(*groups.iter().max().unwrap()) + 1;
        let unlabelled = RowRoles::of_groups(&groups, group_count);
        let roles = RowRoles { class_of: Some(&labels), classes: 2, ..unlabelled };
        let data = LfrData::new(&features, &rows, roles);
        let triplets = (weight("triplet") > 0.0)
            .then(|| Comparisons::new(&features, get::<Vec<_>>(&file["triplets"]).into()));
        let flat = |parts: &Value| {
            ["prototypes", "prototype_scores", "alpha"].map(|key| numbers(&parts[key])).concat()
        };
        let mut queries = [settings.query(&data)];
        queries[0].point = flat(case)[..queries[0].packing.len()].to_vec();
        let mut scores = [Evaluation::new(settings, get(&case["mu"]))];
        let mut objective = Objective::new(backend, &data, triplets.as_ref()).unwrap();
        objective.evaluate(&mut queries, &mut scores).unwrap();

        let name = &case["name"];
        assert_close(&[scores[0].value()], &numbers(&case["objective"]), value_tolerance, name);
        assert_close(&queries[0].gradient, &flat(&case["gradient"]), gradient_tolerance, name);
        let terms = serde_json::to_value(scores[0].smoothed).unwrap();
        for (term, expected) in case["terms"].as_object().unwrap() {
            assert_close(
                &numbers(&terms[term]),
                &numbers(expected),
                gradient_tolerance,
                (name, term),
            );
        }
    }
}

/// Solves each listed problem that `wanted` accepts, and shows `check` the solution and the optimum.
fn each_optimum(
    backend: &Backend,
    wanted: impl Fn(Program) -> Option<Solver>,
    max_passes: usize,
    check: impl Fn(&Solution, f64, &Value, Program),
) -> usize {
    let file: Value =
        serde_json::from_str(include_str!("../../../tests/fixtures/vectors/metric.json")).unwrap();
    let mut solved = 0;
    for problem in file["problems"].as_array().unwrap() {
        let data =
            Comparisons::new(&dense(&problem["x"]), get::<Vec<_>>(&problem["triplets"]).into());
        for optimum in problem["optima"].as_array().unwrap() {
            let (features, run) = (data.features(), RunOptions::new().max_iter(max_passes));
            let program = Program {
                kind: get(&optimum["kind"]),
                features,
                rank: features,
                cost: get(&optimum["cost"]),
                ..Program::default()
            };
            let Some(solver) = wanted(program) else { continue };
            let started = Instant::now();
            let task = MetricProblem { data: &data, program, solver, run: &run, started };
            let solution = task.solve(None, &mut backend.clone(), &mut |_, _, _| {});
            let (solution, best) = (solution.unwrap(), optimum["objective"].as_f64().unwrap());
            // The gap is a proof, so it must hold against the other solver's optimum.
            assert!(
                solution.objective * (1.0 - solution.gap.unwrap()) <= best * (1.0 + 1e-7),
                "{program:?}"
            );
            check(&solution, best, &problem["name"], program);
            solved += 1;
        }
    }
    solved
}

fn metric_optima_are_reached_and_proven(backend: &Backend) {
    let check = |solution: &Solution, best: f64, name: &Value, program: Program| {
        let what = (name, program);
        assert_close(&[solution.objective], &[best], 1e-4, what);
        assert_eq!(
            solution.stop,
            StopReason::Converged,
            "{what:?} at {:?} after {}",
            solution.gap,
            solution.passes
        );
    };
    assert_eq!(each_optimum(backend, |_| Some(Solver::Lbfgs), 20_000, check), 14);
    assert_eq!(
        each_optimum(backend, |program| program.is_diagonal().then_some(Solver::Newton), 40, check),
        6
    );
}

fn projected_gradient_comes_close(backend: &Backend) {
    let wanted = |program: Program| {
        (program.features == 1 || program.cost == 0.01).then_some(Solver::ProjectedGradient)
    };
    let solved = each_optimum(backend, wanted, 1000, |solution, best, name, program| {
        let what = (name, program);
        assert_close(&[solution.objective], &[best], 1e-2, what);
        if (program.kind, program.features) == (MetricKind::Diagonal, 1) {
            assert_close(&solution.parameters, &[1.0], 1e-3, what);
        }
    });
    assert_eq!(solved, 8);
}

on_backends! {
    lfr_values_and_gradients: reference, cpu, gpu, gpu_tiny_limits;
    metric_optima_are_reached_and_proven: reference, cpu, gpu;
    projected_gradient_comes_close: reference, cpu, gpu;
}
