"""Whole fits by other libraries. Each returns its time and a measure of its result."""

import multiprocessing
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Array = Any
Split = tuple[Array, Array, Array]


def adult(datasets: Path) -> tuple[Split, Split]:
    """Features, labels and sex for each split, encoded as fairmetric encodes them."""
    train, test = (pd.read_csv(datasets / f"adult-{split}.csv.gz") for split in ("train", "test"))
    features = pd.concat([train, test]).drop(columns=["fnlwgt", "sex", "income"])
    for name in features.select_dtypes("number"):
        features[name] = (features[name] - train[name].mean()) / train[name].std(ddof=0)
    x = pd.get_dummies(features).to_numpy(float)

    def split(frame: Any, rows: Array) -> Split:
        return rows, (frame.income == ">50K").to_numpy(int), (frame.sex == "Male").to_numpy(int)

    return split(train, x[: len(train)]), split(test, x[len(train) :])


def outcome(seconds: float, decisions: Array, test: Split) -> dict[str, float]:
    _, y, male = test
    gap = abs(decisions[male == 1].mean() - decisions[male == 0].mean())
    accuracy = (decisions == y).mean()
    return {"seconds": seconds, "accuracy": accuracy, "gap": gap, "positive": decisions.mean()}


def aif360_lfr(train: Split, test: Split) -> dict[str, float]:
    from aif360.algorithms.preprocessing import LFR
    from aif360.datasets import BinaryLabelDataset

    def dataset(split: Split) -> Any:
        frame = pd.DataFrame(split[0]).rename(columns=str).assign(y=split[1], male=split[2])
        return BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["male"])

    data, start = dataset(train), time.perf_counter()
    model = LFR([{"male": 0}], [{"male": 1}], seed=0).fit(data)
    seconds = time.perf_counter() - start
    return outcome(seconds, model.transform(dataset(test)).labels.ravel(), test)


def fairlearn_prototypes(train: Split, test: Split) -> dict[str, float]:
    from fairlearn.preprocessing import PrototypeRepresentationLearner

    start = time.perf_counter()
    model = PrototypeRepresentationLearner(random_state=0)
    model.fit(train[0], train[1], sensitive_features=train[2])
    return outcome(time.perf_counter() - start, model.predict(test[0]), test)


def booster() -> Any:
    """LightGBM with the settings of our guide."""
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=180, num_leaves=12, learning_rate=0.12, verbose=-1)


def lightgbm_guide(train: Any) -> float:
    """The seconds that it takes to grow our guide's eight forests on Adult's table."""
    from lightgbm import early_stopping
    from sklearn.model_selection import StratifiedKFold

    y, male = train.income == ">50K", train.sex == "Male"
    x = train.drop(columns=["fnlwgt", "sex", "income"])
    for name in x.select_dtypes(exclude="number"):
        x[name] = x[name].astype("category").cat.codes
    categories = [at for at, name in enumerate(x) if train[name].dtype.kind not in "if"]
    questions = [
        (x.to_numpy(float), y.to_numpy()),
        (x.assign(y=y).to_numpy(float), male.to_numpy()),
    ]
    start = time.perf_counter()
    for learn, check in StratifiedKFold(4, shuffle=True, random_state=0).split(x, 2 * y + male):
        for columns, labels in questions:
            booster().set_params(n_jobs=-1).fit(
                columns[learn],
                labels[learn],
                eval_X=columns[check],
                eval_y=labels[check],
                categorical_feature=categories,
                callbacks=[early_stopping(20, verbose=False)],
            )
    return time.perf_counter() - start


def oxonfair_fit(train: Split, criterion: str, seed: int) -> Any:
    """A predictor that is blind to the group. A quarter of the rows set the thresholds."""
    from oxonfair import DataDict, FairPredictor, group_metrics
    from sklearn.model_selection import train_test_split

    x, x_rest, y, y_rest, male, male_rest = train_test_split(*train, random_state=seed)
    predictor = FairPredictor(
        booster().fit(x, y),
        DataDict(y_rest, x_rest, male_rest),
        inferred_groups=booster().fit(x, male),
    )
    gap = {
        "parity": group_metrics.demographic_parity,
        "opportunity": group_metrics.equal_opportunity,
        "odds": group_metrics.equalized_odds,
    }[criterion]
    predictor.fit(group_metrics.accuracy, gap, 0.01)
    return predictor


def oxonfair_decisions(predictor: Any, test: Split) -> Array:
    from oxonfair import DataDict

    return np.asarray(predictor.predict(DataDict(test[1], test[0], test[2])))


def oxonfair(train: Split, test: Split, criterion: str, seed: int) -> Array:
    return oxonfair_decisions(oxonfair_fit(train, criterion, seed), test)


def fairlearn_reduction(train: Split, test: Split, criterion: str, seed: int) -> Array:
    """Decisions from a random mixture of boosted trees."""
    from fairlearn import reductions

    moment = {
        "parity": reductions.DemographicParity,
        "opportunity": reductions.TruePositiveRateParity,
        "odds": reductions.EqualizedOdds,
    }[criterion]
    # Its bound is on a group's difference from everyone, which for women is 2/3 of the gap.
    model = reductions.ExponentiatedGradient(booster(), moment(difference_bound=0.01 * 2 / 3))
    model.fit(train[0], train[1], sensitive_features=train[2])
    return model.predict(test[0], random_state=seed)


def within(seconds: float, fit: Any, *arguments: Any) -> dict[str, float] | None:
    """The fit's result, or None if it takes longer than this."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(fit, arguments).get(seconds)
        except multiprocessing.TimeoutError:
            return None


def clarabel(x: Array, triplets: Array, cost: float, gap: float) -> dict[str, float]:
    import cvxpy

    i, j, k = triplets.T
    z = (x[i] - x[k]) ** 2 - (x[i] - x[j]) ** 2
    start = time.perf_counter()
    w = cvxpy.Variable(x.shape[1], nonneg=True)
    objective = 0.5 * cvxpy.sum_squares(w) + cost * cvxpy.sum(cvxpy.pos(1 - z @ w))
    cvxpy.Problem(cvxpy.Minimize(objective)).solve(cvxpy.CLARABEL, tol_gap_rel=gap, tol_feas=gap)
    return {"seconds": time.perf_counter() - start, "objective": float(objective.value)}


def faiss_flat(points: Array, count: int) -> tuple[float, Array]:
    """The time to index the points and search for each, and the nearest `count` but for itself."""
    import faiss

    start = time.perf_counter()
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)
    found = index.search(points, count + 1)[1]
    return time.perf_counter() - start, found[:, 1:]


def lmnn(x: Array, y: Array) -> tuple[float, Array]:
    """The time, and the learned projection."""
    from metric_learn import LMNN

    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        components = LMNN(n_neighbors=3, random_state=0).fit(x, y).components_
    return time.perf_counter() - start, np.asarray(components)
