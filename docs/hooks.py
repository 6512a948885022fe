"""These MkDocs hooks add what only the built site has: the generated reference, and the files that pages link to.

A page asks for generated text with a comment, which a git host does not show: `<!-- help: fit -->` or `<!-- keys -->`.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from inspect import cleandoc
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

from nodecwr.cli import main
from nodecwr.core.config import TrainConfig
from nodecwr.core.settings import Settings
from nodecwr.data.split_config import SplitConfig
from nodecwr.experiment.space.sections import Tuning
from nodecwr.learners import learner_classes
from nodecwr.rules import RULES

ROOT = Path(__file__).parents[1]
# Pages link to the repository's own files as `../examples/gamblers.py`, which works on a git host.
LINK_OUT_OF_DOCS = re.compile(r"\]\(\.\./([^)#]+)")
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPE_NAMES = {
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "boolean": "`true` or `false`",
    "array": "a list",
    "object": "a mapping",
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the changelog, and a page that shows each source file to which a page links."""
    linked = {path for page in files.documentation_pages() for path in LINK_OUT_OF_DOCS.findall(page.content_string)}
    for path in linked - {"CHANGELOG.md"}:
        source = (ROOT / path).read_text(encoding="utf-8")
        listing = f"# {path}\n\n````{Path(path).suffix.lstrip('.')}\n{source}````\n"
        files.append(File.generated(config, _page_of(path), content=listing, inclusion=InclusionLevel.NOT_IN_NAV))
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, _page_of("CHANGELOG.md"), content=changelog))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Point a page's links at the pages that `on_files` added, and fill in the text that it asks for."""
    markdown = LINK_OUT_OF_DOCS.sub(lambda link: f"]({_page_of(link[1])}", markdown)
    markdown = re.sub(r"<!-- help: (\w+) -->", lambda comment: _help_text(comment[1]), markdown)
    return re.sub("<!-- keys -->", lambda _: "\n\n".join(_key_sections()), markdown)


def _page_of(path: str) -> str:
    return "changelog.md" if path == "CHANGELOG.md" else f"source/{path}.md"


def _help_text(command: str) -> str:
    os.environ["COLUMNS"] = "100"  # as wide as the page shows without scrolling
    with redirect_stdout(io.StringIO()) as printed:
        main([command, "--help-all"])
    return f"```text\n{printed.getvalue()}```"


def _key_sections() -> Iterator[str]:
    """Yield the headings, descriptions and tables of all the keys, from the classes that validate them."""
    yield "## Splits and noise"
    yield _key_table(SplitConfig)
    yield "## Training"
    for learner in learner_classes():
        yield "### With " + ", ".join(f"`{name}`" for name in learner.named_parts("backbone"))
        yield _key_table(learner, leave_out=("backbone", "loss", "objective"))
    for role, title in ("backbone", "Backbones"), ("loss", "Losses"), ("objective", "Objectives"):
        yield f"## {title}"
        for owner in learner_classes() if role == "backbone" else [TrainConfig]:
            for name, part in owner.named_parts(role).items():
                yield f"### `{role}={name}`"
                yield cleandoc(part.__doc__ or "")
                yield _key_table(part, prefix=f"{role}.", leave_out=("kind",))
    yield "## Rules"
    for name, rule in RULES.items():
        yield f"### `rules={name}`"
        yield _key_table(rule, keys=rule.keys_by_field())
    yield "## Searches"
    yield _key_table(Tuning, prefix="tune.")


def _key_table(
    settings: type[Settings], prefix: str = "", leave_out: tuple[str, ...] = (), keys: dict[str, str] | None = None
) -> str:
    """Return a row for each field, or for those in `keys`, which maps a field to the key that sets it."""
    if keys is None:
        keys = {field: prefix + field for field in settings.model_fields if field not in leave_out}
    if not keys:
        return "It has no keys of its own."
    schemas = settings.model_json_schema(by_alias=False)["properties"]
    rows = ["| Key | Default | Takes |", "|---|---|---|"]
    for field, key in keys.items():
        default = schemas[field].get("default")
        default_cell = "" if default is None else f"`{str(default).lower()}`"
        rows.append(f"| `{key}` | {default_cell} | {_allowed_values(schemas[field])} |")
    return "\n".join(rows)


def _allowed_values(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return "; or ".join(_allowed_values(choice) for choice in schema["anyOf"] if choice.get("type") != "null")
    if "const" in schema or "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if "minimum" in schema and schema["minimum"] == schema.get("maximum"):
        return f"`{schema['minimum']}`"
    bounds = " and ".join(f"{sign} {schema[bound]:,}" for bound, sign in BOUNDS.items() if bound in schema)
    return f"{TYPE_NAMES[schema['type']]} {bounds}".strip()
