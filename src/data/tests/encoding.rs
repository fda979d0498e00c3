//! From columns to features.

use ndarray::array;

use super::*;

fn column(name: &str, cells: impl IntoIterator<Item = impl ToString>) -> Table {
    Table::new().with_text(name, cells.into_iter().map(|cell| cell.to_string())).unwrap()
}

#[test]
fn numbers_are_standardised_and_text_is_one_hot() {
    let table =
        table("x,kind,flag\n2,b,10\n4,a,30\n4,b,10\n4,b,10\n5,a,10\n5,a,10\n7,a,10\n9,c,30\n");
    let Encoded { encoder, features, notices } = encode(&table).unwrap();
    assert_eq!(encoder.feature_names(), ["x", "flag", "kind=a", "kind=b", "kind=c"]);
    assert_eq!(encoder.shape(), Shape { dense: 2, levels: vec![3] });
    // The mean is 5 and the population standard deviation 2.
    let expected = array![[-1.5, 0.0, 0.0, 1.0, 0.0], [2.0, 1.0, 0.0, 0.0, 1.0]];
    assert!(
        (features.encode(&[0, 7]).expanded() - expected).iter().all(|error| error.abs() < 1e-15)
    );
    assert_eq!([1, 2].map(|feature| encoder.original_units(feature, 0.5)), [20.0, 0.5]);
    assert!(notices.is_empty() && encoder.uses("KIND") && !encoder.uses("y"));

    let unscaled = encode_with(&table, &Encoding::new().scale(Scale::None)).unwrap();
    assert_eq!(unscaled.features.dense_row(7), [9.0, 30.0]);
}

#[test]
fn adult_matches_pandas() {
    let adult = dataset("adult-train.csv.gz");
    let encoding = Encoding::new().ignore(["fnlwgt"]);
    let mut notices = Notices::default();
    let encoder = Encoder::fit(
        &adult,
        TrainingRows::plain(&all_rows(&adult)),
        &encoding,
        &["sex", "income"],
        &mut notices,
    )
    .unwrap();
    // Of the 42 countries, one has a single row.
    assert_eq!(encoder.shape(), Shape { dense: 5, levels: vec![9, 16, 7, 15, 6, 5, 41] });
    let (mean, deviation) = (encoder.original_units(0, 0.0), encoder.original_units(0, 1.0));
    assert!(
        (mean - 38.581_646_755).abs() < 1e-8 && (deviation - mean - 13.640_223_092).abs() < 1e-8
    );
    assert!(notices.messages().is_empty());
    assert_eq!(apply(&encoder, &dataset("adult-test.csv.gz")).unwrap().0.rows, 16_281);
}

#[test]
fn only_the_training_rows_are_learned_from() {
    let table = table("x,kind\n1,a\n100,b\n3,a\n2,a\n");
    let encoder = Encoder::fit(
        &table,
        TrainingRows::plain(&[0, 2, 3]),
        &Encoding::new().min_category_rows(1),
        &[],
        &mut Notices::default(),
    )
    .unwrap();
    assert_eq!(encoder.feature_names(), ["x", "kind=a"]);
    assert_eq!(encoder.original_units(0, 0.0), 2.0);
}

#[test]
fn columns_are_chosen_by_name() {
    let table = table("age,zip,Hours per week,y\n1,10,4,0\n2,20,5,1\n3,10,7,0\n");
    let names = |encoding: Encoding| {
        Encoder::fit(
            &table,
            TrainingRows::plain(&[0, 1, 2]),
            &encoding.min_category_rows(1),
            &["Y"],
            &mut Notices::default(),
        )
        .map(|e| e.feature_names())
    };
    assert_eq!(names(Encoding::new().ignore(["hours_per_week"])).unwrap(), ["age", "zip"]);
    let chosen = Encoding::new().features(["y", "ZIP", "age"]).categorical(["zip"]);
    assert_eq!(names(chosen).unwrap(), ["age", "zip=10", "zip=20"]);
    assert_fails(
        names(Encoding::new().ignore(["aeg"])),
        &["`ignore", "`aeg`", "did you mean `age`"],
    );
    assert_fails(names(Encoding::new().features(["y"])), &["no column is left"]);
}

#[test]
fn new_rows_may_have_other_case_order_and_columns() {
    let trained = encode(&table("age,kind\n1,a\n2,b\n6,a\n")).unwrap();
    let (features, _) =
        apply(&trained.encoder, &table("extra,KIND,Age\nx,A,1\ny,b,2.0\nz,a,6\n")).unwrap();
    assert_eq!(features, trained.features);
    assert_fails(
        apply(&trained.encoder, &table("aged,kind\n1,a\n")),
        &["t.csv", "`age`", "`aged`"],
    );
    assert_fails(
        apply(&trained.encoder, &table("age,kind\n1,a\nold,a\n2,a\n")),
        &["line 3", "`old`"],
    );

    let cased = encode(&table("x,X\n1,2\n3,5\n")).unwrap();
    assert_fails(apply(&cased.encoder, &table("x,y\n1,2\n")), &["`x`", "`X`"]);
}

#[test]
fn repeated_names() {
    let table = table("x,y,x,x\n1,2,3,4\n5,6,7,9\n");
    assert_eq!(encode(&table).unwrap().encoder.columns(), ["x", "y", "x.2", "x.3"]);
    assert_mentions(&table.notices()[0], &["`x` is repeated", "`x.2`"]);
    assert_fails(encode_with(&table, &Encoding::new().ignore(["X"])), &["`x` is repeated"]);
    assert_fails(Target::fit(&columns(&table), "x", None, false, 0..2), &["`x` is repeated"]);
}

#[test]
fn spellings_of_one_value_are_merged() {
    let cells = [
        "Male",
        "male ",
        "MALE",
        "Male",
        "Zo\u{eb}",
        "Zoe\u{308}",
        "Zo\u{eb}",
        "Straße",
        "STRASSE",
    ];
    let merged = encode(&column("who", cells)).unwrap();
    assert_eq!(merged.encoder.feature_names(), ["who=Male", "who=STRASSE", "who=Zoë"]);
    assert_eq!(merged.features.codes, [0, 0, 0, 0, 2, 2, 2, 1, 1]);
    assert_mentions(&merged.notices, &["`male` is read as `Male`"]);

    let declared = Encoding::new().categorical(["n"]);
    let numbers = encode_with(&table("n\n10\n1\n1.0\n-2\n9\n"), &declared).unwrap();
    assert_eq!(numbers.encoder.feature_names(), ["n=-2", "n=1", "n=9", "n=10"]);
    assert_mentions(&numbers.notices, &["merged", "`1.0` is read as `1`"]);
    let long_ids =
        encode_with(&table("n\n12345678901234567890\n12345678901234567891\n"), &declared);
    assert_eq!(long_ids.unwrap().features.codes, [0, 1]);
}

#[test]
fn missing_cells() {
    let gaps = table("x,kind\n1,a\n,NA\nNA,?\nN/A,a\nNaN,\nnull,b\n?,a\n2,b\n6,a\n");
    let Encoded { encoder, features, notices } =
        encode_with(&gaps, &Encoding::new().scale(Scale::None)).unwrap();
    assert_eq!(encoder.feature_names(), ["x", "x=(missing)", "kind=a", "kind=b", "kind=(missing)"]);
    assert_eq!(
        (features.rows, features.dense_row(0), features.dense_row(1)),
        (9, &[1.0, 0.0][..], &[3.0, 1.0][..])
    );
    assert_eq!(features.codes, [0, 2, 2, 0, 2, 1, 0, 1, 0]);
    assert_mentions(&notices, &["6 cells of `x` are missing", "3 cells of `kind` are missing"]);

    let complete = encode(&table("x,kind\n1,a\n2,a\n6,b\n")).unwrap().encoder;
    let (features, notices) = apply(&complete, &table("x,kind\nNA,c\n3,\n")).unwrap();
    assert_eq!(features.expanded(), array![[0.0, 0.0, 0.0], [0.0, 0.0, 0.0]]);
    assert_mentions(&notices, &["1 cell of `x` is missing", "2 cells of `kind`", "unseen"]);
}

#[test]
fn a_bad_number_is_an_error() {
    for bad in ["12O", "inf", "-Infinity", "1e400", "#DIV/0!", "10²", "1 2"] {
        let text = format!("n,x\n1,1.5\n\n2,{bad}\n3,2\n");
        assert_fails(encode(&table(text)), &["t.csv, line 4, column `x`", &format!("`{bad}`")]);
    }
    let mostly_unknown =
        (0..100).map(|row| if row % 4 == 0 { row.to_string() } else { "-".into() });
    assert_fails(encode(&column("x", mostly_unknown)), &["row 2", "`-`", "`categorical"]);
    let declared = encode_with(&column("x", ["1", "2", "3+"]), &Encoding::new().categorical(["x"]));
    assert_eq!(declared.unwrap().encoder.feature_names(), ["x=1", "x=2", "x=3+"]);
}

#[test]
fn ids_dates_and_units_are_never_one_hot_in_silence() {
    let flags = ["`ignore", "`categorical"];
    let ids = |count: usize, rows: usize| {
        column("who", (0..rows).map(move |row| format!("u{}", row % count)))
    };
    assert_fails(encode(&ids(100, 100)), &flags);
    assert_fails(encode(&ids(2000, 10_000)), &flags);
    assert_fails(encode(&column("pay", (0..40).map(|row| format!("${}", row / 2)))), &["unit"]);
    for suspect in [
        ids(20, 20),
        ids(500, 10_000),
        column("day", (0..99).map(|row| format!("2024-01-0{}", 1 + row % 3))),
        column("line", 1..30),
    ] {
        assert_mentions(&encode(&suspect).unwrap().notices, &flags);
    }
    assert_eq!(encode(&ids(100, 1000)).unwrap().notices, "");
    let declared = Encoding::new().categorical(["who"]);
    assert_eq!(encode_with(&ids(2000, 2000), &declared).unwrap().encoder.shape().levels, [2000]);
    assert_fails(encode_with(&ids(65_001, 65_001), &declared), &["limit of 65000"]);
}

#[test]
fn a_row_of_totals_is_refused() {
    assert_fails(read("firm,x\na,1\nb,2\na,4\nTotal,7\n"), &["line 5", "totals"]);
    let built = Table::new().with_text("firm", ["a", "b", "a", "Total"]).unwrap();
    assert_fails(
        encode(&built.with_numbers("x", [1.0, 2.0, 4.0, 7.0]).unwrap()),
        &["row 4", "totals"],
    );
    assert_eq!(encode(&table("firm,x\na,1\nb,2\na,4\nTotal,3\n")).unwrap().features.rows, 4);
}

#[test]
fn dead_columns_and_extreme_scales() {
    let text = "same,none,big,tiny,huge\n7,,1000000001,1e-9,1e300\n7,NA,1000000002,2e-9,2e300\n7,,1000000003,3e-9,3e300\n";
    let Encoded { encoder, features, notices } = encode(&table(text)).unwrap();
    let expected = [0.0, 0.0, 1.5_f64.sqrt(), 1.5_f64.sqrt(), 1.5_f64.sqrt()];
    assert_eq!(features.shape.dense, 5);
    assert!(features.dense_row(2).iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-12));
    assert_mentions(&notices, &["`same` is constant", "`none` has no values"]);

    assert_eq!(apply(&encoder, &table(text.replace("NA", "word"))).unwrap().0, features);
    assert_fails(
        apply(&encoder, &table(text.replace("2e-9", "1e9"))),
        &["line 3", "`tiny`", "too large"],
    );
    assert_fails(encode(&table("x\n1.7e308\n-1.7e308\n0\n")), &["too large"]);
}

#[test]
fn bins_cut_at_quantiles_and_set_frequent_values_apart() {
    let binned =
        |values: Vec<u32>, bins| encode_with(&column("x", values), &Encoding::new().bins(bins));
    let even = binned((1..=8).collect(), 4).unwrap();
    assert_eq!(even.features.codes, [0, 0, 1, 1, 2, 2, 3, 3]);
    assert_eq!(
        even.encoder.feature_names(),
        ["x", "x=(-inf, 2]", "x=(2, 4]", "x=(4, 6]", "x=(6, inf)"]
    );

    let spiked = binned(vec![40, 10, 40, 20, 40, 50, 40, 60, 40, 40], 3).unwrap();
    assert_eq!(spiked.encoder.categorical_columns()[0].1, ["40", "(-inf, 20]", "(20, inf)"]);
    assert_eq!(spiked.features.codes, [0, 1, 0, 1, 0, 2, 0, 2, 0, 0]);
    let (new, _) = apply(&spiked.encoder, &column("x", ["-5", "39", "999", "NA"])).unwrap();
    assert_eq!(new.codes, [1, 2, 2, 3]);

    assert_eq!(binned(vec![0, 1, 0, 1], 16).unwrap().encoder.shape().levels, [2]);
    assert_fails(binned(vec![1, 2], 1), &["`bins"]);
    assert_fails(binned(vec![1, 2], usize::MAX), &["limit of 1024"]);
}

#[test]
fn columns_built_in_memory_follow_the_same_rules() {
    let built = Table::new()
        .with_numbers("x", [1.5, f64::NAN, -0.0])
        .and_then(|table| table.with_text("y", [" 4", "5.5", "NA"]))
        .and_then(|table| {
            table.with_categories("z", &["unused", "b", "a "], [Some(2), None, Some(2)])
        });
    assert_eq!(
        encode(&built.unwrap()).unwrap(),
        encode(&table("x,y,z\n1.5,4,a\n,5.5,\n0,,a\n")).unwrap()
    );
    let matrix = array![[1.0, 2.0], [f64::NAN, -4.5], [3.0, 0.0]];
    assert_eq!(
        encode(&Table::from_array(matrix.view()).unwrap()).unwrap(),
        encode(&table("c1,c2\n1,2\n,-4.5\n3,0\n")).unwrap()
    );
}
