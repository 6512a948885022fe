"""A column that is plainly dates, amounts, tags or vectors is read as such, or a warning says that it is not."""

import numpy as np
import pandas as pd
import pytest

from nodecwr import Graph
from nodecwr.data.encoding import Encoding
from nodecwr.diagnostics.misreads import misread_warnings

ROWS = 120
RNG = np.random.default_rng(0)
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(3 * 10**7, size=ROWS), "s")
AMOUNTS = RNG.lognormal(6, 2, ROWS)
VECTORS = RNG.normal(size=(ROWS, 5)).astype(np.float32)
TAGS = [RNG.choice(["food", "tech", "sport", "art", "film", "home", "music"], 1 + row % 4) for row in range(ROWS)]
ENDS = RNG.integers(ROWS, size=(2, ROWS))


def warnings_of(graph):
    return misread_warnings(graph, Encoding.fit(graph))


def with_node_column(cells):
    """The cells are given as categories, so that it does not matter which forms the readers can parse."""
    return Graph(columns={"cell": pd.Categorical(cells), "age": AMOUNTS})


def with_edge_column(cells):
    return Graph(columns={"age": AMOUNTS}, edge_index=ENDS, edge_columns={"cell": pd.Categorical(cells)})


def read(cells, **options):
    return Graph.from_pandas(pd.DataFrame({"id": range(ROWS), "age": AMOUNTS, "cell": cells}), **options)


DATE_FORMATS = ["%d-%b-%y", "%Y-%m", "%b-%y", "%d%b%Y", "%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S +0100"]
DATE_FORMATS += ["%d.%m.%y", "%d. März %Y", "%d de marzo de %Y", "%Y年%m月%d日", "%Y%m%dT%H%M%SZ", "%B %dth, %Y"]
DATE_FORMATS += ["%Y-%m-%dT%H:%M:%S+01:00[Europe/Berlin]", "%d/%b/%Y:%H:%M:%S +0000", "%m/%d/%Y at %I:%M %p"]
PLAIN = {
    "dates": [*(TIMES.strftime(form) for form in DATE_FORMATS), np.where(AMOUNTS > 400, "pending", TIMES.astype(str))],
    "times or durations": [
        *(TIMES.strftime(form) for form in ("%H:%M", "%I:%M:%S %p", "%d days %H:%M:%S", "%Hh %Mm", "P%dDT%HH%MM"))
    ],
    "amounts": [
        [f"({value:,.2f})" if value < 100 else f"{value:,.2f}" for value in AMOUNTS],
        *(
            [form.format(value) for value in AMOUNTS]
            for form in ("{:.2f} CR", "{:,.2f} USD", "EUR {:.0f}", "R$ {:.2f}", "{:.2f}-", "{:.2f} THB", "${:.1f}k")
        ),
    ],
    "vectors": [
        [str(list(row)) for row in VECTORS],
        [repr(row) for row in VECTORS],
        [f"tensor([{row.tolist()}], device='cuda:0')" for row in VECTORS],
        [np.array2string(row, threshold=2, edgeitems=2) for row in VECTORS],
        [" ".join(f"{value:.3e}" for value in row) for row in VECTORS],
    ],
}


@pytest.mark.parametrize("make_graph", [with_node_column, with_edge_column])
@pytest.mark.parametrize("what", PLAIN)
def test_a_form_that_stays_text_is_named_with_a_cell(what, make_graph):
    for cells in PLAIN[what]:
        warnings = warnings_of(make_graph(cells))
        assert [(warning.fields["column"], warning.fields["what"]) for warning in warnings] == [("cell", what)], cells[
            0
        ]
        assert any(cell.lower().startswith(warnings[0].fields["example"]) for cell in cells)


@pytest.mark.parametrize(
    "form",
    [
        "{0:05}",
        "{0}.{1}.{0}",
        "10.{0}.{1}.7",
        "(555) {0:03}-{1:04}",
        "{0:02}-{1:02}-77-A",
        "{0} Main Street",
        "sku{0}",
        "{0}abc",
        "auth0|{0:x}",
        "(0.{0}, 1.{1}]",
        "user{0}@example.org",
        "2024-01-02 called about {0} things",
        "paid 12.50 USD for item {0}",
    ],
)
def test_ids_codes_and_free_text_get_no_warning(form):
    cells = [form.format(row, row % 17) for row in range(ROWS)]
    assert warnings_of(with_node_column(cells)) == warnings_of(with_edge_column(cells)) == []


def test_the_advice_silences_the_warning():
    cells = [f"{value:.2f} THB" for value in AMOUNTS]
    (warning,) = warnings_of(read(pd.Categorical(cells)))
    assert "--categorical cell or --drop cell" in warning.with_flags()
    assert warnings_of(read(cells, categorical="cell")) == warnings_of(read(cells, drop="cell")) == []


@pytest.mark.parametrize("join", ["|".join, " | ".join, ";".join, ",".join, lambda tags: str(tags.tolist())])
def test_joined_tags_are_the_words_that_spaces_would_give(join):
    joined = read([join(tags) for tags in TAGS])
    spaced = read([" ".join(tags) for tags in TAGS], text="cell")
    assert Encoding.fit(joined) == Encoding.fit(spaced)
    np.testing.assert_array_equal(Encoding.fit(joined).features(joined), Encoding.fit(spaced).features(spaced))


def test_few_combinations_of_tags_are_words_too_but_ids_and_places_are_not():
    assert 'cell: "art"' in Encoding.fit(read(["art|film", "film|tech", "tech|art"] * 40)).feature_names
    assert Encoding.fit(read([f"auth0|{row:x}" for row in range(ROWS)])).left_out == {"cell": "rarely_repeats"}
    assert Encoding.fit(read(["Paris,France", "Lyon,France", "Paris,Texas"] * 40)).categorical_columns == ["cell"]


def test_tags_on_edges_get_a_warning():
    (warning,) = warnings_of(with_edge_column(["|".join(tags) for tags in TAGS]))
    assert warning.fields["what"] == "tags"


def test_keys_that_differ_in_letter_case_stay_apart_and_are_counted_but_not_quoted():
    graph = read([f"{'Box' if row < 4 else 'box'}{row % 30}" for row in range(ROWS)], link="cell")
    (warning,) = warnings_of(graph)
    assert (warning.kind, warning.fields["count"], len(graph.keys["cell"].names)) == ("keys_differ_in_case", 4, 34)
    assert "box" not in warning.lower()
    assert warnings_of(read([f"Box{row % 30}" for row in range(ROWS)], link="cell")) == []


@pytest.mark.parametrize("placeholder", ["0000", "0.0.0.0", "XXXX", "noreply@example.org", "Not provided"])
def test_a_placeholder_among_keys_is_named(placeholder):
    (warning,) = warnings_of(read([placeholder if row < 30 else f"k{row % 30}" for row in range(ROWS)], link="cell"))
    assert (warning.kind, warning.fields["key"], warning.fields["count"]) == ("placeholder_key", placeholder, 30)


def test_the_key_0_of_a_numbering_is_no_placeholder():
    assert warnings_of(read(np.arange(ROWS) % 30, link="cell")) == []
