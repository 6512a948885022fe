import numpy as np
import pandas as pd
import pytest

from nodecwr.classifier.inspection import find_cautions
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.splits import SplitConfig, make_split
from tests.accounts import accounts

NODES, _ = accounts(300)
ROWS = np.arange(300)
CLOSED = (NODES["label"] == "reject") & (ROWS % 2 == 0)


def named_in_cautions(nodes, **options):
    graph = Graph.from_pandas(nodes, **options)
    warnings = find_cautions(graph, Encoding.fit(graph), make_split(graph, SplitConfig(), 0, as_fit=True))
    return {caution.split('"')[1] for caution in warnings}


@pytest.mark.parametrize("classes", [3, 12])
@pytest.mark.parametrize("prefix", ["label_", ""])
def test_the_rest_of_a_one_hot_label_is_named(classes, prefix):
    flags = pd.get_dummies(ROWS % classes).add_prefix(f"{prefix}c")
    nodes = NODES.drop(columns="label").join(flags)
    assert named_in_cautions(nodes, label=flags.columns[0]) == set(flags.columns[1:])


@pytest.mark.parametrize(
    "column",
    [
        np.where(CLOSED, ROWS, -1),
        np.where(CLOSED, ROWS / 7, np.nan),
        np.where(CLOSED, np.nan, ROWS % 11),
        np.where(CLOSED, np.array(["fraud", "abuse", "spam"])[ROWS % 3], ""),
        CLOSED,
    ],
    ids=["sentinel", "blank", "blanked", "reason", "flag"],
)
def test_a_column_that_is_set_for_part_of_one_class_alone_is_named(column):
    assert named_in_cautions(NODES.assign(closed=column)) == {"closed"}


def test_rare_flags_beside_a_rare_class_are_not_named():
    rng = np.random.default_rng(0)
    flags = pd.DataFrame(rng.random((2000, 40)) < rng.random(40) / 5).add_prefix("flag_")
    regions = pd.get_dummies(rng.integers(40, size=2000)).add_prefix("region_")
    assert not named_in_cautions(flags.join(regions).assign(label=rng.random(2000) < 0.02))


@pytest.mark.parametrize(
    ("names", "named"),
    [
        (["a", "b", "a;b"], {"a;b"}),
        (["a", "b", "A, b"], {"A, b"}),
        (["a", "b", "a and b"], {"a and b"}),
        (["a|b", "b|c", "a|c"], {"a|b"}),
        (["['a']", "['b']", "['a', 'b']"], {"['a', 'b']"}),
        (["Korea, North", "Korea, South", "Korea"], set()),
        (["spam", "not spam", "R&D"], set()),
    ],
)
def test_labels_that_hold_several_classes_are_pointed_out(names, named):
    assert named_in_cautions(NODES.assign(label=np.resize(names, 300))) == named


def test_a_category_that_is_merely_safer_than_the_common_class_is_not_named():
    rng = np.random.default_rng(0)
    trade = rng.choice(["food", "fuel", "games"], 6000, p=[0.2, 0.2, 0.6])
    is_fraud = rng.random(6000) < np.where(trade == "games", 0.1, 0.01)
    nodes = pd.DataFrame({"trade": trade, "amount": rng.random(6000), "label": is_fraud})
    assert not named_in_cautions(nodes)
    assert named_in_cautions(nodes.assign(settled=~is_fraud & (rng.random(6000) < 0.4))) == {"settled"}
