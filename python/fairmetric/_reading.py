"""Which of a frame's columns are looked at, and under which rules."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairmetric._column import Column, read_column
from fairmetric._lists import is_nested


def plain(name: str) -> str:
    """A name without the case and punctuation that the engine overlooks."""
    return re.sub(r"[\W_]", "", name).lower()


def list_of(name: str) -> str:
    """The list column that a name such as `embedding[3]` is an element of, or else the name."""
    return re.sub(r"\[\d+\]$", "", name)


def named_by(specs: Iterable[Any], columns: Iterable[str]) -> list[str]:
    """Those of the columns that some specs name, alone or in a rule such as `age>25`."""
    named = {plain(own) for spec in map(str, specs) for own in (spec, re.split("[=<>]", spec)[0])}
    return [name for name in columns if plain(name) in named]


def _keys(names: Iterable[Any]) -> frozenset[str]:
    return frozenset(plain(own) for name in map(str, names) for own in (name, list_of(name)))


@dataclass(frozen=True)
class Reading:
    # Without `used`, every column is in use but the `unused`.
    used: frozenset[str] | None = None
    unused: frozenset[str] = frozenset()
    is_raw: bool = False
    literal: tuple[str, ...] = ()

    def only(self, names: Iterable[Any]) -> "Reading":
        return replace(self, used=_keys(names))

    def without(self, names: Iterable[Any]) -> "Reading":
        return replace(self, unused=frozenset(map(str, names)))

    def among(self, columns: Iterable[str]) -> "Reading":
        """With `unused` spelled as in these columns. An exact name means no other column."""
        known = set(columns)
        inexact = {plain(name) for name in self.unused - known}
        return self.without(name for name in known if name in self.unused or plain(name) in inexact)

    def also(self, names: Iterable[Any]) -> "Reading":
        names = set(map(str, names))
        used = None if self.used is None else self.used | _keys(names)
        return replace(self, used=used, unused=self.unused - names)

    def with_literal(self, names: Iterable[Any]) -> "Reading":
        return replace(self, literal=(*self.literal, *map(str, names)))

    def uses(self, name: str) -> bool:
        return name not in self.unused and (self.used is None or plain(name) in self.used)

    def read(self, name: str, source: Any) -> Column:
        """A column that is not in use is no reason to fail. It may still be named as the groups."""
        if not self.uses(name) and is_nested(source):
            return Column(np.empty(0), unread="is a list or is nested, where one value is needed")
        try:
            return read_column(source, self.is_raw)
        except (TypeError, ValueError) as error:
            if not self.uses(name):
                return Column(np.empty(0), unread=f"cannot be read: {error}")
            error.args = (f"in the column `{name}`, {error}",)
            raise
