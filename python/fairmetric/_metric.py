"""The learned metric as an estimator."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from fairmetric import _engine
from fairmetric._answers import item_names, read_answers, three_columns, triplet_rows
from fairmetric._base import Metric, Missing, Names, Path, RandomState, count_threads
from fairmetric._column import read_column
from fairmetric._inputs import Inputs, one_column, series_of
from fairmetric._messages import InputNotice, announce, warn, warn_of_both

if TYPE_CHECKING:
    from typing_extensions import Self

# Bounds the memory that scoring triplets takes.
_CELLS_PER_BLOCK = 1 << 20


@dataclass(kw_only=True, eq=False, repr=False)
class TripletMetric(Metric):
    """A Mahalanobis distance learned from comparisons or class labels (Schultz and Joachims 2003).

    Without `cost`, the fit chooses by cross-validation whichever of `kind`, `rank`, `cost`, `loss`
    and `prior` are `None`, and the untouched distance if nothing beats that. `params_` has the
    choice, and `report_["trials"]` all that was tried. With `cost` it solves the stated problem.

    A parameter left at `None` takes its value from `init` if there is one, and otherwise the
    default given here. The names are those of `fairmetric fit metric`.

    Parameters
    ----------
    cost : float
        The cost of each unit by which a triplet misses its margin.
    auto : bool, default False
        Chooses the other settings even though `cost` is given.
    kind : "diagonal", "low-rank" or "full"
        With `cost`, by default "diagonal", or "low-rank" with a `rank` or without X, or "full"
        with a prior.
    rank : int
        The dimensions of a low-rank metric, at most the number of features; with `cost`, 16.
    loss : "hinge" (the default with `cost`), "logistic" or "t-ste"
    prior : "none" (the default with `cost`) or "identity"
        "identity" draws the metric towards the Euclidean distance of the columns as given.
    triplet_format : "ordered" (default), "odd-one-out", "choice" or "ranking"
        What a row of `triplets` holds. A choice is (anchor, left, right, chosen), and a ranking the
        anchor and then items from the nearest to the farthest. Odd-one-out has the odd one last,
        or a fourth column that says which it is.
    ranked : int, default all
        How many of a ranking's items are in order.
    one_means : "similar", "dissimilar", "first" or "second"
        What a 1 says in the last column of pairs or of a choice, where its name does not tell.
    holdout : float
        Keeps this share of the answers, or of the labelled rows, out of the fit for `report_`.
    init : fitted TripletMetric or path
        Starts from this model, and keeps its encoding, kind and rank.
    features, ignore, categorical, min_category_rows, missing, literal, scale, bins, device,
    adapter, gpu_memory
        As for `FairRepresentation`.
    solver : "auto" (default), "newton", "lbfgs" or "projected-gradient"
    sample : "auto" (default) or "off"
        Whether a large fit takes its early stages on samples.
    max_iter : int, default 20000
        The passes over the triplets.
    tol : float, default 1e-4
        The relative duality gap to reach.
    max_time, random_state, n_jobs
        As for `FairRepresentation`.

    Attributes
    ----------
    matrix_, offset_ : `transform` is `X @ matrix_.T + offset_`, with the numbers of X as given and
        a column of 0 or 1 for each category among `features_`; not under `scale="robust"`
    components_ : (rank, D) array G, such that `transform` is the encoded rows times Gᵀ
    feature_weights_ : (D,) array, the diagonal of GᵀG
    duality_gap_ : how far the objective can be from the optimum; `None` if it is not convex
    features_, columns_ : the names of the D encoded features, and of their columns
    items_ : the items' names if it was fitted without X, else `None`
    params_ : dict of the kind, cost, loss and prior, with defaults filled in
    loss_curve_ : the best objective over the passes
    report_ : dict, as from `fairmetric fit metric --json`; a loaded model has none
    """

    auto: bool = False
    kind: str | None = None
    rank: int | None = None
    cost: float | None = None
    loss: str | None = None
    prior: str | None = None
    triplet_format: str | None = None
    ranked: int | None = None
    one_means: str | None = None
    holdout: float | None = None
    init: "TripletMetric | Path | None" = None
    features: Names = None
    ignore: Names = None
    categorical: Names = None
    min_category_rows: int | None = None
    missing: Missing = None
    literal: Names = None
    scale: str | None = None
    bins: int | None = None
    device: str | None = None
    adapter: int | str | None = None
    gpu_memory: int | None = None
    solver: str | None = None
    sample: str | None = None
    max_iter: int | None = None
    tol: float | None = None
    max_time: float | None = None
    random_state: RandomState = 0
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        triplets: Any = None,
        pairs: Any = None,
        quadruplets: Any = None,
        weights: Any = None,
        test: tuple[Any, Any] | None = None,
    ) -> "Self":
        """Learns from any answers that are given, and otherwise from the class labels `y`.

        Parameters
        ----------
        triplets, pairs, quadruplets
            Rows of (anchor, near, far), of (a, b, similar), or of (a, b, c, d) with a and b the
            nearer two. The entries are positions in X. If X is `None` they are names of items,
            and the result is an embedding of those items.
        weights : array, or the name of a column of the answers
            How many times each answer counts.
        test : (X, y)
            Labelled rows for `report_["knn_accuracy"]`.
        """
        given = {"triplets": triplets, "pairs": pairs, "quadruplets": quadruplets}
        from_labels = all(answers is None for answers in given.values())
        if from_labels and (y is None or X is None):
            raise ValueError("a metric needs triplets, or X and class labels y")
        if from_labels and any(v is not None for v in (weights, self.triplet_format, self.ranked)):
            raise ValueError("weights, triplet_format and ranked are for answers, not for labels")
        inputs = None if X is None else Inputs(X, self._reading_for_fit(), min_rows=3)
        roles = []
        if inputs is not None and y is not None:
            y = one_column(y)
            roles.append(inputs.name_for(y, "target"))
            inputs.put(roles[0], y, "y")
        options, threads = self._options(inputs, roles), count_threads(self.n_jobs)
        if from_labels:
            options["labels"] = roles[0]
        else:
            # A pipeline hands y to every step, and it must not become a feature.
            options.update(read_answers(given, inputs, options, weights))
            options["ignore"] += roles
        if test is not None:
            if inputs is None or not from_labels or not isinstance(test, tuple) or len(test) != 2:
                raise ValueError("test must be (X, y), for a fit from class labels")
            tested = Inputs(test[0], inputs.reading)
            if tested.given_names is None or inputs.given_names is None:
                if tested.width != inputs.width:
                    raise ValueError(f"test has {tested.width} columns, but X has {inputs.width}")
                tested.name_by_position(inputs.given_names)
            labels = one_column(test[1])
            if len(labels) != tested.rows:
                raise ValueError(f"test has {tested.rows} rows, but {len(labels)} labels")
            tested.put(roles[0], labels, "the test's y")
            options["test"] = tested.table(threads)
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

    def neighbours(
        self, X: Any = None, queries: Any = None, *, n_neighbors: int = 10
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The distances and positions of the rows of X that are nearest to each of `queries`.

        Without `queries`, each row of X is a query, and not its own neighbour. For a metric that
        was fitted without X, `queries` are names and the positions are among `items_`.
        """
        table, asked = self._table(X), self._table(queries) if self.items_ is None else None
        distances, rows = self._neighbours(table, asked, n_neighbors)
        if self.items_ is None or queries is None:
            return distances, rows
        wanted = self._item_rows(one_column(queries))
        return distances[wanted], rows[wanted]

    def compare(
        self, X: Any = None, *, triplets: Any = None, pairs: Any = None, quadruplets: Any = None
    ) -> dict[str, NDArray[np.float64]]:
        """The distances and the calibrated `probability` of each comparison, as in `fit`.

        Pairs have a `distance`, and the probability of being called similar. The others have a
        `near_distance` and a `far_distance`, and the probability of being answered as given.
        """
        given = {"triplets": triplets, "pairs": pairs, "quadruplets": quadruplets}
        if sum(answers is not None for answers in given.values()) != 1:
            raise ValueError("give one of triplets, pairs and quadruplets")
        table, inputs = self._table(X), None if X is None else Inputs(X)
        (answers,) = read_answers(given, inputs, self.get_params(deep=False)).values()
        distances, probabilities, messages = self._model.compare(
            table, answers, count_threads(self.n_jobs)
        )
        warn_of_both(*messages)
        names = ["distance"] if pairs is not None else ["near_distance", "far_distance"]
        return {**dict(zip(names, distances.T, strict=True)), "probability": probabilities}

    def score(self, X: Any, y: Any = None, *, triplets: Any = None) -> float:
        """The share of `triplets` whose near item is strictly nearer than the far one.

        Without triplets, the share of labelled rows whose nearest other one has the same label.
        """
        if triplets is None and y is None:
            raise ValueError("a score needs triplets or class labels y")
        is_wide = series_of(triplets) is not None and triplets.shape[1] > 3
        if triplets is not None and (is_wide or self.triplet_format not in (None, "ordered")):
            found = self.compare(X if self.items_ is None else None, triplets=triplets)
            lead = found["far_distance"] - found["near_distance"]
            return float(np.mean(lead[~np.isnan(lead)] > 0))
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

    def _table(self, X: Any) -> _engine.Table | None:
        check_is_fitted(self)
        if X is None:
            return None
        return self._inputs(X).table(count_threads(self.n_jobs), self.columns_)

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
