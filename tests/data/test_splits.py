import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from nodecwr.data.graph import Graph
from nodecwr.data.noise import flip_labels, transition_matrix
from nodecwr.data.split_strategies import by_size
from nodecwr.data.splits import SplitConfig, make_split
from nodecwr.errors import InputError

ROWS = np.arange(4000)
Y = np.where(ROWS < 3000, ROWS % 4, -1)
MASKS = {"train_mask": ROWS < 400, "val_mask": (ROWS >= 400) & (ROWS < 900), "test_mask": ROWS >= 2000}


def split(seed=0, y=Y, masks=(), **keys):
    made = make_split(Graph(y=y, name="g", **dict(masks)), SplitConfig.from_keys(keys), seed)
    return made.task.train, made.task.val, made.test


def sizes(parts):
    nodes = np.concatenate([part.nodes for part in parts])
    assert len(set(nodes)) == len(nodes)
    assert all((part.labels >= 0).all() for part in parts)
    return [len(part.nodes) for part in parts]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [1800, 600, 600]),
        ({"labels_per_class": 5}, [20, 500, 1000]),
        ({"labels_per_class": 600}, [2400, 200, 400]),
        ({"train_size": "800", "val_size": 400}, [800, 400, 1800]),
        ({"train_size": 0.1}, [300, 600, 2100]),
        ({"train_size": 0.9}, [2700, 150, 150]),
        ({"val_size": 0.1, "test_size": 100}, [2600, 300, 100]),
        ({"masks": MASKS}, [400, 500, 1000]),
        ({"masks": MASKS, "split": "random"}, [1800, 600, 600]),
        ({"masks": MASKS, "labels_per_class": 200}, [800, 500, 1000]),
        ({"masks": MASKS, "labels_per_class": 5, "split": "given"}, [20, 500, 1000]),
        ({"masks": {"train_mask": ROWS < 400}}, [300, 100, 2600]),
        ({"masks": {"test_mask": ROWS >= 2000}}, [1500, 500, 1000]),
        ({"masks": {"train_mask": ROWS < 2000, "val_mask": ROWS >= 2000}}, [1600, 1000, 400]),
    ],
)
def test_sizes(keys, expected):
    assert sizes(split(**keys)) == expected


def test_labels_per_class_is_exact_and_more_labels_keep_the_fewer():
    few, many = (split(labels_per_class=count)[0] for count in (5, 20))
    assert np.bincount(few.labels).tolist() == [5] * 4
    assert set(few.nodes) < set(many.nodes)


def test_each_seed_takes_the_next_published_split():
    masks = {"train_mask": np.stack([ROWS < 10, (ROWS >= 10) & (ROWS < 20)], axis=1), "val_mask": MASKS["val_mask"]}
    assert [split(seed, masks=masks)[0].nodes[0] for seed in range(3)] == [0, 10, 0]


@given(st.lists(st.integers(-1, 2), max_size=30), st.integers(0, 2**32 - 1))
def test_a_small_graph_trains_on_every_class_and_uses_every_label(labels, seed):
    y = np.array([0, 1, 1, 2, 2, *labels])
    parts = by_size(Graph(y=y), SplitConfig(), seed)
    assert sorted(np.concatenate(list(parts.values()))) == list(np.flatnonzero(y >= 0))
    assert min(map(len, parts.values())) > 0 and set(y[parts["train"]]) == {0, 1, 2}


def test_the_seed_alone_fixes_the_split_and_the_flips():
    clean, low, high, again = (split(3, noise=noise) for noise in (0, 0.2, 0.4, 0.4))
    assert all(np.array_equal(one.nodes, other.nodes) for one, other in zip(clean, high, strict=True))
    np.testing.assert_array_equal(high[0].labels, again[0].labels)
    flipped_low, flipped_high = (parts[0].labels != clean[0].labels for parts in (low, high))
    assert flipped_high[flipped_low].all()
    assert flipped_high.mean() == pytest.approx(0.4, abs=0.04)
    assert not np.array_equal(split(4)[0].nodes, clean[0].nodes)


@pytest.mark.parametrize("noisy_validation", [False, True])
def test_noise_never_reaches_test_labels(noisy_validation):
    changed = [(part.labels != Y[part.nodes]).any() for part in split(noise=0.5, noisy_validation=noisy_validation)]
    assert changed == [True, noisy_validation, False]


def test_test_labels_do_not_move_a_given_split():
    masks = {"test_mask": MASKS["test_mask"]}
    before, after = split(masks=masks, noise=0.3), split(y=np.where(ROWS >= 2000, -1, Y), masks=masks, noise=0.3)
    for one, other in zip(before[:2], after[:2], strict=True):
        np.testing.assert_array_equal([one.nodes, one.labels], [other.nodes, other.labels])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("symmetric", [[0.7, 0.15, 0.15], [0.15, 0.7, 0.15], [0.15, 0.15, 0.7]]),
        ("pair", [[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]]),
    ],
)
def test_flips_follow_the_transition_matrix(kind, expected):
    labels, draws = np.repeat([0, 1, 2], 1000), np.tile((np.arange(1000) + 0.5) / 1000, 3)
    noisy = flip_labels(labels, transition_matrix(3, 0.3, kind), draws)
    np.testing.assert_allclose(np.bincount(3 * labels + noisy, minlength=9).reshape(3, 3) / 1000, expected)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("symmetric", [[0.6, 0, 0.2, 0.2], [0.4 / 3, 0.6, 0.4 / 3, 0.4 / 3], [0.2, 0, 0.6, 0.2], [0.2, 0, 0.2, 0.6]]),
        ("pair", [[0.6, 0, 0.4, 0], [0, 0.6, 0.4, 0], [0, 0, 0.6, 0.4], [0.4, 0, 0, 0.6]]),
    ],
)
def test_no_label_flips_to_a_class_that_has_no_training_node(kind, expected):
    np.testing.assert_allclose(transition_matrix(4, 0.4, kind, np.array([0, 2, 3])), expected)
    masks = MASKS | {"train_mask": MASKS["train_mask"] & (Y != 1)}
    train, val, _ = split(masks=masks, noise=0.4, noise_kind=kind, noisy_validation=True)
    assert set(train.labels) == set(val.labels[Y[val.nodes] != 1]) == {0, 2, 3}
    assert (train.labels != Y[train.nodes]).mean() == pytest.approx(0.4, abs=0.07)


SEVERAL = {
    f"{name}_mask": np.stack([(ROWS // 4 + turn) % 3 == part for turn in range(3)], axis=1)
    for part, name in enumerate(["train", "val", "test"])
}
MASK_SETS = [{}, MASKS, SEVERAL, *({name: MASKS[name]} for name in MASKS), {"train_mask": ROWS < 3000}]


@pytest.mark.parametrize("masks", MASK_SETS, ids=lambda masks: "+".join(masks))
@given(
    keys=st.sampled_from(
        [
            {},
            {"split": "random"},
            {"train_size": 0.1},
            {"labels_per_class": 5},
            {"labels_per_class": 5, "split": "given"},
        ]
    ),
    noise=st.sampled_from([0, 0.3]),
    calibrated=st.booleans(),
    seed=st.integers(1, 999),
)
def test_a_search_keeps_the_first_seeds_test_and_calibration_nodes_from_every_seed(
    masks, keys, noise, calibrated, seed
):
    assume(masks or keys.get("split") != "given")
    graph, config = Graph(y=Y, **masks), SplitConfig.from_keys(keys | {"noise": noise, "noisy_validation": True})
    first = make_split(graph, config, 0, calibrated=calibrated)
    later = make_split(graph, config, seed, calibrated=calibrated, set_aside=True)
    assert sizes([later.task.train, *later.held_out.values()]) == sizes([first.task.train, *first.held_out.values()])
    for part in later.held_out.keys() - {"val"}:
        np.testing.assert_array_equal(later.held_out[part].nodes, first.held_out[part].nodes)
    assert later.task.seed == seed and (later.test.labels == Y[later.test.nodes]).all()
    if config.kind_for(graph) == "random" or config.labels_per_class:
        assert set(later.task.train.nodes) != set(first.task.train.nodes)
    if config.kind_for(graph) == "given":
        for mask, part in ((graph.train_mask, later.task.train), (graph.val_mask, later.task.val)):
            assert mask is None or mask.reshape(len(Y), -1)[part.nodes, 0].all()


def test_calibration_takes_a_random_half_of_validation():
    graph = Graph(y=Y, **MASKS)
    first, second = (make_split(graph, SplitConfig(), seed, calibrated=True) for seed in (0, 1))
    task, held, other = first.task, first.held_out["calibration"], second.held_out["calibration"]
    assert sizes([task.train, task.val, held]) == [400, 250, 250]
    np.testing.assert_array_equal(held.labels, Y[held.nodes])
    assert set(held.nodes) != set(other.nodes)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"labels_per_class": 751}, 'labels_per_class=751: class "0" of g has only 750'),
        ({"labels_per_class": 750}, "labels_per_class=750: the split needs"),
        ({"labels_per_class": 0}, "labels_per_class=0"),
        ({"labels_per_class": 5, "train_size": 9}, "give one"),
        ({"train_size": 2900, "val_size": 400}, "train_size=2900, val_size=400: .* has 3,000 labelled"),
        ({"train_size": 1.5}, "train_size=1.5"),
        ({"split": "given"}, "no split of its own"),
        ({"split": "given", "val_size": 5}, "val_size means nothing"),
        ({"noise": 1}, "noise=1"),
        ({"noise": 0.1, "masks": MASKS | {"train_mask": ROWS < 1}}, "training nodes of g hold only one class"),
        ({"noise": -0.1}, "noise=-0.1"),
        ({"noise_kind": "pairs"}, "noise_kind=pairs"),
        ({"y": [0, 1, -1]}, "too few labels. There are 2"),
        ({"y": [-1, -1, -1]}, "g: too few labels. There are 0"),
        ({"y": [1] * 10}, 'every label is "1"'),
        ({"masks": {"train_mask": ROWS < 10, "val_mask": ROWS > 3000}}, "no labelled node for validation"),
    ],
)
def test_an_impossible_request_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        split(**keys)
