"""A release of a Dask DataFrame, whose rows stay on the workers.

The engine plans batches from the partitions' counts. A batch takes the next rows of every stratum,
wherever they are, so it has each group in proportion even if the frame is sorted by group. One
worker releases it, and each partition then takes its own rows back.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dask.dataframe as dd
import numpy as np
from dask.base import compute, persist
from dask.dataframe.dispatch import concat
from dask.dataframe.utils import clear_known_categories
from dask.delayed import delayed
from distributed import get_client
from numpy.typing import NDArray

from fairmetric import _engine, _schema_sample
from fairmetric._inputs import Inputs
from fairmetric._released import first_number, like, mention_index, reading_for, roles_in, settle
from fairmetric._seats import Seats, own_seat
from fairmetric._shards import check_names, merged

Counts = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class _Job:
    """What every task needs. Dask takes it as one value."""

    options: dict[str, Any]
    # The engine's schema, and later its plan.
    message: bytes
    seats: dict[str, int]

    def table(self, rows: Any, needed: list[str] | None = None) -> _engine.Table:
        return Inputs(rows, reading_for(self.options), min_rows=0).table(1, needed or ())

    def roles(self, rows: Any) -> _engine.Table:
        return self.table(rows, roles_in(list(rows.columns), self.options, "sensitive", "target"))


def release_on_workers(frame: Any, options: dict[str, Any]) -> tuple[Any, tuple[str, str]]:
    """The released frame, which is computed, and the summary's figures and page."""
    check_names(frame)
    # The rows are read several times, and must be the same each time.
    frame = frame.persist()
    parts = frame.to_delayed()
    planner, sizes = _planner(frame, parts, options)
    firsts = [int(n) for n, size in zip(np.cumsum([0, *sizes]), sizes, strict=False) if size]
    parts = [part for part, size in zip(parts, sizes, strict=True) if size]
    # An index that counts the rows of the frame, or of each partition, tells nothing and stays.
    own_firsts = list(compute(*(delayed(first_number)(part) for part in parts)))
    if own_firsts in (firsts, [0] * len(parts)):
        firsts, divisions = own_firsts, frame.divisions
    else:
        divisions = None
        mention_index()
    job = delayed(_Job(options, planner.schema(), {}), traverse=False)
    counts = compute(*(delayed(_count)(part, job) for part in parts))
    plan, wanted = planner.plan(list(counts), sum(sizes) // len(parts))

    job = delayed(_Job(options, plan, _seats(options)), traverse=False)
    strata = persist(*(delayed(_strata)(part, job) for part in parts))
    held = compute(*(delayed(np.bincount)(own, minlength=len(wanted[0])) for own in strata))
    pieces: list[list[Any]] = [[] for _ in parts]
    batches = []
    for number, sources in enumerate(_sources(np.array(held), np.array(wanted))):
        taken = [delayed(_take)(parts[at], strata[at], low, high) for at, low, high in sources]
        batches.append(delayed(_release)(taken, number, job))
        for place, (at, _, _) in enumerate(sources):
            pieces[at].append(batches[-1][0][place])
    meta, owned = batches[0][0][0].iloc[:0], iter(zip(firsts, pieces, strict=True))
    released = [delayed(_assemble)(*next(owned)) if size else None for size in sizes]
    empty = delayed(_assemble)(0, [meta])
    results = [[empty if own is None else own for own in released], empty, [b[1] for b in batches]]
    released, empty, counts = persist(*results)
    empty, counts = compute(empty, counts)
    summary = planner.conclude(list(counts))
    meta = clear_known_categories(empty)
    return dd.from_delayed(released, meta, divisions, verify_meta=False), summary


def _planner(
    frame: Any, parts: list[Any], options: dict[str, Any]
) -> tuple[_engine.ReleasePlanner, list[int]]:
    """Also returns each partition's number of rows."""
    witnesses = options["min_category_rows"] or 5
    recipe = _schema_sample.Recipe(
        options["seed"], categorical=options["categorical"], witnesses=witnesses
    )
    shared = delayed(recipe, traverse=False)
    drawn = [delayed(_schema_sample.of_partition)(own, at, shared) for at, own in enumerate(parts)]
    sample = merged(drawn, lambda some: delayed(_schema_sample.merged)(some, shared))
    sample, sizes = compute(sample, [delayed(len)(part) for part in parts])
    if not sum(sizes):
        raise ValueError("the frame has no rows")
    inputs = Inputs(sample.frame, reading_for(options))
    settle(inputs, options, [])
    numbers = np.cumsum([0, *sizes])[sample.places[:, 0]] + sample.places[:, 1]
    rows = inputs.table(1), numbers.tolist(), sample.is_drawn.tolist()
    planner = _engine.ReleasePlanner(rows, options)
    for name in roles_in(inputs.names, options, "id"):
        if frame[name].nunique().compute() < sum(sizes):
            raise ValueError(
                f"ids in `{name}` repeat or are missing, and a release needs one row for each "
                "person; to balance the rows all the same, name the column in ignore instead"
            )
    return planner, sizes


def _seats(options: dict[str, Any]) -> dict[str, int]:
    if options["device"] == "gpu" or options["adapter"] is not None:
        # Without a cluster, there is one process to seat.
        with suppress(ValueError):
            return Seats(get_client()).by_address()
    return {}


def _sources(held: Counts, wanted: Counts) -> Iterator[list[tuple[int, Counts, Counts]]]:
    """For each batch, the partitions that it takes from, and which ranks of each stratum."""
    before = np.cumsum(held, axis=0) - held
    for end, sizes in zip(np.cumsum(wanted, axis=0), wanted, strict=True):
        low, high = (np.clip(bound - before, 0, held) for bound in (end - sizes, end))
        yield [(int(at), low[at], high[at]) for at in np.flatnonzero((high > low).any(axis=1))]


def _count(part: Any, job: _Job) -> bytes:
    return _engine.count_groups(job.message, job.roles(part))


def _strata(part: Any, job: _Job) -> NDArray[np.uint32]:
    return _engine.strata(job.message, job.roles(part))


def _take(part: Any, strata: NDArray[np.uint32], low: Counts, high: Counts) -> Any:
    """Some rows, with their places in the partition as the index."""
    wanted = np.flatnonzero(high > low)
    rows = np.concatenate([np.flatnonzero(strata == own)[low[own] : high[own]] for own in wanted])
    return part.iloc[rows].set_axis(rows)


def _release(pieces: list[Any], batch: int, job: _Job) -> tuple[list[Any], bytes]:
    rows, seat = concat(pieces), own_seat(job.seats) if job.seats else 0
    table = job.table(rows)
    (columns, clusters), counts = _engine.release_batch(
        job.message, batch, seat, table, job.options
    )
    released = like(rows, list(rows.columns), columns, clusters).set_axis(rows.index)
    ends = np.cumsum([len(piece) for piece in pieces])
    return [released.iloc[a:b] for a, b in zip([0, *ends], ends, strict=False)], counts


def _assemble(first: int, pieces: list[Any]) -> Any:
    rows = concat(pieces).sort_index()
    return rows.set_axis(first + np.arange(len(rows)))
