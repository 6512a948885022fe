"""This module warns of columns that a fit takes for something other than what they plainly are.

The readers parse dates, amounts and vectors in their common forms. Any other form stays text, which would become
categories, ids or words without an error. The patterns here only have to notice such a form, not to parse it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nodecwr.data.columns import Column
from nodecwr.data.encoders.text import Embedded, Text
from nodecwr.data.encoding import Encoding
from nodecwr.data.graph import Graph
from nodecwr.data.readers.end_kinds import warn_of_different_kinds
from nodecwr.data.readers.join_notes import warn_of_unmatched_keys
from nodecwr.data.relations import KeyMembership
from nodecwr.data.schema import NO_TABLES, ColumnType
from nodecwr.data.words import are_tags, inspected_texts
from nodecwr.findings import Finding, Option

# Lower limits would notice messier columns, and accuse more honest ones. Both were set by judgement.
_MIN_MATCHING_SHARE = 0.6  # of a column's distinct cells, among which a placeholder counts once
_MIN_PLACEHOLDER_FACTOR = 3  # A key such as 0 is a placeholder only if so many times the usual number of nodes have it.
_MAX_EXAMPLE_LENGTH = 40

_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)?"
_YEAR = r"(1[6-9]|2\d)\d\d"
_MONTH_NAME = r"\pL{3,10}\.?"  # in any language
_ENGLISH_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"[0-3]?\d(st|nd|rd|th|er|\.)?"
_DATE_FORMS = (
    rf"{_YEAR}[-/.][01]?\d[-/.][0-3]?\d",
    rf"[0-3]?\d[-/.][0-3]?\d[-/.]{_YEAR}",
    r"[0-3]?\d/[0-3]?\d/\d\d",
    r"[0-3]\d[-.][0-3]\d[-.]\d\d",
    rf"{_YEAR}[-/](0[1-9]|1[0-2])",
    rf"[01]?\d/{_YEAR}",
    rf"{_DAY}[-/ ](de )?{_MONTH_NAME}[-/, ]+(de )?({_YEAR}|\d\d)",
    rf"{_DAY}{_ENGLISH_MONTH}(\d\d){{1,2}}",
    rf"{_MONTH_NAME} {_DAY},? {_YEAR}",
    rf"{_ENGLISH_MONTH}[- ]+\d{{1,4}}",
    rf"{_YEAR} ?[年년] ?\d{{1,2}} ?[月월]( ?\d{{1,2}} ?[日일])?",
    rf"{_YEAR}[01]\d[0-3]\dt\d{{4,6}}\S*",
)
_WEEKDAY = r"\pL{2,10}\.?,? "
_DATE = rf"({_WEEKDAY})?({'|'.join(_DATE_FORMS)})([ t,:_]+(\pL+ )?{_TIME}.{{0,40}})?"

_TIME_UNIT = r"(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?)"
_DURATION_FORMS = (
    rf"-?(\d+ days?,? )?\+?\d*{_TIME} ?(z|utc|[-+][\d:]+)?",
    rf"-?(\d+([.,]\d+)? ?{_TIME_UNIT}[ ,]*)+",
    r"-?p(t?[\d.]+[ymwdhs])+",
)

_NUMBER = r"\d[\d.,'’\pZ]*"
_CURRENCY = r"([a-z]{0,2}\p{Sc}|usd|eur|gbp|jpy|chf|cad|aud|cny|inr|brl|mxn|sek|nok|dkk|pln|kr\.?|zł|rs\.?)"
_AMOUNT_MARK = rf"{_CURRENCY}|^\(.*\)$|\d ?(-|cr|dr)$|[.,]\d\d [a-z]{{3}}$"
_AMOUNT = rf"[-+−(]? ?({_CURRENCY} ?)?[-(]?{_NUMBER}\)?([km]\b)? ?({_CURRENCY}|[a-z]{{2,3}})?[-)]?"

_BETWEEN_NUMBERS = r"([^\pL\d]|e[-+]?\d+|np|numpy|(float|int)\d*|tensor|array|(dense|sparse)?vector|nan|inf)"
_VECTOR = rf"(?s)({_BETWEEN_NUMBERS}|\d)*(\d\.\d*{_BETWEEN_NUMBERS}+\d*){{2}}\d\.\d.*"

_PLACEHOLDER_WORD = (
    r"unknown|missing|undefined|not[ _]?(set|known|available|applicable|provided)|no[ _]?(data|value)|empty|blank|"
    r"default|tbd|x{3,}|[-*?#_.]+|(none|unknown|no-?e?mail|no-?reply|test)@.*"
)
_PLACEHOLDER_NUMBER = r"[-0.: ]+|-1|-?9{3,}"


class _Form(NamedTuple):
    """A column has this form if most of its cells match `pattern` whole, and some have `evidence` in them."""

    what: str
    advice: str
    pattern: str
    evidence: str = ""


# The first that matches is reported: "22 days 08:30" also looks like a day, a month and a year.
_FORMS = (
    _Form("times or durations", "Write them as numbers in one unit", "|".join(_DURATION_FORMS)),
    _Form("dates", "Write them as 2024-01-31 or 2024-01-31T12:00:00Z", _DATE),
    _Form("vectors", "Write them in full as [0.1, -2.4], or as lists in Parquet", _VECTOR, r"\d[^\d.]"),
    _Form("amounts", "Write them as plain numbers in one currency, such as -12.50", _AMOUNT, _AMOUNT_MARK),
)


def misread_warnings(graph: Graph, encoding: Encoding) -> list[Finding]:
    """Return a warning for each column of nodes, edges or keys that seems to be taken for what it is not."""
    warnings = [*_node_warnings(graph, encoding), *_edge_warnings(graph, encoding)]
    for name, keys in graph.keys.items():
        warnings += _key_warnings(name, keys)
    warnings += warn_of_different_kinds(graph.schema or NO_TABLES)
    warnings += warn_of_unmatched_keys(graph.tables)
    return warnings


def _node_warnings(graph: Graph, encoding: Encoding) -> Iterator[Finding]:
    taken_for = dict.fromkeys(encoding.categorical_columns, "categories")
    taken_for |= {encoder.column: "words" for encoder in encoding.encoders if isinstance(encoder, Text | Embedded)}
    for name, column in _unsettled_text(graph.columns, (graph.schema or NO_TABLES).columns):
        warning = _misread_form(f'Column "{name}"', name, column, taken_for.get(name))
        if warning:
            yield warning


def _edge_warnings(graph: Graph, encoding: Encoding) -> Iterator[Finding]:
    categories = {encoder.table: encoder.categories for encoder in encoding.edge_tables}
    categories |= {table: used.categories for table, used in encoding.table_columns.items()}
    for table, edges in graph.edge_tables.items():
        layout = (graph.schema or NO_TABLES).edge_tables.get(table)
        for name, column in _unsettled_text(edges.columns, layout.columns if layout else {}):
            title = f'Column "{name}" of {table}'
            taken_for = "categories" if name in categories.get(table, ()) else None
            warning = _misread_form(title, name, column, taken_for)
            if warning:
                yield warning
            elif are_tags(column.categories, "|"):
                example = next(cell for cell in column.categories if "|" in cell)
                yield _misread(title, name, "tags", example, taken_for, "Give each tag of an edge a column of its own")


def _unsettled_text(
    columns: Mapping[str, Column], column_types: Mapping[str, ColumnType]
) -> Iterator[tuple[str, pd.Categorical]]:
    """Yield the columns of text whose kind no option has named."""
    for name, column in columns.items():
        is_settled = name in column_types and column_types[name].asked
        if isinstance(column, pd.Categorical) and not is_settled:
            yield name, column


def _misread_form(title: str, name: str, column: pd.Categorical, taken_for: str | None) -> Finding | None:
    cells = pc.utf8_lower(inspected_texts(column.categories))
    if len(cells) < 2:
        return None
    for form in _FORMS:
        matching = cells.filter(_matches_whole(cells, form.pattern))
        if len(matching) < _MIN_MATCHING_SHARE * len(cells):
            continue
        examples = matching.filter(pc.match_substring_regex(matching, form.evidence))
        if len(examples):
            return _misread(title, name, form.what, examples[0].as_py(), taken_for, form.advice)
    return None


def _misread(title: str, name: str, what: str, example: str, taken_for: str | None, advice: str) -> Finding:
    template = (
        '{title} seems to hold {what}, such as "{example}", but is not read as {what}: it is {outcome}. '
        "{advice}, or pass {categorical} or {drop}."
    )
    return Finding(
        "misread_column",
        template,
        title=title,
        column=name,
        what=what,
        example=example[:_MAX_EXAMPLE_LENGTH],
        outcome=f"used as {taken_for}" if taken_for else "left out",
        advice=advice,
        categorical=Option("categorical", name),
        drop=Option("drop", name),
    )


def _key_warnings(name: str, keys: KeyMembership) -> Iterator[Finding]:
    """A model stores its warnings, so these quote no key but a placeholder."""
    names = pa.array(keys.names, pa.large_string())
    lowered = pc.utf8_lower(names)
    num_variants = 0 if lowered.equals(names) else len(names) - pc.count_distinct(lowered).as_py()
    if num_variants:
        template = (
            'Keys in "{column}" that differ only in letter case are kept apart, and {count:,} do. If they are the '
            "same, as mail addresses are, write them all in lower case."
        )
        yield Finding("keys_differ_in_case", template, column=name, count=num_variants)

    shared = np.flatnonzero(keys.sizes > 1)
    if not len(shared):
        return
    sizes = keys.sizes[shared]
    is_word = _matches_whole(lowered.take(shared), _PLACEHOLDER_WORD).to_numpy(zero_copy_only=False)
    is_number = _matches_whole(lowered.take(shared), _PLACEHOLDER_NUMBER).to_numpy(zero_copy_only=False)
    is_outsized = (sizes == sizes.max()) & (sizes >= _MIN_PLACEHOLDER_FACTOR * np.median(keys.sizes))
    placeholders = shared[is_word | (is_number & is_outsized)]
    if len(placeholders):
        largest = placeholders[keys.sizes[placeholders].argmax()]
        template = (
            'The key "{key}" in "{column}" looks like a placeholder, but joins {count:,} nodes as if they shared it. '
            "If it means that there is no key, leave those cells blank."
        )
        yield Finding("placeholder_key", template, key=keys.names[largest], column=name, count=int(keys.sizes[largest]))


def _matches_whole(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^({pattern})$")
