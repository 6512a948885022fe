import logging
import random
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from nodecwr.errors import InputError
from nodecwr.experiment.executors.executor import Executor
from nodecwr.experiment.executors.resources import Resources
from nodecwr.experiment.results import SearchResult, TrialResult
from nodecwr.experiment.space.files import read_document
from nodecwr.experiment.trial import run_job
from tests.experiment.support import SEARCH, assert_same_results, run, runner_for, tiny_graph

FRONTIER = read_document(Path(__file__).parents[2] / "search_spaces" / "tune_frontier.yaml")
PRUNED = SEARCH | {"seeds": 2, "base": SEARCH["base"] | {"max_epochs": 30}, "tune": SEARCH["tune"] | {"prune": True}}


def test_the_winner_has_the_best_validation_value_and_is_reported_beside_the_untuned_cell():
    sweep, trained = run(SEARCH)
    best = sweep.trials.loc[sweep.trials["value"].idxmin()]
    native = sweep.results.query("rule == 'native'")
    tuned = native.query("variant == 'tuned'")
    assert native.groupby("variant")["seed"].agg(list).to_dict() == {"tuned": [0, 1, 2], "untuned": [0, 1, 2]}
    assert set(tuned["lr"]) == {best["lr"]}
    assert tuned["val_aurc"][:2].mean() == pytest.approx(best["value"])
    assert trained == 13 * 2 + 3 + 1
    assert set(sweep.trials["cell"]) == set(native["grid_cell"])
    assert set(sweep.importance["param"]) == {"lr", "smoothing"}


def test_the_winners_are_a_space_whose_fits_are_already_stored():
    sweep, _ = run(SEARCH, **{"objective.cost": [0.3, 0.6], "tune.trials": 3})
    winners, trained = run(read_document(Path("runs/tiny/winners.yaml")))
    assert trained == 0
    assert list(winners.results["fit"]) == list(sweep.results.query("variant == 'tuned'")["fit"])


@pytest.mark.parametrize("first", [4, 11])
def test_more_trials_extend_a_search(first):
    short, _ = run(PRUNED, **{"tune.trials": first})
    extended, trained = run(PRUNED)
    assert trained == extended.trials["fits"][first:].sum()
    pd.testing.assert_frame_equal(extended.trials[:first], short.trials)
    assert run(PRUNED)[1] == 0


def test_a_trial_stops_at_a_rung_unless_it_is_among_the_best_so_far():
    heard, shown = [], []
    runner = runner_for(PRUNED, progress=lambda done, total: shown.append((done, total)))
    sweep = runner.run(Resources(inline=True), heard.append)
    trials = pd.read_csv("runs/tiny/trials.csv")
    grid = {"seeds": 1, "set_aside": "test", "base": {"objective": "cost", "objective.cost": 0.3, "data": "tiny.npz"}}
    for stage, (epochs, one_in) in enumerate([(5, 4), (30, 8)], 1):
        values = []
        for trial in trials[trials["fits"] >= stage].itertuples():
            short, trained = run(grid, lr=trial.lr, smoothing=trial.smoothing, max_epochs=epochs)
            assert trained == 0, "a stopped fit is stored as one of that many epochs"
            values.append(short.results["val_aurc"].item())
            stopped = values[-1] > sorted(values)[max(0, len(values) // one_in - 1)]
            assert stopped == (trial.fits == stage)
            assert not stopped or (trial.state, trial.value) == ("pruned", pytest.approx(values[-1]))
    pruned = trials.query("epochs == 5").iloc[0]
    assert run(grid, lr=pruned["lr"], smoothing=pruned["smoothing"], max_epochs=30)[1] == 1
    assert shown[-1] == (runner.schedule.trained,) * 2 and runner.schedule.trained == trials["fits"].sum() + 2
    [search] = (result for result in heard if isinstance(result, SearchResult))
    best = trials.query("state == 'complete'")["value"].idxmin()
    assert (search.num_trials, [winner.number for winner in search.winners]) == (len(trials), [best])
    ended_trials = [result for result in heard if isinstance(result, TrialResult)]
    assert [(one.number, one.state, len(one.curves[0])) for one in ended_trials] == list(
        sweep.trials[["number", "state", "epochs"]].itertuples(index=False, name=None)
    )
    assert not [column for column in trials if column.startswith("test")]


def test_a_frontier_is_the_trials_that_none_beats_on_validation_nodes():
    keys = {"tune.trials": 11, "tune.seeds": 2, "max_epochs": 8, "backbone": "gcn"}
    sweep, _ = run(FRONTIER, data="tiny.npz", **keys)
    assert set(sweep.trials["state"]) == {"complete"} and set(sweep.results["variant"]) == {"untuned"}
    for objective, points in sweep.frontier.groupby("objective"):
        tried = sweep.trials[sweep.trials["cell"] == points["grid_cell"].iloc[0]].set_index("number")
        pairs = tried[["val_accuracy", "val_coverage"]].fillna(0).drop_duplicates()
        best = [number for number, own in pairs.iterrows() if (pairs >= own).all(axis=1).sum() == 1]
        assert list(points["number"]) == list(pairs.loc[best].sort_values("val_coverage").index)
        aims = list(tried.loc[points["number"], f"objective.{objective}"])
        assert list(points[f"objective.{objective}"]) == aims == list(points[f"rule.{objective}"])
    assert set(sweep.frontier["objective"]) == {"cost", "coverage"} and set(sweep.frontier["seeds"]) == {3}
    written = pd.read_csv("runs/tiny/frontier.csv")
    winners, trained = run(read_document(Path("runs/tiny/winners.yaml")))
    assert trained == 0
    assert list(winners.summary["test_coverage_mean"]) == pytest.approx(list(written["test_coverage_mean"]))
    assert not Path("runs/tiny/frontier.csv").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tune.minimize": "val_risk"}, "objective.cost cannot be tuned"),
        ({"tune.maximize": "val_accuracy"}, "needs one goal"),
        ({"tune.minimize": "val_macro_f1"}, "tune.maximize takes val_macro_f1"),
        ({"tune.maximize": ["test_accuracy", "test_coverage"]}, "needs one goal"),
    ],
)
def test_only_a_frontier_may_move_the_aim(keys, message):
    with pytest.raises(InputError, match=message):
        runner_for(FRONTIER, **keys)


@pytest.mark.parametrize("prune", [False, True])
def test_the_order_in_which_trials_end_changes_nothing(prune):
    keys = {"tune.trials": 18, "tune.prune": prune, "max_epochs": 30 if prune else 5}
    in_order, _ = run(SEARCH, **keys)
    assert ("pruned" in set(in_order.trials["state"])) == prune

    runner, most_queued = runner_for(SEARCH, out="shuffled", **keys), []

    class ShuffledExecutor(Executor):
        def run(self, schedule):
            rng = random.Random(0)
            while schedule.jobs:
                most_queued.append(len(schedule.jobs))
                schedule.jobs.rotate(rng.randrange(len(schedule.jobs)))
                job = schedule.jobs.pop()
                schedule.finish(job, run_job(job, schedule.datasets[job.data].inputs, Resources(inline=True), 0, float))

    runner._executor = lambda *_: ShuffledExecutor()
    shuffled = runner.run(Resources(inline=True), lambda cell: None)
    pd.testing.assert_frame_equal(shuffled.trials, in_order.trials)
    assert_same_results(shuffled, in_order)
    assert max(most_queued) == 11, "the random trials and the untuned cell should all start at once"


def test_test_labels_steer_no_search():
    before, _ = run(SEARCH)
    graph = tiny_graph()
    np.savez("tiny.npz", **graph | {"y": np.where(graph["test_mask"], 0, graph["y"])})
    after, _ = run(SEARCH)
    pd.testing.assert_frame_equal(before.trials.drop(columns="cell"), after.trials.drop(columns="cell"))


def test_diverged_trials_fail_and_never_win():
    def searching(*rates):
        return SEARCH | {"tune": SEARCH["tune"] | {"trials": 6, "params": {"lr": list(rates)}}}

    some, _ = run(searching(0.05, 1e30), backbone="gcn")
    assert some.trials.groupby("lr")["state"].agg(set).to_dict() == {0.05: {"complete"}, 1e30: {"failed"}}
    assert not some.missing
    every, _ = run(searching(1e30), backbone="gcn")
    assert {fit.reason for fit in every.missing} == {"every trial of its search diverged or failed"}
    assert not Path("runs/tiny/winners.yaml").exists()


def test_a_search_is_quiet_and_leaves_optunas_logging_as_it_was(caplog):
    logger = logging.getLogger("optuna")
    with caplog.at_level(logging.DEBUG, "optuna"):
        logger.addHandler(caplog.handler)
        run(SEARCH, **{"tune.trials": 3})
        logger.removeHandler(caplog.handler)
        assert optuna.logging.get_verbosity() == logging.DEBUG
    assert not [record for record in caplog.records if record.name.startswith("optuna")]


def test_a_search_may_maximise_and_prunes_the_low_values_then():
    keys = {"tune.maximize": "val_ap", "tune.trials": 5}
    with pytest.raises(InputError, match="needs two classes"):
        run(PRUNED, **keys)
    np.savez("tiny.npz", **tiny_graph(classes=2))
    sweep, _ = run(PRUNED, **keys, **{"tune.prune": False})
    tuned = sweep.summary.query("variant == 'tuned'").iloc[0]
    assert tuned["val_ap_mean"] == pytest.approx(sweep.trials["value"].max()) and sweep.trials["value"].nunique() > 1
    fit = sweep.stored_fit((row := sweep.results.iloc[0])["fit"])
    lead = fit.scores["test"].logits @ [-1, 1]
    assert row["test_ap"] == pytest.approx(average_precision_score(fit.test.labels, lead))

    trials = run(PRUNED, **keys | {"tune.trials": 13})[0].trials
    grid = {"seeds": 1, "set_aside": "test", "base": {"objective": "cost", "objective.cost": 0.3, "data": "tiny.npz"}}
    early_values = []
    for trial in trials.itertuples():
        early_values.append(run(grid, lr=trial.lr, smoothing=trial.smoothing, max_epochs=5)[0].results["val_ap"].item())
        lowest_kept = sorted(early_values, reverse=True)[max(0, len(early_values) // 4 - 1)]
        assert (trial.fits == 1) == (early_values[-1] < lowest_kept)
    assert 1 < (trials["fits"] == 1).sum() < 12
