"""Writes tests/fixtures/vectors/optima.json: the optima of convex metrics, by Clarabel.

It follows the definitions in docs/metric.md, and shares no code with the engine. Run it in an
environment that has cvxpy and clarabel.
"""

import itertools
import json
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np

RANDOM = np.random.default_rng(14)
ITEMS, FEATURES, ANSWERS = 40, 5, 120
MIXES = (["triplets"], ["pairs"], ["quadruplets"], ["triplets", "pairs", "quadruplets"])


def answers(x: Any) -> dict[str, Any]:
    """Noisy answers under a hidden metric. The last column of each is its weight."""
    hidden = x @ RANDOM.normal(size=(FEATURES, 2))

    def judged(a: Any, b: Any) -> Any:
        return ((hidden[a] - hidden[b]) ** 2).sum(1) * RANDOM.lognormal(0, 0.5, ANSWERS)

    def asked() -> Any:
        return RANDOM.random((ANSWERS, ITEMS)).argsort(1)[:, :4].T

    a, b, c, _ = asked()
    triplets = np.where(judged(a, b) < judged(a, c), [a, b, c], [a, c, b])
    a, b, c, d = asked()
    quadruplets = np.where(judged(a, b) < judged(c, d), [a, b, c, d], [c, d, a, b])
    a, b, _, _ = asked()
    pairs = np.array([a, b, judged(a, b) < np.quantile(judged(a, b), 0.4)])
    every = {"triplets": triplets, "pairs": pairs, "quadruplets": quadruplets}
    return {name: np.c_[own.T, RANDOM.integers(0, 13, ANSWERS) / 4] for name, own in every.items()}


def optimum(x: Any, files: dict[str, Any], case: dict[str, Any]) -> float:
    has_prior, is_diagonal = case["prior"] == "identity", case["kind"] == "diagonal"
    shape = (FEATURES, FEATURES)
    A = cp.diag(cp.Variable(FEATURES, nonneg=True)) if is_diagonal else cp.Variable(shape, PSD=True)
    cutoff, plain, counted, loss = cp.Variable(nonneg=True), 0.0, 0.0, 0
    for name in case["answers"]:
        rows = files[name][:, :-1].astype(int)
        weights = files[name][:, -1] if case["weighted"] else np.ones(ANSWERS)
        sides = {"triplets": [(0, 1), (0, 2)], "pairs": [(0, 1)], "quadruplets": [(0, 1), (2, 3)]}
        apart = [x[rows[:, a]] - x[rows[:, b]] for a, b in sides[name]]
        plain += sum(weights @ (own**2).sum(1) for own in apart)
        counted += len(apart) * weights.sum()
        d = [cp.sum(cp.multiply(own @ A, own), axis=1) for own in apart]
        u = cp.multiply(2 * rows[:, 2] - 1, d[0] - cutoff) if name == "pairs" else d[0] - d[1]
        loss += weights @ (cp.pos(1 + u) if case["loss"] == "hinge" else cp.logistic(u))
    if has_prior:
        penalty = cp.sum_squares(A / (10 * counted / plain) - np.eye(FEATURES))
    else:
        penalty = cp.trace(A) if case["kind"] == "low-rank" else cp.sum_squares(A)
    penalty += cp.square((cutoff - 10 * has_prior) / 10)
    problem = cp.Problem(cp.Minimize(penalty / 2 + case["cost"] * loss))
    # With exponential and semidefinite cones together it can stall short of its default 1e-8.
    problem.solve(cp.CLARABEL, tol_gap_rel=1e-7, tol_feas=1e-7, max_step_fraction=0.8)
    assert problem.status == cp.OPTIMAL, case
    return float(problem.value)


def main() -> None:
    x = np.round(RANDOM.normal(size=(ITEMS, FEATURES)) * [1, 2, 0.5, 1, 3] * 64) / 64
    files, cases = answers(x), []
    forms = (["diagonal", "full", "low-rank"], ["none", "identity"], ["hinge", "logistic"])
    for mix, kind, prior, loss in itertools.product(MIXES, *forms):
        case = {"answers": mix, "kind": kind, "prior": prior, "loss": loss}
        case |= {"weighted": bool(RANDOM.integers(2)), "cost": RANDOM.choice([0.03, 0.3, 3])}
        cases.append(case | {"optimum": optimum(x, files, case)})
    path = Path(__file__).parent.parent / "tests/fixtures/vectors/optima.json"
    vectors = {"x": x, "cases": cases} | files
    text = json.dumps(vectors, default=lambda array: array.tolist(), separators=(",", ":"))
    path.write_text(text + "\n")


if __name__ == "__main__":
    main()
