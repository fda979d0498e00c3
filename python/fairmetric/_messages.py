"""The engine's warnings and notices, and its failure to meet a limit."""

import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class ModelWarning(UserWarning):
    """A reason not to trust a model or its figures."""


class InputNotice(UserWarning):
    """Something unusual about the input, and how it was read."""


class MissedLimitError(RuntimeError):
    """A fit or a release cannot meet its limits, or an audit misses a requirement.

    `notices` and `warnings` are those of the fit, which often say why.
    """

    def __init__(
        self, message: str = "", notices: Iterable[str] = (), warnings: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.notices, self.warnings = list(notices), list(warnings)


_LIBRARIES = ("fairmetric.", "sklearn.", "joblib.", "contextlib")


def warn(messages: Iterable[str], category: type[Warning]) -> None:
    """Warns at the user's own line, however deep the call came through scikit-learn."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, category, stacklevel=level)


def warn_of_both(notices: Iterable[str], model_warnings: Iterable[str]) -> None:
    warn(notices, InputNotice)
    warn(model_warnings, ModelWarning)


def announce(report: Mapping[str, Any]) -> None:
    warn_of_both(report["notices"], report["warnings"])


@contextmanager
def announcing_a_miss() -> Iterator[None]:
    """A fit that misses its limits still says what it has found."""
    try:
        yield
    except MissedLimitError as error:
        warn_of_both(error.notices, error.warnings)
        raise
