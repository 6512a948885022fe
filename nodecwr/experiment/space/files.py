"""Spaces as YAML: the shipped ones, a user's files, and KEY=VALUE on the command line."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nodecwr.errors import InputError, unknown
from nodecwr.files import atomic_write

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000


def shipped_spaces() -> dict[str, Path]:
    folder = Path(str(files("nodecwr.search_spaces")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_space(space: str | Path) -> Path:
    """A shipped space by its name, or a file by its path."""
    path, shipped = Path(space), shipped_spaces()
    if str(space) in shipped:
        return shipped[str(space)]
    if path.is_file():
        return path
    if path.suffix or path.parent != Path():
        raise InputError(f"There is no space file {path}.")
    raise unknown("space", space, shipped)


def read_document(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is too large for a space: the limit is {MAX_BYTES >> 20} MB.")
    return _parse(path.read_bytes(), str(path))


def write_document(document: dict[str, Any], path: Path) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.sort_base_mapping_type_on_output = None, False  # type: ignore[assignment]
    with atomic_write(path) as temporary:
        yaml.dump(document, temporary)


def parse_overrides(texts: Mapping[str, str]) -> dict[str, Any]:
    """Each text is `VALUE`, `VALUE,VALUE` or `{low: 0, high: 1, samples: 5}`. Values are read as YAML."""
    overrides = {}
    for key, text in texts.items():
        argument = f"{key}={text}"
        if text.startswith(("{", "[")):
            overrides[key] = _parse(text, argument)
        elif key in ("data", "method"):
            overrides[key] = text.split(",")
        else:
            values = _parse(f"[{text}]", argument)
            overrides[key] = values[0] if len(values) == 1 else values
    return overrides


def _parse(text: str | bytes, source: str) -> Any:
    try:
        document = YAML(typ="safe", pure=True).load(text)
        # A few aliases can stand for billions of values.
        too_large = any(islice(_walk(document), MAX_VALUES, None))
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark and isinstance(text, bytes) else ""
        raise InputError(f"{source}{where}: this is not valid YAML: {getattr(error, 'problem', error)}") from None
    except RecursionError:
        too_large = True
    if too_large:
        raise InputError(f"{source} is nested too deeply, or holds over {MAX_VALUES:,} values.")
    return document


def _walk(node: Any) -> Iterator[bool]:
    yield True
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _walk(child)
