from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nodecwr.classifier import pipeline
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.results import load_sweep
from nodecwr.experiment.retrain import retrain
from tests.experiment.support import GRID, assert_same_results, run, runner_for, stored_files, tiny_graph


def test_the_tables_agree_with_the_stored_scores():
    sweep, trained = run(GRID)
    results, summary = (pd.read_csv(sweep.folder / name) for name in ("results.csv", "summary.csv"))
    assert (trained, len(results), len(summary)) == (4, 8, 4)
    labels = tiny_graph()["y"][100:]
    for row in results[results["rule"] == "native"].to_dict("records"):
        scores = sweep.stored_fit(row["fit"]).scores["test"]
        accepted, wrong = scores.selection >= 0, scores.logits.argmax(axis=1) != labels
        assert row["test_coverage"] == pytest.approx(accepted.mean())
        assert row["test_risk"] == pytest.approx(np.where(accepted, wrong, row["objective.cost"]).mean())
        assert row["test_error"] == pytest.approx(wrong.mean())
    for row in summary.to_dict("records"):
        risks = results.query("cell == @row['cell'] and rule == @row['rule']")["test_risk"]
        assert (row["test_risk_mean"], row["test_risk_std"]) == pytest.approx((np.mean(risks), np.std(risks, ddof=1)))
    for row in sweep.results.to_dict("records"):
        assert sweep.decisions(row).accepted.mean() == row["test_coverage"]


def test_only_what_the_store_lacks_is_trained():
    first, _ = run(GRID)
    files = stored_files("runs")
    again, trained = run(GRID)
    assert trained == 0
    assert_same_results(first, again)
    assert run(GRID, rules=["chow", "coverage"], **{"rule.coverage": 0.5})[1] == 0
    assert run(GRID, seeds=3)[1] == 2
    assert run(GRID, **{"objective.cost": [0.3, 0.9]})[1] == 2
    assert run(GRID, noise=0.3)[1] == 4
    assert files.items() < stored_files("runs").items()
    assert_same_results(first, load_sweep("runs", "tiny@1"))
    assert load_sweep("runs", "tiny").invocation == 6


@pytest.mark.parametrize("array", ["x", "edge_index", "y"])
def test_changed_data_is_trained_again(array):
    run(GRID)
    graph = tiny_graph()
    np.savez("tiny.npz", **graph | {array: np.roll(graph[array], 1)})
    assert run(GRID)[1] == 4


def test_test_labels_change_no_decision():
    before, _ = run(GRID)
    graph = tiny_graph()
    np.savez("tiny.npz", **graph | {"y": np.where(graph["test_mask"], 0, graph["y"])})
    after, _ = run(GRID)
    assert not before.results["test_error"].equals(after.results["test_error"])
    for old, new in zip(before.results.to_dict("records"), after.results.to_dict("records"), strict=True):
        np.testing.assert_equal(vars(before.decisions(old)), vars(after.decisions(new)))


def test_cells_that_share_fits_train_them_once():
    sweep, trained = run(GRID, method=["one", "other"])
    assert (trained, sweep.results["cell"].nunique()) == (4, 4)


def test_progress_ends_at_the_number_trained():
    run(GRID)
    seen = []
    run(GRID, seeds=3, progress=lambda done, total: seen.append((done, total)))
    assert seen[0] == (0, 2) and seen[-1] == (2, 2)
    assert seen == sorted(seen)


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-8] + bytes(8)])
def test_a_damaged_fit_is_named_by_a_reader_and_trained_again_by_a_sweep(damage):
    first, _ = run(GRID)
    row = first.results.iloc[0]
    path = first.store.path(row["fit"])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(NodecwrError, match=f"{path.name} is missing or damaged"):
        load_sweep("runs", "tiny").decisions(row)
    again, trained = run(GRID)
    assert trained == 1
    assert_same_results(first, again)


def test_a_fit_that_diverges_is_recorded_and_the_others_go_on():
    sweep, _ = run(GRID, lr=[0.05, 1e30], backbone="gcn")
    assert not sweep.missing
    assert list(sweep.summary.groupby("lr")["diverged"].max()) == [0, 2]
    assert sweep.results.query("status == 'diverged'")["test_risk"].isna().all()
    assert run(GRID, lr=[0.05, 1e30], backbone="gcn")[1] == 0


def test_a_seed_that_raises_costs_only_itself(monkeypatch):
    def fit_seeds(graph, config, tasks, real=pipeline.fit_seeds, **options):
        if any(task.seed == 1 for task in tasks):
            raise ValueError("not this seed")
        return real(graph, config, tasks, **options)

    logged = []
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "fit_seeds", fit_seeds)
        sweep = runner_for(GRID, seeds=3).run(Resources(inline=True), logged.append)
    assert sweep.missing == [(f"tiny.npz d={cost}", 1, "ValueError: not this seed") for cost in (0.3, 0.6)]
    assert set(sweep.results["seed"]) == {0, 2}
    assert not logged, "an incomplete cell would stay incomplete in MLflow"
    assert run(GRID, seeds=3)[1] == 2


def test_the_risk_rule_calibrates_on_nodes_that_training_never_saw():
    sweep, _ = run(GRID, rules="risk", **{"rule.risk": 0.5})
    fit = sweep.stored_fit(sweep.results["fit"][0])
    assert sorted([*fit.held_out["val"].nodes, *fit.held_out["calibration"].nodes]) == list(range(50, 100))
    assert '"calibration_nodes":25' in sweep.results["threshold"][0]


def test_tables_folders_and_npz_files_share_a_sweep():
    graph = tiny_graph()
    Path("folder").mkdir()
    nodes = pd.DataFrame(graph["x"]).add_prefix("f").assign(kind=np.array(["a", "007", "c"])[graph["y"]])
    nodes.rename_axis("id").to_csv("folder/nodes.csv")
    pd.DataFrame(graph["edge_index"].T, columns=["source", "target"]).to_csv("folder/edges.csv", index=False)
    mixed, _ = run(GRID, data=["folder", "tiny.npz"], tables={"label": "kind"})
    assert mixed.results.groupby("data")["split"].first().to_dict() == {"folder": "random", "tiny.npz": "given"}
    tables = {"label": "kind", "edges": Path("folder/edges.csv")}
    assert run(GRID, data="folder/nodes.csv", tables=tables)[1] == 0, "the same graph should find the same fits"
    with pytest.raises(InputError, match=r"label.* applies to tables"):
        run(GRID, tables={"label": "kind"})


def test_plug_ins_train_in_a_sweep():
    sweep, trained = run(GRID, backbone="sweep_plugins:Linear", loss="sweep_plugins:plain")
    assert trained == 4 and set(sweep.results["status"]) == {"ok"}


def test_an_impossible_split_is_refused_before_any_training():
    with pytest.raises(InputError, match="labels_per_class=99"):
        run(GRID, labels_per_class=[5, 99])
    assert not Path("runs").exists()


def test_a_manifest_cut_short_names_the_cells_that_it_lacks():
    sweep, _ = run(GRID)
    sweep.manifest.path.write_bytes(sweep.manifest.path.read_bytes()[:-20])
    cut = load_sweep("runs", "tiny")
    assert set(cut.results["objective.cost"]) == {0.3}
    assert [fit[:2] for fit in cut.missing] == [("tiny.npz d=0.6", 0), ("tiny.npz d=0.6", 1)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tinny", None, 'Did you mean "tiny"'),
        ("tiny@7", None, "no invocation 7"),
        ("tiny", '{"format": 99}\n', "format 99"),
        ("tiny", "[]\n", "damaged"),
    ],
)
def test_an_unreadable_sweep_is_refused(name, content, message):
    sweep, _ = run(GRID, seeds=1)
    if content:
        sweep.manifest.path.write_text(content)
    with pytest.raises(InputError, match=message):
        load_sweep("runs", name)


def test_results_record_the_monitor_that_was_used_and_naming_it_trains_nothing():
    space = {"seeds": 1, "base": {"data": "tiny.npz", "backbone": "gcn", "max_epochs": 3}}
    logged = []
    runner = runner_for(space, objective=["plain", "cost", "coverage"])
    sweep = runner.run(Resources(inline=True, gpus_per_trial=0), logged.append)
    expected = ["objective", "objective", "loss"]
    assert list(pd.read_csv(sweep.folder / "results.csv")["monitor"]) == expected
    assert [cell.keys["monitor"] for cell in logged] == [cell.keys["monitor"] for cell in sweep.cells()] == expected

    named, trained = run(space, objective="coverage", monitor=["loss", "error"])
    assert trained == 1 and named.results["fit"][0] == sweep.results["fit"][2]


def test_a_learner_that_lacks_a_key_runs_beside_one_that_has_it_and_can_be_exported():
    space = {"seeds": 1, "base": {"data": "tiny.npz", "lr": 0.05, "max_epochs": 3}}
    sweep, _ = run(space, backbone=["gcn", "trees", "propagation"])
    assert list(sweep.results["monitor"].fillna("none")) == ["objective", "loss", "none"]
    assert all(retrain(sweep, row)[1] for _, row in sweep.results.iterrows())
    assert run(space, backbone="propagation")[1] == 0
    with pytest.raises(InputError, match="lr means nothing for backbone trees"):
        run(space, backbone="trees", lr=0.1)
