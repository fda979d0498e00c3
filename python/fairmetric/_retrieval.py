"""The metric for search as an estimator."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from narwhals import dependencies as kinds
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from fairmetric import _engine
from fairmetric._base import (
    Metric,
    Names,
    Path,
    RandomState,
    count_threads,
    draw_seed,
    engine_model,
)
from fairmetric._inputs import Inputs, as_list
from fairmetric._messages import announce, warn_of_both
from fairmetric._reading import Reading
from fairmetric._report import Audit, announced

if TYPE_CHECKING:
    from typing_extensions import Self

# The engine takes a column of this name for a frame's index, which may hold ids.
_ROW_LABELS = "row-label"


def _graded(documents: Any) -> list[tuple[Any, Any]]:
    """Pairs of a document and its grade, from a mapping, a collection or one document."""
    if isinstance(documents, Mapping):
        return list(documents.items())
    if kinds.is_pandas_series(documents) and documents.dtype.kind in "biuf":
        raise TypeError(
            "a Series of numbers in relevant could hold documents or their grades; "
            "give its .tolist() for documents, or its .to_dict() for grades"
        )
    return [(document, 1) for document in ([documents] if np.isscalar(documents) else documents)]


@dataclass(kw_only=True, eq=False, repr=False)
class RetrievalMetric(Metric):
    """A linear map of embeddings, under which queries find their relevant documents by cosine.

    It needs no tuning. Whole queries are held out, and `report_` has their `recall_at_1`,
    `recall_at_10`, `mrr` and `ndcg_at_10`, with the same under `"untouched"`. If nothing clearly
    beats the untouched vectors, the map is the identity. The names are those of
    `fairmetric fit metric --queries`.

    Parameters
    ----------
    rank : int
        Compresses to so many dimensions. Their axes are in order, so the first few are an
        embedding too, once they are scaled to unit length again.
    side : "both" (default) or "query"
        "query" maps the queries alone, so that an index of the documents stays as it is.
    holdout : float
        Tests on this share of the queries, which take no part in the fit or in its choices.
    id, query_id : str
        The columns by which `relevant` names the documents and the queries. By default they are
        those with a customary name such as "id", or a frame's index, or else the rows' positions.
    index_base : 0 or 1
        Says that `relevant` holds positions, and what the first is.
    relevant_columns : list of str
        The columns of `relevant` with the query, the document and any grade, if their names and
        their order do not tell.
    features, ignore : str or list of str
        The embedding's list or columns, and those that are no part of it. By default it is a
        frame's only list column, or else its columns of numbers.
    query_features : str or list of str
        The queries' list or columns, where one frame has both embeddings.
    init : fitted RetrievalMetric or path
        Starts from this model, and keeps its columns, rank and side.
    max_iter : int, default 400
        The most steps to try.
    device, adapter, gpu_memory, max_time, random_state, n_jobs
        As for `FairRepresentation`.

    Attributes
    ----------
    matrix_, offset_ : `transform` is `X @ matrix_.T + offset_` at unit length; the offset is 0
    map_ : "learned", "identity" or "principal-components"
    columns_ : the names of the embedding's columns
    params_ : dict of the rank, the side, and how rows were named
    loss_curve_ : the mean loss of each step's queries
    report_ : dict, as from `fairmetric fit metric --json`; a loaded model has none
    """

    rank: int | None = None
    side: str | None = None
    holdout: float | None = None
    id: str | None = None
    query_id: str | None = None
    index_base: int | None = None
    relevant_columns: Names = None
    features: Names = None
    query_features: Names = None
    ignore: Names = None
    init: "RetrievalMetric | Path | None" = None
    device: str | None = None
    adapter: int | str | None = None
    gpu_memory: int | None = None
    max_iter: int | None = None
    max_time: float | None = None
    random_state: RandomState = 0
    n_jobs: int | None = None

    def fit(self, documents: Any, queries: Any, relevant: Any) -> "Self":
        """Learns from the embeddings of documents and queries, as arrays or frames.

        `relevant` has rows of a query, a document and perhaps a grade, or is the path of such a
        file, as TREC's and BEIR's qrels are. It may also be `{query: documents}` or
        `{query: {document: grade}}`. A pair with a grade of 0 is not relevant.
        """
        options = {
            **self.get_params(deep=False),
            **self._placement(),
            "features": as_list(self.features),
            "query_features": as_list(self.query_features),
            "ignore": as_list(self.ignore),
            "init": engine_model(self.init, "init"),
            "seed": draw_seed(self.random_state),
        }
        inputs = self._read(documents, queries, relevant)
        model, report = _engine.fit_retrieval(*inputs, options, count_threads(self.n_jobs))
        self._adopt_retrieval(model, json.loads(report))
        announce(self.report_)
        return self

    def fit_transform(self, documents: Any, queries: Any, relevant: Any, /) -> NDArray[np.float32]:
        """Fits, and transforms the documents, or under `side="query"` the queries."""
        self.fit(documents, queries, relevant)
        if self.params_["side"] == "query":
            return self.transform(queries, features=self.query_features)
        return self.transform(documents, features=self.features if self.query_features else None)

    def transform(self, X: Any, *, features: Names = None) -> NDArray[np.float32]:
        """Each row as a unit vector, so that cosine, inner product and distance rank alike.

        Under `side="query"`, the rows must be queries. `features` names the embedding in a frame
        that has several.
        """
        check_is_fitted(self)
        values, messages = self._model.transform(
            self._table(X, "X"), {"features": as_list(features)}, count_threads(self.n_jobs)
        )
        warn_of_both(*messages)
        return values.astype(np.float32)

    def neighbours(
        self, documents: Any, queries: Any = None, *, n_neighbors: int = 10
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The distances and positions of the best documents for each query, by an exact search.

        A distance is the root of 2 - 2 * the cosine. Without `queries`, each document is one.
        """
        check_is_fitted(self)
        asked = None if queries is None else self._table(queries, "queries")
        return self._neighbours(self._table(documents, "documents"), asked, n_neighbors)

    def audit(self, documents: Any, queries: Any, relevant: Any) -> Audit:
        """The figures of new queries, beside the untouched vectors'. The arguments are `fit`'s."""
        check_is_fitted(self)
        inputs, threads = self._read(documents, queries, relevant), count_threads(self.n_jobs)
        return announced(*_engine.audit_retrieval(self._model, *inputs, self._placement(), threads))

    def score(self, documents: Any, queries: Any, relevant: Any) -> float:
        """The mean reciprocal rank of the first relevant document."""
        return float(self.audit(documents, queries, relevant)["mrr"])

    def _adopt_retrieval(self, model: _engine.Model, report: dict[str, Any] | None = None) -> None:
        self.map_: str = self._adopt(model, None, report)["map"]

    def _table(self, X: Any, title: str, *, with_index: bool = False) -> _engine.Table:
        # A frame's column of lists may come as a Series, or as its values.
        if getattr(X, "ndim", 2) == 1 and hasattr(X, "to_frame"):
            X = X.to_frame()
        elif isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype == object:
            X = X.tolist()
        inputs = Inputs(X, Reading().without(as_list(self.ignore)))
        if with_index and kinds.is_pandas_dataframe(X) and X.index.nlevels == 1:
            is_named = X.index.name is not None and X.index.name in (self.id, self.query_id)
            name = X.index.name if is_named else _ROW_LABELS
            if name not in inputs.names:
                inputs.put(name, X.index.to_series(), "the index")
        inputs.retitle(title)
        return inputs.table(count_threads(self.n_jobs), is_titled=True)

    def _read(
        self, documents: Any, queries: Any, relevant: Any
    ) -> tuple[_engine.Table, _engine.Table, _engine.Judgements]:
        naming = {name: getattr(self, name) for name in ("id", "query_id", "index_base")}
        naming["relevant_columns"] = as_list(self.relevant_columns)
        if isinstance(relevant, Mapping):
            pairs = [(query, *pair) for query, own in relevant.items() for pair in _graded(own)]
            relevant = np.array(pairs, dtype=object)
            naming["relevant_columns"] = ["c1", "c2", "c3"]
        elif isinstance(relevant, Iterator | set):
            relevant = np.array(list(relevant), dtype=object)
        if not isinstance(relevant, str | os.PathLike):
            try:
                relevant = self._table(relevant, "relevant")
            except ValueError as error:
                raise ValueError(f"relevant needs a row for each pair: {error}") from None
        judgements = _engine.Judgements(relevant, naming)
        return (
            self._table(documents, "documents", with_index=True),
            self._table(queries, "queries", with_index=True),
            judgements,
        )
