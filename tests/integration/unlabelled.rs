//! Tables in which only some rows have an outcome, as a lender's has.

use fairmetric::{AuditOptions, Fairness, Mode, Table};

use crate::cases::cases;
use crate::population::{COMMON, audit, draw, params};
use crate::support::{assert_has, number};

#[test]
fn refusals_without_an_outcome_count_in_parity() {
    let scratch = cases();
    let measure = "measure unlabelled-refusals.csv --sensitive sex --decision call";
    let [with, without] =
        ["--target hired", ""].map(|flag| scratch.json(&format!("{measure} {flag}")));
    // Counted from the file: 614 of 1,025 women and 831 of 975 men.
    let (women, men) = (614.0 / 1025.0, 831.0 / 975.0);
    assert!(with["rows"] == 2000 && (number(&with["decision_gap"]) - (men - women)).abs() < 1e-12);
    assert!((number(&with["disparate_impact"]) - women / men).abs() < 1e-12);
    assert!(number(&with["certificate"]["bound"]) > men - women);
    for key in ["certificate", "decision_gap_interval", "leakage"] {
        assert_eq!(with[key], without[key], "{key}");
    }
    for criterion in ["opportunity", "odds"] {
        let report = scratch.json(&format!("{measure} --target hired --fairness {criterion}"));
        assert!(report["certificate"].is_null());
        assert_has(&report["warnings"], "no certificate");
    }
}

#[test]
fn a_group_that_is_wholly_refused_does_not_vanish() {
    let scratch = cases();
    let refused = String::from_iter((0..60).map(|row| format!("X,{},50,west,,0\n", 20 + row)));
    scratch.write("t.csv", scratch.read("unlabelled-refusals.csv") + &refused);
    let report = scratch.json("measure t.csv --sensitive sex --decision call --target hired");
    assert!(report["groups"]["X"]["rows"] == 60 && report["disparate_impact"] == 0.0);
}

/// Applicants, of whom only those with a good chance have a label.
fn applicants(rows: usize, seed: u64) -> Table {
    let people = draw(rows, seed, COMMON);
    let labels = people.table.text("y").unwrap().into_iter().zip(people.chances);
    let known = labels.map(|(label, chance)| if chance > 0.25 { label } else { String::new() });
    people.table.with_text("known", known).unwrap()
}

/// One table's gap on new rows is mostly its own sampling error, so three are averaged.
#[test]
fn a_parity_fit_is_even_among_all_applicants() {
    let (tables, fresh) = ([0, 2, 3].map(|seed| applicants(8000, seed)), applicants(30_000, 1));
    for params in [params(), params().mode(Mode::Soft)] {
        let gaps = tables.each_ref().map(|train| {
            let fit = params.clone().target("known").fit(train).unwrap();
            let new = audit(&fit.model, &fresh);
            assert!(fit.rows == 8000 && new.rows == 30_000 && new.accuracy > new.majority_accuracy);
            let own = audit(&fit.model, train);
            assert!(own.decision_gap == fit.train_decision_gap && own.decision_gap < Some(0.02));
            let odds = AuditOptions::new().probes(false).fairness(Fairness::Odds);
            assert!(odds.audit(&fit.model, &fresh).unwrap().certificate.is_none());
            new.decision_gap.unwrap()
        });
        assert!(gaps.iter().sum::<f64>() / 3.0 < 0.03, "{gaps:?}");
    }
}
