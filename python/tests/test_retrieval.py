"""A metric for search against trec_eval and FAISS, and every metric's matrix."""

import pickle

import faiss
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
import pytrec_eval
from sklearn.base import clone

import fairmetric
from fairmetric import InputNotice, ModelWarning, RetrievalMetric, TripletMetric

MEASURES = {
    "recall_at_1": "recall_1",
    "recall_at_10": "recall_10",
    "mrr": "recip_rank",
    "ndcg_at_10": "ndcg_cut_10",
}
FORMS = [{}, {"rank": 6}, {"side": "query"}]


def unit(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def search():
    """Each query has 1 to 14 graded documents on its topic, and one that is judged irrelevant."""
    random = np.random.default_rng(0)
    centres, topics = random.normal(size=(60, 6)), random.integers(0, 60, 900)
    asked = topics[random.integers(0, 900, 500)]

    def embed(own):
        near = centres[own] + 0.4 * random.normal(size=(len(own), 6))
        points = np.c_[near, 1.5 * random.normal(size=(len(own), 14))]
        return points * random.uniform(0.5, 2, (len(own), 1))

    pairs = [(query, np.argmax(topics != topic), 0) for query, topic in enumerate(asked)]
    for query, topic in enumerate(asked):
        rows = random.permutation(np.flatnonzero(topics == topic))[: 1 + query % 14]
        pairs += [(query, row, random.integers(1, 4)) for row in rows]
    pairs = np.array(pairs)
    return embed(topics), embed(asked), pairs[pairs[:, 0] < 300], pairs[pairs[:, 0] >= 300]


def by_trec_eval(documents, queries, pairs):
    """It keeps scores in 32 bits, so it is given the ranks."""
    ranks = np.argsort(np.argsort(-queries @ documents.T, kind="stable"))
    qrels = {}
    for query, row, grade in pairs:
        qrels.setdefault(str(query), {})[str(row)] = int(grade)
    run = {q: {str(row): -float(rank) for row, rank in enumerate(ranks[int(q)])} for q in qrels}
    found = pytrec_eval.RelevanceEvaluator(qrels, set(MEASURES.values())).evaluate(run).values()
    return {ours: np.mean([own[theirs] for own in found]) for ours, theirs in MEASURES.items()}


@pytest.mark.filterwarnings("ignore:this metric maps queries alone")
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_the_figures_are_trec_evals_and_the_neighbours_those_of_faiss(search, form):
    documents, queries, pairs, new = search
    model = RetrievalMetric(**form).fit(documents, queries, pairs)
    asked = unit(queries @ model.matrix_.T + model.offset_)
    found = unit(documents if "side" in form else documents @ model.matrix_.T)
    audit, expected = model.audit(documents, queries, new), by_trec_eval(found, asked, new)
    assert {name: audit[name] for name in MEASURES} == pytest.approx(expected, abs=1e-9, rel=0)
    untouched = by_trec_eval(unit(documents), unit(queries), new)
    assert audit["untouched"] == pytest.approx(untouched, abs=1e-9, rel=0)
    assert model.score(documents, queries, new) == audit["mrr"] > untouched["mrr"] + 0.1

    np.testing.assert_allclose(model.transform(queries), asked, atol=1e-7)
    index = faiss.IndexFlatIP(found.shape[1])
    index.add(found.astype(np.float32) if "side" in form else model.transform(documents))
    cosines, rows = index.search(model.transform(queries), 10)
    distances, own_rows = model.neighbours(documents, queries)
    np.testing.assert_allclose(distances**2, 2 - 2 * cosines, atol=2e-6)
    # FAISS may swap two whose cosines are equal in 32 bits.
    assert (rows == own_rows).mean() > 0.999


def test_frames_files_and_arrays_give_one_model_and_vectors_that_a_store_takes(
    search, cli, tmp_path
):
    documents, queries, pairs, _ = search
    documents, queries = documents.astype(np.float32), queries.astype(np.float32)
    expected = RetrievalMetric().fit(documents, queries, pairs)
    corpus = pd.DataFrame({"_id": [f"d{row}" for row in range(900)], "year": 2020.5})
    asked = pd.DataFrame({"_id": [f"{row:04}" for row in range(500)], "vector": list(queries)})
    corpus["embedding"] = list(documents)
    qrels = pd.DataFrame({"query-id": asked._id[pairs[:, 0]].to_numpy()})
    qrels = qrels.assign(**{"corpus-id": corpus._id[pairs[:, 1]].to_numpy(), "score": pairs[:, 2]})
    paths = [tmp_path / name for name in ("d.parquet", "q.parquet", "qrels.tsv", "m.json")]
    corpus.to_parquet(paths[0])
    asked.to_parquet(paths[1])
    qrels.to_csv(paths[2], sep="\t", index=False)
    nested = {q: dict(own.iloc[:, 1:].to_numpy()) for q, own in qrels.groupby("query-id")}
    cli("fit", "metric", paths[0], "--queries", paths[1], "--relevant", paths[2], "-o", paths[3])
    models = [RetrievalMetric().fit(corpus, asked, own) for own in (qrels, paths[2], nested)]
    models.append(clone(expected).fit(pl.from_pandas(corpus), queries, pairs.tolist()))
    for model in [*models, fairmetric.load(paths[3]), pickle.loads(pickle.dumps(expected))]:
        assert (model.matrix_ == expected.matrix_).all()
        assert (model.transform(asked) == expected.transform(queries)).all()

    cli("transform", paths[3], paths[0], "-o", tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.column_names == ["_id", "embedding"]
    vectors = np.stack(written["embedding"].to_numpy())
    assert vectors.dtype == np.float32 and (vectors == expected.transform(documents)).all()


def test_the_identity_is_announced_and_bad_input_names_its_table(search):
    documents, queries, pairs, _ = search
    shuffled = np.c_[np.random.default_rng(0).permutation(300)[pairs[:, 0]], pairs[:, 1:]]
    with (
        pytest.warns(ModelWarning, match="no higher than by chance"),
        pytest.warns(InputNotice, match="the model is the identity"),
    ):
        assert RetrievalMetric().fit(documents, queries, shuffled).map_ == "identity"
    with pytest.raises(ValueError, match="queries has embeddings of 19 numbers"):
        RetrievalMetric().fit(documents, queries[:, 1:], pairs)
    with pytest.raises(ValueError, match="is no row of documents, which has 100"):
        RetrievalMetric().fit(documents[:100], queries, pairs)
    with pytest.raises(ValueError, match="relevant needs a row for each pair"):
        RetrievalMetric().fit(documents, queries, np.arange(500))
    two = pd.DataFrame({"title": list(documents), "body": list(documents)})
    with pytest.raises(ValueError, match="any of `title`, `body` .* name it with features"):
        RetrievalMetric().fit(two, queries, pairs)


def test_a_stored_pickle_gives_what_it_gave(root):
    folder, rows = root / "tests/fixtures/pickles/v2", root / "tests/fixtures/models/v2/queries.csv"
    model = pickle.loads((folder / "retrieval.pickle").read_bytes())
    expected = pd.read_csv(folder / "retrieval.csv")
    np.testing.assert_allclose(model.transform(pd.read_csv(rows)), expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore::fairmetric.ModelWarning")
@pytest.mark.parametrize(
    "form", [{"kind": "diagonal"}, {"rank": 2}, {"prior": "identity"}], ids=str
)
def test_every_metric_has_a_matrix_and_offset_on_the_columns_as_given(people, form, cli, tmp_path):
    X = people[["skill", "years", "team"]].assign(flag=(people.group == "a") * 5.0 + 2)
    model = TripletMetric(cost=0.01, **form).fit(X, people.hired)
    given = pd.get_dummies(X, prefix_sep="=")[model.features_].to_numpy(float)
    np.testing.assert_allclose(
        given @ model.matrix_.T + model.offset_, model.transform(X), atol=1e-9
    )
    model.save(tmp_path / "m.json")
    shown = cli("inspect", tmp_path / "m.json", "--json")
    assert (shown["matrix"], shown["offset"]) == (model.matrix_.tolist(), model.offset_.tolist())
    with pytest.raises(AttributeError, match="not linear"):
        _ = model.set_params(scale="robust").fit(X, people.hired).matrix_


def test_pairs_and_embeddings_come_in_any_usual_shape(search):
    documents, queries, pairs, _ = search
    pairs = pairs[pairs[:, 2] > 0, :2]
    expected = RetrievalMetric(max_iter=2).fit(documents, queries, pairs)
    grouped = {query: set(pairs[pairs[:, 0] == query, 1]) for query in pairs[:, 0]}
    lists = [pd.Series(list(own), name="vector") for own in (documents, queries)]
    values = [own.to_numpy() for own in lists]
    for inputs in [
        (documents, queries, grouped),
        (*values, grouped),
        (*lists, zip(*pairs.T, strict=True)),
    ]:
        found = RetrievalMetric(max_iter=2).fit_transform(*inputs)
        np.testing.assert_allclose(found, expected.transform(documents), atol=1e-6)
    with pytest.raises(TypeError, match="documents or their grades"):
        RetrievalMetric().fit(documents, queries, {0: pd.Series({7: 2, 9: 1})})


def test_a_frames_index_may_hold_the_ids(search, cli, tmp_path):
    documents, queries, pairs, _ = search
    expected = RetrievalMetric(max_iter=2).fit(documents, queries, pairs)
    corpus = pd.DataFrame({"vector": list(documents)}).rename(index="d{}".format)
    named = pd.DataFrame(pairs, columns=["query", "document", "grade"])
    named["document"] = corpus.index[pairs[:, 1]]
    corpus.to_parquet(tmp_path / "d.parquet")
    np.save(tmp_path / "q.npy", queries)
    named.to_csv(tmp_path / "p.csv", index=False)
    files = ["--queries", tmp_path / "q.npy", "--relevant", tmp_path / "p.csv"]
    cli("fit", "metric", tmp_path / "d.parquet", *files, "--max-iter", 2, "-o", tmp_path / "m.json")
    for model in [
        fairmetric.load(tmp_path / "m.json"),
        clone(expected).fit(corpus, pd.DataFrame(queries), named),
        clone(expected).set_params(id="key").fit(corpus.rename_axis("key"), queries, named),
    ]:
        np.testing.assert_allclose(model.matrix_, expected.matrix_, atol=1e-6)

    backwards = pd.DataFrame(documents)[::-1]
    with pytest.raises(ValueError, match="could be the row numbers of documents"):
        clone(expected).fit(backwards, queries, pairs)
    by_label = expected.set_params(id="row-label").audit
    with pytest.warns(UserWarning, match="fitted on many"):
        mrr = by_label(backwards, queries, pairs)["mrr"]
        assert mrr == pytest.approx(expected.set_params(id=None).score(documents, queries, pairs))


@pytest.mark.filterwarnings("ignore::fairmetric.InputNotice")
def test_a_frame_of_pairs_has_both_embeddings_and_repeats_them(search):
    documents, queries, pairs, _ = search
    pairs = pairs[pairs[:, 2] > 0, :2]
    frame = pd.DataFrame({"q": list(queries[pairs[:, 0]]), "a": list(documents[pairs[:, 1]])})
    rows = np.c_[frame.index, frame.index]
    metric = RetrievalMetric(features="a", query_features="q", max_iter=2).fit(frame, frame, rows)
    used, renumbered = np.unique(pairs[:, 1], return_inverse=True)
    plain = np.c_[pairs[:, 0], renumbered, np.ones_like(renumbered)]
    expected = by_trec_eval(unit(documents[used]), unit(queries), plain)
    with pytest.warns(UserWarning, match="fitted on many"):
        audit = pickle.loads(pickle.dumps(metric)).audit(frame, frame, rows)
    assert audit["untouched"] == pytest.approx(expected, abs=1e-9)
    np.testing.assert_array_equal(
        metric.transform(frame, features="q"), metric.transform(queries[pairs[:, 0]])
    )
