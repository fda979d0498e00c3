"""What the estimators have in common."""

import inspect
import json
import os
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fairmetric import _engine
from fairmetric._column import spell
from fairmetric._inputs import Inputs, as_list
from fairmetric._messages import InputNotice, announce, warn, warn_of_both
from fairmetric._reading import Reading

if TYPE_CHECKING:
    from typing_extensions import Self

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str] | None
Missing: TypeAlias = str | float | Sequence[str | float] | None
RandomState: TypeAlias = int | np.random.RandomState | None

# What each kind's report calls its steps.
_STEPS = {"lfr": "iterations", "metric": "passes", "retrieval": "steps_tried"}


def count_threads(n_jobs: int | None) -> int:
    """0 is one per core. joblib and Dask limit their workers through `OMP_NUM_THREADS`."""
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(limit), int(joblib.cpu_count())) if limit.isdecimal() else 0
    if not isinstance(n_jobs, Integral) or n_jobs == 0 or n_jobs > 1024:
        raise ValueError(f"n_jobs must be None, negative or from 1 to 1024, not {n_jobs!r}")
    return int(n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs))


def draw_seed(random_state: RandomState) -> int:
    """A whole number is the seed itself, so that it gives the model that `--seed` gives."""
    if isinstance(random_state, int | np.integer):
        if not 0 <= random_state < 2**64:
            raise ValueError(f"random_state must be from 0 to 2**64 - 1, not {random_state}")
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def missing_marks(missing: Missing) -> list[str] | None:
    """The spellings of a missing value as the engine takes them; `None` is the usual ones."""
    return None if missing is None else [spell(value) for value in as_list(missing)]


def engine_model(model: "Estimator | Path | None", name: str) -> _engine.Model | None:
    """The model of a fitted estimator or of a model file."""
    if model is None:
        return None
    if isinstance(model, str | os.PathLike):
        return _engine.Model.load(model)
    if not isinstance(model, Estimator):
        raise TypeError(
            f"{name} must be a fitted FairRepresentation or TripletMetric, or a model file's "
            f"path, not {type(model).__name__}"
        )
    check_is_fitted(model)
    return model._model_in_use()


class Estimator(TransformerMixin, BaseEstimator):
    """Holds an engine model, and leads columns to it."""

    # Parameters that hold fitted models.
    _MODEL_PARAMETERS: ClassVar[tuple[str, ...]] = ("init",)

    random_state: RandomState
    n_jobs: int | None
    missing: Missing
    literal: Names
    features: Names
    ignore: Names
    categorical: Names

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Opens a pickle of this or any earlier release."""
        parameters = inspect.signature(type(self)).parameters
        state = {name: own.default for name, own in parameters.items()} | state
        if "mode" in state.get("params_", {}):
            # The steps after it in a pickled pipeline were fitted to what it gave then.
            is_soft = state["params_"]["mode"] == "soft"
            state.setdefault("_default_form", "memberships" if is_soft else "code")
            state["params_"].setdefault("use_group", False)
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = False
        return tags

    def __sklearn_clone__(self) -> "Self":
        # An ordinary clone would unfit the models that this one builds on.
        clone: Self = super().__sklearn_clone__()
        for name in self._MODEL_PARAMETERS:
            setattr(clone, name, getattr(self, name))
        return clone

    def save(self, path: Path) -> None:
        """Writes the model file that the `fairmetric` program reads, atomically."""
        check_is_fitted(self)
        self._model_in_use().save(path)

    def export(self, path: Path, *, table: str | None = None, keep: Names = None) -> dict[str, Any]:
        """Writes the model as ONNX or as one SQL query, by the ending `.onnx` or `.sql`.

        SQL reads the `table`, by default "data", and copies the columns in `keep`, such as an id.
        The result is that of `fairmetric export --json`, with the `inputs` and the `outputs`.
        """
        check_is_fitted(self)
        options = {"table": table, "keep": as_list(keep)}
        report: dict[str, Any] = json.loads(self._model_in_use().export(path, options))
        announce(report)
        return report

    def _model_in_use(self) -> _engine.Model:
        """The model under the parameters that may change after a fit."""
        return self._model

    def _form(self) -> str | None:
        """What `transform` gives, where there is a choice."""
        return None

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of the columns that `transform` gives."""
        check_is_fitted(self)
        if input_features is not None:
            names = getattr(self, "feature_names_in_", input_features)
            width = getattr(self, "n_features_in_", len(input_features))
            if not np.array_equal(names, input_features):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_features) != width:
                raise ValueError(
                    f"input_features should have length equal to number of features ({width}), "
                    f"got {len(input_features)}"
                )
        columns = self._model.output_columns({"form": self._form()})
        return np.array(columns, dtype=object)

    def _reading(self, model: _engine.Model | None) -> Reading:
        """How to read the rows for a model that has its encoding already, or for a new one."""
        literal = tuple(map(str, as_list(self.literal) + as_list(self.categorical)))
        if model is not None:
            return Reading(is_raw=model.reads_raw_values(), literal=literal)
        reading = Reading(literal=literal).without(as_list(self.ignore))
        features, score = as_list(self.features), as_list(getattr(self, "score_column", None))
        return reading.only(features + score) if features else reading

    def _reading_for_fit(self) -> Reading:
        models = (engine_model(getattr(self, name), name) for name in self._MODEL_PARAMETERS)
        if (model := next(filter(None, models), None)) is None:
            return self._reading(None)
        return self._reading(model).only([*model.parts()["columns"], *as_list(self.features)])

    def _options(self, inputs: Inputs | None, roles: Sequence[str]) -> dict[str, Any]:
        """The parameters as the engine takes them. `roles` are columns that are not features."""
        options: dict[str, Any] = self.get_params(deep=False)
        encoding = {name: as_list(options[name]) for name in ("features", "ignore", "categorical")}
        options.update(encoding, seed=draw_seed(self.random_state))
        options["missing"] = missing_marks(self.missing)
        if options["adapter"] is not None:
            options["adapter"] = str(options["adapter"])
        models = {name: engine_model(options[name], name) for name in self._MODEL_PARAMETERS}
        options.update(models)
        inherits_encoding = models.get("metric") or (models["init"] and not any(encoding.values()))
        if inputs is not None and not inherits_encoding:
            settle_types(inputs, options, roles)
        return options

    def _adopt(
        self, model: _engine.Model, inputs: Inputs | None, report: dict[str, Any] | None
    ) -> dict[str, Any]:
        """Takes a model in place of any earlier one, and returns its parts."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        parts = model.parts()
        self._model = model
        self.params_: dict[str, Any] = json.loads(parts["settings"])
        self.columns_: list[str] = parts["columns"]
        self.features_: list[str] = parts["features"]
        self.loss_curve_: NDArray[np.float64] = parts["loss_curve"]
        if report is not None:
            self.report_ = report
            # The untouched distance takes no step, but is measured in one pass.
            steps = report[_STEPS[parts["kind"]]]
            self.n_iter_: int = max(steps, 1) if parts["kind"] == "metric" else steps
        if inputs is not None:
            self.n_features_in_ = inputs.width
            if inputs.given_names is not None:
                self.feature_names_in_ = np.array(inputs.given_names, dtype=object)
        return parts

    def _inputs(self, X: Any) -> Inputs:
        """New rows: found by name if they and the model both have names, else by position."""
        check_is_fitted(self)
        inputs = Inputs(X, self._reading(self._model).only(self.columns_))
        names = getattr(self, "feature_names_in_", None)
        is_loaded = not hasattr(self, "n_features_in_")
        if not is_loaded and (names is None or inputs.given_names is None):
            validate_data(self, X, reset=False, skip_check_array=True)
            inputs.name_by_position(names)
        return inputs

    def _transform(
        self, inputs: Inputs, needed: Sequence[str], options: dict[str, Any]
    ) -> NDArray[np.float64]:
        threads = inputs.threads(count_threads(self.n_jobs))
        values, messages = self._model.transform(inputs.table(threads, needed), options, threads)
        warn_of_both(*messages)
        return values


class Metric(Estimator):
    """An estimator whose model is a linear map, with a search for neighbours."""

    device: str | None
    adapter: int | str | None
    gpu_memory: int | None

    @property
    def matrix_(self) -> NDArray[np.float64]:
        """With `offset_`, the map on the columns as given: `X @ matrix_.T + offset_`."""
        return self._linear_map()[0]

    @property
    def offset_(self) -> NDArray[np.float64]:
        """See `matrix_`."""
        return self._linear_map()[1]

    def _linear_map(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        check_is_fitted(self)
        try:
            return self._model.linear_map()
        except ValueError as error:
            raise AttributeError(str(error)) from None

    def _placement(self) -> dict[str, Any]:
        adapter = None if self.adapter is None else str(self.adapter)
        return {"device": self.device, "adapter": adapter, "gpu_memory": self.gpu_memory}

    def _neighbours(
        self, table: _engine.Table | None, queries: _engine.Table | None, count: int
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        options, threads = {"n_neighbors": count, **self._placement()}, count_threads(self.n_jobs)
        distances, rows, messages = self._model.neighbours(table, queries, options, threads)
        warn_of_both(*messages)
        return distances, rows


def settle_types(inputs: Inputs, options: dict[str, Any], roles: Sequence[str]) -> None:
    """Adds to the options what a frame says of its columns: its row labels and its categories."""
    for name in [] if options["features"] else inputs.saved_index:
        if name not in (*roles, *options["ignore"]):
            notice = f"`{name}` holds row labels and is left out; features can bring it in"
            warn([notice], InputNotice)
            options["ignore"].append(name)
    options["categorical"] += _typed_as_categories(inputs, options, roles)


def _typed_as_categories(
    inputs: Inputs, encoding: dict[str, list[str]], roles: Sequence[str]
) -> list[str]:
    """The features whose type says that they are categories.

    Plain text is left to the engine, which then still refuses ids and free text.
    """
    settled = {*roles, *encoding["ignore"], *encoding["categorical"]}
    found = []
    for index, name in enumerate(inputs.names):
        if name in settled:
            continue
        column = inputs.column(index)
        if column.has_category_type or column.holds_codes:
            found.append(name)
        if column.holds_codes and (not encoding["features"] or name in encoding["features"]):
            notice = (
                f"`{name}` holds whole numbers as text or objects, so each is a category; "
                "give it a numeric type, or name it in categorical"
            )
            warn([notice], InputNotice)
    return found
