"""nodecwr evaluate"""

from pathlib import Path

from nodecwr.cli.arguments import NO_OPTIONS, DeviceFlag, Flag, Tables
from nodecwr.cli.terminal import say


def evaluate(
    model: Path,
    data: str,
    /,
    *,
    allow_drift: Flag = False,
    json: Flag = False,
    device: DeviceFlag = None,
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
        Print the figures as one JSON object, and nothing else on standard output.
    device
        By default the kind that trained the model, if this machine has one that works.
    trust_code
        Allow the model to import and run the code that it names.
    """
    from nodecwr.classifier import load_model
    from nodecwr.classifier.summary import figure_lines, first_warnings
    from nodecwr.cli.model_output import output, told_changes
    from nodecwr.data.load import load_graph

    with output(json) as result:
        classifier = load_model(model, trust_code)
        graph = load_graph(data, expected=classifier.reads, **vars(tables))
        say(*graph.notes)
        with told_changes() as caught:
            evaluation = classifier.evaluate(graph, device, allow_drift=allow_drift)
        first = first_warnings(evaluation)
        say(*(f"Warning: {warning}" for warning in first), *figure_lines(evaluation), *evaluation.cautions)
        result |= evaluation.to_json() | {"warnings": first + [str(warning.message) for warning in caught]}
