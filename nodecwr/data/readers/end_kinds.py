"""An edge joins two cases. This module notices ends that are named for different things, as customers and merchants.

If both kinds are numbered from 1, every id matches some case, so only the names can show the mistake.
"""

import re

from nodecwr.data.readers.ends import SOURCE_NAMES, TARGET_NAMES
from nodecwr.data.schema import Schema
from nodecwr.findings import Finding, Option

# Words that say which end a column is, or how one case stands to another, and not what kind of thing it names.
_ROLE_WORDS = {
    *SOURCE_NAMES,
    *TARGET_NAMES,
    *("start", "end", "left", "right", "head", "tail", "first", "second", "in", "out", "orig", "origin", "tgt"),
    *("parent", "child", "other", "friend", "neighbour", "neighbor", "peer", "partner", "contact", "counterparty"),
    *("sender", "receiver", "recipient", "beneficiary", "originator", "payer", "payee", "caller", "callee"),
    *("follower", "followee", "followed", "following", "citing", "cited", "referrer", "referred", "rater", "ratee"),
    *("buyer", "seller", "lender", "borrower", "manager", "related", "linked"),
}
_ID_WORDS = {"id", "ids", "key", "uuid", "no", "number", "code"}
_COMMON_THINGS = {"user", "customer", "client", "account", "merchant", "shop", "item", "product", "device", "card"}


def different_kinds(source: str, target: str, id_of_cases: str | None) -> Finding | None:
    """Return what to do if an edge table's ends are named for different things, and otherwise None."""
    source_words = _words(source)
    target_words = _words(target)
    source_kind = source_words - _ID_WORDS
    target_kind = target_words - _ID_WORDS
    kind_words = source_kind | target_kind

    name_the_same_kind = source_kind <= target_kind or target_kind <= source_kind
    name_a_role = bool(kind_words & _ROLE_WORDS)
    if name_the_same_kind or name_a_role:
        return None

    case_words = _words(id_of_cases or "")
    are_both_ids = bool(source_words & _ID_WORDS and target_words & _ID_WORDS)
    name_a_known_thing = bool(kind_words & (_COMMON_THINGS | case_words))
    if not (are_both_ids or name_a_known_thing):
        return None

    foreign_end = source if target_kind & case_words else target
    return Finding(
        "two_kinds_of_end",
        'The edges\' ends "{source}" and "{target}" are named for different things, but both are read as ids of cases. '
        "If one names something else, give their table with {table} in place of {edges}, and pass {link}. "
        'If both name cases, head them "source" and "target".',
        source=source,
        target=target,
        table=Option("table"),
        edges=Option("edges"),
        link=Option("link", f"TABLE.{foreign_end}"),
    )


def warn_of_different_kinds(schema: Schema) -> list[Finding]:
    """Return a warning for each edge table whose ends are named for different things."""
    warnings = [different_kinds(*layout.ends, schema.id) for layout in schema.edge_tables.values() if layout.ends]
    return [warning for warning in warnings if warning is not None]


def _words(name: str) -> set[str]:
    """Return a name's words in lower case. Digits and single letters only tell two ends apart, as in user_a."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[^\W\d_]{2,}", spaced.lower()))
