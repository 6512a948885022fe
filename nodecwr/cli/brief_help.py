"""`--help` only names the rarer options, so that it fits on a screen. `--help-all` describes them too."""

import textwrap
from typing import TYPE_CHECKING

from nodecwr.cli.terminal import TYPED_WORDS

if TYPE_CHECKING:
    from cyclopts.help import HelpPanel
    from rich.console import Console, ConsoleOptions

HELP_ALL = "--help-all"


def names_unless_help_all(console: "Console", options: "ConsoleOptions", panel: "HelpPanel") -> None:
    """Print a group of options, as a `help_formatter` of cyclopts."""
    from cyclopts.help import DefaultFormatter  # it imports rich, which only the help needs

    if HELP_ALL in TYPED_WORDS.get():
        DefaultFormatter()(console, options, panel)
        return
    names = " ".join(name for entry in panel.entries for name in entry.names)
    line = f"{panel.title} (see {HELP_ALL}): {names}"
    console.out(textwrap.fill(line, console.width, subsequent_indent="  ", break_on_hyphens=False), highlight=False)
