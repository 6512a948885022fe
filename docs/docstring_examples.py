"""This extension of Griffe, which reads the docstrings for the Python reference, shows their examples as code."""

from typing import Any

import griffe


class ExamplesAsCode(griffe.Extension):
    """Griffe takes a section for code only if it is headed "Examples", and reads our "Example" as Markdown."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
