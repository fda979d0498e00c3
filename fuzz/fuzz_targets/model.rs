//! Any bytes are either refused, or a model that can be saved and used.
#![no_main]

use std::sync::LazyLock;

use fairmetric::{AuditOptions, Form, Model, ReadOptions, Table};

static ROWS: LazyLock<Table> = LazyLock::new(|| {
    let rows = include_bytes!("../../tests/fixtures/models/v1/rows.csv");
    Table::from_reader(rows.as_slice(), "rows", &ReadOptions::new()).unwrap()
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_json(bytes) else { return };
    assert_eq!(Model::from_json(model.to_json()).unwrap(), model);
    let options = AuditOptions::new().probes(false);
    match model {
        Model::Lfr(model) => {
            if let Ok(predictions) = model.predict(&ROWS) {
                assert!(predictions.probabilities.iter().all(|p| p.is_finite()));
            }
            let _ = model.transform(&ROWS, Form::Reconstruction);
            let _ = options.audit(&model, &ROWS).map(|audit| audit.html());
        }
        other => {
            let model = other.into_metric().unwrap();
            let _ = (model.transform(&ROWS), model.transform_items());
            let table = model.items().is_none().then_some(&*ROWS);
            let _ = options.audit_metric(&model, table, None).map(|audit| audit.html());
        }
    }
});
