"""Spaces are written in YAML: the shipped ones, a user's files, and the values of KEY=VALUE on the command line."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nodecwr.errors import InputError, unknown
from nodecwr.files import atomic_write

# These limits keep a wrong or hostile file from taking all the memory. They lie far above any real space.
MAX_MEGABYTES = 1
MAX_VALUES = 200_000


def shipped_spaces() -> dict[str, Path]:
    """Return the file of each space that comes with the package, by its name."""
    folder = Path(str(files("nodecwr.search_spaces")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_space(space: str | Path) -> Path:
    """Return the file of a space that is given by a shipped one's name or by a path."""
    shipped = shipped_spaces()
    if str(space) in shipped:
        return shipped[str(space)]
    path = Path(space)
    if path.is_file():
        return path
    looks_like_a_path = path.suffix or path.parent != Path()
    if looks_like_a_path:
        raise InputError.of("no_space_file", "There is no space file {path}.", path=path)
    raise unknown("space", space, shipped)


def read_document(path: Path) -> Any:
    """Return the parsed YAML of a space's file, not yet checked as a space."""
    if path.stat().st_size > MAX_MEGABYTES * 2**20:
        raise InputError.of(
            "space_too_large",
            "{path} is too large for a space: the limit is {limit} MB.",
            path=path,
            limit=MAX_MEGABYTES,
        )
    return _parse(path.read_bytes(), str(path))


def write_document(document: dict[str, Any], path: Path) -> None:
    """Write a space as YAML, in the document's order, with its innermost lists and mappings each on one line."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = None
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    with atomic_write(path) as temporary:
        yaml.dump(document, temporary)


def parse_overrides(texts: Mapping[str, str]) -> dict[str, Any]:
    """Parse each key's text as YAML. It is `VALUE`, `VALUE,VALUE` or a range like `{low: 0, high: 1, samples: 5}`."""
    overrides = {}
    for key, text in texts.items():
        argument = f"{key}={text}"
        if text.startswith(("{", "[")):
            overrides[key] = _parse(text, argument)
        elif key in ("data", "method"):  # these are names, even where YAML would see a number
            overrides[key] = text.split(",")
        else:
            values = _parse(f"[{text}]", argument)
            overrides[key] = values[0] if len(values) == 1 else values
    return overrides


def _parse(content: str | bytes, source: str) -> Any:
    """Parse a file's bytes or an argument's text. `source` names it in an error."""
    try:
        document = YAML(typ="safe", pure=True).load(content)
        # A few aliases can stand for billions of values, so the count stops at the limit.
        too_large = sum(1 for _ in islice(_all_values(document), MAX_VALUES + 1)) > MAX_VALUES
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        if mark and isinstance(content, bytes):
            source = f"{source}, line {mark.line + 1}"
        problem = str(getattr(error, "problem", error))
        raise InputError.of(
            "invalid_yaml", "{source}: this is not valid YAML: {problem}", source=source, problem=problem
        ) from None
    except RecursionError:
        too_large = True
    if too_large:
        raise InputError.of(
            "space_too_large",
            "{source} is nested too deeply, or holds over {limit:,} values.",
            source=source,
            limit=MAX_VALUES,
        )
    return document


def _all_values(node: Any) -> Iterator[Any]:
    yield node
    if isinstance(node, dict):
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _all_values(child)
