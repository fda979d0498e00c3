use ndarray::Array2;

use super::*;
use crate::data::{Encoding, Scale};

/// The audit of a model whose prototypes are set by hand, on rows of two numbers and a group.
fn probe(prototypes: &[[f64; 2]], mut row: impl FnMut(&mut ChaCha8Rng) -> ([f64; 2], u8)) -> Audit {
    let mut random = stream(0);
    let (x, groups): (Vec<_>, Vec<_>) = (0..3000).map(|_| row(&mut random)).unzip();
    let table = Table::from_array(Array2::from(x).view()).unwrap();
    let table = table.with_numbers("group", groups.into_iter().map(f64::from)).unwrap();
    let table = table.with_numbers("y", (0..3000).map(|row| f64::from(row % 2))).unwrap();
    let params = LfrParams::new().sensitive("group").prototypes(prototypes.len());
    let params = params.target("y").mode(Mode::Soft);
    let params = params.encoding(Encoding::new().scale(Scale::None)).run(quick().max_iter(4));
    let mut model = params.fit(&table).unwrap().model;
    model.parameters.prototypes = prototypes.to_vec().into();
    model.parameters.alpha.fill(1.0);
    audit(&model, &table)
}

fn point(random: &mut ChaCha8Rng) -> [f64; 2] {
    [random::normal(random), random::normal(random)]
}

const TRIANGLE: [[f64; 2]; 3] = [[0.1, 0.0], [-0.05, 0.087], [-0.05, -0.087]];
const SQUARE: [[f64; 2]; 4] = [[0.1, 0.0], [0.0, 0.1], [-0.1, 0.0], [0.0, -0.1]];

#[test]
fn probes_find_nothing_where_there_is_nothing() {
    let audit = probe(&SQUARE, |random| (point(random), random.random_range(0..2)));
    assert_eq!(
        Vec::from_iter(audit.leakage.keys()),
        ["code", "drawn", "memberships", "reconstruction"]
    );
    for leakage in audit.leakage.values() {
        assert!(
            (leakage.linear - 0.5).abs().max((leakage.nonlinear - 0.5).abs()) < 0.04,
            "{leakage:?}"
        );
    }
}

#[test]
fn probes_reach_the_known_best_auc_of_the_group_that_stands_out() {
    let audit = probe(&TRIANGLE, |random| {
        let ([x, y], group) = (point(random), random.random_range(0..3));
        ([x + f64::from(group == 2), y], group)
    });
    // Unit normals that lie 1 apart have the AUC Φ(1/√2).
    let leakage = audit.leakage["memberships"];
    assert!((leakage.linear - 0.760).abs() < 0.025, "{leakage:?}");
    assert!((0.70..0.785).contains(&leakage.nonlinear), "{leakage:?}");
}

#[test]
fn only_the_trees_see_a_ring() {
    let many: Vec<[f64; 2]> =
        (0..70).map(|k| [0.1 * f64::from(k).cos(), 0.1 * f64::from(k).sin()]).collect();
    for prototypes in [&SQUARE[..], &many] {
        let audit = probe(prototypes, |random| {
            let [x, y] = point(random);
            ([x, y], u8::from(x.hypot(y) > 1.2))
        });
        let leakage = audit.leakage["reconstruction"];
        assert!(leakage.linear < 0.55 && leakage.nonlinear > 0.97, "{leakage:?}");
        assert!(audit.leakage["memberships"].nonlinear > 0.97);
        assert!(audit.leakage["code"].nonlinear < 0.55);
    }
}

#[test]
fn a_code_that_is_the_group_is_caught_and_one_prototype_shows_nothing() {
    let halves = |random: &mut ChaCha8Rng| {
        let [x, y] = point(random);
        ([x, y], u8::from(x > 0.0))
    };
    let audit = probe(&[[-0.01, 0.0], [0.01, 0.0]], halves);
    assert_eq!((audit.leakage["code"].linear, audit.code_distance), (1.0, 1.0));
    assert!(audit.leakage["drawn"].linear < 0.55);
    let collapsed = probe(&[[0.5, 0.5]; 3], halves);
    for form in ["code", "memberships", "reconstruction"] {
        assert_eq!((collapsed.leakage[form].linear, collapsed.leakage[form].nonlinear), (0.5, 0.5));
    }
}

#[test]
fn on_adult_the_memberships_leak_and_the_code_does_not() {
    let [train, test] = ["train", "test"].map(|part| {
        let path = in_repository(&format!("datasets/adult-{part}.csv.gz"));
        Table::read(path, &ReadOptions::new()).unwrap()
    });
    let params = LfrParams::new().sensitive("sex").target("income");
    let params = params.encoding(Encoding::new().ignore(["fnlwgt"]));
    let params = params.run(RunOptions::new().device(Device::Cpu));
    let soft = audit(&params.clone().mode(Mode::Soft).fit(&train).unwrap().model, &test);
    let leakage = soft.leakage["memberships"];
    assert!(leakage.nonlinear >= 0.85 && leakage.linear < 0.6, "{leakage:?}");
    let code = audit(&params.mode(Mode::Code).fit(&train).unwrap().model, &test);
    assert!(code.leakage["code"].nonlinear <= 0.53, "{:?}", code.leakage);
    assert!(code.certificate.unwrap().bound <= 0.04);
}
