"""These helpers put counts, names and lists into the sentences of messages and reports."""

from collections.abc import Sequence

# Both were set by judgement. A page's lists and tables have less room than a sentence.
MAX_NAME_LENGTH = 60
MAX_QUOTED_LENGTH = 80


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 node" or "2,500 nodes"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listing(names: Sequence[str], limit: int = 20) -> str:
    """Return the first `limit` names with commas between them, and say how many more there are."""
    shown = ", ".join(names[:limit])
    if len(names) <= limit:
        return shown
    return f"{shown} and {len(names) - limit:,} more"


def join_with_and(items: Sequence[str]) -> str:
    """Return the items as a sentence lists them: "a, b and c"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def clipped(text: str, length: int) -> str:
    """Return the text, cut to `length` characters if it is longer."""
    return text if len(text) <= length else text[: length - 1] + "…"


def shown_name(name: object) -> str:
    """Return a cell, an id, a class or a column's name, cut short if it is long."""
    return clipped(str(name), MAX_NAME_LENGTH)


def quoted(name: object) -> str:
    """Return a name or a cell for a sentence: in quotes, and cut short if it is long."""
    return f'"{clipped(str(name), MAX_QUOTED_LENGTH)}"'
