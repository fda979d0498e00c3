//! A lender's job: several attributes, a score to start from, the frontier, and the report to file.

use fairmetric::ndarray::Array1;
use fairmetric::{
    AuditOptions, Encoding, Fairness, Form, Guidance, LfrModel, LfrParams, Model, Outputs, Table,
    TuneParams,
};

use crate::loans::with_loans;
use crate::population::{COMMON, draw, params};
use crate::support::{GERMAN, Scratch, assert_has, number};

/// The usual people, with a second attribute that follows `c2`, and of which every ninth row says nothing.
fn with_band(rows: usize, seed: u64) -> Table {
    let table = draw(rows, seed, COMMON).table;
    let numbers =
        |name| table.text(name).unwrap().into_iter().map(|cell| cell.parse::<f64>().unwrap());
    let band = |(row, (x, noise)): (usize, (f64, f64))| match x.abs() + noise {
        _ if row % 9 == 0 => "",
        ..0.2 => "low",
        0.2..1.5 => "middle",
        _ => "high",
    };
    let bands = Vec::from_iter(numbers("c2").zip(numbers("c4")).enumerate().map(band));
    table.with_text("band", bands).unwrap()
}

fn codes(model: &LfrModel, table: &Table) -> Array1<f64> {
    model.transform(table, Form::Code).unwrap().values.column(0).to_owned()
}

#[test]
fn every_variant_holds_each_attribute_as_an_audit_of_that_one_alone_counts_it() {
    let table = with_band(4000, 0);
    let each = params().sensitive("band").each(true).max_gap(0.03).prototypes(2);
    let variants = [
        each.clone(),
        each.clone().fairness(Fairness::Opportunity),
        each.clone().use_group(true),
        each.clone().guide(Guidance::None),
        each.min_ratio(0.95),
    ];
    for (index, variant) in variants.into_iter().enumerate() {
        let fit = variant.fit(&table).unwrap();
        assert!(fit.train_accuracy > fit.train_majority_accuracy.map(|own| own + 0.05), "{index}");
        assert_eq!((fit.rows, fit.attributes[1].1.unknown), (4000, 445));
        for (spec, own) in &fit.attributes {
            let alone = AuditOptions::new()
                .sensitive(spec)
                .probes(false)
                .audit(&fit.model, &table)
                .unwrap();
            let gap =
                if index == 1 { alone.equal_opportunity_gap.unwrap() } else { alone.code_distance };
            assert!(gap <= 0.03 && (gap - own.train_gap).abs() < 1e-12, "{index}, {spec}: {gap}");
            assert!(index < 4 || alone.disparate_impact >= Some(0.95));
        }
        let model = Model::from(fit.model);
        assert_eq!(Model::from_json(model.to_json()).unwrap(), model);
    }
}

#[test]
fn even_attributes_can_have_an_uneven_crossing_and_the_audit_says_which_it_certifies() {
    let bit = |shift: usize| (0..4000).map(move |row: usize| (row >> shift) & 1);
    let column = |table: Table, (name, bits): (&str, Vec<usize>)| {
        table.with_numbers(name, bits.into_iter().map(|own| own as f64)).unwrap()
    };
    let differs = bit(0).zip(bit(1)).map(|(a, b)| a ^ b).collect();
    let columns = [
        ("a", bit(0).collect()),
        ("b", bit(1).collect()),
        ("call", differs),
        ("n", (0..4000).collect()),
    ];
    let table = columns.into_iter().fold(Table::new(), column);
    let options = AuditOptions::new().sensitive("a").sensitive("b").id("n");
    let [crossed, each] = [false, true].map(|each| {
        options.clone().each(each).measure(&table, &Outputs::new().decision("call")).unwrap()
    });
    assert_eq!([crossed.decision_gap, each.decision_gap], [Some(1.0), Some(0.0)]);
    assert!(crossed.leakage["decision"].linear > 0.8 && each.leakage["decision"].linear < 0.55);
    assert_eq!(crossed.groups, each.groups);
    assert_has(&each.certificate.as_ref().unwrap().covers, "one attribute at a time");
    assert_has(each.html(), "do not cover these crossed groups");

    // An attribute that cannot be compared must not pass a gate on the others' strength.
    let options = options.sensitive("n>=0").each(true);
    let lone = options.measure(&table, &Outputs::new().decision("call")).unwrap();
    assert!(lone.certificate.is_none() && lone.attributes[0].1.certificate.is_some());
    assert_has(lone.notices.warnings().concat(), "fewer than two groups by `n>=0`");
    assert_has(lone.html(), "By n");
}

#[test]
fn a_score_gives_the_same_grades_on_any_scale_and_beats_the_trees_if_it_is_the_truth() {
    let scored = |rows, seed, scale: fn(f64) -> f64| {
        let people = draw(rows, seed, COMMON);
        people.table.with_numbers("s", people.chances.into_iter().map(scale)).unwrap()
    };
    let scales: [fn(f64) -> f64; 3] =
        [|p| 600.0 + 29.0 * (p / (1.0 - p)).ln(), |p| -1e6 * p, |p| p];
    // Without `c2`, the trees for the label cannot know what the score does.
    let own = params().encoding(Encoding::new().features(["c1", "c3"])).max_gap(0.05).prototypes(6);
    let auc = |params: &LfrParams, scale| {
        let model = params.fit(&scored(4000, 0, scale)).unwrap().model;
        let audit =
            AuditOptions::new().probes(false).audit(&model, &scored(20_000, 1, scale)).unwrap();
        assert!(audit.code_distance < 0.1);
        audit.auc.unwrap()
    };
    let aucs = scales.map(|scale| auc(&own.clone().score("s"), scale));
    assert!(aucs.iter().all(|own| (own - aucs[0]).abs() < 0.005), "{aucs:?}");
    assert!(aucs[0] > auc(&own, scales[0]) + 0.02);
}

#[test]
fn a_price_without_a_target_gets_even_grades_that_rise_with_it() {
    let priced = |rows, seed| {
        let people = draw(rows, seed, COMMON);
        let prices = Array1::from_iter(people.chances.iter().map(|p| 100.0 * (5.0 * p).exp()));
        (people.table.with_numbers("price", prices.to_vec()).unwrap(), prices)
    };
    let encoding = Encoding::new().features(["c1", "c3"]);
    let params = LfrParams::new().sensitive("group").score("price").encoding(encoding).holdout(0.2);
    let (table, (fresh, prices)) = (priced(6000, 0).0, priced(20_000, 1));
    let fit = params.max_gap(0.03).prototypes(5).fit(&table).unwrap();
    assert!(fit.train_gap <= 0.03 && fit.train_code_shares.iter().all(|&share| share > 0.1));
    assert!(AuditOptions::new().audit_holdout(&fit, &table).unwrap().certificate.is_some());
    assert!(
        AuditOptions::new().probes(false).audit(&fit.model, &fresh).unwrap().code_distance < 0.07
    );

    let (codes, stated) = (codes(&fit.model, &fresh), fit.model.mean_scores().unwrap());
    let mean = |code: usize| {
        let is_own = codes.mapv(|own| f64::from(own as usize == code));
        is_own.dot(&prices) / is_own.sum()
    };
    assert!(stated.is_sorted() && stated[4] > 20.0 * stated[0], "{stated:?}");
    assert!((0..5).all(|code| (mean(code) / stated[code] - 1.0).abs() < 0.15), "{stated:?}");
}

#[test]
fn a_better_score_does_not_lower_a_grade_unless_a_warning_says_so() {
    let people = draw(6000, 0, COMMON);
    let with_scores = |scores: Vec<f64>| people.table.clone().with_numbers("s", scores).unwrap();
    let fit = params()
        .score("s")
        .max_gap(0.03)
        .prototypes(5)
        .fit(&with_scores(people.chances.clone()))
        .unwrap();
    let by_score = Vec::from_iter(
        (1..40).map(|step| codes(&fit.model, &with_scores(vec![f64::from(step) / 40.0; 6000]))),
    );
    let falls = |row: &usize| by_score.windows(2).any(|pair| pair[1][*row] < pair[0][*row]);
    assert!(
        (0..6000).filter(falls).count() < 60 && by_score[38].sum() > by_score[0].sum() + 12_000.0
    );

    // Only the score tells the groups apart, so no even code can keep its order.
    let blind =
        LfrParams::new().sensitive("group").score("s").encoding(Encoding::new().features(["c4"]));
    let telling =
        people.chances.iter().zip(&people.in_b).map(|(p, &in_b)| p - 0.4 * f64::from(in_b));
    let warnings = blind.fit(&with_scores(telling.collect())).unwrap().notices.warnings();
    assert_has(warnings.concat(), "a better `s` could give a lower code");
    assert!(!fit.notices.warnings().concat().contains("a better"));
}

#[test]
fn a_score_that_cannot_serve_is_refused_with_the_cause() {
    let scratch = with_loans();
    let fit = "fit lfr train.csv --sensitive team --target paid -o m.json --score";
    scratch.refuses(&format!("{fit} town"), 1, "--score needs numbers");
    scratch.refuses(&format!("{fit} paid"), 2, "cannot be both --score");
    scratch.refuses(&format!("{fit} debt --categorical debt"), 2, "numeric features");
    scratch.refuses(&format!("{fit} debt --mode soft"), 2, "leave out --mode");
    scratch.refuses(&format!("{fit} debt --features debt"), 1, "the score is the only feature");
    assert_has(scratch.ok(&format!("{fit} debt --features age")).err, "makes `yes` less likely");
    scratch.write("new.csv", "age,debt\n40,900\n41,\n");
    scratch.refuses("predict m.json new.csv", 1, "missing score");
}

#[test]
fn the_frontier_runs_from_no_constraint_to_the_tightest_and_keeps_the_limit() {
    let people = draw(8000, 0, COMMON);
    let table = people.table.with_numbers("s", people.chances.clone()).unwrap();
    let tuned = TuneParams::new(params().score("s")).max_gap(0.03).fit(&table).unwrap();
    let mut all = tuned.candidates.clone();
    all.sort_by(|a, b| a.train_gap.total_cmp(&b.train_gap));
    let [tightest, .., free] = &all[..] else { panic!("too few") };
    assert!(
        all.len() >= 6 && tightest.train_gap < 0.01 && free.accuracy > tightest.accuracy + 0.01
    );

    // The truth, cut at a half.
    let rate = |in_b: bool| {
        let own = || people.chances.iter().zip(&people.in_b).filter(move |own| *own.1 == in_b);
        own().filter(|own| *own.0 >= 0.5).count() as f64 / own().count() as f64
    };
    let (score, gap) = (tuned.score.unwrap(), rate(false) - rate(true));
    assert!(
        (score.gap - gap).abs() < 0.02 && (free.train_gap - gap).abs() < 0.03,
        "{score:?}, {gap}"
    );

    let (chosen, fit) = (&tuned.candidates[tuned.selected.unwrap()], tuned.fit.unwrap());
    assert!(fit.train_gap <= 0.03 && chosen.params.constrained().unwrap().max_gap <= Some(0.03));
    assert!(all.iter().all(|own| !own.qualifies || own.accuracy <= chosen.accuracy));
    let saved = Model::from_json(Model::from(fit.model).to_json()).unwrap().into_lfr().unwrap();
    let page = AuditOptions::new().probes(false).audit(&saved, &table).unwrap().html();
    assert_has(page, "your score, with one cut-off");
}

#[test]
fn a_search_without_limits_is_as_even_as_a_fit_and_a_promise_is_kept_or_refused() {
    let scratch = Scratch::new();
    let report = scratch.json(&format!("tune {GERMAN} -o m.json"));
    assert!(
        report["fit"]["params"]["max_gap"].is_null() && number(&report["fit"]["train_gap"]) < 0.04
    );
    scratch.refuses(
        &format!("tune {GERMAN} --max-gap 0.01 --confidence 0.95 -o n.json"),
        3,
        "no model was saved",
    );
    scratch.refuses(
        &format!("tune {GERMAN} --each --ridge 1,2 -o n.json"),
        2,
        "no weights to search",
    );
    assert!(!scratch.path("n.json").exists());
}

#[test]
fn one_command_gives_the_model_and_a_report_that_can_be_filed() {
    let scratch = Scratch::new();
    let fit =
        format!("fit lfr {GERMAN} --sensitive status-and-sex=A92 --each --holdout 0.3 -o m.json");
    scratch.refuses(&format!("{fit} --html ./m.json"), 2, "the same file");
    let report = scratch.json(&format!("{fit} --html r.html"));
    let (page, digest) = (scratch.read("r.html"), scratch.json("inspect m.json")["digest"].clone());
    let filed = [
        "<dd>german.csv</dd>",
        "held out of the fit",
        digest.as_str().unwrap(),
        concat!("fairmetric ", env!("CARGO_PKG_VERSION")),
        "By status-and-sex=A92</caption>",
        " together</caption>",
        "<td>Unknown</td>",
        "Grades by group",
        "does not say whether",
    ];
    filed.iter().for_each(|part| assert_has(&page, part));
    let own =
        &report["test"]["attributes"]["status-and-sex=A92"]["groups"]["A92"]["decisions"]["good"];
    assert_has(&page, &format!("<td>{:.1}% <small>", 100.0 * number(&own["rate"])));
    let (open, folded) = page.split_once("Forms that were not released").unwrap();
    assert!(!open.to_lowercase().contains("memberships") && folded.contains("Memberships"));

    // The digest is that of the file at hand, even if it has been written anew.
    scratch.write("m.json", scratch.read("m.json") + "\n");
    assert_ne!(scratch.json("inspect m.json")["digest"], digest);
}
