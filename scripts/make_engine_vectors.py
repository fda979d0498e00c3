"""Writes tests/fixtures/vectors/engine.json: values and gradients by JAX's differentiation, in f64.

It follows the definitions in docs/weighted-model.md and docs/design.md, and shares no code with
the engine. Run it in an environment that has jax.
"""

import itertools
import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
RANDOM = np.random.default_rng(10)
ROWS, GROUPS, ITEMS, COMPARISONS = 90, 3, 14, 70
TERM_WEIGHTS = {"parity": 0.7, "reconstruction": 0.3, "prediction": 1.1, "ridge": 0.9}
Case = dict[str, Any]


def draw(low: float, high: float, *shape: int) -> Any:
    """Sixty-fourths, which f32 holds exactly."""
    return np.round(RANDOM.uniform(low, high, shape) * 64) / 64


def features(rows: int) -> Any:
    """Two numeric columns, then one-hot columns of three and two levels."""
    coded = [np.eye(levels)[RANDOM.integers(0, levels, rows)] for levels in (3, 2)]
    return np.hstack([draw(-1.5, 1.5, rows, 2), *coded])


def gap(values: Any, case: Case, table: Case) -> Any:
    y, classes = np.array(case["y"]), max(case["y"]) + 1
    among = {"parity": [y >= 0], "opportunity": [y == 1], "odds": [y == c for c in range(classes)]}
    contrasts = []
    for compared in among[case["fairness"]]:
        sides = [case["weights"] * compared * (table["group"] == g) for g in range(GROUPS)]
        means = [side @ values / side.sum() for side in sides if side.any()]
        sizes = jnp.abs(jnp.array([a - b for a, b in itertools.combinations(means, 2)]))
        mu = case["mu"]
        rounded = jnp.where(sizes < mu, sizes**2 / (2 * mu), sizes - mu / 2)
        contrasts.append(rounded.sum() / len(sizes))
    return sum(contrasts) / len(contrasts)


def lfr_objective(point: list[Any], case: Case, table: Case) -> Any:
    (v, scores, alpha), x, w = point, table["x"], case["weights"]
    own_alpha = alpha[table["group"]] if len(alpha) > 1 else alpha
    q = (own_alpha[:, None, :] * (x[:, None, :] - v) ** 2).sum(2)
    m = jax.nn.softmax(-(q if case["distance"] == "squared" else jnp.sqrt(q + 1e-4)))
    chances = jax.nn.softmax(scores) if case["multiclass"] else jnp.stack([1 - scores, scores], 1)
    own = chances[:, np.array(case["y"])].T
    losses = -jnp.log((m * own).sum(1)) if case["mode"] == "soft" else -(m * jnp.log(own)).sum(1)
    mean = w @ x / w.sum()
    terms = {
        "parity": gap(m, case, table),
        "reconstruction": w @ ((x - m @ v) ** 2).sum(1) / (w @ ((x - mean) ** 2).sum(1)),
        "prediction": w @ losses / w.sum(),
        "ridge": (((v - mean) ** 2).sum() + ((alpha - 1) ** 2).sum()) / w.sum(),
    }
    total = sum(TERM_WEIGHTS[name] * term for name, term in terms.items())
    if case["multiclass"]:
        return total
    decisions = jax.nn.sigmoid((m @ scores - case["threshold"]) / 0.05)
    return total + case["decision_weight"] * gap(decisions, case, table)


def lfr_cases(table: Case) -> list[Case]:
    cases = []
    kinds = [("soft", 2), ("code", 2), ("code", 3)]
    grid = itertools.product(["parity", "opportunity", "odds"], kinds, [False, True])
    for number, (fairness, (mode, classes), weighted) in enumerate(grid):
        if (fairness, classes) == ("opportunity", 3):
            continue
        y = RANDOM.integers(0, classes, ROWS)
        if number % 4 == 3:
            y[table["group"] == 2] = 0  # A group that lacks a class.
        k, per_group = (9 if number % 3 == 1 else 3), number % 5 in (1, 2)
        case = {
            "fairness": fairness,
            "mode": mode,
            "multiclass": classes > 2,
            "distance": "euclidean" if number % 7 in (1, 3, 4) else "squared",
            "alphas": "per-group" if per_group else "shared",
            "threshold": 0.5 if number % 4 == 0 else 0.4,
            "decision_weight": 0 if classes > 2 else 0.6,
            "mu": 0.03,
            "prototypes": k,
            "y": y,
            "weights": draw(0.1, 4, ROWS) if weighted else np.ones(ROWS),
        }
        scores = draw(-1, 1, k, classes) if classes > 2 else draw(0.1, 0.9, k)
        point = [draw(-0.6, 0.9, k, 7), scores, draw(0.5, 1.5, GROUPS if per_group else 1, 7)]
        value, gradient = jax.value_and_grad(lfr_objective)(point, case, table)
        cases.append(case | {"point": point, "objective": value, "gradient": gradient})
    return cases


def comparison_loss(metric: Any, cutoff: Any, case: Case, x: Any) -> Any:
    def distance(first: Any, second: Any) -> Any:
        apart = x[first] - x[second]
        d = apart**2 @ metric if metric.ndim == 1 else ((apart @ metric.T) ** 2).sum(1)
        d = jnp.where(first == second, cutoff, d)
        nu = case["freedom"]
        return (nu + 1) / 2 * jnp.log1p(d / nu) if case["loss"] == "t-ste" else d

    a, b, c, d = case["items"].T
    u = case["margin"] + distance(a, b) - distance(c, d)
    return case["weights"] @ (jax.nn.relu(u) if case["loss"] == "hinge" else jax.nn.softplus(u))


def comparison_cases(x: Any) -> list[Case]:
    cases = []
    kinds = ["triplets", "quadruplets", "pairs"]
    grid = itertools.product(["hinge", "logistic", "t-ste"], kinds, [None, 3])
    for number, (loss, kind, rank) in enumerate(grid):
        items = np.array([RANDOM.permutation(ITEMS)[:4] for _ in range(COMPARISONS)])
        if kind != "quadruplets":
            items[:, 2] = items[:, 0]
        if kind == "pairs":
            items[::2, 3], items[1::2, 1] = items[::2, 0], items[1::2, 0]
        case = {
            "loss": loss,
            "kind": kind,
            "freedom": 2.5,
            "margin": 0.7,
            "cutoff": 1.3 if kind == "pairs" else 0.0,
            "items": items,
            "weights": draw(0, 3, COMPARISONS) if number % 4 in (1, 2) else np.ones(COMPARISONS),
        }
        metric = draw(0, 0.8, 7) if rank is None else draw(-0.6, 0.6, rank, 7)
        differentiate = jax.value_and_grad(comparison_loss, (0, 1))
        value, (gradient, by_cutoff) = differentiate(metric, case["cutoff"], case, x)
        found = {"metric": metric, "value": value, "gradient": gradient, "by_cutoff": by_cutoff}
        cases.append(case | found)
    return cases


def main() -> None:
    table = {"x": features(ROWS), "group": RANDOM.integers(0, GROUPS, ROWS)}
    vectors = table | {
        "term_weights": TERM_WEIGHTS,
        "lfr": lfr_cases(table),
        "comparisons": comparison_cases(table["x"][:ITEMS]),
    }
    path = Path(__file__).parent.parent / "tests/fixtures/vectors/engine.json"
    text = json.dumps(vectors, default=lambda array: array.tolist(), separators=(",", ":"))
    path.write_text(text + "\n")


if __name__ == "__main__":
    main()
