"""These encoders take free text: as TF-IDF weights of its words, and as a pretrained model's embedding."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ConfigDict, Field, model_validator
from scipy.sparse import csr_array, vstack

from nodecwr.core.types import FloatArray, IntArray
from nodecwr.data.encoders import sampled
from nodecwr.data.encoders.base import required_column
from nodecwr.data.encoders.matrices import VectorEncoder
from nodecwr.data.encoders.vocabularies import Bag, most_common
from nodecwr.data.graph import Graph
from nodecwr.data.sentences import Embeddings, embed
from nodecwr.data.words import words_of
from nodecwr.errors import InputError
from nodecwr.findings import Finding, Option

# These three bound memory, and were set by judgement.
MAX_WORDS = 20_000
MAX_CHARACTERS = 10**9  # of a column
_TEXTS_PER_CHUNK = 10_000


def required_texts(graph: Graph, name: str) -> pd.Categorical:
    """Return the graph's column of this name, or raise `InputError` unless it holds text of a size that can be used."""
    column = required_column(graph, name)
    if not isinstance(column, pd.Categorical):
        template = 'Column "{column}" holds numbers, but the model read text there. Read it with expected=.'
        raise InputError.of("numbers_for_text", template, column=name)
    size = column.categories.str.len().to_numpy().sum()
    if size > MAX_CHARACTERS:
        template = 'Column "{column}" has {size:,} characters; the limit is {limit:,}. Pass {drop}.'
        drop = Option("drop", name)
        raise InputError.of("too_much_text", template, column=name, size=size, limit=MAX_CHARACTERS, drop=drop)
    return column


class Text(Bag):
    """This encodes the commonest words that two nodes or more use, by TF-IDF.

    A word's weight is (1 + log count) × idf, where idf = log(1 + nodes / nodes with the word).
    """

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    kind: Literal["text"] = "text"
    column: str
    idf: list[float] = Field(alias="rarities")  # its name in model.json

    @model_validator(mode="after")
    def _require_an_idf_for_each_word(self) -> Self:
        if len(self.idf) != len(self.names):
            raise ValueError("there should be an IDF for each word")
        return self

    @classmethod
    def fit(cls, graph: Graph, name: str) -> Self:
        """Choose the words of the column `name`. Each distinct text is split once, however many nodes have it."""
        column = required_texts(graph, name)
        sampled_codes = np.unique(sampled(column.codes))
        nodes_per_text = np.bincount(column.codes)[sampled_codes]

        mentions = []
        for first_row, rows, words in _words_in_chunks(column.categories[sampled_codes]):
            pairs = pa.table({"row": rows, "word": words}).group_by(["row", "word"]).aggregate([])
            num_nodes = nodes_per_text[first_row + pairs["row"].to_numpy()]
            mentions.append(pairs.append_column("nodes", pa.array(num_nodes)))
        frequencies = pa.concat_tables(mentions).group_by("word").aggregate([("nodes", "sum")]).sort_by("word")

        vocabulary = frequencies.take(most_common(frequencies["nodes_sum"].to_numpy(), MAX_WORDS))
        idf = np.log1p(nodes_per_text.sum() / vocabulary["nodes_sum"].to_numpy()).round(3)
        return cls(column=name, names=vocabulary["word"].to_pylist(), idf=idf.tolist())

    @property
    def num_features(self) -> int:
        return len(self.names)

    @property
    def feature_names(self) -> list[str]:
        return [f'{self.column}: "{word}"' for word in self.names]

    @property
    def feature_sources(self) -> list[str]:
        return [self.column] * self.num_features

    def counts(self, graph: Graph, nodes: IntArray | None = None) -> csr_array:
        """Return the TF-IDF weights of these nodes, or of all, with shape (nodes, words)."""
        column = required_texts(graph, self.column)
        if nodes is not None:
            column = column[nodes].remove_unused_categories()
        vocabulary = pa.array(self.names, pa.large_string())

        chunks = []
        for first_row, rows, words in _words_in_chunks(column.categories):
            positions = pc.index_in(words, vocabulary).fill_null(-1).to_numpy()
            is_known = positions >= 0
            ones = np.ones(is_known.sum(), np.float32)
            shape = min(_TEXTS_PER_CHUNK, len(column.categories) - first_row), len(vocabulary)
            chunks.append(csr_array((ones, (rows[is_known], positions[is_known])), shape))  # repeats add up

        weights = vstack(chunks, format="csr")
        weights.data = (1 + np.log(weights.data)) * np.array(self.idf, np.float32)[weights.indices]
        return weights[column.codes]

    def describe(self) -> list[Finding]:
        template = 'Text: column "{column}", as {count:,} weighted words'
        return [Finding("text_column", template, column=self.column, count=len(self.names))]


def _words_in_chunks(texts: pd.Index) -> Iterator[tuple[int, IntArray, pa.Array]]:
    """Yield each chunk's first row, and its words beside their rows within the chunk."""
    for first_row in range(0, len(texts), _TEXTS_PER_CHUNK):
        chunk = texts[first_row : first_row + _TEXTS_PER_CHUNK]
        rows, words = words_of(pa.array(chunk.to_numpy(), pa.large_string()))
        yield first_row, rows, words


class Embedded(VectorEncoder):
    """This encodes text as a sentence-transformers model embeds it."""

    kind: Literal["embedded"] = "embedded"
    model: str
    """This is a name on the Hugging Face hub, or the absolute path of a folder."""
    probe: list[float]
    """This is the embedding of a fixed sentence, by which another model under the same name is noticed."""

    @classmethod
    def fit(cls, graph: Graph, name: str, model: str) -> Self:
        """Embed the column `name` with `model`, and fit the scales."""
        model = _absolute_if_folder(model)
        embeddings = _cached_embeddings(graph, name, model)
        return cls.from_vectors(embeddings.vectors, column=name, model=model, probe=embeddings.probe.tolist())

    def vectors(self, graph: Graph) -> FloatArray:
        model = self.model
        if graph.schema and graph.schema.text_model:
            model = _absolute_if_folder(graph.schema.text_model)
        embeddings = _cached_embeddings(graph, self.column, model)
        if not embeddings.matches(np.array(self.probe)):
            template = "{model} is not the text model of the fit. Name a copy of that one with {option}."
            raise InputError.of("other_text_model", template, model=model, option=Option("text_model"))
        return embeddings.vectors

    def describe(self) -> list[Finding]:
        template = 'Text: column "{column}", embedded by {model}'
        return [Finding("embedded_column", template, column=self.column, model=self.model)]


def _absolute_if_folder(model: str) -> str:
    """Return a name that finds the model from any working directory."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


# Embedding is slow and a fit encodes its graph several times, so the result is kept for as long as the graph lives.
_embedding_cache: WeakKeyDictionary[Graph, dict[tuple[str, str], Embeddings]] = WeakKeyDictionary()


def _cached_embeddings(graph: Graph, name: str, model: str) -> Embeddings:
    """Return a vector for each node, which is NaN where its text is blank."""
    cache = _embedding_cache.setdefault(graph, {})
    if (name, model) not in cache:
        column = required_texts(graph, name)
        distinct = embed(column.categories.tolist(), model)
        distinct.vectors[column.categories == ""] = np.nan
        cache[name, model] = distinct._replace(vectors=distinct.vectors[column.codes])
    return cache[name, model]
