"""The fair representation as an estimator."""

import json
import re
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from fairmetric import _engine
from fairmetric._answers import read_triplets
from fairmetric._base import (
    Estimator,
    Missing,
    Names,
    Path,
    RandomState,
    count_threads,
    draw_seed,
)
from fairmetric._column import Column, spell
from fairmetric._inputs import Inputs, one_column, some_columns
from fairmetric._labels import distinct_labels, require_classes, typed_labels
from fairmetric._messages import ModelWarning, announce, announcing_a_miss, warn, warn_of_both
from fairmetric._metric import TripletMetric

if TYPE_CHECKING:
    from typing_extensions import Self

_FORMS = ("code", "one-hot", "drawn", "memberships", "reconstruction", None)
INTEGER_FORMS = ("code", "one-hot", "drawn")
_ROUTED = {"sensitive_features": True}


@dataclass(kw_only=True, eq=False, repr=False)
class FairRepresentation(ClassifierMixin, Estimator):
    """Prototypes that predict a label and treat groups alike (Zemel et al. 2013).

    By default this is the most accurate code within a gap, guided by trees. A parameter that only
    the paper's weighted model has selects that model instead: `mode`, a weight, `ridge`, `alphas`,
    `distance`, `loss_scale` or `restarts`, or `triplets` in `fit`.

    A parameter left at `None` takes its value from `init` if there is one, and otherwise the
    default given here. The names are those of `fairmetric fit lfr`.

    Parameters
    ----------
    sensitive : str or list of str
        Groups from columns of X, as "sex", "race=Black" or "age>25"; several are crossed.
        `fit(..., sensitive_features=...)` gives them as data instead. One of the two is needed;
        `sensitive=()` says that there are no groups, and fits the weighted model without them.
    each : bool, default False
        Holds each of those to the limits by itself, in place of their crossing.
        `report_["attributes"]` then has the figures of each.
    score_column : str
        A column of X with another model's score, on any scale, to start from in place of the trees
        for the label. It is the program's `--score`. Without `y`, the codes are grades of it.
    positive : label
        The positive label: by default 1, true or yes, else the later of two.
    multiclass : bool, default False
        Keeps every label as a class of its own.
    fairness : "parity" (default), "opportunity" or "odds"
        Whether groups are compared among everyone, among positives, or within each label.
    threshold : float, default 0.5
        The probability from which `predict` gives `positive_`. It can change after a fit.
    positive_rate : float
        Sets the threshold so that this share of the training rows gets `positive_`, or the
        nearest share that the scores allow. `params_["threshold"]` has the result.
    max_gap : float
        The most that the code distance may be, among those whom `fairness` compares. `fit` raises
        `MissedLimitError` if it finds no such code. Without it, the fit aims for an upper limit of
        0.02, or as near as the rows allow. `report_["gap_upper_limit"]` has the limit reached.
    confidence : float
        Makes `max_gap` a promise about the population, at this confidence. If the rows cannot
        vouch for it, `MissedLimitError` names the upper limit that the fit reached.
    min_ratio : float
        Keeps the lowest group's positive rate above this share of the highest's.
    guide : "trees" (default) or "none"
        Whether the codes are placed among boosted trees' probabilities.
    use_group : bool, default False
        Lets the model read the groups, which some laws forbid. It then needs them whenever it is
        applied.
    prototypes : int
        By default as many codes, up to 4, as the rows can keep even. The weighted model has 10,
        or 4 with mode="code".
    form : "code" (default), "one-hot", "drawn", "memberships" or "reconstruction"
        What `transform` gives. It can change after a fit. A linear step in a pipeline needs
        "one-hot". The last three forms can give the groups away.
    mode : "soft" (default) or "code"
        Whether the weighted model is trained for its memberships or for its code.
    distance : "squared" (default) or "euclidean"
    alphas : "shared" (default), "per-group" or "fixed"
        The feature weights. A per-group model needs the groups whenever it is applied.
    loss_scale : "mean" (default) or "sum"
    parity_weight : float, default 0.5, or 1 with multiclass
    reconstruction_weight : float, default 0.01
    prediction_weight : float, default 1
    decision_weight : float, default 0.5, or 0 with mode="code"
    ridge : float, default 5
    triplet_weight : float, default 0.1 when `fit` is given triplets
    restarts : int, default 1
    metric : fitted TripletMetric or path
        Fits in this metric's space, with its encoding and fixed alphas.
    init : fitted FairRepresentation or path
        Starts from this model and keeps its encoding.
    features, ignore, categorical : str or list of str
        The only columns to use, columns to leave out, and columns to take as categories. The
        columns of an array are named "c1", "c2", …. A column of ids is left out unless `features`
        names it.
    min_category_rows : int, default 5
        Categories with fewer rows are pooled, and their names are kept out of the model.
    missing : value or list of values
        What a missing cell holds, such as -999, in place of "NA", "?" and the like. NaN, None and
        "" are always missing.
    literal : str or list of str
        Columns of groups or labels in which every value is meant, even a word among numbers or a
        number far from the rest.
    scale : "standard" (default), "robust" or "none"
        "robust" scales by the median and the typical distance from it, and draws in far values.
    bins : int, default 0
        Adds a copy of each numeric column, cut into this many quantile bins.
    device : "auto" (default), "gpu", "cpu" or "reference"
    adapter : int or str
        A GPU's index or part of its name.
    gpu_memory : int
        The most GPU memory to use, in bytes.
    solver : "auto" (default), "lbfgs" or "projected-gradient"
    sample : "auto" (default) or "off"
        Whether a large fit takes its early stages on samples.
    max_iter : int, default 500
        The iterations of all stages together.
    tol : float
        The projected gradient that ends a stage early.
    max_time : float
        Seconds after which the fit ends normally.
    random_state : int, RandomState or None, default 0
    n_jobs : int
        CPU threads: by default `OMP_NUM_THREADS`, or one per core. Results do not depend on it.

    Attributes
    ----------
    classes_ : the labels, sorted
    positive_ : the positive one, unless multiclass
    prototypes_ : (K, D) array, in encoded units
    prototype_scores_ : (K,) array of probabilities of `positive_`, or of the likeliest class
    class_scores_ : if multiclass, (K, classes) array of probabilities in the order of `classes_`
    alpha_ : (1, D) array of feature weights, or a row per group
    features_, columns_, groups_ : the names of the D features, their columns and the groups
    params_ : dict of the settings, with defaults filled in
    loss_curve_ : the objective over the iterations
    report_ : dict, as from `fairmetric fit lfr --json`; a loaded model has none
    """

    _MODEL_PARAMETERS = ("init", "metric")

    # A model that silently lost its groups or people would mislead, so those are requested.
    # Weights that a pipeline passes may be meant for another step, so they must be asked for.
    __metadata_request__fit: ClassVar = _ROUTED | {"ids": True, "sample_weight": False}
    __metadata_request__transform: ClassVar = _ROUTED
    __metadata_request__predict: ClassVar = _ROUTED
    __metadata_request__predict_proba: ClassVar = _ROUTED
    __metadata_request__score: ClassVar = _ROUTED

    # Set on a copy of the estimator that is applied to one partition of a frame.
    _is_on_part = False

    sensitive: Names = None
    each: bool | None = None
    score_column: str | None = None
    positive: object = None
    multiclass: bool | None = None
    fairness: str | None = None
    threshold: float | None = None
    positive_rate: float | None = None
    max_gap: float | None = None
    confidence: float | None = None
    min_ratio: float | None = None
    guide: str | None = None
    use_group: bool | None = None
    prototypes: int | None = None
    mode: str | None = None
    form: str | None = None
    distance: str | None = None
    alphas: str | None = None
    loss_scale: str | None = None
    parity_weight: float | None = None
    reconstruction_weight: float | None = None
    prediction_weight: float | None = None
    decision_weight: float | None = None
    ridge: float | None = None
    triplet_weight: float | None = None
    restarts: int | None = None
    metric: TripletMetric | Path | None = None
    init: "FairRepresentation | Path | None" = None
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

    def _form(self) -> str:
        return self.form or getattr(self, "_default_form", "code")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = bool(self.multiclass)
        tags.target_tags.required = False
        if self._form() in INTEGER_FORMS:
            tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        triplets: Any = None,
        sample_weight: Any = None,
        ids: Any = None,
    ) -> "Self":
        """Fits the model. Without `y` it only represents.

        `sensitive_features` has a group for each row, or several columns, as for `sensitive`. A
        column of X that has the name of one of them, or of `y`, is not a feature. `triplets` are
        rows of (anchor, near, far) positions in X, which shape the feature weights.
        `sample_weight` says how many rows each row stands for; rows of weight 0 take no part.
        `ids` has each row's person, so that each counts once and stays within one fold.
        """
        inputs, options, labels = self._prepare(
            X, y, sensitive_features, triplets, sample_weight, ids
        )
        threads = count_threads(self.n_jobs)
        with announcing_a_miss():
            model, report = _engine.fit_lfr(inputs.table(threads), options, threads)
        self._adopt_lfr(model, inputs, json.loads(report), labels)
        announce(self.report_)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        triplets: Any = None,
        sample_weight: Any = None,
        ids: Any = None,
    ) -> NDArray[Any]:
        """`fit`, then `transform` of the same rows."""
        self.fit(
            X,
            y,
            sensitive_features=sensitive_features,
            triplets=triplets,
            sample_weight=sample_weight,
            ids=ids,
        )
        return self.transform(X, sensitive_features=sensitive_features)

    def transform(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """Each row in the chosen `form`. Few models read `sensitive_features`: see `use_group`."""
        inputs, needed = self._rows_to_score(X, sensitive_features)
        form = self._form()
        if self.form is None and form != "code":
            warning = (
                "this estimator was pickled when transform gave memberships, which can give the "
                'groups away; fit it again for the code, or set form="memberships" to keep them'
            )
            warn([warning], ModelWarning)
        # A seed that was drawn for the fit stays, so that a row's draw never changes.
        is_fixed = isinstance(self.random_state, Integral)
        seed = draw_seed(self.random_state) if is_fixed else self.params_["seed"]
        options = {"form": form, "seed": seed, "is_part": self._is_on_part}
        values = self._transform(inputs, needed, options)
        return values.astype(np.int64) if form in INTEGER_FORMS else values

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> NDArray[np.float64]:
        """Each row's probabilities, in the order of `classes_`."""
        _, probabilities = self._predictions(*self._rows_to_score(X, sensitive_features))
        return probabilities[:, np.argsort(self._labels)]

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """Each row's label: `positive_` from the threshold on, or the likeliest class."""
        classes, _ = self._predictions(*self._rows_to_score(X, sensitive_features))
        return self._labels[classes]

    def reasons(
        self, X: Any, n: int = 3, *, values: bool = False, sensitive_features: Any = None
    ) -> NDArray[np.object_]:
        """For each row, the `n` columns that did most for its decision, or None if fewer did.

        With `values`, the result is rows × `n` × 2: each column, and the row's value there as text.
        """
        inputs, needed = self._rows_to_score(X, sensitive_features)
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be a whole number from 1, not {n!r}")
        threads = count_threads(self.n_jobs)
        found = self._model.reasons(inputs.table(threads, needed), n, threads)
        filled = [[*row, *[(None, None)] * (n - len(row))] for row in found]
        pairs = np.array(filled, dtype=object).reshape(len(found), n, 2)
        return pairs if values else pairs[:, :, 0]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """The share of labelled rows decided correctly. `y` is read as in `fit`."""
        inputs, needed = self._rows_to_score(X, sensitive_features)
        classes, _ = self._predictions(inputs, needed)
        inputs.put(str(self._target), one_column(y), "y")
        labels = self._model.labels(inputs.last_column())
        known = labels >= 0
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(labels[known], classes[known], sample_weight=weights))

    def _prepare(
        self, X: Any, y: Any, sensitive_features: Any, triplets: Any, sample_weight: Any, ids: Any
    ) -> tuple[Inputs, dict[str, Any], NDArray[Any] | None]:
        """The table and options of a fit, and the labels that occur in `y`."""
        if self.form not in _FORMS:
            raise ValueError(f"form must be one of {_FORMS}, not {self.form!r}")
        inputs = Inputs(X, self._reading_for_fit(), min_rows=2)
        roles, specs = inputs.put_groups(sensitive_features, self.sensitive)
        target, labels, weight = None, None, None
        if y is not None:
            y = one_column(y)
            target = inputs.name_for(y, "target")
            inputs.put(target, y, "y")
            roles.append(target)
        if sample_weight is not None:
            weight = inputs.put_weights(sample_weight)
            roles.append(weight)
        person = None
        if ids is not None:
            ids = one_column(ids, "ids", "an id")
            person = inputs.name_for(ids, "ids")
            inputs.put(person, ids, "ids")
            roles.append(person)
        if target is not None:
            column = inputs.column_named(target)
            if column.cells.ndim > 1:
                raise ValueError("y takes a label for each row, not a list")
            if weight is not None and (weights := inputs.column_named(weight)).values is None:
                column = Column(column.cells[weights.cells != 0], column.values)
            labels = distinct_labels(y, column)
            if self.positive is None:
                inherits = self.multiclass is None and self.init is not None
                require_classes(labels, bool(self.multiclass) or inherits)
        options = self._options(inputs, [*roles, *map(str, specs)])
        options.update(
            sensitive=specs,
            without_groups=self.sensitive is not None and not specs,
            id=person,
            target=target,
            score=None if self.score_column is None else str(self.score_column),
            weight=weight,
            positive=None if self.positive is None else spell(self.positive),
            triplets=read_triplets(triplets, inputs),
        )
        return inputs, options, labels

    def _adopt_lfr(
        self,
        model: _engine.Model,
        inputs: Inputs | None = None,
        report: dict[str, Any] | None = None,
        labels: NDArray[Any] | None = None,
    ) -> None:
        parts = self._adopt(model, inputs, report)
        self._default_form = "code"
        self.prototypes_: NDArray[np.float64] = parts["prototypes"]
        self.prototype_scores_: NDArray[np.float64] = parts["prototype_scores"]
        self.alpha_: NDArray[np.float64] = parts["alpha"]
        self.groups_: list[str] = parts["groups"]
        if inputs is not None and parts["weight"] is not None:
            for name in inputs.multiples_of(parts["weight"], self.columns_):
                warning = f"the feature `{name}` only repeats sample_weight; ignore leaves it out"
                warn([warning], ModelWarning)
        self._target: str | None = parts["target"]
        self._sensitive_columns: list[str] = parts["sensitive_columns"]
        if self._target is not None:
            # In the engine's order, where the negative label is before the positive one.
            self._labels = typed_labels(parts["labels"], labels)
            self.classes_ = np.sort(self._labels)
            if parts["class_scores"] is None:
                self.positive_ = self._labels[1]
            else:
                self.class_scores_ = parts["class_scores"][:, np.argsort(self._labels)]

    def _model_in_use(self) -> _engine.Model:
        if self.threshold is None:
            return self._model
        return self._model.with_threshold(self.threshold)

    def _put_groups(self, inputs: Inputs, sensitive_features: Any) -> None:
        """Gives the columns of `sensitive_features` the names that the model knows."""
        if sensitive_features is None:
            return
        sources, names = some_columns(sensitive_features), self._sensitive_columns
        if len(sources) != len(names):
            raise ValueError(
                f"sensitive_features has {len(sources)} columns, but the model was fitted with "
                f"{len(names)}: {names}. It takes the same columns as in the fit"
            )
        given: list[Any] = [getattr(source, "name", None) for source in sources]
        for name, source in zip(given if set(given) == set(names) else names, sources, strict=True):
            self._put_role(inputs, name, source, "sensitive_features")

    def _put_role(self, inputs: Inputs, name: str, source: Any, role: str) -> None:
        """Adds the column that stands for `name`, with a warning if it seems to be another."""
        label = getattr(source, "name", None)
        was_named = not re.fullmatch(r"(sensitive|target)(_\d+)?|c\d+", name)
        is_known = label in [*self.columns_, *self._sensitive_columns, self._target]
        advice = "" if role == "y" else "; to audit other groups, name them with sensitive"
        if isinstance(label, str) and label != name and (was_named or is_known):
            warning = (
                f"{role} is the Series `{label}`, but is taken for `{name}` of the fit{advice}"
            )
            warn([warning], ModelWarning)
        else:
            inputs.warn_if_differs(name, source, role)
        inputs.put(name, source, role)

    def _rows_to_score(self, X: Any, sensitive_features: Any) -> tuple[Inputs, list[str]]:
        inputs = self._inputs(X)
        if self.params_["alphas"] != "per-group" and not self.params_["use_group"]:
            return inputs, self.columns_
        self._put_groups(inputs, sensitive_features)
        return inputs, self.columns_ + self._sensitive_columns

    def _predictions(
        self, inputs: Inputs, needed: list[str]
    ) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
        """Each row's class and probabilities, in the engine's order."""
        model, threads = self._model_in_use(), inputs.threads(count_threads(self.n_jobs))
        table = inputs.table(threads, needed)
        classes, probabilities, messages = model.predict(table, self._is_on_part, threads)
        warn_of_both(*messages)
        return classes, probabilities
