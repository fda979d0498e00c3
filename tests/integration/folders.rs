//! Folders of parts, partition folders and lake tables.

use serde_json::json;

use crate::exports::{CLEAN, FIT, Figures, MEASURE, assert_figures, exports};
use crate::support::{Scratch, assert_has};

fn write_into(scratch: &Scratch, name: &str, contents: impl AsRef<[u8]>) {
    std::fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
    scratch.write(name, contents);
}

#[test]
fn a_lake_table_is_refused_by_name_however_it_is_reached() {
    let scratch = exports();
    let rows = scratch.read("clean.csv");
    write_into(&scratch, "delta-overwritten/day=1/part.csv", &rows);
    write_into(&scratch, "ice/metadata/00001-a.metadata.json", "{}");
    write_into(&scratch, "ice/data/day=1/part.csv", &rows);
    write_into(&scratch, "hudi/.hoodie/hoodie.properties", "a=b");
    write_into(&scratch, "hudi/2024/01/part.csv", &rows);
    for (kind, paths) in [
        (
            "a Delta",
            "delta-overwritten delta-overwritten/*.parquet delta-overwritten/day=1 delta*/*",
        ),
        ("an Iceberg", "ice ice/data ice/data/*/*.csv"),
        ("a Hudi", "hudi hudi/2024/01 hudi/**/*.csv"),
    ] {
        for path in paths.split(' ') {
            let error = scratch.run(&format!("measure {path} {MEASURE}")).ends(1).err;
            assert_has(&error, &format!("is {kind} table"));
            assert_has(&error, "export its current rows");
        }
    }
    let current = "delta-overwritten/part-00000-v1.snappy.parquet";
    assert_figures(
        &scratch.json(&format!("measure {current} {MEASURE}")),
        Figures(400, 0.2475, 0.6394),
    );
    write_into(&scratch, "ice/exported/part.csv", &rows);
    assert_figures(&scratch.json(&format!("measure ice/exported {MEASURE}")), CLEAN);
}

#[test]
fn partition_folders_become_columns() {
    let scratch = exports();
    let models =
        ["by-unit", "by-unit/*/*", "./by-unit/unit=*", "by-unit/**/*.parquet"].map(|path| {
            let fit = scratch.json(&format!("fit lfr {path} {FIT}"));
            assert_eq!((&fit["rows"], &fit["feature_count"]), (&json!(400), &json!(5)), "{path}");
            scratch.read("m.json")
        });
    assert!(models.iter().all(|model| *model == models[0]));
    scratch.refuses(
        "predict m.json by-unit -o by-unit/unit=west/out.csv",
        2,
        "would become a part",
    );

    for (folder, rows) in [
        ("year=2020/site=New%20York%2FJFK", "x\n1\n2\n"),
        ("year=2020/site=__HIVE_DEFAULT_PARTITION__", "x\n3\n"),
        ("year=2021/site=007", "x,site\n4,007\n"),
        ("_temporary/year=2022/site=a", "x\n5\n"),
    ] {
        write_into(&scratch, &format!("t/{folder}/part-0.csv"), rows);
    }
    let read =
        |path: &str| fairmetric::Table::read(scratch.path(path), &Default::default()).unwrap();
    for table in [read("t"), read("t/**/*.csv")] {
        assert_eq!(table.text("x").unwrap(), ["1", "2", "3", "4"]);
        assert_eq!(table.text("year").unwrap(), ["2020", "2020", "2020", "2021"]);
        assert_eq!(table.text("site").unwrap(), ["New York/JFK", "New York/JFK", "", "007"]);
    }
    assert_eq!(read("t/year=2020").column_names(), ["x", "site"]);
}
