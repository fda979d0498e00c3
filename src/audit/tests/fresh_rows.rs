//! Rows that are not a fresh sample must earn no certificate, and honest ones must.

use rand::seq::SliceRandom;

use super::*;
use crate::audit::Outputs;
use crate::audit::subject::Obstacle;
use crate::data::{Encoding, FeatureSource, Features, Shape};
use crate::metric::MetricParams;
use crate::model_file::Model;
use crate::provenance::Overlap;
use crate::provenance::sketch::{EncodedRows, Sketch};

fn obstacle(audit: Audit) -> Option<Obstacle> {
    let is_told =
        audit.notices.warnings().iter().any(|warning| warning.starts_with("no certificate"));
    assert_eq!([audit.certificate.is_none(), is_told], [audit.subject.obstacle.is_some(); 2]);
    audit.subject.obstacle
}

fn counts_only() -> AuditOptions {
    AuditOptions::new().probes(false)
}

fn hasty() -> LfrParams {
    params().mode(Mode::Code).run(quick().max_iter(2))
}

/// `columns` of 2 to 6 uneven levels, which the group and the label lean on.
fn coarse(rows: usize, columns: usize, shape: u64, seed: u64) -> Vec<String> {
    let (mut shaping, mut random) = (stream(shape), stream(1000 + seed));
    let levels: Vec<f64> = (0..columns).map(|_| shaping.random_range(2..7_u32).into()).collect();
    let row = |_| {
        let cells: Vec<u32> =
            levels.iter().map(|n| (n * random.random::<f64>().powi(2)) as u32).collect();
        let group = random.random_bool(if cells[0] == 0 { 0.2 } else { 0.9 });
        let hired = random.random_bool(if cells[columns - 1] == 0 { 0.05 } else { 0.8 });
        cells.iter().map(|cell| format!("v{cell},")).collect::<String>()
            + &format!("{group},{hired}")
    };
    (0..rows).map(row).collect()
}

fn of_lines(header: &str, lines: &[String]) -> Table {
    read(&format!("{header}\n{}\n", lines.join("\n")))
}

fn dataset_lines(name: &str) -> Vec<String> {
    let file = std::fs::File::open(in_repository(&format!("datasets/{name}.csv.gz"))).unwrap();
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(file)).unwrap();
    text.lines().map(String::from).collect()
}

fn coarse_header(columns: usize) -> String {
    (0..columns).map(|column| format!("c{column},")).collect::<String>() + "group,hired"
}

fn times(lines: &[String], times: usize) -> Vec<String> {
    lines.iter().cycle().take(times * lines.len()).cloned().collect()
}

/// Every way of reusing rows, with a thousand training rows and a thousand fresh ones.
#[track_caller]
fn assert_misuse_is_seen(params: &LfrParams, header: &str, train: &[String], fresh: &[String]) {
    let model = params.fit(&of_lines(header, train)).unwrap().model;
    let model = Model::from_json(Model::from(model).to_json()).unwrap().into_lfr().unwrap();
    let of =
        |lines: &[String]| obstacle(counts_only().audit(&model, &of_lines(header, lines)).unwrap());
    assert_eq!(of(fresh), None);
    for count in [2, 20] {
        assert_eq!(of(&times(fresh, count)), Some(Obstacle::DuplicateRows));
        let table = of_lines(header, &times(train, count));
        let fit = params.clone().holdout(0.3).fit(&table).unwrap();
        assert!(obstacle(counts_only().audit_holdout(&fit, &table).unwrap()).is_some());
    }
    for lines in [&train[1..], &times(train, 2), &[train, &fresh[..200]].concat()] {
        assert_eq!(of(lines), Some(Obstacle::Seen(Overlap::Part)), "{} rows", lines.len());
    }
    // A sketch that saw less would tell of single rows. Beside the training table, less is seen.
    let table = of_lines(header, train);
    let fit = params.fit(&table).unwrap();
    let beside = |lines: &[String]| {
        obstacle(counts_only().audit_beside(&fit, &table, &of_lines(header, lines)).unwrap())
    };
    assert_eq!(beside(fresh), None);
    for lines in [[&train[..500], &fresh[..500]].concat(), [train, fresh].concat()] {
        assert_eq!(beside(&lines), Some(Obstacle::Seen(Overlap::Part)));
    }
}

#[test]
fn reused_rows_earn_no_certificate_on_fine_and_on_coarse_columns() {
    for seed in 0..5 {
        let lines: Vec<String> = people(2000, 2, seed).iter().map(|row| row.join(",")).collect();
        assert_misuse_is_seen(&hasty(), &COLUMNS.join(","), &lines[..1000], &lines[1000..]);
        let lines = coarse(2000, 7, seed, seed);
        assert_misuse_is_seen(&hasty(), &coarse_header(7), &lines[..1000], &lines[1000..]);
    }
}

#[test]
fn a_table_of_few_distinct_rows_is_recognised_by_its_counts() {
    let (header, lines) = (coarse_header(3), coarse(4000, 3, 1, 0));
    let model = hasty().fit(&of_lines(&header, &lines[..2000])).unwrap().model;
    let of = |lines: &[String]| {
        obstacle(counts_only().audit(&model, &of_lines(&header, lines)).unwrap())
    };
    assert_eq!(of(&lines[2000..]), None);
    assert_eq!(of(&lines[1..2000]), Some(Obstacle::Seen(Overlap::Part)));
    assert_eq!(of(&lines[100..2100]), Some(Obstacle::Seen(Overlap::Part)));
    assert_eq!(of(&times(&lines[2000..], 2)), Some(Obstacle::DuplicateRows));
}

#[test]
fn honest_tables_of_few_coarse_columns_are_certified() {
    let is_refused = |&seed: &u64| {
        let (columns, rows) = (2 + seed as usize % 5, [300, 1000, 3000][seed as usize % 3]);
        let (header, lines) = (coarse_header(columns), coarse(2 * rows, columns, seed, seed));
        let table = of_lines(&header, &lines[..rows]);
        let fit = hasty().holdout(0.3).fit(&table).unwrap();
        let audits = [
            counts_only().audit_holdout(&fit, &table),
            counts_only().audit(&fit.model, &of_lines(&header, &lines[rows..])),
        ];
        audits.into_iter().map(Result::unwrap).any(|audit| {
            assert!(
                !audit.notices.warnings().concat().contains("far from"),
                "{:?}",
                audit.notices.warnings()
            );
            obstacle(audit).is_some()
        })
    };
    let refused: Vec<u64> = (0..100).filter(is_refused).collect();
    println!("refused: {refused:?}");
    assert!(refused.len() <= 2, "{refused:?}");
}

#[test]
fn rows_drawn_with_replacement_or_copied_in_part_are_seen() {
    let model = hasty().fit(&table(&people(300, 2, 0))).unwrap().model;
    let (fresh, mut random) = (people(1000, 2, 1), stream(0));
    let drawn: Vec<_> =
        (0..1000).map(|_| fresh[random.random_range(0..1000_usize)].clone()).collect();
    let oversampled = [&fresh[..], &fresh[..100], &fresh[..100]].concat();
    for rows in [drawn, oversampled] {
        assert_eq!(
            obstacle(counts_only().audit(&model, &table(&rows)).unwrap()),
            Some(Obstacle::DuplicateRows)
        );
    }
    let few = [&fresh[..], &fresh[..3]].concat();
    assert_eq!(obstacle(counts_only().audit(&model, &table(&few)).unwrap()), None);
}

#[test]
fn an_id_counts_each_person_once() {
    let model = hasty().fit(&table(&people(300, 2, 0))).unwrap().model;
    let (fresh, header) = (people(400, 2, 1), format!("who,{}", COLUMNS.join(",")));
    let named = |(at, row): (usize, &[String; 5])| format!("p{at},{}", row.join(","));
    let lines: Vec<String> = fresh.iter().enumerate().map(named).collect();
    let mut duplicated = [times(&lines, 3), times(&lines[..50], 20)].concat();
    duplicated.shuffle(&mut stream(0));
    let by_id = counts_only().id("who");
    let counted = by_id.audit(&model, &of_lines(&header, &duplicated)).unwrap();
    assert_mentions(&counted.notices.messages(), "are 400 people");
    assert_eq!(
        counted.certificate.unwrap(),
        counts_only().audit(&model, &table(&fresh)).unwrap().certificate.unwrap()
    );

    // Row numbers do not make people of duplicates.
    let numbered: Vec<String> = fresh.iter().cycle().take(800).enumerate().map(named).collect();
    let audit = by_id.audit(&model, &of_lines(&header, &numbered)).unwrap();
    assert_eq!(obstacle(audit), Some(Obstacle::DuplicateRows));
    // A holdout by row leaves one person on both sides.
    let table = of_lines(&header, &duplicated);
    let fit = hasty().encoding(Encoding::new().ignore(["who"])).holdout(0.3).fit(&table).unwrap();
    assert_eq!(
        obstacle(by_id.audit_holdout(&fit, &table).unwrap()),
        Some(Obstacle::Seen(Overlap::Part))
    );
    duplicated[7] = format!(",{}", fresh[0].join(","));
    let error = by_id.audit(&model, &of_lines(&header, &duplicated)).unwrap_err();
    assert!(error.to_string().contains("missing id"), "{error}");
}

#[test]
fn part_of_an_ancestors_table_is_seen() {
    let (first, second) = (people(600, 2, 0), table(&people(300, 2, 1)));
    let metric = MetricParams::new().labels("hired").encoding(Encoding::new().ignore(["group"]));
    let metric = metric.cost(0.01).run(quick().max_iter(2)).fit(&table(&first)).unwrap().model;
    let metric = Model::from_json(Model::from(metric).to_json()).unwrap().into_metric().unwrap();
    for params in [hasty().init(hasty().fit(&table(&first)).unwrap().model), hasty().metric(metric)]
    {
        let part = table(&first[..500]);
        let audit = counts_only().audit(&params.fit(&second).unwrap().model, &part).unwrap();
        assert_eq!(obstacle(audit), Some(Obstacle::Seen(Overlap::Part)));
        let audit =
            counts_only().audit_holdout(&params.holdout(0.6).fit(&part).unwrap(), &part).unwrap();
        assert_eq!(obstacle(audit), Some(Obstacle::Seen(Overlap::Part)));
    }
}

#[test]
fn adults_test_split_and_germans_holdout_are_honest() {
    let (train, test) = (dataset_lines("adult-train"), dataset_lines("adult-test"));
    let params = LfrParams::new().sensitive("sex").target("income").run(quick().max_iter(2));
    let params = params.mode(Mode::Soft).encoding(Encoding::new().ignore(["fnlwgt"]));
    let model = params.fit(&of_lines(&train[0], &train[1..])).unwrap().model;
    let of = |lines: &[String]| counts_only().audit(&model, &of_lines(&test[0], lines)).unwrap();
    for rows in [100, 1000, 5000, test.len() - 1] {
        let audit = of(&test[1..=rows]);
        assert!(
            !audit.notices.warnings().concat().contains("far from"),
            "{:?}",
            audit.notices.warnings()
        );
        assert_eq!(obstacle(audit), None, "{rows}");
    }
    assert_eq!(
        obstacle(of(&[&train[1..10_000], &test[1..10_000]].concat())),
        Some(Obstacle::Seen(Overlap::Part))
    );
    // Equal rows have the same score, and without labels they seldom differ in anything.
    let scores = model.predict(&of_lines(&test[0], &test[1..])).unwrap().probabilities;
    let line = |(line, score): (&String, f64)| {
        let cells: Vec<&str> = line.split(',').collect();
        [
            format!("{},{},{score}", cells[..2].join(","), cells[3..14].join(",")),
            format!("{},{score}", cells[9]),
        ]
    };
    let header = line((&test[0], 0.0)).map(|names| names.replace("sex", "g").replace(",0", ",p"));
    for at in [0, 1] {
        let lines: Vec<String> =
            test[1..].iter().zip(scores.clone()).map(|row| line(row)[at].clone()).collect();
        assert_eq!(measured(&header[at], &lines, &Outputs::new().score("p")), None);
    }
    // A table that was doubled before it was split keeps only some of its duplicates.
    let mut doubled = times(&test[1..], 2);
    doubled.shuffle(&mut stream(0));
    assert_eq!(obstacle(of(&doubled[..10_000])), Some(Obstacle::DuplicateRows));
    assert_misuse_is_seen(&params, &test[0], &test[1..1001], &test[1001..2001]);

    let german = Table::read(in_repository("datasets/german.csv"), &ReadOptions::new()).unwrap();
    for seed in 0..10 {
        let params =
            LfrParams::new().sensitive("age>25").target("credit").mode(Mode::Soft).holdout(0.3);
        let fit = params.run(quick().max_iter(2).seed(seed)).fit(&german).unwrap();
        let audit = counts_only().audit_holdout(&fit, &german).unwrap();
        assert!(
            !audit.notices.warnings().concat().contains("far from"),
            "{:?}",
            audit.notices.warnings()
        );
        assert_eq!(obstacle(audit), None);
    }
}

/// The best that can be done with one row is to read its two counters. Of the trees, one reads the
/// probability that they give its group and label, alone or over that from trees that are known to lack it.
#[test]
fn a_sketch_tells_no_more_of_a_row_than_the_trees_beside_it_do() {
    let lines = dataset_lines("adult-train");
    let params = LfrParams::new().sensitive("sex").target("income");
    let params = params.encoding(Encoding::new().ignore(["fnlwgt"]));
    let fit = |people: &[String]| params.fit(&of_lines(&lines[0], people)).unwrap().model;
    let read = |model: &LfrModel, people: &[String]| {
        let table = of_lines(&lines[0], people);
        let bound = model.schema.space.encoder().bind(&table, &mut Default::default()).unwrap();
        let encoded = bound.encode(&Vec::from_iter(0..table.rows() as u32));
        let of_strata = model.parameters.guide.as_ref().unwrap().0.probabilities(&encoded, |_| 0);
        let of_row = |row: usize| {
            let has = |word| usize::from(people[row].contains(word));
            let probability = f64::from(of_strata[4 * row + 2 * has(",Male") + has(">50K")]);
            [model.provenance.sketches[0].evidence_of(&encoded, row as u32), probability]
        };
        Vec::from_iter((0..people.len()).map(of_row))
    };
    for rows in [300, 1000, 2000, 5000] {
        let (other, mut aucs) = (fit(&lines[lines.len() - rows..]), [0.0; 3]);
        let tables = Vec::from_iter(lines[1..lines.len() - rows].chunks_exact(2 * rows).take(6));
        for people in &tables {
            let (own, known) = (read(&fit(&people[..rows]), people), read(&other, people));
            for (attack, auc) in aucs.iter_mut().enumerate() {
                let of_row = |row: usize| {
                    ([own[row][0], own[row][1], own[row][1] / known[row][1]][attack], row < rows)
                };
                *auc += crate::problem::ranks::auc((0..2 * rows).map(of_row)).unwrap();
            }
        }
        let [sketch, alone, compared] = aucs.map(|sum| sum / tables.len() as f64);
        println!("{rows} rows: sketch {sketch:.3}, trees {alone:.3}, compared {compared:.3}");
        assert!(0.51 < sketch && sketch <= compared && sketch < alone + 0.02, "{rows}");
    }
}

fn measured(header: &str, lines: &[String], outputs: &Outputs) -> Option<Obstacle> {
    obstacle(counts_only().sensitive("g").measure(&of_lines(header, lines), outputs).unwrap())
}

#[test]
fn duplicates_among_outputs_are_seen_past_a_column_that_tells_them_apart() {
    let mut random = stream(0);
    let mut person = |_| {
        let (age, score) = (random.random_range(20..70_u32), random.random_range(0..2000_u32));
        let (group, label) = (random.random_bool(0.3), random.random_range(0..2000) < score);
        format!("{age},{},{},{group},{label}", f64::from(score) / 2e3, score > 1000)
    };
    let lines: Vec<String> = (0..1000).map(&mut person).collect();
    let [scored, decided] =
        [Outputs::new().score("p"), Outputs::new().decision("d")].map(|o| o.target("y"));
    let header = "age,p,d,g,y";
    assert_eq!([&scored, &decided].map(|outputs| measured(header, &lines, outputs)), [None; 2]);
    for count in [2, 20] {
        let batch = |(at, line): (usize, String)| format!("{},{line}", at / 1000);
        let batches: Vec<String> =
            times(&lines, count).into_iter().enumerate().map(batch).collect();
        assert_eq!(
            measured(&format!("batch,{header}"), &batches, &decided),
            Some(Obstacle::DuplicateRows)
        );
    }
    // As a join repeats them, with nothing but the score to go by.
    let unevenly = |(at, line): (usize, &String)| {
        vec![line.split_once(',').unwrap().1.to_owned(); 1 + at % 13]
    };
    let joined: Vec<String> = lines.iter().enumerate().flat_map(unevenly).collect();
    assert_eq!(measured("p,d,g,y", &joined, &scored), Some(Obstacle::DuplicateRows));
}

#[test]
fn outputs_drawn_to_quotas_are_no_duplicates() {
    let mut random = stream(0);
    let is_refused = |_: &u32| {
        let row = |n: u32| {
            format!(
                "{},{},{}",
                n % 2,
                n / 2 % 2,
                random.random_bool(0.3 + 0.4 * f64::from(n / 2 % 2))
            )
        };
        measured(
            "g,y,d",
            &Vec::from_iter((0..1000).map(row)),
            &Outputs::new().target("y").decision("d"),
        )
        .is_some()
    };
    assert!((0..200).filter(is_refused).count() <= 1);
}

#[test]
fn a_few_rows_of_a_large_fit_are_seen_or_said_to_be_too_few() {
    let dense = (0..200_000).map(f64::from).collect();
    let all =
        Features { shape: Shape { dense: 1, levels: vec![] }, rows: 200_000, dense, codes: vec![] };
    let rows = Vec::from_iter(0..200_000);
    let sketch =
        Sketch::of(&EncodedRows { source: &all, rows: &rows, roles: None }.hashed(rows.len()));
    assert!(sketch.can_test(5000) && !sketch.can_test(2500));
    assert!(rows.chunks(5000).take(20).all(|rows| {
        sketch.overlaps(&sketch.read(EncodedRows { source: &all, rows, roles: None }, 0))
    }));
}

#[test]
fn a_small_fit_claims_a_test_only_for_rows_that_it_would_tell() {
    let dense = (0..50_000).map(f64::from).collect();
    let all =
        Features { shape: Shape { dense: 1, levels: vec![] }, rows: 50_000, dense, codes: vec![] };
    let (numbers, of) =
        (Vec::from_iter(0..50_000), |rows| EncodedRows { source: &all, rows, roles: None });
    for size in [30, 60, 100, 150, 300, 1000] {
        let (mut claimed, mut told) = (0, 0);
        for rows in numbers.chunks_exact(size).take(50) {
            let sketch = Sketch::of(&of(rows).hashed(size));
            assert_eq!(sketch.can_test(size - 1), size >= 60, "{size}");
            if let Some(fewest) = (1..size).find(|&part| sketch.can_test(part)) {
                claimed += 1;
                told += usize::from(sketch.overlaps(&sketch.read(of(&rows[..fewest]), 0)));
            }
        }
        assert!(told * 100 >= claimed * 90, "{size}: {told} of {claimed}");
    }
}
