"""A linear adapter in JAX, as people write one: InfoNCE over batches, with Adam."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

STEPS, CHECK_EVERY, BATCH, TEMPERATURE, RATE = 200, 20, 512, 0.05, 1e-3


def unit(points: Any) -> Any:
    return points / (points**2).sum(1, keepdims=True) ** 0.5


def loss(matrix: Any, queries: Any, documents: Any) -> Any:
    logits = unit(queries @ matrix.T) @ unit(documents @ matrix.T).T / TEMPERATURE
    return (jax.nn.logsumexp(logits, 1) - jnp.diag(logits)).mean()


@jax.jit
def adam(state: Any, step: Any, queries: Any, documents: Any) -> Any:
    matrix, first, second = state
    gradient = jax.grad(loss)(matrix, queries, documents)
    first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
    move = first / (1 - 0.9**step) / ((second / (1 - 0.999**step)) ** 0.5 + 1e-8)
    return matrix - RATE * move, first, second


def descend(start: Any, queries: Any, documents: Any, steps: int) -> dict[int, Any]:
    """The matrix at each check."""
    random, state = np.random.default_rng(0), (start, 0 * start, 0 * start)
    matrices = {0: start}
    for step in range(1, steps + 1):
        batch = random.permutation(len(queries))[:BATCH]
        state = adam(state, step, queries[batch], documents[batch])
        if step % CHECK_EVERY == 0:
            matrices[step] = np.asarray(state[0])
    return matrices


def mrr(matrix: Any, documents: Any, queries: Any, is_relevant: Any) -> float:
    cosines = unit(queries @ matrix.T) @ unit(documents @ matrix.T).T
    best = np.where(is_relevant, cosines, -2).max(1, keepdims=True)
    return float(np.mean(1 / (1 + (cosines > best).sum(1))))


def fit(documents: Any, queries: Any, is_relevant: Any, rank: int | None = None) -> Any:
    """A fifth of the queries choose the number of steps, which are then taken on all."""
    start = np.eye(documents.shape[1], dtype=np.float32)
    if rank:
        start = np.linalg.eigh(np.cov(documents.T))[1].T[::-1][:rank].astype(np.float32)
    asked, found = np.nonzero(is_relevant)
    kept = len(queries) * 4 // 5
    matrices = descend(start, queries[asked[asked < kept]], documents[found[asked < kept]], STEPS)
    held_out = documents, queries[kept:], is_relevant[kept:]
    steps = max(matrices, key=lambda step: mrr(matrices[step], *held_out))
    return descend(start, queries[asked], documents[found], steps)[steps]
