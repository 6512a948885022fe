"""nodecwr predict"""

from pathlib import Path

from nodecwr.cli.arguments import NO_OPTIONS, DeviceFlag, Flag, Tables
from nodecwr.cli.terminal import say
from nodecwr.errors import InputError


def predict(
    model: Path,
    data: str,
    /,
    *,
    out: Path,
    explain: Flag = False,
    allow_drift: Flag = False,
    json: Flag = False,
    device: DeviceFlag = None,
    trust_code: Flag = False,
    tables: Tables = NO_OPTIONS,
) -> None:
    """Apply a saved model to the same graph, a grown one or another.

    Columns are matched by name. Tables are read as they were for the fit, unless an option says otherwise.

    Parameters
    ----------
    model
        The folder that `fit` or `export` wrote.
    data
        A node table, a folder of tables, a workbook, GraphML, an .npz file or a benchmark's name. It needs no labels.
    out
        The file for the predictions: CSV, or Parquet if it ends in .parquet.
    explain
        Add a column of reasons. It runs the model again for each column.
    allow_drift
        Go on even if the input looks broken: a column blank, in other units or all new, or most edges missing.
    json
        Print one JSON object, with the counts and warnings, and nothing else on standard output.
    device
        By default the kind that trained the model, if this machine has one that works.
    trust_code
        Allow the model to import and run the module or loss that it names.
    """
    from nodecwr.classifier import VoidGuaranteeWarning, load_model
    from nodecwr.classifier.folder import DESCRIPTION, WEIGHTS
    from nodecwr.classifier.predictions import tally
    from nodecwr.classifier.summary import tally_line
    from nodecwr.cli.model_output import output, told_changes
    from nodecwr.data.load import load_graph
    from nodecwr.data.readers.finding import inputs_of
    from nodecwr.files import write_table

    text_model = [Path(tables.text_model)] if tables.text_model else []
    _refuse_overwriting(out, [model / DESCRIPTION, model / WEIGHTS, *text_model, *inputs_of(Path(data), tables)])
    with output(json) as result:
        classifier = load_model(model, trust_code)
        graph = load_graph(data, expected=classifier.reads, **vars(tables))
        say(*graph.notes)
        with told_changes() as caught:
            predictions = classifier.predict(graph, device, explain=explain, allow_drift=allow_drift)
        write_table(predictions, out)
        answered, positive = int(predictions["accepted"].sum()), classifier.evaluation.positive
        say(*filter(None, [tally_line(predictions, positive)]))
        say(f"Answered {answered:,} of {len(predictions):,} nodes: {out}")
        void = any(warning.category is VoidGuaranteeWarning for warning in caught)
        result |= {
            "out": str(out),
            "nodes": len(predictions),
            "answered": answered,
            "unlabelled": tally(predictions, positive),
            "certified": classifier.certified and not void,
            "warnings": [str(warning.message) for warning in caught],
        }


def _refuse_overwriting(out: Path, inputs: list[Path]) -> None:
    """A new file in a folder of parts would become part of that table."""
    places = [place for place in (out, *out.resolve().parents) if place.exists()]
    for path in inputs:
        if path.exists() and any(map(path.samefile, places)):
            raise InputError(f"--out {out} is {'inside ' * path.is_dir()}one of the inputs. Choose another file.")
