"""This is the command `nodecwr report`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from nodecwr.cli.arguments import DEFAULT_OUT
from nodecwr.errors import InputError


def report(
    *names: str,
    out: Path = DEFAULT_OUT,
    export: Path | None = None,
    figure_format: Annotated[Literal["pdf", "svg", "png"], Parameter(name="--format")] = "pdf",
) -> None:
    """Build the report of a sweep again, or one page that compares several.

    Parameters
    ----------
    names
        The sweeps. NAME@NUMBER is an earlier invocation.
    out
        The folder that the sweeps wrote to.
    export
        Also write every table as CSV and LaTeX, and every figure, into this folder.
    figure_format
        The format of exported figures.
    """
    # These are slow to import, and `--help` must stay quick.
    from nodecwr.experiment.results import load_sweep
    from nodecwr.reporting.sweep_report import sweep_page

    if not names:
        raise InputError.of("no_sweep_named", "Name at least one sweep, as in: nodecwr report cost_grid")
    names = tuple(dict.fromkeys(names))
    page = sweep_page([load_sweep(out, name) for name in names])
    path = page.write(out / "+".join(names) / "report.html")
    print(f"Report: {path}")
    if export:
        page.export(export, figure_format)
        print(f"Tables and figures: {export}")
