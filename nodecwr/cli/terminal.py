"""Printing text that may hold names from a user's files."""

from typing import TextIO


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines with their control characters spelled out."""
    for line in lines:
        print("".join(char if char.isprintable() else ascii(char)[1:-1] for char in line), file=file, flush=True)
