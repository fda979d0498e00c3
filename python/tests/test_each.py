"""Several attributes, each by itself, against fairlearn and a population that is known."""

import numpy as np
import pandas as pd
import pytest
from conftest import distance
from fairlearn import metrics
from scipy.stats import binomtest

import fairmetric
from fairmetric import FairRepresentation

pytestmark = pytest.mark.filterwarnings(
    "ignore::fairmetric.InputNotice", "ignore::fairmetric.ModelWarning"
)
SPECS = ["sex", "race", "age>=62"]


def attributes(frame):
    age = frame["age"].map(lambda age: "age>=62" if age >= 62 else "age<62", na_action="ignore")
    return dict(zip(SPECS, [frame["sex"], frame["race"], age], strict=True))


@pytest.fixture(scope="module")
def adult(root):
    return [pd.read_csv(root / f"datasets/adult-{split}.csv.gz") for split in ("train", "test")]


@pytest.fixture(scope="module")
def model(adult):
    model = FairRepresentation(sensitive=SPECS, each=True, max_gap=0.02, prototypes=2)
    return model.fit(adult[0], adult[0]["income"])


def test_each_attribute_is_within_the_gap_and_the_model_is_of_use(adult, model):
    train, test = adult
    codes = pd.DataFrame(model.transform(train))
    for spec, groups in attributes(train).items():
        gap = distance(codes, groups)
        assert gap <= 0.02 and model.report_["attributes"][spec]["train_gap"] == pytest.approx(gap)
    assert model.score(test, test["income"]) >= 0.827
    assert (model.predict(test) == ">50K").mean() >= 0.12


def test_each_certificate_and_interval_holds_in_a_known_population(adult, model):
    """The test split is the population, and samples are drawn from it with replacement."""
    test, random = adult[1], np.random.default_rng(0)
    groups = pd.DataFrame(attributes(test)).set_axis(["sex", "race", "age"], axis=1)
    accepted = model.predict(test) == ">50K"
    rates = {name: pd.Series(accepted).groupby(groups[name]).mean() for name in groups}

    found = []
    for _ in range(1000):
        rows = random.integers(0, len(test), 2000)
        audit = fairmetric.measure(
            sensitive_features=groups.iloc[rows].reset_index(drop=True),
            decision=accepted[rows],
            ids=np.arange(len(rows)),
            each=True,
            probes=False,
        )
        own = {}
        for name, truth in rates.items():
            figures = audit["attributes"][name]
            own[name] = figures["certificate"]["bound"] >= truth.max() - truth.min()
            for group, figure in figures["groups"].items():
                low, high = figure["decisions"]["yes"]["ratio_interval"]
                own[name, group] = low <= truth[group] / truth.max() <= high
        found.append(own)
    held = pd.DataFrame(found).sum()
    assert (held[list(rates)] >= 950).all(), held
    assert (held >= 935).all(), held


def test_measure_agrees_with_fairlearn_where_values_are_unknown(adult, model, cli, tmp_path):
    test, random = adult[1], np.random.default_rng(0)
    frame = test.assign(call=model.predict(test))
    for name, share in [("sex", 0.05), ("race", 0.2), ("age", 0.01)]:
        frame[name] = frame[name].mask(random.random(len(frame)) < share)
    frame.to_csv(tmp_path / "t.csv", index=False)
    flags = [word for spec in SPECS for word in ("--sensitive", spec)]
    outputs = ["--target", "income", "--decision", "call", "--json"]
    audit = cli("measure", tmp_path / "t.csv", *flags, "--each", *outputs)
    crossed = cli("measure", tmp_path / "t.csv", *flags, *outputs)
    peers = {
        "decision_gap": metrics.demographic_parity_difference,
        "disparate_impact": metrics.demographic_parity_ratio,
        "equal_opportunity_gap": metrics.equal_opportunity_difference,
        "equalized_odds_gap": metrics.equalized_odds_difference,
    }
    for spec, groups in attributes(frame).items():
        own, known = audit["attributes"][spec], groups.notna()
        y, call = (frame.loc[known, name] == ">50K" for name in ("income", "call"))
        assert own["unknown"] == crossed["attributes"][spec]["unknown"] == (~known).sum()
        for key, peer in peers.items():
            expected = peer(y, call, sensitive_features=groups[known])
            assert own[key] == pytest.approx(expected, abs=1e-9), (spec, key)
        by_group = call.groupby(groups[known])
        for name, calls in by_group:
            found = own["groups"][name]["decisions"][">50K"]
            wilson = binomtest(calls.sum(), len(calls)).proportion_ci(method="wilson")
            assert found["rate_interval"] == pytest.approx(list(wilson), abs=1e-9)
            assert found["ratio"] == pytest.approx(calls.mean() / by_group.mean().max(), abs=1e-9)
    worst = max(own["certificate"]["bound"] for own in audit["attributes"].values())
    assert audit["certificate"]["bound"] == worst and audit["rows"] == len(frame)
    assert audit["groups"] == crossed["groups"] and audit["unknown"] == crossed["unknown"]


def test_a_saved_model_is_audited_as_it_was_fitted(adult, model, tmp_path):
    model.save(tmp_path / "m.json")
    loaded = fairmetric.load(tmp_path / "m.json")
    audit = fairmetric.audit(loaded, adult[1], probes=False)
    assert loaded.each and audit["each"] and list(audit["attributes"]) == SPECS
    audit.require("attributes.age>=62.certificate.bound<=0.06")
    assert not fairmetric.audit(loaded, adult[1], sensitive=SPECS, probes=False)["each"]
