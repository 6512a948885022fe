"""This is the command line. Each command imports its work when it runs, so that help is quick."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from io import TextIOWrapper

from cyclopts import App, CycloptsError, Group

from nodecwr import __version__
from nodecwr.cli import demo, evaluate, export, fit, predict, register, report, spaces, sweep, ui
from nodecwr.cli.brief_help import HELP_ALL
from nodecwr.cli.terminal import TYPED_WORDS, BrokenPipeSafeStream, say
from nodecwr.errors import InputError, NodecwrError

# A shell gives a process that a signal ended the exit code 128 plus that signal's number.
INTERRUPTED = 130
TERMINATED = 143

app = App(
    name="nodecwr",
    version=__version__,
    help='Node classification that knows when to say "I don\'t know".',
    suppress_keyboard_interrupt=False,
)
app["--help"].group = app["--version"].group = "Options"
COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Compare methods": (sweep.sweep, spaces.spaces, report.report, ui.ui, export.export),
    "Classify your own graph": (fit.fit, predict.predict, evaluate.evaluate, register.register, demo.demo),
}
for title, commands in COMMANDS.items():
    group = Group.create_ordered(title)
    for place, command in enumerate(commands):
        app.command(command, group=group, sort_key=place, help_flags=["--help", "-h", HELP_ALL])


class Terminated(KeyboardInterrupt):
    """This is raised on SIGTERM, which then stops a command as tidily as Ctrl-C does."""


def _terminate(*_: object) -> None:
    raise Terminated


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command that `arguments` or else `sys.argv` names, and exit with its code if it fails."""
    # Importing torch makes a million lasting objects; sweeping them again and again takes over a second.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # on Windows a file or pipe has no ε
    previous_handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        with redirect_stdout(BrokenPipeSafeStream(sys.stdout)), redirect_stderr(BrokenPipeSafeStream(sys.stderr)):
            try:
                _run(arguments)
            finally:
                sys.stdout.flush()
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _run(arguments: Sequence[str] | None) -> None:
    TYPED_WORDS.set(tuple(sys.argv[1:] if arguments is None else arguments))
    try:
        app(arguments, exit_on_error=False, result_action="return_value")
    except CycloptsError:
        sys.exit(InputError.exit_code)
    except NodecwrError as error:
        say(*error.finding.with_flags().split("\n"), file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt as stop:
        sys.exit(TERMINATED if isinstance(stop, Terminated) else INTERRUPTED)
