use rand::seq::SliceRandom;

use super::*;
use crate::audit::certificate::bound;
use crate::audit::interval::decision_gap_interval;
use crate::data::Encoding;
use crate::diagnostic::ErrorKind;
use crate::lfr::TuneParams;
use crate::metric::MetricParams;
use crate::model_file::Model;
use crate::problem::strata::RowRoles;
use crate::problem::tally::Tally;
use crate::problem::variant::{Fairness, Mode};

/// 1,000 samples of a population with two codes, of which the second is accepted. With two codes
/// and rates near ½, Hoeffding's inequality is at its tightest.
fn samples(rates: &[f64]) -> Vec<Tally> {
    let mut random = stream(rates.len() as u64);
    let sample = |_| {
        let mut tally = Tally::empty(rates.len(), None, 2);
        for (group, &rate) in rates.iter().enumerate() {
            for _ in 0..200 + 100 * group {
                let code = usize::from(random.random_bool(rate));
                add(&mut tally, (group, 0), code);
            }
        }
        tally
    };
    (0..1000).map(sample).collect()
}

#[test]
fn the_bound_and_the_interval_hold_in_95_of_100_samples() {
    let populations: [(&[f64], f64); 4] = [
        (&[0.4, 0.6], 0.2),
        (&[0.35, 0.65, 0.5, 0.5, 0.5], 0.3),
        (&[0.5, 0.5], 0.0),
        (&[0.5; 5], 0.0),
    ];
    for (rates, truth) in populations {
        let samples = samples(rates);
        let count = |holds: &dyn Fn(&Tally) -> bool| samples.iter().filter(|t| holds(t)).count();
        let certified = count(&|tally| bound(tally, Fairness::Parity, 0.95) >= truth);
        let inside = count(&|tally| {
            let [low, high] = decision_gap_interval(tally, 0.95);
            (low..=high).contains(&truth)
        });
        println!("{rates:?}: bound {certified}, interval {inside}");
        // The interval is close to exact, so its count is 950 give or take 7.
        assert!(certified >= 950 && inside >= 930, "{rates:?}: {certified}, {inside}");
        if truth > 0.0 {
            // The same check rejects a bound without its allowance, and this one is not vacuous.
            assert!(count(&|tally| tally.code_distance(Fairness::Parity) >= truth) < 600);
            assert!(count(&|tally| bound(tally, Fairness::Parity, 0.95) <= truth + 0.25) >= 950);
        }
    }
}

/// Each row's group, label and code are drawn, so the strata's sizes vary as they do in an audit.
#[test]
fn each_criterions_bound_holds_in_950_of_1000_samples() {
    // By group, the chance of the second code among negatives and among positives. Several pairs and
    // both labels are equally wide, or one pair stands out.
    let populations: [&[[f64; 2]]; 4] = [
        &[[0.45, 0.35], [0.55, 0.65]],
        &[[0.6, 0.4], [0.4, 0.6]],
        &[[0.5, 0.3], [0.5, 0.7], [0.5, 0.5], [0.5, 0.5], [0.5, 0.5]],
        &[[0.4, 0.4], [0.6, 0.6], [0.4, 0.4], [0.6, 0.6], [0.5, 0.5]],
    ];
    for (seed, chances) in (0..).zip(populations) {
        let (mut random, groups) = (stream(seed), chances.len());
        let base_rate = |group: usize| 0.3 + 0.1 * group as f64;
        let sample = |_| {
            let mut tally = Tally::empty(groups, None, 2);
            for _ in 0..500 * groups {
                let group = random.random_range(0..groups);
                let class = usize::from(random.random_bool(base_rate(group)));
                let code = usize::from(random.random_bool(chances[group][class]));
                add(&mut tally, (group, class), code);
            }
            tally
        };
        let samples: Vec<Tally> = (0..1000).map(sample).collect();
        let width = |rate: &dyn Fn(usize) -> f64| {
            (0..groups).map(rate).fold(0.0, f64::max) - (0..groups).map(rate).fold(1.0, f64::min)
        };
        let overall = |g: usize| chances[g][0] + base_rate(g) * (chances[g][1] - chances[g][0]);
        let [negatives, positives] = [0, 1].map(|class| width(&|group| chances[group][class]));
        for (criterion, truth) in [
            (Fairness::Parity, width(&overall)),
            (Fairness::Opportunity, positives),
            (Fairness::Odds, positives.max(negatives)),
        ] {
            let bounds = || samples.iter().map(|tally| bound(tally, criterion, 0.95));
            let held = bounds().filter(|&bound| bound >= truth).count();
            println!("{groups} groups, {criterion}: {held}");
            assert!(held >= 950, "{chances:?}, {criterion}: {held}");
            assert!(bounds().sum::<f64>() / 1000.0 < truth + 0.2);
        }
    }
}

#[test]
fn a_group_without_rows_of_a_label_cannot_be_bounded_there() {
    let mut tally = Tally::empty(3, None, 2);
    for stratum in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)] {
        (0..1000).for_each(|_| add(&mut tally, stratum, 0));
    }
    let bounds =
        [Fairness::Parity, Fairness::Opportunity, Fairness::Odds].map(|c| bound(&tally, c, 0.95));
    assert!(bounds[0] < 0.05 && bounds[1..] == [1.0; 2]);
}

#[test]
fn the_allowance_follows_the_smallest_pair() {
    let allowance = |sizes: &[usize], confidence| {
        let mut tally = Tally::empty(sizes.len(), None, 2);
        for (group, &size) in sizes.iter().enumerate() {
            (0..size).for_each(|_| add(&mut tally, (group, 0), 0));
        }
        bound(&tally, Fairness::Parity, confidence)
    };
    assert!((allowance(&[10_860, 5421], 0.95) - 0.0204).abs() < 5e-5);
    assert!((allowance(&[100, 0, 100, 5000], 0.97) - 0.1 * (-0.03_f64.ln()).sqrt()).abs() < 1e-12);
    assert_eq!(allowance(&[1, 1], 0.95), 1.0);
}

#[track_caller]
fn assert_withheld(audit: &Audit) {
    assert!(audit.certificate.is_none());
    assert_mentions(&audit.notices.warnings(), "took part in fitting");
}

#[test]
fn the_fitted_table_earns_no_certificate_however_it_is_saved() {
    let mut people = people(300, 2, 0);
    people[7][4] = "NA".to_owned();
    let model = params().encoding(Encoding::new().bins(4)).fit(&table(&people)).unwrap().model;
    let model = Model::from_json(Model::from(model).to_json()).unwrap().into_lfr().unwrap();
    assert!(audit(&model, &table(&super::people(300, 2, 1))).certificate.is_some());

    people.shuffle(&mut stream(1));
    assert_withheld(&audit(&model, &table(&people)));
    let respelt = csv(&people, &[4, 2, 3, 1, 0]).replace(',', ";").replace('.', ",").to_uppercase();
    assert_withheld(&audit(&model, &read(&respelt)));
    assert_withheld(&audit(&model, &read(&csv(&people, &[0, 1, 2, 3]))));
    people.retain(|person| person[4] != "NA");
    assert_withheld(&audit(&model, &table(&people)));
}

#[test]
fn an_ancestors_table_earns_none_either() {
    let [first, second, fresh] = [0, 1, 2].map(|seed| table(&people(300, 2, seed)));
    let parent = params().fit(&first).unwrap().model;
    let metric = MetricParams::new().labels("hired").encoding(Encoding::new().ignore(["group"]));
    let metric = metric.run(quick()).fit(&first).unwrap().model;
    for params in [params().init(parent), params().metric(metric)] {
        let child = params.fit(&second).unwrap().model;
        assert_withheld(&audit(&child, &first));
        assert_withheld(&audit(&child, &second));
        assert!(audit(&child, &fresh).certificate.is_some());

        let params = params.holdout(0.3);
        let held_out =
            |table| AuditOptions::new().audit_holdout(&params.fit(table).unwrap(), table);
        assert_withheld(&held_out(&first).unwrap());
        assert!(held_out(&second).unwrap().certificate.is_some());
    }
}

#[test]
fn a_holdout_is_certified_only_in_the_table_that_was_fitted() {
    let mut people = people(300, 2, 0);
    let table = table(&people);
    let tuned =
        TuneParams::new(params().holdout(0.2)).prototypes([4]).bins([0]).parity_weight([0.1]);
    let fit = tuned.fit(&table).unwrap().fit.unwrap();
    let held_out = AuditOptions::new().audit_holdout(&fit, &table).unwrap();
    assert_eq!((held_out.rows, held_out.certificate.is_some()), (60, true));
    assert_withheld(&audit(&fit.model, &table));

    people.reverse();
    for wrong in [&people[..], &people[..100]] {
        let error = AuditOptions::new().audit_holdout(&fit, &super::table(wrong)).unwrap_err();
        assert!(error.to_string().contains("in the same order"), "{error}");
    }
    let error =
        AuditOptions::new().audit_holdout(&params().fit(&table).unwrap(), &table).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
}

#[test]
fn the_certificate_says_whether_it_covers_the_predictions() {
    let (train, test) = (table(&people(300, 2, 0)), table(&people(300, 2, 1)));
    for mode in [Mode::Soft, Mode::Code] {
        let model = params().mode(mode).fit(&train).unwrap().model;
        let certificate = audit(&model, &test).certificate.unwrap();
        let (covered, uncovered) = certificate.covers.split_once("does not cover").unwrap();
        assert_eq!(covered.contains("predictions"), mode == Mode::Code);
        assert_eq!(uncovered.contains("predictions"), mode == Mode::Soft);
        assert!(certificate.assumes.contains("partial overlap"));
    }
}

/// A row of a group and a class, whose decision is its code.
fn add(tally: &mut Tally, (group, class): (usize, usize), code: usize) {
    let (group_of, class_of) = ([group as u16], [class as u8]);
    let roles =
        RowRoles { class_of: Some(&class_of), classes: 2, ..RowRoles::of_groups(&group_of, 0) };
    tally.add(roles, 0, (code, code), &[]);
}
