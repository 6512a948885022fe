"""The command `nodecwr ui` serves MLflow's UI, and prints links to its charts."""

from pathlib import Path
from typing import TYPE_CHECKING

from nodecwr.cli.arguments import DEFAULT_OUT
from nodecwr.cli.terminal import say
from nodecwr.errors import InputError
from nodecwr.findings import Option

if TYPE_CHECKING:
    from nodecwr.tracking.local_server import GraphLinks

MAX_SEARCHES_LISTED = 6  # for each graph; set by judgement, so that the links fit on a screen


def ui(*, out: Path = DEFAULT_OUT, port: int | None = None) -> None:
    """Serve the MLflow UI on a folder's runs, to this machine only.

    Parameters
    ----------
    out
        The folder that the sweeps wrote to.
    port
        By default 5000, or the next that is free.
    """
    from nodecwr.tracking.local_server import listen, serve_ui
    from nodecwr.tracking.store import DATABASE_FILE, TrackingStore

    if not (out / DATABASE_FILE).is_file():
        template = "{folder} holds no {file}. Run a sweep first, or name its folder with {option}."
        raise InputError.of("no_runs", template, folder=out, file=DATABASE_FILE, option=Option("out"))
    with listen(port) as listener:
        say("Starting MLflow...")
        serve_ui(TrackingStore(out.resolve()), listener, _print_links)


def _print_links(home: str, graphs: "list[GraphLinks]") -> None:
    from nodecwr.tracking.private_ui import RUNS_LOADED

    for links in graphs:
        say(f"Charts of {links.graph}: {links.charts}")
        if links.num_runs > RUNS_LOADED:
            say(f'  Of its {links.num_runs:,} runs they show {RUNS_LOADED}, until you press "Load more" in the list.')
        for name, link in links.searches[:MAX_SEARCHES_LISTED]:
            say(f"  Trials of {name}: {link}")
        if len(links.searches) > MAX_SEARCHES_LISTED:
            say(f'  All {len(links.searches)} searches are under "Views", at the top right.')
    say(f"The MLflow UI is at {home} until Ctrl-C.")
