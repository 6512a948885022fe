"""This is the command `nodecwr evaluate`, which measures a saved model on new labels."""

import warnings
from contextlib import ExitStack
from pathlib import Path

from nodecwr.cli.arguments import NO_OPTIONS, DeviceFlag, Flag, Tables
from nodecwr.cli.terminal import say
from nodecwr.errors import ChangedGraphWarning


def evaluate(
    model: Path,
    data: str,
    /,
    *,
    allow_drift: Flag = False,
    json: Flag = False,
    device: DeviceFlag = None,
    threads: int | None = None,
    trust_code: Flag = False,
    tables: Tables = NO_OPTIONS,
) -> None:
    """Score a saved model on the labels that its fit never saw.

    The model is not shown them. Labels marked extra are not scored, since they are no random sample.

    Parameters
    ----------
    model
        The folder that `fit` or `export` wrote.
    data
        As for `predict`, with new labels.
    allow_drift
        Go on even if the input looks broken.
    json
        Print the metrics as one JSON object, and nothing else on standard output.
    device
        By default the kind that trained the model, if this machine has one that works.
    threads
        The most threads to use. By default, as many as OMP_NUM_THREADS and any CPU quota allow.
    trust_code
        Allow the model to import and run the code that it names.
    """
    from nodecwr.classifier.classifier import Classifier
    from nodecwr.classifier.summary import as_warning, metric_lines
    from nodecwr.classifier.threads import limit_threads
    from nodecwr.cli.model_output import command_output
    from nodecwr.data.load import load_graph

    with command_output(json) as result, ExitStack() as stack:
        classifier = Classifier.load(model, trust_code)
        stack.enter_context(limit_threads(threads, classifier.has_own_scores))
        graph = load_graph(data, expected=classifier.reads, **vars(tables))
        say(*graph.notes)
        # The evaluation holds the same warnings, which are printed as plain lines.
        with warnings.catch_warnings(action="ignore", category=ChangedGraphWarning):
            evaluation = classifier.evaluate(graph, device, allow_drift=allow_drift, threads=threads)
        say(*map(as_warning, evaluation.warnings), *metric_lines(evaluation), *evaluation.cautions)
        result |= evaluation.to_json()
