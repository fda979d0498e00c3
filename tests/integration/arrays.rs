//! Fits from arrays, against the same rows in a table with named columns.

use fairmetric::ndarray::{Array1, Array2};
use fairmetric::{AuditOptions, LfrParams, MetricParams, Table, TuneParams};

fn rows() -> (Array2<f32>, Array1<bool>, Vec<&'static str>) {
    let x = Array2::from_shape_fn((400, 3), |(row, column)| ((row * (column + 1)) as f32).sin());
    let labels = x.column(0).mapv(|value| value > 0.2);
    (x, labels, (0..400).map(|row| ["a", "b"][row % 2]).collect())
}

#[test]
fn arrays_of_either_precision_give_the_model_of_their_table() {
    let (x, labels, groups) = rows();
    let weights = || (0..400).map(|row| f64::from(1 + row % 3));
    let table = Table::from_array(x.view()).unwrap();
    let table = table.with_text("label", labels.iter().map(bool::to_string)).unwrap();
    let table =
        table.with_text("group", &groups).unwrap().with_numbers("weight", weights()).unwrap();
    let named = LfrParams::new().target("label").sensitive("group").weight("weight");
    let expected = named.fit(&table).unwrap().model;

    let wide = x.mapv(|value| value.to_string().parse::<f64>().unwrap());
    for arrays in [Table::from_array(&x).unwrap(), Table::from_array(&wide).unwrap()] {
        let arrays = arrays
            .with_labels(&labels)
            .unwrap()
            .with_groups(&groups)
            .unwrap()
            .with_weights(weights())
            .unwrap();
        assert_eq!(LfrParams::new().fit(&arrays).unwrap().model, expected);
        assert_eq!(AuditOptions::new().audit(&expected, &arrays).unwrap().rows, 400);
    }
}

#[test]
fn labels_and_groups_never_become_features() {
    let (x, labels, groups) = rows();
    let arrays =
        Table::from_array(&x).unwrap().with_labels(&labels).unwrap().with_groups(&groups).unwrap();
    let direct = LfrParams::new().fit_arrays(&x, &labels, &groups).unwrap().model;
    assert_eq!(direct, LfrParams::new().fit(&arrays).unwrap().model);
    let other_roles = LfrParams::new().sensitive("c3>0").target("c2>0").fit(&arrays).unwrap();
    assert_eq!(other_roles.model.columns(), ["c1"]);
    let tuned = TuneParams::new(LfrParams::new()).parity_weight([0.1]).fit(&arrays).unwrap();
    assert_eq!(tuned.fit.unwrap().model.columns(), ["c1", "c2", "c3"]);
    let metric = MetricParams::new().cost(0.01).fit(&arrays).unwrap().model;
    assert_eq!(metric, MetricParams::new().cost(0.01).fit_arrays(&x, &labels).unwrap().model);
}

#[test]
fn what_does_not_suit_the_rows_is_refused() {
    let (x, labels, _) = rows();
    assert!(Table::from_array(&x).unwrap().with_labels([true, false]).is_err());
    let weighted = Table::from_array(&x)
        .unwrap()
        .with_labels(&labels)
        .unwrap()
        .with_weights([1.0; 400])
        .unwrap();
    let error = MetricParams::new().fit(&weighted).unwrap_err();
    assert!(error.to_string().contains("no weights of rows"), "{error}");
}
