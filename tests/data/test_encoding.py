import cProfile
import pstats

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import csr_array, issparse

from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.errors import InputError
from tests.accounts import accounts

RNG = np.random.default_rng(0)


def table(**columns):
    return Graph.from_pandas(pd.DataFrame(columns).rename_axis("node"))


def encoded(graph, fitted_on=None):
    x = Encoding.fit(fitted_on or graph).features(graph)
    assert x.dtype == np.float32
    return x.toarray() if issparse(x) else x


@pytest.mark.parametrize("form", [csr_array, np.asarray])
def test_counts_are_divided_by_their_row_sums(form):
    counts = RNG.poisson(0.05, (40, 60))
    counts[0] = 0
    graph = Graph(x=form(counts))
    assert issparse(Encoding.fit(graph).features(graph))
    np.testing.assert_allclose(encoded(graph), counts / counts.sum(axis=1, keepdims=True).clip(1), rtol=1e-6)


def test_a_dense_matrix_is_standardised():
    x = RNG.normal([0, 1e4], [1e-3, 50], (200, 2))
    np.testing.assert_allclose(encoded(Graph(x=x)), stats.zscore(x), atol=1e-3)


def test_signed_sparse_features_do_not_explode():
    assert np.abs(encoded(Graph(x=csr_array([[1, -0.999], [0, 5.0]])))).max() < 2


def test_a_skewed_column_becomes_nearly_normal_and_a_plain_one_is_only_rescaled():
    plain, skewed = RNG.normal(5, 2, 2000), RNG.lognormal(0, 3, 2000)
    x = encoded(table(a=plain, b=skewed))
    np.testing.assert_allclose(x[:, 0], stats.zscore(plain), atol=1e-4)
    assert np.corrcoef(x[:, 1], np.log(skewed))[0, 1] > 0.98


@given(st.lists(st.floats(-1e300, 1e300) | st.just(np.nan), min_size=2, max_size=30))
def test_any_numbers_become_small_and_keep_their_order(values):
    values = np.array([*values, 0.5, 1.5])
    x = encoded(table(a=values))
    assert np.abs(x).max() <= 5
    known = ~np.isnan(values)
    assert (np.diff(x[known, 0][values[known].argsort()]) >= 0).all()
    assert x.shape[1] == 1 if known.all() else (x[:, 1] == ~known).all()


def test_rare_and_unseen_categories_set_no_flag():
    fitted = table(c=["a", "a", "b", "b", "once", None, None])
    assert encoded(table(c=["B", "new", "once", None]), fitted).tolist() == [[0, 0, 1], [0] * 3, [0] * 3, [1, 0, 0]]


def test_categories_that_look_like_numbers_in_a_new_table_still_match():
    fitted = table(c=["1", "a", "b", "c", "yes", ""] * 2)
    assert encoded(table(c=[1, None, 7]), fitted).argmax(axis=1).tolist() == [1, 0, 0]
    assert encoded(table(c=[1, None, 7]), fitted).sum(axis=1).tolist() == [1, 1, 0]


def test_ids_free_text_and_constants_are_left_out():
    rows = np.arange(40)
    graph = table(userId=rows * 7, row=rows[::-1], name=[f"n{row}" for row in rows], one=1, paid=rows * 7, k=rows % 3)
    encoding = Encoding.fit(graph)
    assert set(encoding.left_out) == {"userId", "row", "name", "one"}
    assert encoding.numeric_columns == ["k", "paid"]


def test_word_columns_stay_sparse_beside_dense_ones():
    words = RNG.random((200, 80)) < 0.05
    graph = table(**{f"w{column:02}": words[:, column] for column in range(80)}, size=RNG.normal(size=200))
    x = Encoding.fit(graph).features(graph)
    assert issparse(x) and x.shape == (200, 81)
    np.testing.assert_allclose(
        x.toarray()[:, :80], words / np.sqrt(words.sum(axis=1, keepdims=True).clip(1)), rtol=1e-6
    )


def test_columns_are_matched_by_name_and_labels_play_no_part():
    nodes, edges = accounts()
    graph = Graph.from_pandas(nodes, edges)
    other = Graph.from_pandas(nodes.iloc[:, ::-1].rename(columns=str.upper).assign(LABEL="x", extra=1.5), edges)
    stored = Encoding.model_validate_json(Encoding.fit(graph).model_dump_json())
    assert (stored.features(other) == encoded(graph)).all()
    assert (encoded(other) == encoded(graph)).all()
    with pytest.raises(InputError, match='lacks the column "age"'):
        stored.features(Graph.from_pandas(nodes.drop(columns="age"), edges))
    with pytest.raises(InputError, match='"age" holds text'):
        stored.features(Graph.from_pandas(nodes.assign(age="old"), edges))


def test_without_features_a_new_node_is_known_by_its_neighbours():
    graph = Graph(node_ids=["a", "b", "c"], edge_index=[[0, 1, 1, 2], [1, 0, 2, 1]])
    grown = Graph(node_ids=["new", "c", "b", "a"], edge_index=[[1, 3], [0, 0]])
    np.testing.assert_allclose(encoded(grown, graph)[0, :3], [0.5**0.5, 0, 0.5**0.5], rtol=1e-6)
    with pytest.raises(InputError, match="none of these ids"):
        encoded(Graph(node_ids=["x", "y"], edge_index=[[0], [1]]), graph)


def test_neighbour_features_are_added_on_request():
    nodes, edges = accounts()
    plain, asked = (encoded(Graph.from_pandas(nodes, edges, neighbour_features=flag)) for flag in (False, True))
    assert asked.shape[1] - plain.shape[1] == len(set(edges.query("source != target").stack()))


def test_without_edges_nearest_neighbours_are_joined_and_that_is_said():
    graph = Graph.from_pandas(accounts()[0])
    encoding = Encoding.fit(graph)
    assert np.bincount(encoding.apply(graph).edge_index[1]).min() >= 10
    assert "nearest neighbours" in encoding.describe()[-1]
    with pytest.raises(InputError, match="neither features nor edges"):
        Encoding.fit(Graph(y=[0, 1]))


@pytest.mark.parametrize("wild", [1e3, 1e9, -1e30])
@pytest.mark.parametrize("rows", [1, 8])
def test_wild_rows_leave_the_others_standardised(wild, rows):
    x = np.column_stack([np.random.default_rng(0).normal(3, 1, (200, 2)), np.arange(200) % 2])
    x[:rows] = wild
    np.testing.assert_allclose(encoded(Graph(x=x))[rows:], stats.zscore(x[rows:]), atol=1e-4)
    sparse = encoded(Graph(x=csr_array(x * [1, -1, 1])))
    assert np.abs(sparse).max() == 5 and (np.abs(sparse[rows:]).mean(axis=0) > 0.4).all()


@pytest.mark.parametrize("cells", [["a", None, "b"], [1.0, np.nan, 2.0], list(pd.cut([1, np.nan, 2], 2))])
def test_a_missing_category_is_the_blank_one(cells):
    column = pd.Categorical(cells * 2)
    for graph in Graph(columns={"c": column}), Graph(columns={0: pd.Series(column)}), table(c=column):
        assert encoded(graph).tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]] * 2


def test_work_grows_in_step_with_the_columns():
    def calls(width):
        frame = pd.DataFrame(RNG.normal(size=(12, width))).add_prefix("f")
        with cProfile.Profile() as profile:
            encoded(Graph.from_pandas(frame.rename(columns=str.upper)), Graph.from_pandas(frame))
        return pstats.Stats(profile).total_calls

    calls(2)
    assert calls(400) < 4.5 * calls(100)
