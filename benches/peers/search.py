"""Times a search for the 10 nearest rows in JAX or PyTorch, and prints the seconds as JSON.

    search.py jax|torch ROWS FEATURES QUERIES [--gpu]

The time runs from arrays on the host to indices on the host, and is of a second search, which has
nothing to compile. The distances are f32 products, so unlike ours the lists need not be exact.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Search = Callable[[Any, list[Any]], Any]

NEIGHBOURS = 10
# The distances that are held at once.
CELLS = 1 << 28


def jax_search(gpu: bool) -> Search:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    device = jax.devices("gpu" if gpu else "cpu")[0]
    nearest = jax.jit(lambda x, halves, block: jax.lax.top_k(block @ x.T - halves, NEIGHBOURS)[1])

    def search(rows: Any, blocks: list[Any]) -> Any:
        x, blocks = jax.device_put((rows, blocks), device)
        halves = (x * x).sum(1) / 2
        return np.concatenate([nearest(x, halves, block) for block in blocks])

    return search


def torch_search(gpu: bool) -> Search:
    import torch

    device = "cuda" if gpu else "cpu"

    def search(rows: Any, blocks: list[Any]) -> Any:
        x, *blocks = (torch.as_tensor(array, device=device) for array in [rows, *blocks])
        halves = (x * x).sum(1) / -2
        found = [torch.addmm(halves, block, x.T).topk(NEIGHBOURS).indices for block in blocks]
        return torch.cat(found).cpu().numpy()

    return search


def main() -> None:
    library, *sizes = (word for word in sys.argv[1:] if word != "--gpu")
    rows, features, queries = map(int, sizes)
    search = {"jax": jax_search, "torch": torch_search}[library]("--gpu" in sys.argv)
    random = np.random.default_rng(0)
    x, asked = (random.standard_normal((count, features), "f4") for count in (rows, queries))
    blocks = np.array_split(asked, 1 + rows * queries // CELLS)
    expected = ((x - asked[-1]) ** 2).sum(1).argsort()[:NEIGHBOURS]
    np.testing.assert_array_equal(search(x, blocks)[-1], expected)
    start = time.perf_counter()
    search(x, blocks)
    print(json.dumps({"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
