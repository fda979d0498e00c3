"""The results of an audit and of a release."""

import html
import json
from collections.abc import Iterator, Mapping
from typing import Any

from fairmetric import _engine
from fairmetric._messages import announce


class _Report(Mapping[str, Any]):
    """Figures by key, and a page that a notebook shows."""

    def __init__(self, figures: dict[str, Any], page: str) -> None:
        self._figures, self._page = figures, page

    def __getitem__(self, key: str) -> Any:
        return self._figures[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def __repr__(self) -> str:
        shown = (f"{key}={value:.6g}" for key, value in self.items() if type(value) in (int, float))
        return f"{type(self).__name__}({', '.join(shown)})"

    def html(self) -> str:
        """The report as one self-contained web page, with no script and no request."""
        return self._page

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and the notebook's cannot disturb each other.
        return (
            '<iframe title="fairmetric report" sandbox style="width:100%;height:48em;border:0" '
            f'srcdoc="{html.escape(self._page)}"></iframe>'
        )


class Audit(_Report):
    """The figures of `fairmetric audit --json`, by key. A notebook shows the report's page."""

    def require(self, *requirements: str) -> "Audit":
        """Raises `MissedLimitError` unless all hold, such as "certificate.bound<=0.05".

        A figure that is None misses, and an unknown key is a `ValueError`.
        """
        _engine.require(json.dumps(self._figures), list(requirements))
        return self


class ReleaseReport(_Report):
    """The figures of `fairmetric release --json`, by key. A notebook shows the report's page."""


def announced(text: str, page: str) -> Audit:
    """The engine's figures and page as an `Audit`, once its messages have been given."""
    figures = json.loads(text)
    announce(figures)
    return Audit(figures, page)
