"""Tables that describe the cases, the keys that join them, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nodecwr
from nodecwr import Graph, InputError, load_graph
from nodecwr.data.encoding import Encoding
from nodecwr.data.tables import CASES, paths_from_cases
from nodecwr.diagnostics.misreads import misread_warnings

PAYMENTS = pd.DataFrame(
    {"id": [1, 2, 3, 4], "shop_id": ["s1", "s9", None, "s9"], "amount": [1.5, 2, 3, 4], "label": ["a", "b", "a", None]}
)
SHOPS = pd.DataFrame({"shop_id": ["s2", "s1"], "town_id": [7, 8], "trade": ["food", "fuel"], "size": [20, 10]})
TOWNS = pd.DataFrame({"town_id": [8, 7], "people": [800, 700]})
CUSTOMERS = pd.DataFrame({"customer": [30, 10, 20], "age": [3, 1, 1], "label": ["a", "b", None]})
VISITS = pd.DataFrame({"customer": [10, 10, 30, 99], "shop_id": ["s1", "s2", "s1", "s1"], "spent": [1, 2, 3, 4]})


def keys_of(graph):
    return {(name, column): key.target for name, table in graph.tables.items() for column, key in table.keys.items()}


def warning_kinds(graph):
    return [warning.kind for warning in misread_warnings(graph, Encoding.fit(graph))]


def named_ids(graph, table, column):
    key = graph.tables[table].keys[column]
    ids = graph.node_ids if key.target == CASES else graph.tables[key.target].ids
    return [None if row < 0 else str(ids[row]) for row in key.rows]


def test_keys_are_found_by_name_and_one_that_matches_no_row_is_still_a_key():
    graph = Graph.from_pandas(PAYMENTS, tables={"shops": SHOPS, "towns": TOWNS})
    assert keys_of(graph) == {(CASES, "shop_id"): "shops", ("shops", "town_id"): "towns"}
    assert graph.num_nodes == 4 and list(graph.columns) == ["amount"]
    assert named_ids(graph, CASES, "shop_id") == ["s1", "s9", None, "s9"]
    assert named_ids(graph, "shops", "town_id") == ["7", "8", None]
    shops = graph.tables["shops"]
    assert list(shops.columns["trade"]) == ["food", "fuel", ""]
    np.testing.assert_array_equal(shops.columns["size"], [20, 10, np.nan])
    assert graph.keys["shop_id"].shared.toarray().ravel().tolist() == [0, 1, 0, 1]
    assert 'Table shops: 2 rows, id "shop_id"; columns: trade, size' in graph.notes
    assert 'Key "shop_id" of the cases to shops: 25.0% matched' in graph.notes
    assert 'Key "town_id" of shops to towns: 100.0% matched' in graph.notes


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.integers(0, 9), min_size=1), st.lists(st.integers(0, 9), min_size=1, unique=True))
def test_following_a_key_is_a_left_join(keys, ids):
    cases = pd.DataFrame({"id": range(len(keys)), "shop_id": pd.Series(keys, dtype=float)})
    shops = pd.DataFrame({"shop_id": ids, "size": np.arange(len(ids)) + 0.5})
    graph = Graph.from_pandas(cases, tables={"shops": shops})
    sizes = np.append(graph.tables["shops"].columns["size"], np.nan)[graph.tables[CASES].keys["shop_id"].rows]
    np.testing.assert_array_equal(sizes, cases.merge(shops, "left")["size"])


def test_rows_that_belong_to_a_case_give_it_their_keys():
    graph = Graph.from_pandas(CUSTOMERS, tables={"visits": VISITS, "shops": SHOPS, "towns": TOWNS})
    assert graph.schema.id == "customer" and graph.schema.tables["visits"].id is None
    assert named_ids(graph, "visits", "customer") == ["10", "10", "30", None]
    assert graph.keys["visits.shop_id"].members.toarray().tolist() == [[1, 0], [1, 1], [0, 0]]
    assert [[step.end for step in path] for path in paths_from_cases(graph.tables)] == [["visits"], ["visits", "shops"]]
    assert [note.fields["table"] for note in graph.notes if note.kind == "table_too_far"] == ["towns"]
    assert named_ids(graph.subgraph(np.array([2, 1])), "visits", "customer") == ["10", "10", None, None]


def test_link_names_keys_in_any_table_and_they_share_unlisted_ids():
    flights = pd.DataFrame({"id": [1, 2], "origin": ["JFK", "XYZ"], "dest": ["NA", "JFK"], "a.b=c": ["p", "p"]})
    airports = pd.DataFrame({"faa": ["JFK", "NA"], "height": [4, 9]})
    weather = pd.DataFrame({"place": ["XYZ", "XYZ"], "wind": [1, 2], "a.b=c": ["q", "p"]})
    links = ["origin=airports,dest=Airports.csv", "weather.place=airports", "a.b=c"]
    graph = Graph.from_pandas(flights, tables={"airports": airports, "weather": weather}, link=links)
    assert graph.tables["weather"].keys["place"].rows.tolist() == [graph.tables[CASES].keys["origin"].rows[1]] * 2
    assert named_ids(graph, CASES, "dest") == ["NA", "JFK"]
    assert keys_of(graph)["weather", "a.b=c"] == keys_of(graph)[CASES, "a.b=c"]


def test_a_table_with_the_ids_of_the_cases_holds_more_columns_unless_it_has_times():
    profiles = pd.DataFrame({"customer": [10, 30], "day": [1, 2]})
    assert keys_of(Graph.from_pandas(CUSTOMERS, tables={"more": profiles})) == {(CASES, "customer"): "more"}
    timed = Graph.from_pandas(CUSTOMERS.assign(day=0), tables={"more": profiles}, time="day")
    assert keys_of(timed) == {("more", "customer"): CASES}
    renamed = {"more": profiles.rename(columns={"customer": "id"})}
    assert keys_of(Graph.from_pandas(CUSTOMERS, tables=renamed, link="more.id=cases")) == {("more", "id"): CASES}


def test_a_link_table_and_an_index_find_their_table_and_the_label_is_no_key():
    cases = PAYMENTS.drop(columns="shop_id")
    links = pd.DataFrame({"id": [1, 1], "shop_id": ["s1", "s2"]})
    graph = Graph.from_pandas(cases, link_table=links, tables={"shops": SHOPS.set_index("shop_id")})
    assert keys_of(graph)["shop_id (links)", "key"] == "shops"
    with pytest.raises(InputError, match="no key joins it"):
        Graph.from_pandas(cases, tables={"classes": pd.DataFrame({"label": ["a", "b"], "harm": [0, 1]})})


def test_ids_and_keys_are_settled_at_the_fit():
    tables = {"visits": VISITS, "shops": SHOPS}
    schema = Graph.from_pandas(CUSTOMERS, tables=tables).schema

    def read_later(**changed):
        return Graph.from_pandas(CUSTOMERS, tables=tables | changed, expected=schema)

    later = read_later(visits=VISITS.iloc[1:3, ::-1], towns=TOWNS)
    assert keys_of(later) == {("visits", "customer"): CASES, ("visits", "shop_id"): "shops"}
    assert [note.kind for note in later.notes] == ["table_not_used"]
    assert [note.kind for note in read_later(shops=SHOPS.assign(shop_id=["S2", "S1"])).notes] == ["unmatched_key"]
    without_shops = read_later(shops=pd.DataFrame()).tables["shops"]
    assert list(without_shops.columns["trade"]) == ["", ""] and without_shops.num_listed == 0
    with pytest.raises(InputError, match='"s2" is on position 0 and on position 2'):
        read_later(shops=pd.concat([SHOPS, SHOPS]))
    with pytest.raises(InputError, match='shops has no column "trade"'):
        read_later(shops=SHOPS.drop(columns="trade"))
    with pytest.raises(InputError, match="fitted with the tables shops, visits"):
        Graph.from_pandas(CUSTOMERS, expected=schema)


@pytest.mark.parametrize(
    ("tables", "link", "kind"),
    [
        ({}, "shop_id=shops", "unknown_table"),
        ({"shops": SHOPS}, "stores.town_id", "unknown_table"),
        ({"shops": SHOPS}, "shops.city", "unknown_name"),
        ({"shops": pd.concat([SHOPS, SHOPS])}, "shop_id=shops", "no_table_id"),
        ({"shops": pd.concat([SHOPS, SHOPS])}, (), "unjoined_table"),
        ({"towns": TOWNS}, (), "unjoined_table"),
        ({"shops": SHOPS, "towns": TOWNS}, ["shop_id=shops", "shop_id=towns"], "two_roles"),
        ({"shops": SHOPS}, "label=shops", "two_roles"),
        ({"shops": SHOPS[:0]}, (), "empty_table"),
        ({"shops": pd.DataFrame()}, (), "empty_table"),
        ({f"table{number}": SHOPS for number in range(33)}, (), "too_large"),
        ([SHOPS], (), "wrong_type"),
    ],
)
def test_tables_that_cannot_be_joined_are_refused(tables, link, kind):
    with pytest.raises(InputError) as raised:
        Graph.from_pandas(PAYMENTS, tables=tables, link=link)
    assert raised.value.kind == kind


@pytest.mark.parametrize(
    ("ends", "warns"),
    [
        *[(ends, True) for ends in ("customer_id,merchant_id", "userId,movieId", "shop,customer", "AUTHOR_ID,BOOK_ID")],
        *[(ends, False) for ends in ("payer_id,payee_id", "user_id,friend_id", "user_a,user_b", "id_1,id_2", "u,v")],
        *[(ends, False) for ends in ("from_account,to_account", "account_id,old_account_id", "von,nach")],
    ],
)
def test_ends_that_are_named_for_different_things_are_not_silently_one_kind(ends, warns):
    graph = Graph.from_pandas(PAYMENTS, pd.DataFrame([[1, 2], [3, 2]], columns=ends.split(",")))
    assert ("two_kinds_of_end" in warning_kinds(graph)) == warns


def test_a_fit_warns_of_a_key_that_matches_nothing():
    shops = SHOPS.assign(shop_id=["S2", "S1"])
    assert "unmatched_key" in warning_kinds(Graph.from_pandas(PAYMENTS, tables={"shops": shops}))


def test_an_unknown_end_of_another_kind_names_the_way_out():
    with pytest.raises(InputError, match=r"link='TABLE\.shop_id'"):
        Graph.from_pandas(CUSTOMERS, VISITS[:3], id="customer", ends="customer,shop_id")


def test_labels_on_edges_say_to_make_that_table_the_cases():
    edges = pd.DataFrame({"source": [1, 2], "target": [2, 3], "Label": [0, 1]})
    nodes = PAYMENTS.drop(columns="label")
    with pytest.raises(InputError, match="make that table the cases"):
        Graph.from_pandas(nodes, edges.rename(columns={"Label": "fraud"}), label="fraud")
    with pytest.raises(InputError, match="make that table the cases"):
        nodecwr.fit(Graph.from_pandas(nodes, edges), cost=0.3)


def test_files_are_named_without_their_extensions(tmp_path):
    PAYMENTS.to_csv(tmp_path / "payments.csv", index=False)
    SHOPS.to_csv(tmp_path / "shops.csv.gz", sep=";")
    TOWNS.to_parquet(tmp_path / "towns.parquet")
    files = [tmp_path / "towns.parquet", tmp_path / "shops.csv.gz"]
    graph = load_graph(tmp_path / "payments.csv", table=files, drop="size", categorical="people")
    assert keys_of(graph) == {(CASES, "shop_id"): "shops", ("shops", "town_id"): "towns"}
    assert list(graph.tables["shops"].columns) == ["trade"]
    assert list(graph.tables["towns"].columns["people"]) == ["800", "700"]
