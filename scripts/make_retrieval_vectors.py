"""Writes tests/fixtures/vectors/retrieval.json: the softmax loss and its gradient by JAX, in f64.

It follows the definition in docs/retrieval.md, and shares no code with the engine. Run it in an
environment that has jax.
"""

import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
RANDOM = np.random.default_rng(29)
QUERIES, DOCUMENTS, WIDTH = 7, 21, 6


def unit(points: Any) -> Any:
    return points / jnp.linalg.norm(points, axis=1, keepdims=True)


def in_f32(values: Any) -> Any:
    return np.asarray(values, np.float32).astype(float)


def loss(matrix: Any, case: dict[str, Any]) -> Any:
    documents = case["documents"] @ matrix.T if case["side"] == "both" else case["documents"]
    logits = unit(case["queries"] @ matrix.T) @ unit(documents).T / case["temperature"]
    odds, shares = jnp.exp(logits), case["shares"]
    negatives = (odds * np.exp(case["log_weights"]) * (shares == 0)).sum(1, keepdims=True)
    return -(shares * jnp.log(odds / (odds + negatives))).sum()


def make(side: str, rank: int, temperature: float) -> dict[str, Any]:
    """The first query has one relevant document, the last has all, and the others have a few."""
    grades = RANDOM.integers(1, 4, (QUERIES, DOCUMENTS))
    grades[:-1] *= RANDOM.random((QUERIES - 1, DOCUMENTS)) < 0.15
    grades[0], grades[:, 20] = 0, 2
    case = {
        "side": side,
        "temperature": float(in_f32(temperature)),
        "queries": in_f32(unit(RANDOM.normal(size=(QUERIES, WIDTH)))),
        "documents": in_f32(unit(RANDOM.normal(size=(DOCUMENTS, WIDTH)))),
        "shares": in_f32(grades / grades.sum(1, keepdims=True)),
        "log_weights": in_f32(np.log(RANDOM.choice([0.1, 1], DOCUMENTS))),
        "matrix": in_f32(RANDOM.normal(size=(rank, WIDTH))),
    }
    case["loss"], case["gradient"] = jax.value_and_grad(loss)(case["matrix"], case)
    return {name: np.asarray(value).tolist() for name, value in case.items()}


cases = [make("both", 6, 0.07), make("both", 3, 0.2), make("query", 6, 0.07), make("both", 5, 0.01)]
path = Path(__file__).resolve().parent.parent / "tests/fixtures/vectors/retrieval.json"
path.write_text(json.dumps(cases, separators=(",", ":")) + "\n")
