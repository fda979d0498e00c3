"""Puts the engine's errors, warnings and notices in Python's terms."""

import inspect
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class ModelWarning(UserWarning):
    """A reason not to trust a model or its figures."""


class InputNotice(UserWarning):
    """Something unusual about the input, and how it was read."""


_LIBRARIES = ("fairmetric.", "sklearn.", "joblib.")
_RENAMED = {
    "as": "form",
    "labels": "y",
    "seed": "random_state",
    "target": "y",
    "threads": "n_jobs",
    "triplet-columns": "the triplets' columns",
    "weight": "sample_weight",
}
_CHOICES = (
    "auto|gpu|cpu|reference|lbfgs|newton|soft|code|shared|per-group|fixed|diagonal|low-rank|full"
    "|standard|none|parity|opportunity|odds"
)
# What stands in backticks is the user's own text, so it is matched first and left alone.
_FLAG = re.compile(
    r"`[^`]*`|(?<![\w/\\.-])--(?P<flag>[a-z]+(?:-[a-z]+)*)"
    rf"(?: (?P<choice>{_CHOICES})\b| '(?P<quoted>[^']*)')?|\b(?P<data>DATA)\b"
)
_ADVICE_FOR_FILES = re.compile(
    r"(, or| and|;) [^;,`]*--(decimal|delimiter|skip-rows|index-base)[^;`]*$"
)


def _parameter(match: re.Match[str]) -> str:
    if match["flag"] is None:
        return "X" if match["data"] else match[0]
    name = _RENAMED.get(match["flag"], match["flag"].replace("-", "_"))
    value = match["choice"] or match["quoted"]
    return name if value is None else f"{name}={value!r}"


def reword(message: str) -> str:
    """Names parameters where the engine names flags: `--max-iter` becomes `max_iter`."""
    return _FLAG.sub(_parameter, _ADVICE_FOR_FILES.sub("", message))


@contextmanager
def reworded_errors() -> Iterator[None]:
    """Rewords the errors of the engine calls inside it."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        if type(error) in (ValueError, RuntimeError):
            error.args = (reword(str(error)),)
        raise


def warn(messages: Iterable[str], category: type[Warning]) -> None:
    """Warns at the user's own line, however deep the call came through scikit-learn."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(reword(message), category, stacklevel=level)


def warn_of_both(notices: Iterable[str], model_warnings: Iterable[str]) -> None:
    warn(notices, InputNotice)
    warn(model_warnings, ModelWarning)


def announce(report: dict[str, Any]) -> None:
    """Rewords a report's messages in place, and issues them."""
    for key in ("notices", "warnings"):
        report[key] = [reword(message) for message in report[key]]
    warn_of_both(report["notices"], report["warnings"])
