//! The target, the sensitive groups and class labels.

use super::*;

fn labels(cells: &[&str]) -> Table {
    Table::new().with_text("y", cells).unwrap()
}

fn target(cells: &[&str], positive: Option<&str>) -> Result<Target> {
    Target::fit(&columns(&labels(cells)), "y", positive, false, 0..cells.len())
}

fn sensitive(table: &Table, specs: &[&str]) -> Result<Sensitive> {
    Sensitive::fit(&columns(table), &strings(specs.iter().copied()), false)
}

fn groups(table: &Table, specs: &[&str]) -> Result<Groups> {
    sensitive(table, specs)?.read(&columns(table), &mut Notices::default())
}

#[test]
fn the_positive_label_is_the_obvious_or_later_one() {
    for (negative, positive) in [
        ("0", "1"),
        ("False", "TRUE"),
        ("no", "Yes"),
        ("1", "2"),
        ("9", "10"),
        ("-1", "1"),
        ("<=50K", ">50K"),
    ] {
        let cells = [positive, negative, "NA"];
        let target = target(&cells, None).unwrap();
        assert_eq!(target.classes, [negative, positive]);
        assert_eq!(
            target.read(&columns(&labels(&cells)), |_| true, &mut Notices::default()).unwrap(),
            [1, 0, NO_LABEL]
        );
    }
    assert_eq!(target(&["bad", "good"], Some("BAD")).unwrap().classes[1], "bad");
}

#[test]
fn labels_match_in_other_spellings() {
    let mut notices = Notices::default();
    let income = target(&["<=50K", ">50K"], None).unwrap();
    assert_eq!(
        income.read(&columns(&labels(&[">50K.", "<=50k."])), |_| true, &mut notices).unwrap(),
        [1, 0]
    );
    assert_mentions(&notices.messages()[0], &["`>50K.` is read as `>50K`"]);
    assert_fails(
        income.read(&columns(&labels(&[">50K", "rich"])), |_| true, &mut notices),
        &["row 2", "`rich`", "`<=50K`"],
    );
    assert_eq!(target(&["1.0", "0", "1"], None).unwrap().classes[1], "1");
    assert!(
        income.has_labels(&columns(&table("Y\n1\n")))
            && !income.has_labels(&columns(&table("x\n1\n")))
    );
}

#[test]
fn one_label_or_many() {
    assert_fails(target(&["a", "A", ""], None), &["only one label", "`A`"]);
    assert_fails(target(&["", "NA"], None), &["no values"]);
    assert_fails(target(&["a", "b", "c"], None), &["3 labels", "`a`, `b`, `c`", "`positive"]);
    assert_fails(target(&["a", "b"], Some("z")), &["`z`", "`a`, `b`"]);
    let picked = target(&["a", "b", "c"], Some("b")).unwrap();
    assert_eq!(picked.classes[0], "not b");
    assert_eq!(
        picked
            .read(&columns(&labels(&["a", "b", "new", ""])), |_| true, &mut Notices::default())
            .unwrap(),
        [0, 1, 0, NO_LABEL]
    );
}

#[test]
fn german_credit_splits_by_age() {
    let german = dataset("german.csv");
    assert_fails(sensitive(&german, &["age"]), &["'age>25'", "`sensitive(age>33)`"]);
    let younger =
        |spec| groups(&german, &[spec]).unwrap().codes.iter().filter(|&&code| code == 0).count();
    assert_eq!(["age>25", "AGE <= 25", "age>=26", "age<26"].map(younger), [190; 4]);
    assert_eq!(groups(&german, &["age>25"]).unwrap().names, ["age<=25", "age>25"]);
    assert_fails(sensitive(&german, &["age>old"]), &["number"]);
    assert_fails(sensitive(&german, &["agee>25"]), &["did you mean `age`"]);
    assert_fails(groups(&german, &["job>2"]), &["line 2", "`A173`", "needs numbers"]);
}

#[test]
fn crossed_groups_keep_the_cells_that_occur() {
    let table = table("sex,race,code,pay>0\nM,Black,1,>5\nF,White,0,<5\nm,Asian,1,>5\nF,,0,<5\n");
    let crossed = groups(&table, &["sex", "race=black"]).unwrap();
    assert_eq!(crossed.names, ["F & not Black", "M & Black", "M & not Black"]);
    assert_eq!(crossed.codes, [1, 0, 2, NO_GROUP]);
    assert_eq!(groups(&table, &["sex", "code"]).unwrap().names, ["F & code=0", "M & code=1"]);
    assert_eq!(groups(&table, &["pay>0=>5"]).unwrap().codes, [0, 1, 0, 1]);
    assert_eq!(groups(&table, &["code>5"]).unwrap().names, ["code<=5"]);
    assert_fails(sensitive(&table, &["race=Blak"]), &["`Blak`", "`Asian`, `Black`, `White`"]);
}

#[test]
fn specs_take_the_spelling_of_the_table() {
    let table = table("sex,race,age\nM,Black,20\nF,White,30\n");
    let fitted = sensitive(&table, &["SEX", "race==black", "age>=25", "sex"]).unwrap();
    let specs: Vec<String> = fitted.splits.iter().map(|split| split.spec()).collect();
    assert_eq!(specs, ["sex", "race=Black", "age>=25"]);
}

#[test]
fn a_rule_says_which_rows_are_positive() {
    let grades = labels(&["9", "10", "11", ""]);
    for (spec, classes, expected) in [
        ("y>=10", ["y<10", "y>=10"], [0, 1, 1, NO_LABEL]),
        ("y>10", ["y<=10", "y>10"], [0, 0, 1, NO_LABEL]),
        ("y<10", ["y>=10", "y<10"], [1, 0, 0, NO_LABEL]),
        ("y <= 10", ["y>10", "y<=10"], [1, 1, 0, NO_LABEL]),
        ("y=10", ["not 10", "10"], [0, 1, 0, NO_LABEL]),
    ] {
        let target = Target::fit(&columns(&grades), spec, None, false, 0..4).unwrap();
        let read = target.read(&columns(&grades), |_| true, &mut Notices::default()).unwrap();
        assert_eq!((&target.classes[..], &read[..]), (&strings(classes)[..], &expected[..]));
    }
    assert_fails(Target::fit(&columns(&grades), "y>9", Some("9"), false, 0..4), &["`positive`"]);
}

#[test]
fn an_unseen_group_is_its_own() {
    let trained = sensitive(&labels(&["Male", "Female"]), &["y"]).unwrap();
    let found = trained
        .read(&columns(&labels(&["MALE", "Diverse", "?"])), &mut Notices::default())
        .unwrap();
    assert_eq!((found.names, found.codes), (strings(["Diverse", "Male"]), vec![1, 0, NO_GROUP]));
    assert!(trained.read(&columns(&table("x\n1\n")), &mut Notices::default()).is_err());
}

#[test]
fn the_number_of_groups_is_limited() {
    let text = |name, step: usize, count: usize| {
        (name, (0..2000).map(move |row| format!("g{}", row / step % count)))
    };
    let table = [text("a", 1, 40), text("b", 40, 40), text("c", 1, 2000)]
        .into_iter()
        .try_fold(Table::new(), |table, (name, cells)| table.with_text(name, cells))
        .unwrap();
    assert_fails(groups(&table, &["a", "b"]), &["limit of 1024"]);
    assert_fails(groups(&table, &["c"]), &["limit of 1024"]);
    let numbered = Table::new().with_numbers("g", (0..300).map(|row| f64::from(row % 30))).unwrap();
    assert_eq!(groups(&numbered, &["g"]).unwrap().names.len(), 30);
}

#[test]
fn classes_may_be_many_or_missing() {
    let (classes, codes) = columns(&labels(&["10", "2", "", "2.0", "x"]))
        .get("y")
        .unwrap()
        .classes(&mut Notices::default());
    assert_eq!(classes, ["2", "2.0", "10", "x"]);
    assert_eq!(codes, [Some(2), Some(0), None, Some(1), Some(3)]);
}

#[test]
fn a_row_of_totals_is_refused_in_memory_unless_the_table_is_a_shard() {
    let read = |table: &Table| {
        Dataset::read(columns(table), None, None, None, &mut Notices::default()).map(drop)
    };
    let ending_in =
        |last| labels(&["a", "b", "a", "Total"]).with_numbers("x", [1.0, 2.0, 4.0, last]).unwrap();
    assert_fails(read(&ending_in(7.0)), &["row 4", "row of totals"]);
    read(&ending_in(3.0)).unwrap();
    read(&ending_in(7.0).numbered("the frame", [100])).unwrap();
}
