use super::*;
use crate::audit::Outputs;
use crate::problem::variant::Mode;

#[test]
fn each_cut_is_the_audit_at_the_threshold_that_accepts_so_many() {
    let model = params().parity_weight(0.0).fit(&table(&people(300, 3, 0))).unwrap().model;
    let test = table(&people(1000, 3, 1));
    let mut scores = model.predict(&test).unwrap().probabilities.to_vec();
    scores.sort_by(|a, b| b.total_cmp(a));
    let cuts = audit(&model, &test).subject.curves.cuts.clone();
    assert_eq!(cuts.len(), 99);
    for percent in [10, 37, 90] {
        let moved = model.clone().with_threshold(scores[10 * percent - 1]).unwrap();
        let (there, cut) =
            (AuditOptions::new().probes(false).audit(&moved, &test).unwrap(), cuts[percent - 1]);
        assert!((cut.gap - there.decision_gap.unwrap()).abs() < 1e-9);
        assert!((cut.ratio - there.disparate_impact.unwrap()).abs() < 1e-9);
    }
}

/// Everyone of group `a` scores 0.75, and of `b` half score 0.25. Only `a` is calibrated.
fn two_scores() -> Audit {
    let row = |n: usize| match n % 2 {
        0 => format!("a,0.75,{}\n", u8::from(!n.is_multiple_of(8))),
        _ => format!("b,{},1\n", if n % 4 == 1 { 0.25 } else { 0.75 }),
    };
    let table = read(&format!("g,p,y\n{}", (0..400).map(row).collect::<String>()));
    AuditOptions::new()
        .sensitive("g")
        .measure(&table, &Outputs::new().score("p").target("y"))
        .unwrap()
}

#[test]
fn equal_scores_are_accepted_by_lot_and_calibration_is_by_group() {
    let audit = two_scores();
    let curves = &audit.subject.curves;
    // At 30%, the lot takes 0.4 of the 300 who score 0.75.
    assert!(
        (curves.cuts[29].gap - 0.2).abs() < 1e-12 && (curves.cuts[29].ratio - 0.5).abs() < 1e-12
    );
    let bands = |group: usize| -> Vec<_> {
        curves.calibration[group]
            .1
            .iter()
            .map(|band| (band.rows, band.score, band.outcome))
            .collect()
    };
    assert_eq!(
        [bands(0), bands(1)],
        [vec![(200, 0.75, 0.75)], vec![(100, 0.25, 1.0), (100, 0.75, 1.0)]]
    );
    assert!(
        audit.html().contains("At every threshold")
            && audit.html().contains("b: 100 rows score 25.0%")
    );
}

#[test]
fn a_small_gap_at_a_low_ratio_is_no_clear_verdict() {
    let page = |accepted: [usize; 2]| {
        let row = |n: usize| format!("{},{}\n", n % 2, u8::from(n / 2 < accepted[n % 2]));
        let table = read(&format!("g,d\n{}", (0..20_002).map(row).collect::<String>()));
        let audit = AuditOptions::new()
            .sensitive("g")
            .measure(&table, &Outputs::new().decision("d"))
            .unwrap();
        assert!(
            audit.certificate.as_ref().unwrap().bound < 0.05 && audit.notices.warnings().is_empty()
        );
        audit.html()
    };
    assert!(page([290, 300]).contains("verdict clear"));
    let uneven = page([103, 300]);
    assert!(uneven.contains("verdict caution") && uneven.contains("only 34% of"));
}

#[test]
fn one_class_for_everyone_on_a_rare_outcome_calls_for_a_threshold() {
    let (mut people, mut random) = (people(2000, 2, 0), stream(0));
    people
        .iter_mut()
        .filter(|_| random.random_bool(0.9))
        .for_each(|person| person[4] = "no".into());
    for mode in [Mode::Soft, Mode::Code] {
        let fit = params().mode(mode).fit(&table(&people)).unwrap();
        assert_mentions(&fit.notices.warnings(), "so set `positive_rate` or another `threshold`");
        assert!(
            !fit.notices.warnings().concat().contains("weight"),
            "{:?}",
            fit.notices.warnings()
        );
        assert_mentions(
            &audit(&fit.model, &table(&people)).notices.warnings(),
            "set another `threshold`",
        );
    }
}
