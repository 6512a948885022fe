"""This is the command `nodecwr export`, which turns one result of a sweep into a saved model."""

from pathlib import Path

from nodecwr.cli.arguments import DEFAULT_OUT, NO_OPTIONS, Flag, Tables, key_values
from nodecwr.cli.progress import fit_progress
from nodecwr.cli.terminal import say
from nodecwr.core.malloc import keep_freed_memory


def export(
    name: str,
    /,
    *keys: str,
    to: Path,
    out: Path = DEFAULT_OUT,
    overwrite: Flag = False,
    tables: Tables = NO_OPTIONS,
) -> None:
    """Train one cell of a sweep again, and save it as a model for `nodecwr predict`.

    Tables are read as the sweep read them, unless an option says otherwise.

    Parameters
    ----------
    name
        The sweep, or an earlier invocation as NAME@NUMBER.
    keys
        KEY=VALUE pairs that single out the cell. Add rule=chow or seed=2 for other than its first rule and seed.
    to
        The folder for the model.
    out
        The folder that holds the sweep.
    overwrite
        Replace a model that is already there.
    """
    from nodecwr.classifier.folder import check_destination
    from nodecwr.cli.model_output import write_model
    from nodecwr.experiment.results import load_sweep
    from nodecwr.experiment.retrain import retrain, select_row
    from nodecwr.experiment.space.files import parse_overrides

    keep_freed_memory()
    check_destination(to, overwrite)
    sweep = load_sweep(out, name)
    row = select_row(sweep, parse_overrides(key_values(keys)))
    say(f"Exporting {sweep.cell(row['cell']).label}, with rule={row['rule']} and seed={row['seed']}.")
    with fit_progress() as progress:
        classifier, unchanged = retrain(sweep, row, progress, tables.given())
    if not unchanged:
        say("Warning: the data or the training code has changed since the sweep, so its metrics may differ.")
    if row["device"] == "cuda" and classifier.device != "cuda":
        say("Warning: the sweep trained this fit on a GPU, and here the CPU had to, so its metrics may differ.")
    write_model(classifier, to, overwrite)
