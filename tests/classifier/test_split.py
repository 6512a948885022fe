import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from nodecwr.data.graph import Graph
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.errors import InputError

ROWS = np.arange(400)


def split(graph, seed=0, calibrated=False, **keys):
    return make_split(graph, SplitConfig.from_keys(keys), seed, calibrated=calibrated, as_fit=True)


@given(st.lists(st.integers(2, 60), min_size=2, max_size=6).filter(lambda sizes: sum(sizes) >= 10), st.booleans())
def test_the_parts_share_out_the_labels_and_every_class_trains(sizes, calibrated):
    y = np.repeat([-1, *range(len(sizes))], [5, *sizes])
    made = split(Graph(y=y), calibrated=calibrated)
    parts = [made.task.train, made.task.val, made.test, *([made.held_out["calibration"]] if calibrated else [])]
    assert sorted(np.concatenate([part.nodes for part in parts])) == list(np.flatnonzero(y >= 0))
    assert all(len(part.nodes) and (part.labels == y[part.nodes]).all() for part in parts)
    assert set(made.task.train.labels) == set(np.concatenate([part.labels for part in parts[:3]]))


def test_most_labels_train_and_classes_keep_their_shares():
    made = split(Graph(y=np.repeat([0, 1, 2], [900, 80, 20])))
    assert made.sizes == {"training": 750, "validation": 150, "calibration": 0, "test": 100}
    assert np.abs(np.bincount(made.test.labels) - [90, 8, 2]).max() <= 1
    assert np.abs(np.bincount(made.task.val.labels) - [135, 12, 3]).max() <= 1


def test_calibration_nodes_are_uniform_and_blind_to_the_labels():
    graph = Graph(y=np.minimum(ROWS[:40], 2))
    drawn = np.concatenate([split(graph, seed, True).held_out["calibration"].nodes for seed in range(400)])
    assert stats.chisquare(np.bincount(drawn, minlength=40)).pvalue > 0.01
    assert (split(Graph(y=ROWS[:40] % 2), 0, True).held_out["calibration"].nodes == drawn[:10]).all()


MASKED = Graph(y=ROWS % 2, train_mask=ROWS < 40, val_mask=(ROWS >= 40) & (ROWS < 140), test_mask=ROWS >= 300)


@pytest.mark.parametrize("keys", [{}, {"train_size": 100, "val_size": 200}, {"labels_per_class": 60}])
def test_fit_draws_calibration_nodes_uniformly_whatever_the_masks_or_sizes(keys):
    drawn = np.concatenate([split(MASKED, seed, True, **keys).held_out["calibration"].nodes for seed in range(200)])
    assert stats.chisquare(np.bincount(drawn, minlength=400)).pvalue > 0.01


def test_the_masks_are_followed_by_the_labels_that_do_not_calibrate():
    made = split(MASKED, calibrated=True)
    calibration = made.held_out["calibration"].nodes
    assert len(calibration) == 100
    for part, mask in (made.task.train, MASKED.train_mask), (made.task.val, MASKED.val_mask), (made.test, ROWS >= 300):
        np.testing.assert_array_equal(part.nodes, np.setdiff1d(ROWS[mask], calibration))


def test_sizes_are_kept_beside_calibration_nodes():
    made = split(MASKED, calibrated=True, train_size=200, val_size=100, test_size=100)
    assert made.sizes == {"training": 200, "validation": 50, "calibration": 50, "test": 100}


def test_a_sweep_calibrates_on_half_of_its_validation_nodes():
    made = make_split(MASKED, SplitConfig(), 0, calibrated=True)
    assert made.sizes == {"training": 40, "validation": 50, "calibration": 50, "test": 100}
    assert sorted([*made.task.val.nodes, *made.held_out["calibration"].nodes]) == list(range(40, 140))


@given(st.integers(3, 8), st.booleans(), st.booleans())
def test_a_number_of_folds_never_takes_the_nodes_of_a_test_mask_or_of_a_search(count, masked, set_aside):
    graph = MASKED if masked else Graph(y=ROWS % 2)
    made = make_split(graph, SplitConfig(split="fit", folds=count), 1, calibrated=True, set_aside=set_aside)
    assert made.folds.count == count and not np.isin(made.held_out["calibration"].nodes, made.task.train.nodes).any()
    assert np.isin(made.test.nodes, made.task.train.nodes).any() == (not (masked or set_aside))


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"folds": 2}, "auto, 1, or"), ({"folds": "many"}, "auto, 1, or"), ({"folds": 5, "noise": 0.1}, "cannot go with")],
)
def test_folds_that_cannot_be_made_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        split(MASKED, **keys)


def test_masks_without_test_nodes_give_up_a_few_from_the_larger_part():
    made = split(
        Graph(y=np.where(ROWS < 140, ROWS % 2, -1), train_mask=ROWS < 40, val_mask=(ROWS >= 40) & (ROWS < 140))
    )
    assert made.sizes == {"training": 40, "validation": 90, "calibration": 0, "test": 10}
    assert not set(made.test.nodes) & set(made.task.val.nodes)


def test_split_keys_are_obeyed():
    assert split(Graph(y=ROWS % 2), labels_per_class=7).sizes["training"] == 14
    assert split(Graph(y=ROWS % 2, train_mask=ROWS < 40), split="random").sizes["training"] == 300


@pytest.mark.parametrize(
    ("y", "message"),
    [([1] * 50, "at least two classes"), ([0, 1] * 4, "too few labels"), ([-1] * 20, "too few"), (ROWS, "400 classes")],
)
def test_labels_that_cannot_be_learned_from(y, message):
    with pytest.raises(InputError, match=message):
        split(Graph(y=y))


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(
    "keys", [{"noise": 0}, {"noise_kind": "pair"}, {"train_size": None}, {"noise": 0.3, "noisy_validation": True}]
)
def test_noise_changes_labels_and_never_the_nodes(keys, calibrated):
    y = ROWS % 3
    plain, noisy = (split(Graph(y=y), 0, calibrated, **own) for own in ({}, keys))
    parts = [{"train": made.task.train, **made.held_out} for made in (plain, noisy)]
    for name, part in parts[1].items():
        np.testing.assert_array_equal(part.nodes, parts[0][name].nodes)
        expected = 0 if name == "test" else keys.get("noise", 0)
        assert (part.labels != y[part.nodes]).mean() == pytest.approx(expected, rel=0.5)
