use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::*;
use crate::audit::consistency::affordable_rows;
use crate::data::{Encoding, Shape};
use crate::diagnostic::ErrorKind;
use crate::problem::variant::Alphas;

fn fitted(params: LfrParams, groups: usize) -> LfrModel {
    params.fit(&table(&people(300, groups, 0))).unwrap().model
}

/// The top-level figures that are undefined.
fn nulls(audit: &Audit) -> String {
    assert!(!format!("{audit:?}{}", audit.html()).contains("NaN"));
    let json = serde_json::to_value(audit).unwrap();
    let nulls = json.as_object().unwrap().iter().filter(|(_, value)| value.is_null());
    // These depend on what was asked for, and not on what can be measured.
    let nulls = nulls.filter(|(key, _)| *key != "weight_column" && !key.starts_with("released_"));
    nulls.map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn what_cannot_be_measured_is_null_and_the_rest_is_measured() {
    let (model, mut people) = (fitted(params(), 2), people(300, 2, 1));
    let full = audit(&model, &table(&people));
    assert_eq!((nulls(&full).as_str(), full.notices.warnings().len()), ("", 0));

    let needs_labels = "accuracy majority_accuracy auc equal_opportunity_gap equalized_odds_gap \
                        score_accuracy delta";
    let unlabelled = audit(&model, &read(&csv(&people, &[0, 1, 2, 3])));
    assert_eq!(nulls(&unlabelled), needs_labels);
    assert_eq!(
        (unlabelled.decision_gap, &unlabelled.certificate),
        (full.decision_gap, &full.certificate)
    );
    assert_mentions(&unlabelled.notices.messages(), "no `hired` labels");

    let unsupervised =
        LfrParams::new().sensitive("group").encoding(Encoding::new().ignore(["hired"]));
    let unsupervised = audit(&fitted(unsupervised.run(quick()), 2), &table(&people));
    assert_eq!(nulls(&unsupervised).split(' ').count(), 13);
    assert!(unsupervised.certificate.is_some() && unsupervised.leakage.len() == 4);

    let ungrouped = audit(
        &fitted(LfrParams::new().without_groups().target("hired").run(quick()), 2),
        &table(&people),
    );
    assert!(ungrouped.accuracy.is_some() && nulls(&ungrouped).ends_with("delta certificate"));
    assert_mentions(&ungrouped.notices.warnings(), "without `sensitive`");

    let brief = AuditOptions::new().probes(false).audit(&model, &table(&people)).unwrap();
    assert_eq!((nulls(&brief).as_str(), brief.leakage.len()), ("consistency", 0));

    people.iter_mut().for_each(|person| person[4] = "yes".to_owned());
    assert_eq!(nulls(&audit(&model, &table(&people))), "auc equalized_odds_gap");
    people.iter_mut().for_each(|person| person[4] = "NA".to_owned());
    assert_eq!(nulls(&audit(&model, &table(&people))), needs_labels);
}

#[test]
fn tables_of_a_few_rows_are_audited_with_warnings() {
    let (model, people) = (fitted(params(), 2), people(12, 2, 1));
    for rows in 1..=people.len() {
        let audit = audit(&model, &table(&people[..rows]));
        assert_eq!(nulls(&audit).contains("consistency"), rows <= 5);
        assert!(audit.leakage.is_empty());
        assert_mentions(&audit.notices.warnings(), "fewer than 30 rows");
    }
}

#[test]
fn new_and_absent_groups_are_named() {
    let (two, three) = (table(&people(300, 2, 1)), table(&people(300, 3, 1)));
    let wider = audit(&fitted(params(), 2), &three);
    assert_eq!(Vec::from_iter(wider.groups.keys()), ["g0", "g1", "g2"]);
    assert_mentions(&wider.notices.warnings(), "fair to them: `g2`");
    assert_mentions(&audit(&fitted(params(), 3), &two).notices.warnings(), "covers them: `g2`");

    let lone = audit(&fitted(params(), 2), &table(&people(100, 1, 1)));
    assert_eq!((lone.decision_gap, lone.certificate), (None, None));
    assert_mentions(&lone.notices.warnings(), "one group");

    let per_group = fitted(params().alphas(Alphas::PerGroup), 2);
    let error = AuditOptions::new().audit(&per_group, &three).unwrap_err();
    assert!(error.to_string().contains("`g2` was not in training"), "{error}");
}

#[test]
fn per_group_alphas_follow_the_name_of_the_group() {
    let mut model = fitted(params().alphas(Alphas::PerGroup), 3);
    model.parameters.alpha.row_mut(2).fill(0.0);
    let mut people = people(300, 3, 1);
    people.retain(|person| person[3] != "g0");
    people[0][3] = "NA".to_owned();
    let audit = audit(&model, &table(&people));
    // With no weights, every prototype is equally near and the first wins.
    assert!(audit.groups["g2"].code_shares[0] == 1.0 && audit.groups["g1"].code_shares[0] < 1.0);
    assert_eq!(audit.rows, people.len() - 1);
}

#[test]
fn constant_and_interrupted_models_earn_warnings() {
    let test = table(&people(300, 2, 1));
    let mut constant = fitted(params(), 2);
    constant.parameters.scores.fill(0.2);
    let constant = audit(&constant, &test);
    assert_mentions(&constant.notices.warnings(), "predicts `no` for every one");
    assert_eq!(nulls(&constant), "disparate_impact");
    assert!(constant.html().contains("evenness means nothing"));

    let stopped = params().run(quick().stop_flag(Arc::new(AtomicBool::new(true))));
    assert_mentions(&audit(&fitted(stopped, 2), &test).notices.warnings(), "interrupted");
}

#[test]
fn bad_settings_and_tables_are_refused_by_name() {
    let (model, mut people) = (fitted(params(), 2), people(100, 2, 1));
    for confidence in [0.0, 1.0, 95.0, f64::NAN] {
        let error = AuditOptions::new().confidence(confidence).audit(&model, &table(&people));
        assert!(error.unwrap_err().to_string().starts_with("`confidence` must be"));
    }
    let error = AuditOptions::new().audit(&model, &read(&csv(&people, &[0, 1, 2, 4]))).unwrap_err();
    assert!(error.to_string().contains("`group`"), "{error}");
    for huge in ["1e10", "1e25", "1e100", "1e300"] {
        people[3][0] = huge.to_owned();
        match AuditOptions::new().audit(&model, &table(&people)) {
            Ok(audit) => assert_eq!(nulls(&audit), ""),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Data),
        }
    }
}

#[test]
fn a_large_table_is_sampled_and_gives_one_result_at_any_thread_count() {
    let (model, test) = (fitted(params(), 2), table(&people(21_000, 2, 1)));
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| audit(&model, &test))
    });
    assert_eq!(serde_json::to_string(&one).unwrap(), serde_json::to_string(&three).unwrap());
    assert!(one.rows == 21_000 && one.html() == three.html());
    assert_mentions(&one.notices.messages(), "use 20000 of the 21000 rows");
    assert_eq!(affordable_rows(&Shape { dense: 12_800, levels: Vec::new() }), 2000);
}

#[test]
fn any_columns_in_any_roles_are_measured_or_refused() {
    use crate::{Fairness, Outputs};
    let values =
        ["a b", "a b c NA", "k", "0", "NA", "0 1", "0 1", "no yes", "0.1 0.5 0.93", "-3 1e14 2.5"];
    let mut random = stream(0);
    let mut measured = 0;
    for _ in 0..1500 {
        let rows = [2, 5, 80][random.random_range(0..3_usize)];
        let column = |table: Table, (at, values): (usize, &str)| {
            let values: Vec<&str> = values.split(' ').collect();
            let cells = (0..rows).map(|_| values[random.random_range(0..values.len())]);
            table.with_text(format!("c{at}"), cells).unwrap()
        };
        let table = values.into_iter().enumerate().fold(Table::new(), column);
        let mut options =
            AuditOptions::new().sensitive(format!("c{}", random.random_range(0..3_u8)));
        options =
            options.fairness([Fairness::Parity, Fairness::Odds][random.random_range(0..2_usize)]);
        let mut outputs = Outputs::new().multiclass(random.random_bool(0.3));
        let roles: [fn(Outputs, String) -> Outputs; 6] = [
            Outputs::target,
            Outputs::score,
            Outputs::decision,
            Outputs::code,
            |outputs, name| outputs.released([name]),
            |outputs, name| outputs.features([name]),
        ];
        for role in roles {
            if random.random_bool(0.35) {
                outputs = role(outputs, format!("c{}", random.random_range(0..values.len())));
            }
        }
        if let Ok(audit) = options.measure(&table, &outputs) {
            assert!(!audit.html().contains("NaN"), "{outputs:?}");
            measured += 1;
        }
    }
    assert!(measured > 300, "{measured}");
}
