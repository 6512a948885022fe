"""The errors that the command line shows as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class NodecwrError(Exception):
    """A job that could not be finished."""

    exit_code = 1


class InputError(NodecwrError, ValueError):
    """Something that the user gave is wrong; the message names it."""

    exit_code = 2


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    nearest = get_close_matches(str(name), choices, n=1)
    advice = f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(choices)}."
    return InputError(f'Unknown {kind} "{name}". {advice}')
