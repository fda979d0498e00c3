//! Ranks against a sort of all the cosines, which rows are copies, and what a batch of a large corpus holds.

use ndarray::Array2;
use rand::RngExt;

use super::batches::Batches;
use super::copies::first_copies;
use super::figures::RetrievalFigures;
use super::params::RetrievalParams;
use super::ranking::{Corpus, Ranker, SHARD, exact_units};
use super::training_set::{RetrievalSet, draw_shard};
use crate::backend::tests::{on, on_backends};
use crate::backend::{Backend, Device};
use crate::data::{Embeddings, JudgedQuery};
use crate::diagnostic::Notices;
use crate::io::{JudgementOptions, Judgements, Table};
use crate::problem::retrieval::Maps;
use crate::run::random::{Purpose, normal, stream};

/// Queries and documents, among which every fifth is a copy of the one before, or within 1e-9 of it. A
/// query is near one of its documents, and has up to 14 more of any grade.
fn with_set(queries: usize, documents: usize, check: impl FnOnce(&RetrievalSet<'_>)) {
    let mut random = stream(documents as u64, Purpose::Synthetic, 0);
    let mut found = Array2::from_shape_simple_fn((documents, 6), || normal(&mut random));
    for row in (4..documents).step_by(5) {
        let copy = found.row(row - 1).mapv(|x| x + (row % 2) as f64 * 1e-9 * normal(&mut random));
        found.row_mut(row).assign(&copy);
    }
    let near = |query: usize| query * 7919 % documents;
    let asked = Array2::from_shape_fn((queries, 6), |(row, at)| {
        found[[near(row), at]] + 0.1 * normal(&mut random)
    });
    let mut pairs = Vec::from_iter((0..queries).map(|query| [query, near(query), 1]));
    for query in 0..queries {
        let other = |at: usize| {
            [
                query,
                if at < 2 {
                    (near(query) + 1 + at) % documents
                } else {
                    random.random_range(0..documents)
                },
                at % 4,
            ]
        };
        pairs.extend((0..query % 15).map(other));
    }
    let pairs = Array2::from(pairs).mapv(|x| x as f64);
    let [asked, found, pairs] = [asked, found, pairs].map(|own| Table::from_array(&own).unwrap());
    let judgements = Judgements::from_table(pairs, &JudgementOptions::new()).unwrap();
    let (tables, notices) = ([&asked, &found], &mut Notices::default());
    let mut set = RetrievalSet::new(&RetrievalParams::new(), tables, &judgements, notices).unwrap();
    // The copies stay, since a map can make any two documents tie.
    set.judged = judgements.resolve(tables, None, notices).unwrap().0;
    set.corpus = (0..documents as u32).collect();
    set.shard.gather(&set.documents, draw_shard(&set.corpus, &mut random));
    check(&set);
}

/// Each query's documents among these `rows` and its relevant ones, best first.
fn sorted(set: &RetrievalSet<'_>, maps: Maps<'_>, rows: &[u32]) -> Vec<Vec<u32>> {
    let documents = exact_units(
        &set.documents,
        &Vec::from_iter(0..set.documents.rows() as u32),
        maps.documents(),
    );
    let of_query = |own: &JudgedQuery| {
        let cosines = (&documents * &exact_units(&set.queries, &[own.row], maps.queries()))
            .sum_axis(ndarray::Axis(1));
        let mut rows =
            Vec::from_iter(rows.iter().copied().chain(own.relevant.iter().map(|own| own.0)));
        rows.sort_unstable_by(|&a, &b| {
            cosines[b as usize].total_cmp(&cosines[a as usize]).then(a.cmp(&b))
        });
        rows.dedup();
        rows
    };
    set.judged.iter().map(of_query).collect()
}

fn assert_ranks(backend: &Backend, queries: usize, documents: usize) {
    with_set(queries, documents, |set| {
        let map =
            Array2::from_shape_fn((4, 6), |(row, at)| ((7 * row + 3 * at * at) % 11) as f32 - 5.0);
        let maps = Maps::Both(&map);
        let mut ranker = Ranker {
            passes: &mut *backend.retrieval().unwrap(),
            queries: &set.queries,
            documents: &set.documents,
        };
        let all = Vec::from_iter(0..documents as u32);
        for (maps, corpus, rows) in [
            (maps, Corpus::All(&all, &|| false), &all),
            (Maps::Untouched, Corpus::Shard(&set.shard), &set.shard.rows),
        ] {
            let found = ranker.figures(&Vec::from_iter(&set.judged), maps, corpus).unwrap();
            for ((own, order), found) in set.judged.iter().zip(sorted(set, maps, rows)).zip(found) {
                let grade =
                    |(rank, row)| Some((rank, own.relevant.iter().find(|own| own.0 == row)?.1));
                let ranked = Vec::from_iter((1..).zip(order).filter_map(grade));
                assert_eq!(
                    found,
                    RetrievalFigures::of_query(
                        &ranked,
                        own.relevant.iter().map(|own| own.1).collect()
                    ),
                    "{own:?}"
                );
            }
        }
    });
}

fn ranks_are_those_of_a_sort(backend: &Backend) {
    assert_ranks(backend, 90, 300);
}

on_backends! {
    ranks_are_those_of_a_sort: reference, cpu, gpu, gpu_tiny_limits;
}

#[test]
fn ranks_add_up_over_shards_and_over_many_queries() {
    assert_ranks(&on(Device::Cpu), 15, SHARD + 3000);
    assert_ranks(&on(Device::Cpu), 2100, 70);
}

#[test]
fn a_batch_of_a_large_corpus_has_hard_negatives_and_no_relevant_one() {
    with_set(45, 3 * SHARD, |set| {
        let judged = Vec::from_iter(&set.judged);
        let batch = Batches::new(set, &judged)
            .next(&mut *on(Device::Cpu).retrieval().unwrap(), Maps::Untouched)
            .unwrap();
        assert!((7000..=8192).contains(&batch.documents.nrows()));
        let order = sorted(set, Maps::Untouched, &Vec::from_iter(0..set.documents.rows() as u32));
        let mut with_hardest = 0;
        for ((own, shares), order) in judged.iter().zip(&batch.relevant).zip(order) {
            let places = |rows: &[u32]| {
                let units = set.documents.units(rows);
                Vec::from_iter((0..batch.documents.nrows() as u32).filter(|&at| {
                    units.rows().into_iter().any(|row| row == batch.documents.row(at as usize))
                }))
            };
            // A copy of a relevant document may be there too, and is no relevant one.
            let relevant = places(&Vec::from_iter(own.relevant.iter().map(|own| own.0)));
            assert!(
                shares.iter().all(|own| relevant.contains(&own.0))
                    && 2 * shares.len() >= relevant.len()
            );
            assert!(shares.len() >= own.relevant.len().min(2));
            assert!((shares.iter().map(|own| own.1).sum::<f32>() - 1.0).abs() < 1e-6);
            with_hardest += usize::from(places(&order[4..12]).len() >= 2);
        }
        // A sample alone would bring two of those eight for one query in 25.
        assert!(with_hardest >= 12, "{with_hardest}");
    });
}

#[test]
fn a_small_corpus_masks_every_relevant_document_and_weighs_the_unjudged_less() {
    with_set(30, 500, |set| {
        let judged = Vec::from_iter(&set.judged);
        let batch = Batches::new(set, &judged[..20])
            .next(&mut *on(Device::Cpu).retrieval().unwrap(), Maps::Untouched)
            .unwrap();
        assert_eq!((batch.queries.nrows(), batch.documents.nrows()), (20, 500));
        for (own, shares) in judged.iter().zip(&batch.relevant) {
            let total: f64 = own.relevant.iter().map(|own| own.1).sum();
            assert_eq!(
                *shares,
                Vec::from_iter(own.relevant.iter().map(|own| (own.0, (own.1 / total) as f32)))
            );
        }
        for (row, &log_weight) in (0..).zip(&batch.log_weights) {
            let is_judged = judged[..20]
                .iter()
                .any(|own| own.is_relevant(row) || own.irrelevant.contains(&row));
            assert_eq!(log_weight == 0.0, is_judged);
        }
    });
}

#[test]
fn copies_are_found_through_noise_and_neighbours_are_not() {
    // Each row is as far from the one 3,000 before as this share of the spread, and may have another length.
    for (shift, apart, are_copies) in [
        (0.0, 0.0, true),
        (0.0, 2e-6, true),
        (0.0, 1e-3, true),
        (0.0, 2e-2, false),
        (300.0, 0.0, true),
        (300.0, 0.1, false),
    ] {
        let mut random = stream(7, Purpose::Synthetic, 0);
        let first = Array2::from_shape_simple_fn((3000, 48), || shift + normal(&mut random));
        let all = Array2::from_shape_fn((9000, 48), |(row, at)| {
            (first[[row % 3000, at]] + apart * normal(&mut random) / 2_f64.sqrt())
                * (1 + row / 3000) as f64
        });
        let (table, rows) = (Table::from_array(&all).unwrap(), Vec::from_iter(0..9000));
        let found = first_copies(&Embeddings::new(&table, &Vec::from_iter(0..48)).unwrap(), &rows);
        let expected = rows.iter().map(|&row| if are_copies { row % 3000 } else { row });
        assert!(found.into_iter().eq(expected), "{shift}, {apart}");
    }
}
