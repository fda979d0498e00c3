//! A positive rate, a minimum ratio and the AUC, on common and on rare outcomes.

use fairmetric::{Mode, Selection, TuneParams};

use crate::population::{COMMON, RARE, audit, draw, params};
use crate::support::{GERMAN, Scratch, assert_has};

#[test]
fn the_best_tenth_is_accepted_and_evenly() {
    let (train, fresh) = (draw(10_000, 0, COMMON), draw(40_000, 1, COMMON));
    for params in [params(), params().max_gap(0.01).prototypes(2), params().max_gap(0.02)] {
        let fit = params.positive_rate(0.1).fit(&train.table).unwrap();
        let decisions = fit.model.predict(&train.table).unwrap().decisions;
        let share = decisions.iter().filter(|&&accepted| accepted).count() as f64 / 1e4;
        assert!(Some(share) == fit.train_positive_rate && (share - 0.1).abs() < 0.003, "{share}");
        let new = audit(&fit.model, &fresh.table);
        assert!(new.disparate_impact.unwrap() > 0.8, "{:?}", new.disparate_impact);
    }
}

#[test]
fn codes_that_cannot_give_the_rate_give_the_nearest_and_say_which() {
    let table = draw(2000, 2, COMMON).table;
    let fit = params().mode(Mode::Code).prototypes(2).positive_rate(0.01).fit(&table).unwrap();
    let share = fit.train_positive_rate.unwrap();
    assert!(fit.train_code_shares.contains(&share));
    assert_has(fit.notices.warnings().concat(), &format!("that the scores allow is {share:.4}"));
}

#[test]
fn on_a_rare_outcome_a_small_gap_hides_a_low_ratio_unless_that_is_limited() {
    let (train, fresh) = (draw(20_000, 3, RARE), draw(100_000, 4, RARE));
    let base = params().max_gap(0.02).prototypes(2).threshold(0.3);
    let [free, limited] = [base.clone(), base.min_ratio(0.8)].map(|params| {
        audit(&params.fit(&train.table).unwrap().model, &fresh.table).disparate_impact.unwrap()
    });
    assert!(free < 0.65 && limited >= 0.75, "{free}, {limited}");
}

#[test]
fn two_codes_find_the_top_few_of_a_rare_outcome() {
    for seed in 10..14 {
        let params = params().max_gap(0.02).prototypes(2).positive_rate(0.02);
        let fit = params.fit(&draw(10_000, seed, RARE).table).unwrap();
        assert!((fit.train_positive_rate.unwrap() - 0.02).abs() < 0.002, "seed {seed}");
        assert!(fit.model.prototype_scores()[1] > 0.3 && fit.iterations <= 180, "seed {seed}");
    }
}

#[test]
fn tune_chooses_by_auc_within_a_ratio() {
    let search = TuneParams::new(params().positive_rate(0.05)).bins([0]);
    let tuned =
        search.min_ratio(0.8).select(Selection::Auc).fit(&draw(8000, 5, RARE).table).unwrap();
    let chosen = &tuned.candidates[tuned.selected.unwrap()];
    let better = || tuned.candidates.iter().filter(|c| c.auc > chosen.auc);
    assert!(
        better().all(|c| !c.qualifies || c.train_disparate_impact < chosen.train_disparate_impact)
    );
    assert!(better().any(|c| c.train_disparate_impact.unwrap() < 0.5));
    assert!(tuned.fit.unwrap().train_disparate_impact.unwrap() >= 0.8);
}

#[test]
fn a_refit_that_misses_exits_3_and_leaves_the_output_alone() {
    let scratch = Scratch::new();
    let search = format!("tune {GERMAN} --parity-weight 0.1 --decision-weight 0 -o m.json");
    // A seed at which the one candidate is fairer than its refit, and a limit between the two.
    let between = (0..20).find_map(|seed| {
        let report = scratch.json(&format!("{search} --seed {seed}"));
        let of = |key: &str| report["candidates"][0][key].as_f64().unwrap();
        let (met, refit) = (
            of("train_gap").max(of("gap") - of("gap_error")),
            report["fit"]["train_gap"].as_f64()?,
        );
        (met < refit).then(|| (seed, met.midpoint(refit)))
    });
    let (seed, limit) = between.unwrap();
    scratch.write("m.json", "the old model");
    scratch.refuses(
        &format!("{search} --seed {seed} --max-gap {limit}"),
        3,
        "refitted on all rows",
    );
    assert_eq!(scratch.read("m.json"), "the old model");
}
