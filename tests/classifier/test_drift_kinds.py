"""Every kind of input is checked for its scale and for how much of it the model recognises."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import ortho_group

from nodecwr import Graph, InputError, fit, load_model
from nodecwr.classifier import ChangedGraphWarning
from nodecwr.data.encoding import Encoding
from nodecwr.data.schema import ColumnType
from nodecwr.diagnostics.drift import Profile

ROWS = 400
YEAR = 365 * 86_400
WIDTH = 48
ZIPF = 1 / np.arange(1, 2001) / (1 / np.arange(1, 2001)).sum()
MIXING = np.random.default_rng(0).normal(size=(8, WIDTH))
ROTATION = ortho_group.rvs(WIDTH, random_state=0)


def embeddings(rng, rows=ROWS):
    """They are centred and of length 1, so that neither means nor lengths give a rotation away."""
    vectors = rng.normal(size=(rows, len(MIXING))) @ MIXING + rng.normal(size=(rows, WIDTH))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def table(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"u{seed}-{row}" for row in range(rows)],
            "created_at": rng.integers(54 * YEAR, 55 * YEAR, rows),
            "opened": pd.to_datetime(rng.integers(50 * YEAR, 55 * YEAR, rows), unit="s"),
            "step": rng.integers(1, 11, rows),
            "zip": rng.choice(["02134", "00501", "60601", "94105", "10001", "73301"], rows),
            "mail": [f"box{number}@example.org" for number in rng.integers(40, size=rows)],
            "account": [f"{number:08}" for number in rng.integers(90, 130, rows)],
            "note": [" ".join(f"en{word}x" for word in words) for words in rng.choice(2000, (rows, 12), p=ZIPF)],
            "emb": list(embeddings(rng, rows)),
        }
    )


class Fitted:
    """A graph's encoding and profile, as they come back from JSON."""

    def __init__(self, graph):
        self.encoding = Encoding.fit(graph)
        self.reads = self.encoding.reads(graph.schema)
        self.profile = Profile.model_validate_json(Profile.of(graph, self.encoding).model_dump_json())

    def changes(self, data, **tables):
        graph = data if isinstance(data, Graph) else Graph.from_pandas(data, expected=self.reads, **tables)
        return self.profile.changes(graph, self.encoding, self.reads, reads_edges=False)

    def verdicts(self, data, **tables):
        return [(change.text.kind, change.broken) for change in self.changes(data, **tables)]


@pytest.fixture(scope="module")
def fitted():
    return Fitted(Graph.from_pandas(table(0), link=["mail", "account"]))


NEW = table(1)
VECTORS = np.stack(NEW["emb"])
LATE = np.arange(ROWS) >= ROWS - 8


@pytest.mark.parametrize(
    ("column", "cells", "kind", "broken"),
    [
        ("created_at", NEW["created_at"] * 1000, "other_scale", True),
        ("created_at", NEW["created_at"] // 86_400, "other_scale", True),
        ("created_at", (55 * YEAR + np.arange(ROWS)) * 1000, "other_scale", True),
        ("created_at", NEW["created_at"] * np.where(LATE, 1000, 1), "partly_other_scale", False),
        ("created_at", NEW["created_at"] + 30 * YEAR, "moved_dates", False),
        ("opened", pd.to_datetime(NEW["created_at"], unit="ms"), "other_scale", True),
        ("opened", NEW["opened"] + pd.Timedelta(days=9000), "moved_dates", False),
        ("step", NEW["step"] * 1000, "other_scale", True),
        ("step", NEW["step"] + 100_000, "moved_dates", False),
        ("step", np.arange(ROWS) * 3, "moved_dates", False),
        ("zip", NEW["zip"].astype(int), "lost_leading_zeros", False),
        ("zip", NEW["zip"].mask(LATE, "2134"), "lost_leading_zeros", False),
        ("zip", ["501"] * ROWS, "lost_leading_zeros", True),
        ("zip", NEW["zip"].replace("60601", "0060601"), "added_leading_zeros", False),
        ("account", NEW["account"].astype(int), "lost_leading_zeros", False),
        ("mail", NEW["mail"].str.upper(), "other_letter_case", False),
        ("mail", NEW["mail"].mask(LATE, NEW["mail"].str.capitalize()), "other_letter_case", False),
        ("mail", "new" + NEW["mail"], "unrecognised", False),
        ("note", NEW["note"].str.replace("en", "de"), "unrecognised", True),
        ("note", NEW["note"].str.replace("en", "de", n=6), "unrecognised", False),
        ("note", NEW["note"].str.split().str[:2].str.join(" ").str.replace("en", "de", n=1), "unrecognised", False),
        ("note", NEW["note"].str.split().str[0], "other_scale", False),
        ("emb", list(VECTORS * 100), "other_scale", True),
        ("emb", list(VECTORS / 2), "other_scale", True),
        ("emb", list(VECTORS * 0.75), "other_scale", False),
        ("emb", list(VECTORS @ ROTATION), "unrecognised", True),
        ("emb", list(VECTORS[:, ::-1]), "unrecognised", True),
        ("emb", [*VECTORS[:200], *VECTORS[200:] @ ROTATION], "unrecognised", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_changed_input_is_named_with_its_cause(fitted, column, cells, kind, broken):
    (change,) = fitted.changes(NEW.assign(**{column: cells}))
    assert (change.text.kind, change.text.fields["input"], change.broken) == (kind, f'Column "{column}"', broken)


@pytest.mark.parametrize("fitted_rows", [45, 150, 2500])
def test_another_sample_of_any_size_shows_no_change(fitted_rows):
    fitted = Fitted(Graph.from_pandas(table(2, fitted_rows), link="mail", text="note", drop="account"))
    for rows in 1, 7, 25, 200, 2500:
        changes = fitted.changes(table(3 + rows, rows))
        # A fit of a few rows has not met many of the keys twice, and says so.
        assert [change for change in changes if change.broken or fitted_rows > 45 or "mail" not in change.text] == []


def test_rounded_vectors_and_a_grown_table_show_no_change(fitted):
    assert fitted.changes(NEW.assign(emb=list(VECTORS.round(2)))) == []
    assert fitted.changes(pd.concat([table(0), NEW])) == []


def test_even_one_row_in_milliseconds_is_reported(fitted):
    assert fitted.verdicts(NEW[:1].assign(created_at=55 * YEAR * 1000)) == [("partly_other_scale", False)]


def test_ids_in_which_letter_case_matters_are_no_near_misses():
    def accounts(seed):
        letters = np.random.default_rng(seed).choice(list("abcdeABCDE"), (1500, 3))
        return pd.DataFrame({"id": range(1500), "token": list(map("".join, letters))})

    fitted = Fitted(Graph.from_pandas(accounts(0), link="token"))
    assert fitted.changes(accounts(0)) == []
    assert fitted.changes(pd.concat([accounts(0), accounts(1)[:100].assign(id=range(2000, 2100))])) == []


@pytest.mark.parametrize(("notation", "verdict"), [("duration", ("other_scale", True)), (None, ("moved_dates", False))])
def test_a_duration_is_no_date_whatever_it_is_called(notation, verdict):
    seconds = np.random.default_rng(0).exponential(600, ROWS)
    fitted = Fitted(Graph(columns={"time": seconds}))
    fitted.reads = replace(fitted.reads, columns={"time": ColumnType("number", notation)})
    assert fitted.verdicts(Graph(columns={"time": seconds * 60})) == [verdict]


def test_edge_columns_and_link_tables_are_checked_as_node_columns_are():
    ends = np.random.default_rng(0).choice(NEW["id"], (2, ROWS))
    edges = NEW[["created_at", "zip"]].assign(source=ends[0], target=ends[1])
    links = pd.DataFrame({"node": ends[0], "key": NEW["mail"]})
    nodes = NEW[["id", "step"]]
    fitted = Fitted(Graph.from_pandas(nodes, edges, link_table=links))
    changed = edges.assign(created_at=edges["created_at"] * 1000, zip=edges["zip"].astype(int))
    assert fitted.verdicts(nodes, edges=changed, link_table=links.assign(key=links["key"].str.upper())) == [
        ("other_scale", True),
        ("lost_leading_zeros", False),
        ("other_letter_case", False),
    ]


def word_counts(seed):
    return np.random.default_rng(seed).multinomial(20, ZIPF[:300] / ZIPF[:300].sum(), ROWS)


@pytest.mark.parametrize(
    "make_graph",
    [
        lambda x: Graph(x=csr_array(x)),
        lambda x: Graph(x=csr_array(-x)),
        lambda x: Graph(columns={f"w{word:03}": column.clip(0, 1) for word, column in enumerate(x.T)}),
    ],
    ids=["counts", "signed", "columns"],
)
def test_sparse_features_in_another_order_are_reported_and_empty_ones_refused(make_graph):
    fitted = Fitted(make_graph(word_counts(0)))
    assert fitted.changes(make_graph(word_counts(1))) == []
    assert fitted.verdicts(make_graph(word_counts(1)[:, ::-1])) == [("unrecognised", False)]
    assert fitted.verdicts(make_graph(word_counts(1) * 0)) == [("blank", True)]


def test_the_scale_of_a_sparse_matrix_matters_unless_its_rows_are_normalised():
    for sign, verdicts in (1, []), (-1, [("other_scale", True)]):
        fitted = Fitted(Graph(x=csr_array(sign * word_counts(0))))
        assert fitted.verdicts(Graph(x=csr_array(sign * 100 * word_counts(1)))) == verdicts


def test_named_features_are_recognised_by_their_names():
    names = [f"w{word}" for word in range(300)]
    fitted = Fitted(Graph(x=csr_array(word_counts(0)), feature_names=names))
    assert fitted.changes(Graph(x=csr_array(word_counts(1)[:, ::-1]), feature_names=names[::-1])) == []
    renamed = [name.upper() for name in names[:250]] + names[250:]
    assert fitted.verdicts(Graph(x=csr_array(word_counts(1)), feature_names=renamed)) == [("unrecognised", False)]


def test_a_dense_matrix_from_another_embedder_is_reported():
    fitted = Fitted(Graph(x=embeddings(np.random.default_rng(0))))
    assert fitted.changes(Graph(x=VECTORS)) == []
    assert ("unrecognised", False) in fitted.verdicts(Graph(x=VECTORS @ ROTATION))


def test_a_profile_holds_no_id_key_or_text(fitted):
    stored = fitted.profile.model_dump_json()
    assert not [part for part in ("u0-", "example.org", "box", '"000001', "en0x") if part in stored]


def test_a_profile_from_before_these_checks_skips_them(fitted):
    stored = json.loads(fitted.profile.model_dump_json())
    del stored["references"]
    only_blanks = {"rows": ROWS, "filled": 1, "numbers": {"values": [0] * 19, "shares": [1] * 19, "rows": ROWS}}
    stored["columns"] |= {f'Column "{name}"': only_blanks for name in ("note", "emb", "mail")}
    changed = NEW.assign(note="neue wörter", emb=list(VECTORS @ ROTATION), mail="new" + NEW["mail"])
    graph = Graph.from_pandas(changed, expected=fitted.reads)
    assert Profile.model_validate(stored).changes(graph, fitted.encoding, fitted.reads, reads_edges=False) == []


def test_a_saved_model_refuses_or_warns(tmp_path):
    graph = Graph.from_pandas(table(0).assign(label=np.arange(ROWS) % 2), link=["mail", "account"])
    fit(graph, cost=0.3, backbone="mlp", max_epochs=1).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    with pytest.raises(InputError, match='"emb" may come from another embedding model'):
        model.predict(Graph.from_pandas(NEW.assign(emb=list(VECTORS @ ROTATION)), expected=model.reads))
    with pytest.warns(ChangedGraphWarning, match='"mail".* only in letter case'):
        model.predict(Graph.from_pandas(NEW.assign(mail=NEW["mail"].str.upper()), expected=model.reads))
