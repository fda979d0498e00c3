"""The learned metric as an estimator."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from fairmetric import _engine
from fairmetric._base import Estimator, Missing, Names, Path, RandomState, count_threads
from fairmetric._column import read_column
from fairmetric._inputs import (
    Inputs,
    item_names,
    one_column,
    read_triplets,
    three_columns,
    triplet_rows,
)
from fairmetric._messages import InputNotice, announce, warn, warn_of_both

if TYPE_CHECKING:
    from typing_extensions import Self

# Bounds the memory that scoring triplets takes.
_CELLS_PER_BLOCK = 1 << 20


class TripletMetric(Estimator):
    """A Mahalanobis distance learned from comparisons or class labels (Schultz and Joachims 2003).

    A parameter left at `None` takes its value from `init` if there is one, and otherwise the
    default given here. The names are those of `fairmetric fit metric`.

    Parameters
    ----------
    kind : "diagonal", "low-rank" or "full"
        By default "diagonal", or "low-rank" with a `rank` or without X.
    rank : int, default 16
        The dimensions of a low-rank metric; at most the number of features.
    cost : float, default 1, or 0.01 with class labels
        The price of each unit by which a triplet misses its margin.
    init : fitted TripletMetric or path
        Starts from this model, and keeps its encoding, kind and rank.
    features, ignore, categorical, missing, scale, bins, device, adapter, gpu_memory
        As for `FairRepresentation`.
    solver : "auto" (default), "newton", "lbfgs" or "projected-gradient"
    max_iter : int, default 20000
        The passes over the triplets.
    tol : float, default 1e-4
        The relative duality gap to reach.
    max_time, random_state, n_jobs
        As for `FairRepresentation`.

    Attributes
    ----------
    components_ : (rank, D) array G, such that `transform` is the encoded rows times Gᵀ
    feature_weights_ : (D,) array, the diagonal of GᵀG
    duality_gap_ : how far the objective can be from the optimum; `None` below full rank
    features_, columns_ : the names of the D encoded features, and of their columns
    items_ : the items' names if it was fitted without X, else `None`
    params_ : dict of the kind and the cost, with defaults filled in
    loss_curve_ : the best objective over the passes
    report_ : dict, as from `fairmetric fit metric --json`; a loaded model has none
    """

    def __init__(
        self,
        *,
        kind: str | None = None,
        rank: int | None = None,
        cost: float | None = None,
        init: "TripletMetric | Path | None" = None,
        features: Names = None,
        ignore: Names = None,
        categorical: Names = None,
        missing: Missing = None,
        scale: str | None = None,
        bins: int | None = None,
        device: str | None = None,
        adapter: int | str | None = None,
        gpu_memory: int | None = None,
        solver: str | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        max_time: float | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.kind = kind
        self.rank = rank
        self.cost = cost
        self.init = init
        self.features = features
        self.ignore = ignore
        self.categorical = categorical
        self.missing = missing
        self.scale = scale
        self.bins = bins
        self.device = device
        self.adapter = adapter
        self.gpu_memory = gpu_memory
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.max_time = max_time
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, *, triplets: Any = None) -> "Self":
        """Learns from `triplets` if they are given, and otherwise from the class labels `y`.

        `triplets` are rows of (anchor, near, far) positions in X. If X is `None` they are names
        of items, and the result is an embedding of those items.
        """
        if triplets is None and (y is None or X is None):
            raise ValueError("a metric needs triplets, or X and class labels y")
        inputs = None if X is None else Inputs(X, min_rows=3)
        roles = []
        if inputs is not None and y is not None:
            y = one_column(y)
            roles.append(inputs.name_for(y, "target"))
            inputs.put(roles[0], y, "y")
        options, threads = self._options(inputs, roles), count_threads(self.n_jobs)
        if triplets is None:
            options["labels"] = roles[0]
        else:
            # A pipeline hands y to every step, and it must not become a feature.
            options.update(
                triplets=read_triplets(triplets, inputs), ignore=options["ignore"] + roles
            )
        table = None if inputs is None else inputs.table(threads)
        model, report = _engine.fit_metric(table, options, threads)
        self._adopt_metric(model, inputs, json.loads(report))
        announce(self.report_)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Each row as a point; the Euclidean distance between points is the metric.

        For a metric that was fitted without X, X is a list of item names, or `None` for all.
        """
        return self._points(X)

    def score(self, X: Any, y: Any = None, *, triplets: Any = None) -> float:
        """The share of `triplets` whose near item is strictly nearer than the far one.

        Without triplets, the share of labelled rows whose nearest other one has the same label.
        """
        if triplets is None and y is None:
            raise ValueError("a score needs triplets or class labels y")
        points = self._points(X)
        if triplets is None:
            return _neighbour_accuracy(points, one_column(y))
        if self.items_ is not None and X is None:
            triplets = self._item_rows(three_columns(triplets).ravel()).reshape(-1, 3)
        return _triplet_accuracy(points, triplet_rows(triplets, len(points)))

    @property
    def components_(self) -> NDArray[np.float64]:
        """G, of shape (rank, D), in encoded units."""
        check_is_fitted(self)
        if self._components is None:
            return np.diag(np.sqrt(self.feature_weights_))
        return self._components

    def get_mahalanobis_matrix(self) -> NDArray[np.float64]:
        """A = GᵀG, in encoded units: the squared distance is (a - b)ᵀ A (a - b)."""
        check_is_fitted(self)
        if self._components is None:
            return np.diag(self.feature_weights_)
        return self._components.T @ self._components

    def _adopt_metric(
        self,
        model: _engine.Model,
        inputs: Inputs | None = None,
        report: dict[str, Any] | None = None,
    ) -> None:
        parts = self._adopt(model, inputs, report)
        self._components: NDArray[np.float64] | None = parts["components"]
        self.feature_weights_: NDArray[np.float64] = parts["feature_weights"]
        self.duality_gap_: float | None = parts["duality_gap"]
        self.items_: list[str] | None = parts["items"]

    def _points(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        if self.items_ is None:
            return self._transform(self._inputs(X), self.columns_, {})
        points, messages = self._model.transform(None, {}, count_threads(self.n_jobs))
        warn_of_both(*messages)
        return points if X is None else points[self._item_rows(one_column(X))]

    def _item_rows(self, items: Any) -> NDArray[np.intp]:
        rows = {name: row for row, name in enumerate(self.items_ or ())}
        try:
            return np.array([rows[name] for name in item_names(items)], dtype=np.intp)
        except KeyError as error:
            raise ValueError(f"the item {error} was not in the training triplets") from None


def _triplet_accuracy(points: NDArray[np.float64], triplets: NDArray[np.uintp]) -> float:
    # As in a fit, a triplet that names a row twice says nothing.
    usable = triplets[(triplets != np.roll(triplets, 1, axis=1)).all(axis=1)]
    if not len(usable):
        raise ValueError("every triplet names the same row twice")
    if len(usable) < len(triplets):
        left_out = len(triplets) - len(usable)
        warn([f"triplets left out for naming a row twice: {left_out}"], InputNotice)
    correct, step = 0, max(1, _CELLS_PER_BLOCK // points.shape[1])
    for start in range(0, len(usable), step):
        anchor, near, far = points[usable[start : start + step].T]
        correct += int((((anchor - near) ** 2).sum(1) < ((anchor - far) ** 2).sum(1)).sum())
    return correct / len(usable)


def _neighbour_accuracy(points: NDArray[np.float64], y: Any) -> float:
    if len(y) != len(points):
        raise ValueError(f"y has {len(y)} rows, but X has {len(points)}")
    column = read_column(y)
    labelled = ~np.isnan(column.cells) if column.values is None else column.cells >= 0
    labels = column.cells[labelled]
    search = NearestNeighbors(n_neighbors=1).fit(points[labelled])
    return float(np.mean(labels[search.kneighbors(return_distance=False)[:, 0]] == labels))
