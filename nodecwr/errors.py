"""These are the errors and warnings that the command line shows as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

from nodecwr.findings import Finding


class NodecwrError(Exception):
    """A job could not be finished.

    Its `kind` and `fields` say what went wrong, for code that must not depend on the wording.

    Example:
        >>> error = NodecwrError(Finding("too_few_labels", "There are only {count} labels.", count=3))
        >>> error.kind, error.fields
        ('too_few_labels', {'count': 3})
    """

    exit_code = 1

    @property
    def finding(self) -> Finding:
        """The cause, as data. An error that a plug-in raised with plain text has the kind `other`."""
        if self.args and isinstance(self.args[0], Finding):
            return self.args[0]
        return Finding("other", "{text}", text=str(self))

    @property
    def kind(self) -> str:
        """A stable name for the cause, such as `unknown_name`."""
        return self.finding.kind

    @property
    def fields(self) -> dict[str, Any]:
        """The values that the message mentions, by name."""
        return self.finding.fields

    @classmethod
    def of(cls, kind: str, template: str, /, **fields: Any) -> Self:
        """Make the error from the arguments of a `Finding`."""
        return cls(Finding(kind, template, **fields))


class InputError(NodecwrError, ValueError):
    """Something that the user gave is wrong, and the message names it.

    Example:
        >>> try:
        ...     nodecwr.load_graph("demo", label="staus")
        ... except nodecwr.InputError as error:
        ...     print(error.kind, error.fields)
    """

    exit_code = 2


class ChangedGraphWarning(UserWarning):
    """A graph differs from the fit's in a way that matters: a column has drifted, or its edges go unused.

    Example:
        >>> warnings.simplefilter("error", nodecwr.ChangedGraphWarning)  # `predict` then stops at any change
    """

    @property
    def finding(self) -> Finding:
        """The change, as data with a `kind` and `fields`."""
        return Finding.from_json(self.args[0])


class VoidGuaranteeWarning(ChangedGraphWarning):
    """The graph or its labels are not those that were certified, so the guarantee does not hold.

    Example:
        >>> warnings.simplefilter("error", nodecwr.VoidGuaranteeWarning)
    """


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    with_swapped_letters = [choice for choice in choices if sorted(choice) == sorted(str(name))]
    nearest = get_close_matches(str(name), with_swapped_letters, n=1) or get_close_matches(str(name), choices, n=1)
    if nearest:
        template = 'Unknown {what} "{name}". Did you mean "{nearest}"?'
        return InputError.of("unknown_name", template, what=what, name=name, nearest=nearest[0])
    template = 'Unknown {what} "{name}". Choose from: {choices}.'
    return InputError.of("unknown_name", template, what=what, name=name, choices=", ".join(choices))
