import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from nodecwr.data import neighbours
from nodecwr.data.neighbours import nearest_neighbour_edges, simple_edges


def pairs(edge_index):
    return set(map(tuple, edge_index.T.tolist()))


def true_pairs(x, k):
    nearest = KDTree(x).query(x, k + 1)[1][:, 1:]
    joined = {(row, int(other)) for row, others in enumerate(nearest) for other in others}
    return joined | {(b, a) for a, b in joined}


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_exact_search_agrees_with_scipy(form):
    x = np.random.default_rng(0).normal(size=(1100, 5))
    assert pairs(nearest_neighbour_edges(form(x), 4)) == true_pairs(x, 4)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_the_approximate_search_finds_most_neighbours(form, monkeypatch):
    monkeypatch.setattr(neighbours, "MAX_NODES_FOR_EXACT_SEARCH", 100)
    x = np.random.default_rng(0).normal(size=(4000, 8)).astype(np.float32)
    joined, true = pairs(nearest_neighbour_edges(form(x), 5)), true_pairs(x, 5)
    assert len(joined & true) > 0.95 * len(true)
    assert all(a != b for a, b in joined)


def test_few_or_equal_rows_are_joined_without_loops():
    assert pairs(nearest_neighbour_edges(np.ones((2, 3)))) == {(0, 1), (1, 0)}
    assert nearest_neighbour_edges(np.ones((1, 3))).shape == (2, 0)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))), st.booleans())
def test_simple_edges_are_the_sorted_set_of_links(listed, directed):
    wanted = {(a, b) for a, b in listed + [edge[::-1] for edge in listed if not directed] if a != b}
    edges = simple_edges(np.array(listed, int).reshape(-1, 2).T, 6, directed=directed)
    assert list(map(tuple, edges.T.tolist())) == sorted(wanted)
