"""Free text and vectors, from a user's file to an answer."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, strategies
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

import nodecwr
from nodecwr import Graph, InputError
from nodecwr.data.encoding import Encoding
from nodecwr.data.words import words_of

ROWS = 240
Y = np.arange(ROWS) % 3
SCRIPTS = {
    "latin": ("abcdefghijklmnop", " "),
    "cyrillic": ("абвгдежзиклмнопр", " "),
    "devanagari": (["कि", "खा", "गु", "घे", "चो", "जै", "टं", "डी"], " "),
    "han": ("山水火木金土日月人口手足目耳心力", ""),
    "thai": ([letter + vowel for letter in "กขคงจฉชซ" for vowel in "\u0e34\u0e38"], ""),
}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def table(**columns):
    return pd.DataFrame({"id": range(ROWS), **columns, "label": np.where(np.arange(ROWS) < 180, Y.astype(str), None)})


def sentences(script="latin"):
    """Each has three of its class's eight words, among five that any class may use."""
    (letters, space), random = SCRIPTS[script], np.random.default_rng(0)
    words = random.permutation([first + second for first in letters for second in letters if first != second])
    chosen = [[*random.choice(words[8 * y : 8 * y + 8], 3), *random.choice(words[24:], 5)] for y in Y]
    return [space.join(random.permutation(text_words)) + "." for text_words in chosen]


def vectors():
    return (np.random.default_rng(0).normal(size=(ROWS, 6)) + 4 * np.eye(3, 6)[Y]).round(3)


def hidden_accuracy(model):
    return (model.predictions["best_guess"].astype(int) == Y)[180:].mean()


def described(frame, **options):
    graph = Graph.from_pandas(frame, **options)
    return "\n".join([*Encoding.fit(graph).describe(), *graph.notes])


@pytest.mark.slow
@pytest.mark.parametrize("script", [*SCRIPTS, "vectors"])
def test_the_default_fit_finds_an_answer_that_lies_only_there(script, tmp_path):
    cells = [json.dumps(row) for row in vectors().tolist()] if script == "vectors" else sentences(script)
    table(cell=cells).to_csv(tmp_path / "nodes.csv", index=False)
    edges = np.random.default_rng(1).integers(ROWS, size=(ROWS, 2))
    pd.DataFrame(edges, columns=["source", "target"]).to_csv(tmp_path / "edges.csv", index=False)
    model = nodecwr.fit(nodecwr.load_graph(tmp_path), cost=0.3, max_epochs=60)
    assert hidden_accuracy(model) > 0.9 and not model.evaluation.cautions
    model.save(tmp_path / "model")
    saved = nodecwr.load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(saved.predict(nodecwr.load_graph(tmp_path, expected=saved.reads)), model.predictions)


def test_weights_equal_their_formula_on_scikit_learns_counts():
    texts = [text.upper() if row % 2 else text for row, text in enumerate(sentences())]
    texts[3:6] = "", texts[0], "Never_seen, words!"
    graph = Graph.from_pandas(table(note=texts))
    counter = CountVectorizer(token_pattern=r"[^\W_]+", min_df=2)
    counts, (encoder,) = counter.fit_transform(texts).toarray(), Encoding.fit(graph).encoders
    weights = np.where(counts, 1 + np.log(counts.clip(1)), 0) * np.log1p(ROWS / (counts > 0).sum(0))
    assert encoder.names == list(counter.get_feature_names_out())
    np.testing.assert_allclose(encoder.encode(graph).toarray(), normalize(weights), atol=1e-3)


@given(strategies.lists(strategies.text(max_size=12), max_size=5))
def test_a_texts_words_do_not_depend_on_its_neighbours(texts):
    rows, words = words_of(pa.array(texts, pa.string()))
    for row, text in enumerate(texts):
        assert words.filter(rows == row).to_pylist() == words_of(pa.array([text]))[1].to_pylist()


def test_scripts_without_spaces_count_characters_and_pairs():
    _, words = words_of(pa.array(["ok, 東京都 🙂"]))
    assert words.to_pylist() == ["ok", "東", "京", "都", "🙂", "東京", "京都", "都🙂"]


@pytest.mark.parametrize(
    ("cells", "options", "line"),
    [
        ([f"user-{row:x}@example.org" for row in range(ROWS)], {}, "Left out (ids"),
        (["new york", "sao paulo", "lima"] * 80, {}, "Categorical columns: note"),
        (["new york", "sao paulo", "lima"] * 80, {"text": "note"}, "as 5 weighted words"),
        (sentences()[:100] + ["thank you"] * 140, {}, 'Text: column "note"'),
        (sentences()[:100] + ["thank you"] * 140, {"categorical": "note"}, "Categorical columns: note"),
        (sentences(), {"drop": "note"}, "Left out (drop=): note"),
        ([["red", "big"], ["blue"], None] * 80, {}, "as 3 weighted words"),
        ([[7, 31], [7], []] * 80, {}, "as 2 weighted words"),
        (["(0.5, 1.0]", "(1.0, 2.5]"] * 120, {}, "Categorical columns: note"),
        (["1,234.5", "12.25", "7.5"] * 80, {}, "Numeric columns: age, note"),
    ],
)
def test_what_a_column_is_taken_for(cells, options, line):
    assert line in described(table(age=Y * 1.5, note=cells), **options)


def test_a_first_column_of_text_is_no_id():
    assert 'Text: column "note"' in described(table(note=sentences()).drop(columns="id"))


def test_a_word_that_gives_the_label_away_is_named():
    texts = [text + " Suspended" * int(y == 1) for text, y in zip(sentences(), Y, strict=True)]
    model = nodecwr.fit(Graph.from_pandas(table(note=texts)), cost=0.3, backbone="mlp", max_epochs=1)
    assert any('"suspended" in column "note" gives the label away' in line for line in model.evaluation.cautions)


@pytest.mark.parametrize(
    "written",
    [
        list,
        np.array,
        str,
        lambda row: str(tuple(row)),
        lambda row: np.array2string(np.array(row), max_line_width=20),
        lambda row: "{" + ",".join(map(str, row)) + "}",
        lambda row: ";".join(map(str, row)),
        lambda row: " ".join(f"{value:E}" for value in row),
    ],
)
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_vectors_are_read_however_they_are_written(written, suffix, tmp_path):
    expected = vectors()
    cells = [None, *map(written, expected[1:].tolist())]
    getattr(table(embedding=cells), f"to_{suffix}")(tmp_path / f"nodes.{suffix}", index=False)
    graph, expected[0] = nodecwr.load_graph(tmp_path), np.nan
    np.testing.assert_allclose(graph.vectors["embedding"], expected, rtol=1e-6)
    x = Encoding.fit(graph).features(graph)
    assert Encoding.fit(graph).feature_names[-2:] == ["embedding[5]", "embedding: blank"]
    assert x[0].tolist() == [0] * 6 + [1] and not x[1:, 6].any()


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("[1.5, 2.5]", "2 numbers, where most have 6"),
        ("[0.1 0.2 ... 0.9]", "not a vector"),
        ("[inf,1,1,1,1,1]", "infin"),
    ],
)
def test_a_broken_vector_is_named_and_a_model_refuses_it(cell, problem):
    cells = list(map(str, vectors().tolist()))
    model = nodecwr.fit(Graph.from_pandas(table(embedding=cells)), cost=0.3, backbone="mlp", max_epochs=1)
    broken = table(age=Y * 1.5, embedding=[*cells[:7], cell, *cells[8:]])
    description = described(broken)
    assert problem in description and "position 7" in description and "Vectors" not in description
    with pytest.raises(InputError, match=problem):
        Graph.from_pandas(broken, expected=model.reads)


@pytest.mark.filterwarnings("ignore:Column .embedding. is blank")
def test_a_model_needs_vectors_of_its_own_length_and_takes_blank_ones():
    graph = Graph.from_pandas(table(embedding=list(vectors())))
    model = nodecwr.fit(graph, cost=0.3, backbone="mlp", max_epochs=1, split="fit")  # one model for every node
    with pytest.raises(InputError, match="vectors of 6 numbers"):
        model.predict(Graph.from_pandas(table(embedding=list(vectors()[:, :5])), expected=model.reads))
    blank = Graph.from_pandas(table(embedding=[None] * ROWS), expected=model.reads)
    assert model.predict(blank, allow_drift=True)["confidence"].nunique() == 1


def test_too_long_a_vector_is_refused():
    with pytest.raises(InputError, match="limit is 16,384"):
        Graph.from_pandas(table(embedding=[np.ones(20_000)] * ROWS))


def test_a_text_model_needs_text():
    with pytest.raises(InputError, match="no column holds free text"):
        described(table(age=Y * 1.5), text_model=MINILM)


@pytest.fixture
def folder():
    if "NODECWR_TEST_TEXT_MODEL" not in os.environ:
        pytest.skip(f"needs NODECWR_TEST_TEXT_MODEL, a folder that holds {MINILM}")
    return os.environ["NODECWR_TEST_TEXT_MODEL"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "named"),
    [
        ("marker.Marker", "marker.Marker"),
        ("sentence_transformers.models.Dense", "marker.Marker"),
        ("sentence_transformers.models.Router", "Router"),
        ("sentence_transformers.models.WordEmbeddings", "WordEmbeddings"),
    ],
)
@pytest.mark.parametrize("name", ["sentence-transformers/coded", "coded"])
def test_a_text_model_that_names_code_is_refused_before_it_is_loaded(module, named, name, tmp_path, monkeypatch):
    model = tmp_path / "sentence-transformers" / "coded"
    model.mkdir(parents=True)
    (model / "marker.py").write_text("open('imported', 'w').close()\nclass Marker: ...\n")
    (model / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": module}]))
    settings = {"in_features": 2, "out_features": 2, "activation_function": "marker.Marker"}
    (model / "config.json").write_text(json.dumps(settings))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(model)
    with pytest.raises(InputError, match=f"names code to import.*{named}"):
        described(table(note=sentences()), text_model=name)
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
def test_a_bfloat16_text_model_is_the_fits_own_whatever_else_is_in_the_batch(folder, tmp_path):
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(folder, device="cpu").bfloat16().save(str(tmp_path), create_model_card=False)
    nodes = table(note=sentences())[:40]
    graph = Graph.from_pandas(nodes, text="note", text_model=str(tmp_path))
    encoding = Encoding.fit(graph)
    other = nodes[:3].assign(note=[nodes["note"][0], "short", "a much longer text " * 40])
    features = encoding.features(Graph.from_pandas(other, expected=encoding.reads(graph.schema)))
    np.testing.assert_allclose(features[0], encoding.features(graph)[0], atol=1e-3)

    full_precision = Encoding.fit(Graph.from_pandas(nodes, text="note", text_model=folder))
    np.testing.assert_allclose(full_precision.features(graph), encoding.features(graph), atol=0.3)


@pytest.mark.slow
def test_a_text_model_knows_words_that_no_label_has(folder, tmp_path):
    seen = ["dog cat horse cow sheep", "car truck bus train van", "apple pear plum grape peach"]
    unseen = ["wolf tiger zebra goat", "taxi tram lorry jeep", "mango cherry apricot melon"]
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice((seen if row < 180 else unseen)[y].split(), 4)) for row, y in enumerate(Y)]
    nodes, edges = table(note=texts), pd.DataFrame({"source": [0], "target": [1]})
    words, embedded = (
        nodecwr.fit(Graph.from_pandas(nodes, edges, text="note", text_model=model), cost=0.3, max_epochs=60)
        for model in (None, folder)
    )
    assert hidden_accuracy(words) < 0.7 < 0.9 < hidden_accuracy(embedded)
    embedded.save(tmp_path / "model")
    saved = nodecwr.load_model(tmp_path / "model")
    again = saved.predict(Graph.from_pandas(nodes, edges, expected=saved.reads))
    pd.testing.assert_frame_equal(again, embedded.predictions, atol=1e-5)

    other = shutil.copytree(folder, tmp_path / "other")
    pooling = json.loads((settings := other / "1_Pooling" / "config.json").read_text())
    settings.write_text(json.dumps(pooling | {"pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": True}))
    with pytest.raises(InputError, match="not the text model of the fit"):
        saved.predict(Graph.from_pandas(nodes, edges, expected=saved.reads, text_model=str(other)))
    with pytest.raises(InputError, match="neither a model's folder"):
        described(nodes, text="note", text_model=str(tmp_path / "model"))
