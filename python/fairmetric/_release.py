"""Releases a whole table that hides the group."""

import json
from numbers import Integral
from typing import Any

from narwhals import dependencies as kinds

from fairmetric import _engine
from fairmetric._base import (
    Estimator,
    Missing,
    Names,
    Path,
    RandomState,
    count_threads,
    draw_seed,
    engine_model,
    missing_marks,
)
from fairmetric._column import spell
from fairmetric._inputs import Inputs, as_list, one_column
from fairmetric._messages import announce, announcing_a_miss
from fairmetric._released import first_number, like, mention_index, reading_for, settle
from fairmetric._report import ReleaseReport


def release(
    X: Any,
    sensitive: Names = None,
    *,
    sensitive_features: Any = None,
    max_gap: float = 0.02,
    keep: Names = None,
    preserve: Names = None,
    metric: Estimator | Path | None = None,
    fairness: str = "parity",
    y: Any = None,
    positive: object = None,
    ids: Any = None,
    sample_weight: Any = None,
    features: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    missing: Missing = None,
    literal: Names = None,
    min_category_rows: int | None = None,
    device: str = "auto",
    adapter: str | int | None = None,
    gpu_memory: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    return_report: bool = False,
) -> Any:
    """`X` without its sensitive columns, and with each row replaced by the centre of a cluster.

    Every cluster holds the groups in proportion, so no function of the released columns has a gap
    above `max_gap` on these rows. If that cannot be met, it raises `MissedLimitError`. The result
    is of the kind of `X`: a pandas, polars, Arrow or Dask frame, or an array. It has the same rows
    in the same order, which is outside the guarantee. Row numbers take the place of any index.

    Parameters
    ----------
    sensitive : str or list of str
        Columns of `X` or rules such as "age>25", which are crossed.
    sensitive_features : a group for each row, if the groups are not in `X`
    max_gap : float
        The largest gap between two groups that any use of the released columns may have.
    keep : str or list of str
        Columns to copy as they are, such as an outcome. They are outside the guarantee.
    preserve : str or list of str
        Columns to favour at the cost of the others, such as a model's score.
    metric : a fitted TripletMetric or its file, which gives the distance between two rows
    fairness : "parity", "opportunity" or "odds"
        The last two balance the groups within the labels `y`.
    y : a column of `X`, a rule such as "grade>=10", or a label for each row
    positive : label
        The positive label: by default 1, true or yes, else the later of two.
    ids : a column of `X`, or an id for each row
        It is not released, and no id may repeat.
    sample_weight : is refused, since a release counts every row once
    features, ignore : str or list of str
        The only columns to release, and those to leave out.
    categorical, missing, literal, min_category_rows : as for `FairRepresentation`
    device, adapter, gpu_memory, random_state, n_jobs : as for `FairRepresentation`
    return_report : bool
        Returns the rows and a `ReleaseReport`, which has the gap and what is left of each column.
    """
    lists = {"keep": keep, "preserve": preserve, "features": features, "ignore": ignore}
    lists.update(sensitive=sensitive, categorical=categorical, literal=literal)
    options: dict[str, Any] = {name: _names(X, own) for name, own in lists.items()}
    options.update(
        max_gap=max_gap,
        metric=engine_model(metric, "metric"),
        fairness=fairness,
        target=y if isinstance(y, str) else None,
        positive=None if positive is None else spell(positive),
        id=ids if isinstance(ids, str) else None,
        weight=None if sample_weight is None else "sample_weight",
        missing=missing_marks(missing),
        min_category_rows=min_category_rows,
        device=device,
        adapter=None if adapter is None else str(adapter),
        gpu_memory=gpu_memory,
        seed=draw_seed(random_state),
    )
    by_row = {"sensitive_features": sensitive_features}
    by_row.update({n: None if isinstance(v, str) else v for n, v in [("y", y), ("ids", ids)]})
    with announcing_a_miss():
        if kinds.is_dask_dataframe(X):
            from fairmetric._release_dask import release_on_workers

            if given := [name for name, values in by_row.items() if values is not None]:
                raise TypeError(f"a Dask frame's roles are named columns, and {given[0]} is not")
            released, (figures, page) = release_on_workers(X, options)
        else:
            released, (figures, page) = _in_memory(X, options, count_threads(n_jobs), **by_row)
    report = ReleaseReport(json.loads(figures), page)
    announce(report)
    return (released, report) if return_report else released


def _names(X: Any, names: Any) -> list[str]:
    """A column that has a number for a name is c1, c2, … to the engine."""
    labels = list(X.columns) if kinds.is_pandas_dataframe(X) else []

    def name(own: Any) -> str:
        if not isinstance(own, Integral):
            return str(own)
        return f"c{(labels.index(own) if own in labels else int(own)) + 1}"

    return list(map(name, as_list(names)))


def _in_memory(
    X: Any, options: dict[str, Any], threads: int, sensitive_features: Any, y: Any, ids: Any
) -> tuple[Any, tuple[str, str]]:
    inputs = Inputs(X, reading_for(options))
    names = list(inputs.names)
    added, options["sensitive"] = inputs.put_groups(sensitive_features, options["sensitive"])
    if y is not None:
        options["target"] = inputs.add(one_column(y), "y")
        options["ignore"].append(options["target"])
    if ids is not None:
        ids = one_column(ids, "ids", "an id")
        options["id"] = inputs.name_for(ids, "ids")
        inputs.put(options["id"], ids, "ids")
    settle(inputs, options, added)
    (columns, clusters), summary = _engine.release(inputs.table(threads), options, threads)
    if kinds.is_pandas_dataframe(X) and first_number(X) != 0:
        mention_index()
    return like(X, names, columns, clusters), summary
