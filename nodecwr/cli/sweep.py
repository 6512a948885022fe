"""The command `nodecwr sweep` calls `nodecwr.sweep`, shows its progress and results, and says what to try next."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from nodecwr.cli.arguments import DEFAULT_OUT, NO_OPTIONS, Flag, Tables, key_values
from nodecwr.cli.progress import sweep_progress
from nodecwr.cli.terminal import say
from nodecwr.core.malloc import keep_freed_memory
from nodecwr.phrases import counted
from nodecwr.tracking.writer_process import writer_started_early

if TYPE_CHECKING:
    from nodecwr.experiment.results import Sweep
    from nodecwr.experiment.space.plan import Plan


@writer_started_early()
def sweep(
    space: str,
    /,
    *keys: str,
    data: str | None = None,
    out: Path = DEFAULT_OUT,
    name: str | None = None,
    dry_run: Flag = False,
    inline: Flag = False,
    address: str | None = None,
    cpus_per_trial: int = 1,
    gpus_per_trial: float | None = None,
    tracking_uri: str | None = None,
    tables: Tables = NO_OPTIONS,
) -> None:
    """Train every cell of a space, and write its tables, report and MLflow runs.

    Stored fits are never trained again, so the same command resumes or extends a sweep.

    Parameters
    ----------
    space
        A shipped space (see `nodecwr spaces`) or a YAML file.
    keys
        KEY=VALUE or KEY=VALUE,VALUE replaces that key everywhere, such as seeds=3 or objective.cost=0.2,0.5.
    data
        Benchmark names, .npz files, node tables, folders of tables, workbooks or GraphML, with commas between them.
    out
        The folder of the fit store, the MLflow store and each sweep's report.
    name
        The sweep's name. By default, the space's.
    dry_run
        List the cells, and train nothing.
    inline
        Train in this process, one cell at a time, without Ray.
    address
        A running Ray cluster: HOST:PORT, or auto. By default a private one starts on this machine.
    cpus_per_trial
        The cores, and threads, of each trial.
    gpus_per_trial
        Each trial's share of a GPU. By default 0.25 where there are GPUs.
    tracking_uri
        An MLflow server. By default MLFLOW_TRACKING_URI, or else OUT/mlflow.db.
    """
    from nodecwr import api
    from nodecwr.experiment.space.data_sources import find_sources
    from nodecwr.experiment.space.definition import DEFAULT_DATA
    from nodecwr.experiment.space.files import parse_overrides

    keep_freed_memory()
    assignments = list(keys) if data is None else [*keys, f"data={data}"]
    overrides = parse_overrides(key_values(assignments))
    plan = api.plan_sweep(space, **overrides)
    find_sources(plan.data, vars(tables))  # so that a dry run too refuses a graph that does not exist
    name = name or Path(space).stem
    if dry_run:
        _list_cells(plan)
    graph_names = dict.fromkeys(cell.data for cell in plan.cells)
    say(f"{name}: {_describe_size(plan)}, on {', '.join(graph_names)}.")
    if dry_run:
        return

    uses_default_data = plan.data == [DEFAULT_DATA] and "data" not in overrides
    if uses_default_data:
        say("digits is the built-in graph of handwritten digits, which needs no download.")
    try:
        with sweep_progress() as progress:
            result = api.sweep(
                plan,
                out=out,
                name=name,
                inline=inline,
                address=address,
                cpus_per_trial=cpus_per_trial,
                gpus_per_trial=gpus_per_trial,
                tracking_uri=tracking_uri,
                tables=vars(tables),
                progress=progress,
            )
    except api.IncompleteSweep as incomplete:
        _show_results(incomplete.sweep)
        raise
    except KeyboardInterrupt:
        print("Interrupted. Finished fits are kept, and the same command carries on.", file=sys.stderr)
        raise

    _show_results(result)
    out_flag = [] if out == DEFAULT_OUT else ["--out", str(out)]
    if not (tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")):
        say(f"MLflow UI:        {_command('ui', *out_flag)}")
    if uses_default_data:
        citation_command = _command("sweep", space, "--data", "cora,citeseer,pubmed", *keys, *out_flag)
        say(f"Citation graphs:  {citation_command}")


def _describe_size(plan: Plan) -> str:
    cells = f"{counted(len(plan.cells), 'cell')} × {counted(plan.space.seeds, 'seed')}"
    if plan.space.tune:
        return f"{cells}, each with a search of {plan.space.tune.trials} trials: up to {plan.fits:,} fits"
    return f"{cells} = {counted(plan.fits, 'fit')}"


def _list_cells(plan: Plan) -> None:
    """Print the keys that all the cells share, and then a line for each cell with its other keys and its rules."""
    shared_keys = {}
    for key, value in plan.cells[0].keys.items():
        if all(cell.keys.get(key) == value for cell in plan.cells):
            shared_keys[key] = value
    say(f"In every cell: {_as_assignments(shared_keys)}")
    for cell in plan.cells:
        other_keys = {key: value for key, value in cell.keys.items() if key not in shared_keys}
        rule_names = dict.fromkeys(rule.name for rule in cell.rules)
        say(f"  {_as_assignments(other_keys)} rules={','.join(rule_names)}")


def _as_assignments(keys: dict[str, object]) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items() if value is not None)


def _show_results(result: Sweep) -> None:
    from rich.console import Console

    from nodecwr.reporting.terminal_table import summary_table

    if result.results.empty:
        return
    Console().print(summary_table(result))
    say(f"Report:           {result.folder / 'report.html'}")
    if len(result.trials):
        say(f"Winning settings: {result.folder / 'winners.yaml'}")


def _command(*arguments: str) -> str:
    """Return a nodecwr command that can be pasted into this user's shell."""
    program = ["nodecwr"] if shutil.which("nodecwr") else [sys.executable, "-m", "nodecwr"]
    return shlex.join([*program, *arguments])
