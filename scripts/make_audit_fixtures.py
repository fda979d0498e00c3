"""Writes tests/fixtures/audit/cases.json: small models and tables, with figures from other tools.

The scores come from NumPy, and the measures from fairlearn, scikit-learn and SciPy.

    pip install fairlearn scikit-learn
    python scripts/make_audit_fixtures.py
"""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from fairlearn import metrics as fair
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

OUTPUT = Path(__file__).resolve().parent.parent / "tests/fixtures/audit/cases.json"
CONFIDENCE = 0.9
FEATURES = 3
PROTOTYPES = 4

Array = NDArray[Any]


def gap_interval(decisions: Array, groups: Array) -> list[float]:
    """Newcombe's interval for each ordered pair of groups, from SciPy's Wilson intervals."""
    names = np.unique(groups)
    level = 1 - (1 - CONFIDENCE) / (len(names) * (len(names) - 1) / 2)
    rates = []
    for name in names:
        test = binomtest(int(decisions[groups == name].sum()), int((groups == name).sum()))
        rates.append((test.statistic, *test.proportion_ci(level, method="wilson")))
    lows, highs = [0.0], [0.0]
    for (a, a_low, a_high), (b, b_low, b_high) in itertools.permutations(rates, 2):
        lows.append(a - b - np.hypot(a - a_low, b_high - b))
        highs.append(a - b + np.hypot(a_high - a, b - b_low))
    return [max(lows), max(highs)]


def code_distance(codes: Array, groups: Array) -> float:
    """The gap of the most uneven classifier, found by trying every set of codes."""
    sets = itertools.product([False, True], repeat=PROTOTYPES)
    decisions = (np.array(accepted)[codes] for accepted in sets)
    return float(
        max(fair.demographic_parity_difference(d, d, sensitive_features=groups) for d in decisions)
    )


def figures(x: Array, y: Array, groups: Array, scores: Array, codes: Array) -> dict[str, Any]:
    decisions = (scores >= 0.5).astype(int)
    rates = {
        "rows": fair.count,
        "positive_rate": fair.selection_rate,
        "true_positive_rate": fair.true_positive_rate,
        "false_positive_rate": fair.false_positive_rate,
        "base_rate": lambda labels, _: np.mean(labels),
        "accuracy": metrics.accuracy_score,
    }
    by_group = fair.MetricFrame(
        metrics=rates, y_true=y, y_pred=decisions, sensitive_features=groups
    ).by_group
    discrimination = fair.MetricFrame(
        metrics=fair.mean_prediction, y_true=y, y_pred=scores, sensitive_features=groups
    ).difference()
    score_accuracy = 1 - metrics.mean_absolute_error(y, scores)
    near = NearestNeighbors(n_neighbors=5).fit(x).kneighbors(return_distance=False)
    grouped = {"y_true": y, "y_pred": decisions, "sensitive_features": groups}
    return {
        "accuracy": metrics.accuracy_score(y, decisions),
        "majority_accuracy": max(y.mean(), 1 - y.mean()),
        "auc": metrics.roc_auc_score(y, scores),
        "decision_gap": fair.demographic_parity_difference(**grouped),
        "decision_gap_interval": gap_interval(decisions, groups),
        "disparate_impact": fair.demographic_parity_ratio(**grouped),
        "equalized_odds_gap": fair.equalized_odds_difference(**grouped),
        "score_accuracy": score_accuracy,
        "discrimination": discrimination,
        "delta": score_accuracy - discrimination,
        "consistency": 1 - np.abs(scores - scores[near].mean(axis=1)).mean(),
        "code_distance": code_distance(codes, groups),
        "groups": by_group.to_dict(orient="index"),
    }


def case(seed: int, mode: str, shares: list[float], rows: int) -> dict[str, Any]:
    random = np.random.default_rng(seed)
    group_numbers = random.choice(len(shares), size=rows, p=shares)
    groups = np.array([f"g{number}" for number in group_numbers])
    x = (random.normal(size=(rows, FEATURES)) + 0.3 * group_numbers[:, None]).round(3)
    y = (x[:, 0] + random.normal(size=rows) > 0.5).astype(int)
    prototypes = x[np.argsort(x[:, 0])[rows // 8 :: rows // PROTOTYPES]]
    prototype_scores = np.array([0.1, 0.4, 0.65, 0.9])
    memberships = softmax(-cdist(x, prototypes, "sqeuclidean"), axis=1)
    codes = memberships.argmax(axis=1)
    scores = memberships @ prototype_scores if mode == "soft" else prototype_scores[codes]
    logistic = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(x, y)
    return {
        "mode": mode,
        "confidence": CONFIDENCE,
        "prototypes": prototypes.tolist(),
        "prototype_scores": prototype_scores.tolist(),
        "x": x.tolist(),
        "labels": y.tolist(),
        "groups": groups.tolist(),
        "expected": figures(x, y, groups, scores, codes),
        "logistic_margins": logistic.decision_function(x[:10]).tolist(),
    }


def main() -> None:
    two, five = [0.7, 0.3], [0.35, 0.25, 0.15, 0.15, 0.1]
    cases = [
        case(0, "soft", two, 200),
        case(1, "code", two, 200),
        case(2, "soft", five, 320),
        case(3, "code", five, 320),
    ]
    lines = ",\n".join(json.dumps(each, separators=(",", ":")) for each in cases)
    OUTPUT.parent.mkdir(parents=True, exist_ok=True)
    OUTPUT.write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
