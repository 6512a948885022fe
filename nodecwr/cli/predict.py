"""This is the command `nodecwr predict`, which applies a saved model to a graph."""

from contextlib import ExitStack
from pathlib import Path

from nodecwr.cli.arguments import NO_OPTIONS, DeviceFlag, Flag, Tables
from nodecwr.cli.terminal import say
from nodecwr.errors import InputError
from nodecwr.findings import Option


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
    threads: int | None = None,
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
    threads
        The most threads to use. By default, as many as OMP_NUM_THREADS and any CPU quota allow.
    trust_code
        Allow the model to import and run the module or loss that it names.
    """
    from nodecwr.classifier.classifier import Classifier
    from nodecwr.classifier.decision_checks import VOID_GUARANTEE
    from nodecwr.classifier.folder import DESCRIPTION, WEIGHTS
    from nodecwr.classifier.predictions import Workload
    from nodecwr.classifier.summary import as_warning, workload_line
    from nodecwr.classifier.threads import limit_threads
    from nodecwr.cli.model_output import command_output
    from nodecwr.data.load import load_graph
    from nodecwr.data.readers.locating import inputs_of
    from nodecwr.files import write_table

    text_model = [Path(tables.text_model)] if tables.text_model else []
    _refuse_overwriting(out, [model / DESCRIPTION, model / WEIGHTS, *text_model, *inputs_of(Path(data), tables)])
    with command_output(json) as result, ExitStack() as stack:
        classifier = Classifier.load(model, trust_code)
        stack.enter_context(limit_threads(threads, classifier.has_own_scores))
        graph = load_graph(data, expected=classifier.reads, **vars(tables))
        say(*graph.notes)
        predictions, findings = classifier.predict_with_findings(
            graph, device, explain=explain, allow_drift=allow_drift, threads=threads
        )
        say(*map(as_warning, findings))
        write_table(predictions, out)

        positive = classifier.evaluation.positive
        workload = Workload.of(predictions, positive)
        num_answered = int(predictions["accepted"].sum())
        left_for_a_person = workload_line(workload, positive)
        if left_for_a_person:
            say(left_for_a_person)
        say(f"Answered {num_answered:,} of {len(predictions):,} nodes: {out}")

        kinds = [finding.kind for finding in findings]
        result |= {
            "out": str(out),
            "nodes": len(predictions),
            "answered": num_answered,
            "unlabelled": workload.model_dump(),
            "certified": classifier.certified and VOID_GUARANTEE not in kinds,
            "warnings": findings,
            "finding_kinds": kinds,
        }


def _refuse_overwriting(out: Path, inputs: list[Path]) -> None:
    """Refuse an input as the output, and a place inside one: a new file in a folder of parts would join that table."""
    places = [place for place in (out, *out.resolve().parents) if place.exists()]
    for path in inputs:
        if path.exists() and any(path.samefile(place) for place in places):
            template = "{out} is {relation} of the inputs. Choose another file."
            relation = "inside one" if path.is_dir() else "one"
            raise InputError.of("output_is_input", template, out=Option("out", out), relation=relation)
