"""This module knows what the user typed, and prints text that may hold names from their files."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TextIO

from nodecwr.findings import with_flags

# These are the words of the running command, which a model's report repeats with the reviewer's verdicts.
TYPED_WORDS: ContextVar[tuple[str, ...]] = ContextVar("typed_words", default=())


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines with their control characters spelled out, and findings worded with flags."""
    for line in map(with_flags, lines):
        print("".join(map(_printable, line)), file=file, flush=True)


def _printable(character: str) -> str:
    return character if character.isprintable() else ascii(character).strip("'")


class BrokenPipeSafeStream:
    """This stream drops its text once its reader has left, as `head` does, so that the command can go on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._send(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._send(self._stream.flush)

    def _send(self, action: Callable[[], object]) -> None:
        try:
            action()
        except BrokenPipeError:
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
