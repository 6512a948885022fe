"""This module words the command that fits a model again with the verdicts that its report saves."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import PurePath
from typing import Self

VERDICTS = "verdicts.csv"


@dataclass(frozen=True)
class Refit:
    """The page saves verdicts as `file_name`, and shows the `command`, and maybe the `python`, that reads them."""

    file_name: str
    advice: str
    command: str
    python: str = ""

    @classmethod
    def after(cls, words: Sequence[str]) -> Self:
        """Return the refit for the model that `nodecwr` made with these words. There are none for a fit in Python."""
        if not words or words[0] != "fit":
            return cls(
                VERDICTS,
                "Then give the file beside any other labels, with the data and the aim as before:",
                f"nodecwr fit DATA AIM --labels {VERDICTS} --out NEW_MODEL",
                f'nodecwr.load_graph(DATA, labels=[*other_label_files, "{VERDICTS}"])',
            )
        kept, out = _without_destination(words)
        # Earlier verdicts stay in the command, so the new ones may not take their file's name.
        taken = {PurePath(word.rpartition("=")[2]).name for word in kept}
        numbered = (f"verdicts{number}.csv" for number in count(2))
        file_name = next(name for name in numbered if name not in taken) if VERDICTS in taken else VERDICTS
        command = shlex.join(["nodecwr", *kept, "--labels", file_name, "--out", _next_name(out)])
        return cls(file_name, f"Then move {file_name} to the folder in which you ran the fit, and run there:", command)


def _without_destination(words: Sequence[str]) -> tuple[list[str], str]:
    """Return the words less `--out` and `--overwrite`, and the folder that `--out` named."""
    kept = []
    out = "model"
    remaining = iter(words)
    for word in remaining:
        flag, has_value, value = word.partition("=")
        if flag == "--out":
            out = value if has_value else next(remaining)
        elif flag != "--overwrite":
            kept.append(word)
    return kept, out


def _next_name(folder: str) -> str:
    """Return model2 for model and for model1, so that this report stays."""
    folder = folder.rstrip("/\\")
    match = re.search(r"[0-9]+$", folder)
    if match is None:
        return f"{folder}2"
    return folder[: match.start()] + str(int(match[0]) + 1).zfill(len(match[0]))
