"""nodecwr ui"""

from pathlib import Path

from nodecwr.cli.arguments import DEFAULT_OUT
from nodecwr.cli.terminal import say
from nodecwr.errors import InputError

MOST_SEARCHES = 6


def ui(*, out: Path = DEFAULT_OUT, port: int | None = None) -> None:
    """Serve the MLflow UI on a folder's runs, to this machine only.

    Parameters
    ----------
    out
        The folder that the sweeps wrote to.
    port
        By default 5000, or the next that is free.
    """
    from nodecwr.tracking.landing import RUNS_LOADED
    from nodecwr.tracking.local_server import become_server, find_charts, home_link, listen
    from nodecwr.tracking.store import DATABASE, Store

    if not (out / DATABASE).is_file():
        raise InputError(f"{out} holds no {DATABASE}. Run a sweep first, or name its folder with --out.")
    store, listener = Store(out.resolve()), listen(port)

    def announce() -> None:
        home = home_link(listener)
        for charts in find_charts(store, home):
            say(f"Charts of {charts.graph}: {charts.link}")
            if charts.runs > RUNS_LOADED:
                say(f'  Of its {charts.runs:,} runs they show {RUNS_LOADED}, until you press "Load more" in the list.')
            say(*(f"  Trials of {name}: {link}" for name, link in charts.searches[:MOST_SEARCHES]))
            if charts.searches[MOST_SEARCHES:]:
                say(f'  All {len(charts.searches)} searches are under "Views", at the top right.')
        say(f"The MLflow UI is at {home} until Ctrl-C.")

    say("Starting MLflow...")
    with listener:
        become_server(store, listener, announce)
