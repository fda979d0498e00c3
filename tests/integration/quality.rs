//! The figures that the README promises, on the public tables.

use fairmetric::{
    Audit, AuditOptions, Encoding, Fairness, LfrFit, LfrParams, Mode, RunOptions, StopReason,
    TuneParams,
};

use crate::support::dataset;

pub fn adult(sensitive: &str) -> LfrParams {
    LfrParams::new()
        .sensitive(sensitive)
        .target("income")
        .encoding(Encoding::new().ignore(["fnlwgt"]))
}

fn on_test(fit: &LfrFit) -> Audit {
    AuditOptions::new().probes(false).audit(&fit.model, &dataset("adult-test.csv.gz")).unwrap()
}

#[test]
fn adult_is_predicted_accurately_and_evenly_for_five_seeds() {
    let train = dataset("adult-train.csv.gz");
    for seed in 0..5 {
        let params = adult("sex").mode(Mode::Soft).run(RunOptions::new().seed(seed));
        let fit = params.fit(&train).unwrap();
        assert_eq!(
            (fit.stop_reason, fit.notices.warnings().len(), fit.feature_count),
            (StopReason::Completed, 0, 104)
        );
        let soft = on_test(&fit);
        assert!(
            soft.accuracy.unwrap() >= 0.83 && soft.decision_gap.unwrap() <= 0.02,
            "seed {seed}"
        );
        let code = on_test(&params.mode(Mode::Code).fit(&train).unwrap());
        assert!(code.accuracy.unwrap() >= 0.825 && code.code_distance <= 0.02, "seed {seed}");
    }
}

#[test]
fn adult_has_even_error_rates_under_the_other_criteria() {
    let train = dataset("adult-train.csv.gz");
    let test =
        |fairness| on_test(&adult("sex").mode(Mode::Soft).fairness(fairness).fit(&train).unwrap());
    let opportunity = test(Fairness::Opportunity);
    assert!(
        opportunity.accuracy >= Some(0.84) && opportunity.equal_opportunity_gap.unwrap() <= 0.05
    );
    let odds = test(Fairness::Odds);
    assert!(odds.accuracy >= Some(0.825) && odds.equalized_odds_gap.unwrap() <= 0.06);
    assert!(test(Fairness::Parity).equalized_odds_gap > Some(0.2));
}

#[test]
fn five_groups_are_evened_out() {
    let fit = adult("race").mode(Mode::Soft).fit(&dataset("adult-train.csv.gz")).unwrap();
    assert!(fit.groups.len() == 5 && fit.train_decision_gap.unwrap() <= 0.04);
}

#[test]
fn german_credit_beats_its_majority_label_over_five_splits() {
    let table = dataset("german.csv");
    let accuracy = |seed: u64| {
        let params = LfrParams::new().sensitive("age>25").target("credit").holdout(0.3);
        let fit = params.run(RunOptions::new().seed(seed)).fit(&table).unwrap();
        let test = AuditOptions::new().probes(false).audit_holdout(&fit, &table).unwrap();
        assert_eq!((fit.rows, test.rows), (700, 300));
        test.accuracy.unwrap()
    };
    assert!((0..5).map(accuracy).sum::<f64>() / 5.0 >= 0.725);
}

#[test]
fn tuning_adult_to_a_gap_gains_accuracy_and_a_code_earns_a_certificate() {
    let train = dataset("adult-train.csv.gz");
    let tuned = |mode| TuneParams::new(adult("sex").mode(mode)).max_gap(0.02).fit(&train).unwrap();
    let soft = tuned(Mode::Soft);
    assert!(
        soft.candidates
            .iter()
            .any(|c| c.params.weighted().parity_weight == 0.0 && c.decision_gap > 0.1)
    );
    let soft = on_test(&soft.fit.unwrap());
    assert!(soft.accuracy.unwrap() >= 0.837 && soft.decision_gap.unwrap() <= 0.03);
    let code = on_test(&tuned(Mode::Code).fit.unwrap());
    assert!(code.accuracy.unwrap() >= 0.83 && code.certificate.unwrap().bound <= 0.04);
}
