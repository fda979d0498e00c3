//! Kinds of value that real tables hold: flags, codes, marks for no value, noise and outliers.

use super::*;

fn column(cells: &[&str]) -> Table {
    table(format!("n,x\n{}", cells.iter().map(|cell| format!("5,{cell}\n")).collect::<String>()))
}

fn fitted(cells: &[&str], encoding: Encoding) -> Encoded {
    encode_with(&column(cells), &encoding.features(["x"])).unwrap()
}

fn groups(fitted_on: &[&str], spec: &str, cells: &[&str]) -> Groups {
    let sensitive = Sensitive::fit(&columns(&column(fitted_on)), &strings([spec]), false).unwrap();
    sensitive.read(&columns(&column(cells)), &mut Notices::default()).unwrap()
}

const FLAGS: [[&str; 2]; 8] = [
    ["False", "True"],
    ["0", "1"],
    ["0.0", "1.0"],
    ["FALSE", "TRUE"],
    ["f", "t"],
    ["no", "yes"],
    ["N", "Y"],
    ["No", "1"],
];

#[test]
fn every_spelling_of_a_flag_finds_every_other() {
    for (trained, new) in FLAGS.iter().flat_map(|a| FLAGS.iter().map(move |b| (a, b))) {
        let model = fitted(trained, Encoding::new());
        assert_eq!(
            apply(&model.encoder, &column(new)).unwrap().0,
            model.features,
            "{trained:?} {new:?}"
        );
        let target =
            Target::fit(&columns(&column(trained)), "x", Some(new[1]), false, 0..2).unwrap();
        let labels = target.read(&columns(&column(new)), |_| true, &mut Notices::default());
        assert_eq!(labels.unwrap(), [0, 1], "{trained:?} {new:?}");
        for spec in ["x".to_owned(), format!("x={}", new[1])] {
            assert_eq!(
                groups(trained, &spec, new),
                groups(trained, &spec, trained),
                "{spec} {trained:?}"
            );
        }
    }
    let joined = fitted(&["True", "0", "1", "False", "1", "yes"], Encoding::new());
    assert_eq!(joined.features.codes, [1, 0, 1, 0, 1, 1]);
}

#[test]
fn letters_that_are_codes_are_not_flags() {
    assert_eq!(fitted(&["f", "n", "t"], Encoding::new()).features.codes, [0, 1, 2]);
    assert_eq!(fitted(&["F", "No", "Yes"], Encoding::new()).features.codes, [0, 1, 2]);
    let sexes = fitted(&["F", "M"], Encoding::new()).encoder;
    assert_eq!(apply(&sexes, &column(&["0", "no"])).unwrap().0.codes, [2, 2]);
    for cells in [["1", "2", "T"], ["N", "F", "S"], ["1", "0", "Y"]] {
        assert_eq!(groups(&cells, &format!("x={}", cells[0]), &cells).codes, [0, 1, 1]);
    }
}

#[test]
fn codes_side_by_side_stay_apart_and_other_spellings_still_find_them() {
    let (codes, declared) =
        (["0420", "420", "2.1", "2.10", "1"], || Encoding::new().categorical(["x"]));
    let model = fitted(&codes, declared());
    assert_eq!(model.encoder.feature_names(), ["x=1", "x=2.1", "x=2.10", "x=0420", "x=420"]);
    assert_eq!(model.features.codes, [3, 4, 1, 2, 0]);
    let new = apply(&model.encoder, &column(&["1.0", "420.0", "2.10", "0420"])).unwrap().0;
    assert_eq!(new.codes, [0, 4, 2, 3]);
    let european = table("n;x\n5;0420\n5;420\n5;2,1\n5;2,10\n5;1\n");
    assert_eq!(encode_with(&european, &declared().features(["x"])).unwrap(), model);

    assert_eq!(groups(&codes, "x", &codes).names.len(), 5);
    // Either one alone is still told from the other.
    for (spec, own, other) in [("x=2.10", "2.10", "2.1"), ("x=2.1", "2.1", "2.10")] {
        assert_eq!(groups(&codes, spec, &[own]).names, [own]);
        assert_eq!(groups(&codes, spec, &[other]).names, [format!("not {own}")]);
    }
}

#[test]
fn given_marks_replace_the_usual_ones() {
    let marked = |marks: &[&str]| Encoding::new().missing(marks.iter().copied());
    let gaps = fitted(&["1", "", "4", "", "7"], Encoding::new()).features;
    for (mark, other) in [("Withheld", "WITHHELD"), ("-999", "-999.0"), ("0", "")] {
        let model = fitted(&["1", mark, "4", other, "7"], marked(&[mark]));
        assert_eq!(model.features, gaps);
        assert_eq!(apply(&model.encoder, &column(&["1", other, "4", mark, "7"])).unwrap().0, gaps);
    }
    let regions = fitted(&["NA", "EU", "", "9"], marked(&["9"])).encoder;
    assert_eq!(regions.feature_names(), ["x=EU", "x=NA", "x=(missing)"]);
    let both = column(&["1", "2", "3", "NA", "Withheld"]);
    assert_fails(encode(&both), &["`missing(NA,Withheld)`"]);
    assert_fails(encode_with(&both, &marked(&["Withheld"])), &["`NA`", "`missing(NA,Withheld)`"]);
}

#[test]
fn constant_within_rounding_is_constant() {
    for noisy in ["0.30000000000000004", "0.299999999999999", "0.30000001192092896"] {
        for scale in [Scale::Standard, Scale::Robust] {
            let model = fitted(&["0.3", noisy, "0.3"], Encoding::new().scale(scale).bins(4));
            let new = apply(&model.encoder, &column(&["0.31"])).unwrap().0;
            assert!(new.dense[0].abs() < 0.011 && model.notices.contains("constant"), "{noisy}");
        }
    }
    let microseconds = ["1700000000000001", "1700000000000003"];
    assert_eq!(fitted(&microseconds, Encoding::new()).features.dense, [0.0, 1.0]);
}

#[test]
fn a_robust_scale_keeps_the_bulk_and_the_order_and_can_be_undone() {
    let values: Vec<f64> = (-50..=50).map(f64::from).chain([1e3, 1e9, -1e9]).collect();
    let table = Table::new().with_numbers("x", values.clone()).unwrap();
    let robust = encode_with(&table, &Encoding::new().scale(Scale::Robust)).unwrap();
    let features = &robust.features.dense;
    // The median is 0, and half of the others are within 26 of it.
    assert!((features[100] - 50.0 / (26.0 * 1.4826)).abs() < 1e-12);
    assert!(features[..103].is_sorted() && features[102] < 21.0);
    for (feature, value) in features.iter().zip(values) {
        assert!((robust.encoder.original_units(0, *feature) - value).abs() <= 1e-9 * value.abs());
    }
}
