"""What edge columns and shared keys become, against pandas."""

from hashlib import blake2b

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from torch_geometric.data import Data

from nodecwr import Graph, InputError
from nodecwr.data.encoding import Encoding
from tests import planted

NODES = pd.DataFrame({"id": range(6), "size": [1.0, 4, 2, 8, 5, 7]})
ROWS = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 5), st.none() | st.integers(-3, 3), st.sampled_from("ab")), max_size=30
)


def frame(rows):
    rows = [(0, 1, 1, "a"), (2, 1, 2, "b"), (1, 0, 3, "a"), (5, 3, 1, "b"), *rows]
    return pd.DataFrame(rows, columns=["source", "target", "amount", "tie"]).astype({"amount": float})


def features(graph, encoding=None):
    encoding = encoding or Encoding.fit(graph)
    return pd.DataFrame(csr_array(encoding.apply(graph).x).toarray(), columns=encoding.feature_names)


@given(ROWS)
def test_summaries_are_those_of_a_groupby(rows):
    edges = frame(rows)
    graph = Graph.from_pandas(NODES, edges, directed=True)
    (table,) = Encoding.fit(graph).edge_tables
    summaries, encoded = {name: values for _, name, values in table.summaries(graph)}, features(graph)
    edges = edges[edges["source"] != edges["target"]]
    for side, end in ("outgoing", "source"), ("incoming", "target"):
        groups = edges.groupby(end)["amount"]
        wanted = {"mean": groups.mean(), "minimum": groups.min(), "maximum": groups.max()}
        for name, values in (wanted | {"deviation": groups.std(ddof=0)}).items():
            np.testing.assert_allclose(summaries[f"amount: {name} of {side}"], values.reindex(range(6)), atol=1e-9)
        np.testing.assert_allclose(summaries[f"amount: sum of {side}"], groups.sum().reindex(range(6), fill_value=0))
        counts = pd.crosstab(edges[end], edges["tie"]).reindex(range(6), fill_value=0)
        np.testing.assert_allclose(np.expm1(summaries[f"edges: count of {side}"]), counts.sum(axis=1))
        np.testing.assert_allclose(np.expm1(encoded[f"tie = a: count of {side}"]), counts["a"], rtol=1e-5)


@given(ROWS, st.randoms())
def test_an_undirected_list_gives_the_same_features_however_it_is_turned(rows, random):
    edges = frame(rows)
    edges[["source", "target"]] = np.sort(edges[["source", "target"]])
    turned = edges.rename(columns={"source": "target", "target": "source"})
    graph, chosen = Graph.from_pandas(NODES, edges), random.sample(range(6), 3)
    encoding, some = Encoding.fit(graph), edges["source"].isin(chosen)
    assert not [name for name in encoding.feature_names if "outgoing" in name or "incoming" in name]
    for listed in [turned], [edges, turned], [edges[some], turned[~some]], [edges, turned[some]]:
        other = Graph.from_pandas(NODES, pd.concat(listed), expected=encoding.reads(graph.schema))
        pd.testing.assert_frame_equal(features(other, encoding), features(graph), atol=1e-5)


@pytest.mark.parametrize("listing", ["both ways", "by number", "by text", "by row"])
def test_plain_edges_without_a_direction_add_no_feature(listing):
    tables, _ = planted.direction()
    nodes = tables["nodes"].sample(frac=1, random_state=0).assign(id=lambda rows: "u" + rows["id"].astype(str))
    order = {"by text": str, "by row": list(nodes["id"]).index}.get(listing, lambda name: int(name[1:]))
    pairs = sorted({tuple(sorted((f"u{a}", f"u{b}"), key=order)) for a, b in tables["edges"].to_numpy()})
    edges = pd.DataFrame(pairs + [pair[::-1] for pair in pairs if listing == "both ways"], columns=["source", "target"])
    assert Encoding.fit(Graph.from_pandas(nodes, edges)).feature_names == ["noise", "degree"]


def test_each_kind_averages_its_own_neighbours():
    tables, _ = planted.kind_column()
    encoded, edges = features(Graph.from_pandas(**tables)), tables["edges"].query("source != target")
    both = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})]).drop_duplicates()
    for tie, rows in both.groupby("tie"):
        wanted = encoded["hint"][rows["source"]].groupby(rows["target"].to_numpy()).mean()
        gain = (len(rows) / len(wanted)) ** 0.5
        np.testing.assert_allclose(encoded[f"hint: mean of neighbours by tie = {tie}"], gain * wanted, atol=1e-5)


def test_words_are_averaged_by_kind_only_where_the_kinds_differ_in_them():
    tables, _ = planted.kinds_of_words()
    assert "7: mean of neighbours by tie = rival" in Encoding.fit(Graph.from_pandas(**tables)).feature_names
    tables["edges"]["tie"] = np.random.default_rng(0).permutation(tables["edges"]["tie"])
    assert "7: mean of neighbours by tie = rival" not in Encoding.fit(Graph.from_pandas(**tables)).feature_names


def test_keys_are_text_and_a_blank_or_lone_one_joins_nothing():
    nodes = NODES.assign(card=["07", "7", "07", "NA", "NA", "07"])
    graph = Graph.from_pandas(nodes, link="card")
    encoded, arrays = features(graph), Encoding.fit(graph).apply(graph)
    assert sorted(arrays.edge_index.T.tolist()) == [[0, 6], [2, 6], [5, 6], [6, 0], [6, 2], [6, 5]]
    assert encoded.filter(like="card = #").T.to_numpy().tolist() == [[1, 0, 1, 0, 0, 1, 0]]
    size, others = encoded["size"], encoded["size: mean of others with the same card"]
    np.testing.assert_allclose(others[:2], [(size[2] + size[5]) / 2, 0], atol=1e-6)


CARDS = ["4111111111111111"] * 2 + ["5500000000000004"] * 2


def test_a_keys_hash_is_salted_by_the_data_so_that_a_fit_can_be_repeated():
    def hashes(nodes):
        return Encoding.fit(Graph.from_pandas(nodes, link="card")).links[0].known.names

    nodes = NODES.assign(card=[*CARDS, "a", "a"])
    assert blake2b(CARDS[0].encode(), digest_size=8).hexdigest() not in str(hashes(nodes))
    assert hashes(nodes[::-1]) == hashes(nodes)
    assert not set(hashes(nodes.assign(card=[*CARDS, "b", "b"]))) & set(hashes(nodes))


def test_keys_that_were_stored_without_a_salt_still_match():
    graph = Graph.from_pandas(NODES.assign(card=[*CARDS, "a", "b"]), link="card")
    stored = Encoding.fit(graph).model_dump()
    (keys,) = (encoder for encoder in stored["encoders"] if encoder["kind"] == "keys")
    del keys["salt"]
    keys["known"]["names"] = ["#" + blake2b(card.encode(), digest_size=8).hexdigest() for card in CARDS[::2]]
    np.testing.assert_array_equal(features(graph, Encoding.model_validate(stored)), features(graph))


def test_one_key_for_all_nodes_costs_an_edge_each():
    nodes = pd.DataFrame({"id": np.arange(200_000), "card": 1, "size": np.arange(200_000) % 7})
    graph = Graph.from_pandas(nodes, link="card")
    arrays = Encoding.fit(graph).apply(graph)
    assert (graph.num_nodes, arrays.num_nodes, arrays.edge_index.shape[1]) == (200_000, 200_001, 400_000)


def test_edge_columns_are_read_as_the_options_say_or_left_out_and_listed():
    edges = planted.amounts()[0]["edges"]
    edges = edges.assign(
        fee=edges["amount"].astype(str).mask(edges.index == 7, "waived"),
        branch=edges["target"] % 3 * 1000 + 1000,
        ref="r" + edges.index.astype(str),
        currency="EUR",
        cost=edges["amount"] * 2,
    )
    nodes = planted.amounts()[0]["nodes"]
    graph = Graph.from_pandas(nodes, edges, categorical="branch", drop="cost,noise")
    encoding = Encoding.fit(graph)
    (table,) = encoding.edge_tables
    assert (table.numbers, table.categories) == (["amount"], {"branch": ["1000", "2000", "3000"]})
    description = "\n".join([*encoding.describe(), *graph.notes])
    assert all(text in description for text in ('"waived" is not a number', "ref of", "currency of", "cost of"))


def test_pygs_edge_values_are_columns_unless_they_suit_no_edges():
    data = Data(
        torch.eye(3), torch.tensor([[0, 1, 2], [1, 2, 0]]), torch.arange(6.0).view(3, 2), edge_weight=torch.ones(5)
    )
    graph = Graph.from_pyg(data)
    assert graph.edge_tables["edges"].columns["edge_attr[1]"].tolist() == [1, 3, 5]
    assert "edge_weight" in graph.notes[0]


EDGES = frame([])[["source", "target"]]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"edges": EDGES.join(pd.DataFrame(np.ones((4, 201))))}, "the limit is 200"),
        ({"edges": [EDGES] * 17}, "the limit is 16"),
        ({"nodes": NODES.join(pd.DataFrame(np.ones((6, 17))).add_prefix("k")), "link": range(2, 19)}, "limit is 16"),
        ({"edges": frame([]), "drop": "amuont"}, 'Did you mean "amount"'),
        ({"link": "id"}, "is the id"),
        ({"link": "size", "label": "size"}, "is the label"),
        ({"link_table": frame([])}, "a link table has two"),
        ({"link_table": pd.DataFrame({"node": [9], "key": [1]})}, 'node "9" is not in'),
    ],
)
def test_what_cannot_be_read_is_refused(tables, cause):
    with pytest.raises(InputError, match=cause):
        Graph.from_pandas(**{"nodes": NODES} | tables)


def test_too_many_edge_values_are_refused_by_a_fit_alone():
    graph = Graph.from_pyg(Data(torch.eye(2), torch.tensor([[0], [1]]), torch.ones(1, 201)))
    with pytest.raises(InputError, match="the limit is 200"):
        Encoding.fit(graph)
