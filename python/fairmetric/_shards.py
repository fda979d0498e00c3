"""A Dask DataFrame's partitions as the engine's shards, which stay on their workers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed
from distributed import Client

from fairmetric import _engine, _schema_sample
from fairmetric._column import Column
from fairmetric._reading import Reading
from fairmetric._seats import Seats, own_seat

# The results that one task merges.
_FAN_IN = 16


class Part:
    """One partition. If Dask moves it or spills it, its encoded rows are made again."""

    def __init__(self, frame: Any, reading: Reading) -> None:
        self.rows = len(frame)
        self._columns = {
            name: _compact(reading.read(name, column)) for name, column in frame.items()
        }
        self._shard = _engine.Shard()

    def __getstate__(self) -> Any:
        return self.rows, self._columns

    def __setstate__(self, state: Any) -> None:
        self.rows, self._columns = state
        self._shard = _engine.Shard()

    def __sizeof__(self) -> int:
        # The engine's encoded rows and tiles take about twice as much again.
        return 3 * sum(column.cells.nbytes for column in self._columns.values())

    def answer(self, first: int, context: bytes, question: bytes, seats: dict[str, int]) -> bytes:
        return self._shard.answer(context, question, first, own_seat(seats), self._table)

    def _table(self) -> _engine.Table:
        columns = [(name, column.for_engine()) for name, column in self._columns.items()]
        return _engine.Table(None, columns, 1)


def check_names(frame: Any) -> None:
    if not all(isinstance(name, str) for name in frame.columns) or not frame.columns.is_unique:
        raise ValueError("the frame's columns need names that are strings, and all different")


def _compact(column: Column) -> Column:
    if column.values is None:
        return column
    return Column(column.cells.astype(np.min_scalar_type(-len(column.values) - 1)), column.values)


def _count(part: Part) -> int:
    return part.rows


def _same(message: bytes) -> bytes:
    return message


def merged(items: list[Any], merge: Callable[[list[Any]], Any]) -> Any:
    """Merges in an order that depends on nothing but the number of items."""
    while True:
        items = [merge(items[at : at + _FAN_IN]) for at in range(0, len(items), _FAN_IN)]
        if len(items) == 1:
            return items[0]


class Shards:
    """Puts the engine's questions to all partitions. Dask makes again whatever a worker loses."""

    def __init__(
        self,
        client: Client,
        frame: Any,
        recipe: _schema_sample.Recipe,
        reading: Reading,
        uses_cards: bool = False,
    ) -> None:
        partitions, reading = frame.to_delayed(), reading.among(frame.columns)
        parts = [delayed(partial(Part, reading=reading))(partition) for partition in partitions]
        draw = delayed(partial(_schema_sample.of_partition, recipe=recipe))
        samples = [draw(partition, number) for number, partition in enumerate(partitions)]
        sample = merged(samples, delayed(partial(_schema_sample.merged, recipe=recipe)))
        counts = delayed(list)([delayed(_count)(part) for part in parts])
        # In one graph, each partition is read once.
        *parts, counts, sample = client.compute([*parts, counts, sample])
        counts, self.sample = client.gather([counts, sample])
        if not len(self.sample.frame):
            raise ValueError("the frame has no rows")
        firsts = np.cumsum([0, *counts[:-1]])
        self._parts = [part for part, rows in zip(parts, counts, strict=True) if rows]
        self._firsts = [int(first) for first, rows in zip(firsts, counts, strict=True) if rows]
        self._numbers = firsts[self.sample.places[:, 0]] + self.sample.places[:, 1]
        self._client = client
        self._seats = Seats(client) if uses_cards else None
        self._contexts: dict[bytes, Any] = {}

    def rows_for(self, table: _engine.Table) -> tuple[_engine.Table, list[int], list[bool]]:
        """The sample as the engine takes it, given the table of its rows."""
        return table, self._numbers.tolist(), self.sample.is_drawn.tolist()

    def ask(self, context: bytes, question: bytes) -> bytes:
        # Unlike scattered data, a task's result outlives the loss of its worker.
        submit = partial(self._client.submit, pure=False)
        if context not in self._contexts:
            self._contexts[context] = submit(_same, context)
        asked = {"context": self._contexts[context], "question": submit(_same, question)}
        asked["seats"] = self._seats.by_address() if self._seats else {}
        answers = self._client.map(Part.answer, self._parts, self._firsts, pure=False, **asked)
        answer: bytes = merged(answers, partial(submit, _engine.merge_answers)).result()
        return answer
