"""The NodeCwR paper's headline cells on Cora, with its settings and ten seeds."""

import pytest

import nodecwr

pytestmark = pytest.mark.slow


def summary(space, tmp_path, **keys):
    return nodecwr.sweep(space, out=tmp_path, data="cora", noise=0, **keys).summary


def test_cost_model(benchmark_data, tmp_path):
    cells = summary("paper_cost", tmp_path, objective="cost", **{"objective.cost": [0.5, 1]})
    cells = cells.set_index(["objective.cost", "smoothing", "rule"])
    for smoothing, risk, coverage in (0, 0.305, 0.426), (0.5, 0.286, 0.459):
        native = cells.loc[0.5, smoothing, "native"]
        assert native["test_risk_mean"] == pytest.approx(risk, abs=0.03)
        assert native["test_coverage_mean"] == pytest.approx(coverage, abs=0.08)
    assert cells.loc[1, 0, "native"]["test_accuracy_mean"] >= 0.815
    assert cells.loc[0.5, 0, "chow"]["test_risk_mean"] < 0.2


def test_coverage_model(benchmark_data, tmp_path):
    published = {0.5: 0.9396, 0.9: 0.8665}
    keys = {"objective": "coverage", "objective.coverage": list(published), "smoothing": 0, "rules": "native"}
    cells = summary("paper_coverage", tmp_path, **keys).set_index("objective.coverage")
    for coverage, accuracy in published.items():
        assert cells.loc[coverage, "test_accuracy_mean"] >= accuracy - 0.035
        assert cells.loc[coverage, "test_coverage_mean"] == pytest.approx(coverage, abs=0.05)
