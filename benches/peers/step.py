"""Times one value and gradient in JAX or PyTorch, and prints the median as JSON.

    step.py jax|torch lfr ROWS FEATURES PROTOTYPES [--gpu]
    step.py jax|torch metric TRIPLETS ITEMS FEATURES RANK [--gpu]    (rank 0 is diagonal)

The peers are written as a careful user would: f32, compiled where the library does that by itself,
matrix products for distances, the Gram matrix for the reconstruction, and one projection per item.
Before the timing, the value and one directional derivative are checked against NumPy in f64.
"""

import json
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

Arrays = list[Any]
Loss = Callable[[Any, Arrays, Arrays], Any]
Step = Callable[[], tuple[Any, Arrays]]

RANDOM = np.random.default_rng(0)
CHECKED_ROWS = 20_000


def lfr_problem(rows: int, features: int, prototypes: int) -> tuple[Arrays, Arrays]:
    in_first = RANDOM.integers(0, 2, rows)
    signed = in_first / in_first.sum() - (1 - in_first) / (1 - in_first).sum()
    data = [RANDOM.standard_normal((rows, features), "f4"), RANDOM.integers(0, 2, rows), signed]
    params = [
        0.1 * RANDOM.normal(size=(prototypes, features)),
        RANDOM.uniform(0.1, 0.9, prototypes),
        np.ones(features),
    ]
    return [a.astype("f4") for a in params], [a.astype("f4", copy=False) for a in data]


def lfr_loss(ops: Any, params: Arrays, data: Arrays) -> Any:
    (v, w, alpha), (x, y, signed) = params, data
    m = ops.softmax(x @ (2 * v * alpha).T - (v * v) @ alpha, 1)
    p = m @ w
    reconstruction = ((m @ (v @ v.T) - x @ (2 * v).T) * m).sum() / (x.shape[0] * x.shape[1])
    gaps = abs(signed @ m).sum() + abs(signed @ ops.sigmoid((p - 0.5) / 0.05))
    return gaps + 0.01 * reconstruction - (y * ops.log(p) + (1 - y) * ops.log(1 - p)).mean()


def metric_problem(triplets: int, items: int, features: int, rank: int) -> tuple[Arrays, Arrays]:
    if rank:
        metric = RANDOM.normal(size=(rank, features)) / (features * rank**0.5) ** 0.5
    else:
        metric = RANDOM.random(features) / features**0.5
    indices = RANDOM.integers(0, items, (3, triplets), "i4")
    return [metric.astype("f4")], [RANDOM.standard_normal((items, features), "f4"), *indices]


def metric_loss(ops: Any, params: Arrays, data: Arrays) -> Any:
    (metric,), (x, i, j, k) = params, data
    points = x if metric.ndim == 1 else x @ metric.T
    anchor = ops.take(points, i)
    z = (anchor - ops.take(points, k)) ** 2 - (anchor - ops.take(points, j)) ** 2
    return ops.relu(1 - (z @ metric if metric.ndim == 1 else z.sum(1))).sum()


def jax_step(loss: Loss, params: Arrays, data: Arrays, gpu: bool) -> Step:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    params, data = jax.device_put((params, data), jax.devices("gpu" if gpu else "cpu")[0])
    ops = SimpleNamespace(**vars(jax.nn), log=jax.numpy.log, take=lambda x, rows: x[rows])
    compiled = jax.jit(jax.value_and_grad(lambda params, data: loss(ops, params, data)))
    return lambda: jax.block_until_ready(compiled(params, data))


def torch_step(loss: Loss, params: Arrays, data: Arrays, gpu: bool) -> Step:
    import torch

    device = "cuda" if gpu else "cpu"
    params = [torch.tensor(a, device=device, requires_grad=True) for a in params]
    data = [torch.as_tensor(a, device=device) for a in data]
    names = ["softmax", "sigmoid", "log", "relu"]
    ops = SimpleNamespace(**{name: getattr(torch, name) for name in names})
    ops.take = lambda x, rows: x.index_select(0, rows)

    def step() -> tuple[Any, Arrays]:
        value = loss(ops, params, data)
        gradient = [part.cpu() for part in torch.autograd.grad(value, params)]
        return value.item(), gradient

    return step


def numpy_value(loss: Loss, params: Arrays, data: Arrays) -> float:
    def softmax(logits: Any, axis: int) -> Any:
        weights = np.exp(logits - logits.max(axis, keepdims=True))
        return weights / weights.sum(axis, keepdims=True)

    ops = SimpleNamespace(softmax=softmax, log=np.log, take=lambda x, rows: x[rows])
    ops.sigmoid, ops.relu = (lambda x: 1 / (1 + np.exp(-x))), (lambda x: np.maximum(x, 0))
    return float(loss(ops, params, [a.astype("f8") if a.dtype == "f4" else a for a in data]))


def verify(step: Step, loss: Loss, params: Arrays, data: Arrays) -> None:
    value, gradient = step()
    gradient = [np.asarray(part, "f8") for part in gradient]
    length = sum((part**2).sum() for part in gradient) ** 0.5
    here, ahead, behind = (
        numpy_value(loss, [p + t * g / length for p, g in zip(params, gradient, strict=True)], data)
        for t in (0, 1e-6, -1e-6)
    )
    np.testing.assert_allclose(float(value), here, rtol=1e-3)
    np.testing.assert_allclose(length, (ahead - behind) / 2e-6, rtol=1e-2)


def main() -> None:
    gpu = "--gpu" in sys.argv
    library, model, *words = (word for word in sys.argv[1:] if word != "--gpu")
    count, *sizes = map(int, words)
    make_step = {"jax": jax_step, "torch": torch_step}[library]
    problem: Any = {"lfr": lfr_problem, "metric": metric_problem}[model]
    loss = {"lfr": lfr_loss, "metric": metric_loss}[model]

    small = problem(min(count, CHECKED_ROWS), *sizes)
    verify(make_step(loss, small[0], small[1], gpu), loss, *small)
    params, data = problem(count, *sizes)
    step, times = make_step(loss, params, data, gpu), []
    while len(times) < 7 or (sum(times[2:]) < 1.5 and len(times) < 200):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(json.dumps({"median_ms": float(np.median(times[2:])) * 1e3}))


if __name__ == "__main__":
    main()
