//! Metrics for search: what they gain, and when they leave the vectors alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fairmetric::ndarray::{Array2, Axis, s};
use fairmetric::{
    Device, Judgements, MapKind, RetrievalFit, RetrievalModel, RetrievalParams, RunOptions, Side,
    StopReason, Table,
};

use crate::support::{assert_has, points, skips_gpu};

/// Query i shares its first 8 numbers with document i, but for noise. The other 16 are larger, and each
/// one's own.
pub fn simulated(queries: usize, documents: usize) -> [Array2<f64>; 2] {
    let [mut found, mut asked] = [points(documents, 24, 1), points(queries, 24, 2)];
    let topics = &found.slice(s![..queries, ..8]) + 0.3 * &asked.slice(s![.., ..8]);
    asked.slice_mut(s![.., ..8]).assign(&topics);
    [&mut found, &mut asked]
        .into_iter()
        .for_each(|own| own.slice_mut(s![.., 8..]).mapv_inplace(|x| 1.3 * x));
    [found, asked]
}

fn tables(queries: usize, documents: usize) -> [Table; 2] {
    simulated(queries, documents).map(|own| Table::from_array(&own).unwrap())
}

fn own_documents(rows: std::ops::Range<usize>) -> Judgements {
    Judgements::from_rows(rows.map(|row| [row, row])).unwrap()
}

fn fit(params: RetrievalParams, [documents, queries]: &[Table; 2], count: usize) -> RetrievalFit {
    params.fit(documents, queries, &own_documents(0..count)).unwrap()
}

/// Of the queries from 400 to 700.
fn new_mrr(model: &RetrievalModel, [documents, queries]: &[Table; 2]) -> f64 {
    let audit =
        model.audit(documents, queries, &own_documents(400..700), &RunOptions::new()).unwrap();
    assert_eq!(audit.notices.warnings(), [""; 0]);
    audit.scores.metric.mrr
}

/// The MRR of those queries by the plain cosine between some columns.
fn plain_mrr(documents: &Array2<f64>, queries: &Array2<f64>, columns: usize) -> f64 {
    let [documents, queries] = [documents, queries].map(|own| own.slice(s![.., ..columns]));
    let cosines = queries.dot(&documents.t()) / documents.pow2().sum_axis(Axis(1)).sqrt();
    let rank =
        |query: usize| cosines.row(query).iter().filter(|&&x| x >= cosines[[query, query]]).count();
    (400..700).map(|query| 1.0 / rank(query) as f64).sum::<f64>() / 300.0
}

#[test]
fn a_fit_nears_the_best_map_and_its_figures_hold_for_new_queries() {
    let ([documents, queries], tables) = (simulated(700, 1000), tables(700, 1000));
    let (best, untouched) =
        (plain_mrr(&documents, &queries, 8), plain_mrr(&documents, &queries, 24));
    let both = fit(RetrievalParams::new(), &tables, 400);
    assert!(untouched < 0.3 && new_mrr(&both.model, &tables) > best - 0.03, "{untouched}, {best}");
    assert!(
        (both.held_out.metric.mrr - best).abs() < 0.06
            && (both.held_out.untouched.mrr - untouched).abs() < 0.06
    );
    let one_side = fit(RetrievalParams::new().side(Side::Query), &tables, 400).model;
    assert!(new_mrr(&one_side, &tables) > untouched + 0.2);
    assert_has(one_side.transform(&tables[0]).unwrap_err(), "maps queries alone");

    let compressed = fit(RetrievalParams::new().rank(16), &tables, 400).model;
    let [documents, queries] =
        tables.each_ref().map(|own| compressed.transform(own).unwrap().values);
    assert!(plain_mrr(&documents, &queries, 8) > best - 0.03);
}

#[test]
fn vectors_that_crowd_about_their_mean_or_differ_in_length_gain_as_much() {
    let plain = tables(700, 1000);
    let expected = new_mrr(&fit(RetrievalParams::new(), &plain, 400).model, &plain);
    let crowded = simulated(700, 1000).map(|own| {
        let lengths =
            Array2::from_shape_fn((own.nrows(), 1), |(row, _)| 10_f64.powi(row as i32 % 9 - 4));
        Table::from_array(
            &((own + Array2::from_shape_fn((1, 24), |(_, at)| if at < 8 { 0.0 } else { 5.0 }))
                * lengths),
        )
        .unwrap()
    });
    assert!(new_mrr(&fit(RetrievalParams::new(), &crowded, 400).model, &crowded) > expected - 0.04);
}

#[test]
fn a_large_corpus_gains_as_much_from_its_hardest_and_a_sample() {
    let ([documents, queries], tables) = (simulated(700, 70_000), tables(700, 70_000));
    let found = fit(RetrievalParams::new(), &tables, 400);
    assert_eq!(found.held_out.documents, 70_000);
    assert!(new_mrr(&found.model, &tables) > plain_mrr(&documents, &queries, 8) - 0.05);
}

#[test]
fn pairs_that_mean_nothing_leave_the_vectors_untouched() {
    let [documents, queries] = tables(400, 600);
    for seed in 0..6 {
        // Under the second kind, a map would gain by putting the few popular documents first.
        let document = |row: usize| {
            if seed % 2 == 0 { (7 * row + 1 + seed) % 600 } else { (row * row + seed) % 41 }
        };
        let pairs = Judgements::from_rows((0..400).map(|row| [row, document(row)])).unwrap();
        let params = RetrievalParams::new().run(RunOptions::new().seed(seed as u64));
        let found = params.fit(&documents, &queries, &pairs).unwrap();
        assert_eq!(
            (found.map, found.held_out.metric),
            (MapKind::Identity, found.held_out.untouched)
        );
        assert_eq!(found.model.linear_map().matrix, Array2::<f64>::eye(24));
        assert_has(found.notices.messages().concat(), "the model is the identity");
        assert_has(found.notices.warnings().concat(), "no higher than by chance");
        assert_eq!(
            params.rank(5).fit(&documents, &queries, &pairs).unwrap().map,
            MapKind::PrincipalComponents
        );
    }
}

#[test]
fn a_few_true_pairs_do_no_harm() {
    let ([documents, queries], tables) = (simulated(700, 1000), tables(700, 1000));
    for count in [5, 20, 60] {
        let model = fit(RetrievalParams::new(), &tables, count).model;
        assert!(new_mrr(&model, &tables) >= plain_mrr(&documents, &queries, 24) - 0.01, "{count}");
    }
}

#[test]
fn copies_of_a_query_are_held_out_together_and_training_queries_are_recognised() {
    let [documents, queries] = simulated(300, 600);
    let copies = Array2::from_shape_fn((600, 24), |(row, at)| queries[[row % 300, at]]);
    let copies = copies + 1e-5 * points(600, 24, 3);
    let [documents, copies] = [documents, copies].map(|own| Table::from_array(&own).unwrap());
    let pairs = Judgements::from_rows((0..600).map(|row| [row, row])).unwrap();
    let found = RetrievalParams::new().holdout(0.2).fit(&documents, &copies, &pairs).unwrap();
    assert_eq!(
        (found.is_test, found.held_out.queries, found.training_queries, found.pairs),
        (true, 60, 240, 480)
    );
    let all = found.model.audit(&documents, &copies, &pairs, &RunOptions::new()).unwrap();
    assert_eq!(all.scores.queries, 300);
    assert_has(all.notices.warnings().concat(), "fitted on many of these queries");
}

#[test]
fn copies_of_a_document_count_as_one() {
    let [documents, queries] = simulated(700, 1000);
    let copies = Array2::from_shape_fn((3000, 24), |(row, at)| documents[[row % 1000, at]]);
    let plain = [documents, queries].map(|own| Table::from_array(&own).unwrap());
    let copies = Table::from_array(&(copies + 1e-6 * points(3000, 24, 3))).unwrap();
    let pairs = Judgements::from_rows((0..400).map(|row| [row, row + row % 3 * 1000])).unwrap();
    let found = RetrievalParams::new().fit(&copies, &plain[1], &pairs).unwrap();
    let expected = fit(RetrievalParams::new(), &plain, 400);
    assert_eq!(
        (found.held_out.documents, found.held_out.untouched),
        (1000, expected.held_out.untouched)
    );
    assert!((found.held_out.metric.mrr - expected.held_out.metric.mrr).abs() < 0.01);
    let of_copies = new_mrr(&found.model, &[copies, plain[1].clone()]);
    assert!((of_copies - new_mrr(&found.model, &plain)).abs() < 1e-3);
}

#[test]
fn a_failed_embedding_job_gets_no_perfect_score() {
    let (sound, pairs) = (tables(700, 1000), own_documents(400..700));
    let model = fit(RetrievalParams::new(), &sound, 400).model;
    let with_copies = |side: usize, first: usize| {
        let (mut rows, mut tables) = (simulated(700, 1000)[side].clone(), sound.clone());
        rows.slice_mut(s![first.., ..]).fill(1.0);
        tables[side] = Table::from_array(&rows).unwrap();
        tables
    };
    let audit = |[documents, queries]: [Table; 2]| {
        model.audit(&documents, &queries, &pairs, &RunOptions::new())
    };
    assert_has(
        audit(with_copies(0, 3)).unwrap_err(),
        "997 of the 1000 documents have the vector of",
    );
    assert_has(
        audit(with_copies(1, 0)).unwrap_err(),
        "300 of the 300 judged queries have the vector of",
    );
    assert_has(
        audit(with_copies(0, 800)).unwrap().notices.warnings().concat(),
        "200 of the 1000 documents",
    );
    let [documents, queries] = with_copies(0, 0);
    assert_has(
        RetrievalParams::new().fit(&documents, &queries, &pairs).unwrap_err(),
        "embed them again",
    );

    assert_has(
        audit([sound[0].clone(), sound[0].clone()]).unwrap_err(),
        "the very vector of a relevant",
    );
    let more =
        Judgements::from_rows((400..700).flat_map(|row| [[row, row], [row, row + 1]])).unwrap();
    let of_documents = model.audit(&sound[0], &sound[0], &more, &RunOptions::new()).unwrap();
    assert_has(of_documents.notices.warnings().concat(), "the MRR says nothing");
}

#[test]
fn a_few_more_queries_do_not_cost_the_init_model() {
    let tables = tables(700, 1000);
    let first = fit(RetrievalParams::new(), &tables, 380).model;
    for rows in [380..385, 380..400] {
        let params = RetrievalParams::new().init(first.clone());
        let next = params.fit(&tables[0], &tables[1], &own_documents(rows)).unwrap();
        assert_eq!(next.model.linear_map().matrix, first.linear_map().matrix);
        assert_has(next.notices.messages().concat(), "so the model is that one");
        assert_has(next.notices.messages().concat(), "too few to be recognised");
    }
}

#[test]
fn the_model_does_not_depend_on_the_threads() {
    let tables = tables(400, 9000);
    let [one, three] = [1, 3].map(|threads| {
        fit(
            RetrievalParams::new().rank(9).run(RunOptions::new().threads(threads).max_iter(3)),
            &tables,
            400,
        )
    });
    assert_eq!((one.map, one.model), (MapKind::Learned, three.model));
}

#[test]
fn every_backend_fits_alike_the_gpu_too() {
    let tables = tables(700, 700);
    let on = |device| {
        fit(RetrievalParams::new().run(RunOptions::new().device(device).max_iter(4)), &tables, 120)
    };
    let expected = on(Device::Reference);
    for device in [Device::Cpu].into_iter().chain((!skips_gpu()).then_some(Device::Gpu)) {
        let found = on(device);
        let difference = found.model.linear_map().matrix - expected.model.linear_map().matrix;
        assert!(found.steps > 0 && difference.abs().iter().all(|&x| x < 1e-3), "{device}");
        assert_eq!(found.held_out.untouched, expected.held_out.untouched);
    }
}

#[test]
fn an_interrupted_fit_keeps_its_best_and_can_go_on() {
    let (tables, stop) = (tables(700, 1000), Arc::new(AtomicBool::new(false)));
    let run = RunOptions::new()
        .stop_flag(stop.clone())
        .on_progress(move |_| stop.store(true, Ordering::Relaxed));
    let first = fit(RetrievalParams::new().rank(12).run(run), &tables, 400);
    assert_eq!(
        (first.stop_reason, first.steps_tried, first.map),
        (StopReason::Interrupted, 1, MapKind::Learned)
    );
    assert_has(
        first.model.transform(&tables[1]).unwrap().notices.warnings().concat(),
        "interrupted",
    );
    let resumed = fit(RetrievalParams::new().init(first.model), &tables, 400);
    assert!(resumed.model.rank() == 12 && new_mrr(&resumed.model, &tables) > 0.8);
}
