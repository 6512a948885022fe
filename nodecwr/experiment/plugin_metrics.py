"""A user's own metric, `metrics=module:function`, is named, checked and called here.

The function takes NumPy arrays `(probabilities, labels, accepted)` and returns a number. Only the driver calls it.
"""

import warnings
from collections.abc import Collection, Iterable
from inspect import Parameter, signature
from math import isfinite, nan

import numpy as np

from nodecwr.core.types import BoolArray, FloatArray, IntArray
from nodecwr.errors import InputError

ARGUMENTS = ("probabilities", "labels", "accepted")
# Other plug-ins get these by name. A metric that names one must not be handed something else in its place.
OTHER_PLUGINS_ARGUMENTS = ("x", "edge_index", "logits", "all_logits", "nodes", "hidden", "num_classes", "epoch")
# With `val_` or `test_` before them, these already name a key, a goal or a learning curve.
RESERVED_NAMES = ("size", "selective_error", "monitor")
TRIAL_NODES_PER_CLASS = 20  # enough for each class to have right, wrong, answered and rejected nodes; by judgement


def metric_name(path: str) -> str:
    """Return the name under which a metric is reported, which is that of its function."""
    return path.partition(":")[2]


def check_metric_names(paths: Iterable[str], built_in: Collection[str]) -> None:
    """Raise `InputError` unless each metric is an import path, and has a name that no other column has."""
    taken = {*built_in, *RESERVED_NAMES}
    for path in paths:
        module, _, name = path.partition(":")
        if not all(word.isidentifier() for word in [*module.split("."), name]):
            template = "metrics={path}: it should be module:function. The built-in metrics are always reported."
            raise InputError.of("metric_not_a_path", template, path=path)
        if name in taken:
            template = "metrics={path} would be reported as val_{name}, and that name is taken. Rename the function."
            raise InputError.of("metric_name_taken", template, path=path, name=name)
        taken.add(name)


def check_metric_signature(path: str) -> None:
    """Import a metric, and raise `InputError` if it asks for anything but `ARGUMENTS`, in that order."""
    from nodecwr.core.plugins import load_plugin  # it imports torch, which reading a sweep must not

    function = load_plugin(path)
    try:
        parameters = signature(function)
    except (TypeError, ValueError):
        raise InputError.of("metric_not_a_function", "metrics={path} is not a Python function.", path=path) from None
    fields = {"path": path, "arguments": ", ".join(ARGUMENTS)}
    try:
        given = parameters.bind_partial(*ARGUMENTS).arguments
    except TypeError:
        template = "metrics={path} should take three arguments: ({arguments})."
        raise InputError.of("metric_takes_too_few", template, **fields) from None

    for name, parameter in parameters.parameters.items():
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            continue
        if name in given:
            is_unmet = name != given[name] and name in (*ARGUMENTS, *OTHER_PLUGINS_ARGUMENTS)
        else:
            is_unmet = parameter.default is Parameter.empty
        if is_unmet:
            template = "metrics={path} asks for {name}, but a metric gets only ({arguments}), in that order."
            raise InputError.of("metric_argument_not_given", template, name=name, **fields)


def try_metric(path: str, num_classes: int) -> None:
    """Call a metric on made-up nodes, so that a broken one raises `InputError` before any training."""
    rng = np.random.default_rng(0)
    labels = np.tile(np.arange(num_classes), TRIAL_NODES_PER_CLASS)
    probabilities = rng.dirichlet(np.ones(num_classes), len(labels)).astype(np.float32)
    accepted = rng.random(len(labels)) < 0.75
    with warnings.catch_warnings(action="ignore"):  # they would be about nodes that the user does not have
        call_metric(path, probabilities, labels, accepted)


def call_metric(path: str, probabilities: FloatArray, labels: IntArray, accepted: BoolArray) -> float:
    """Return a metric's value, or NaN if there are no nodes or it is not finite. The function gets copies."""
    from nodecwr.core.plugins import isolated_globals, load_plugin

    if not len(labels):
        return nan
    function = load_plugin(path)
    try:
        with isolated_globals(seed=0):
            value = float(function(probabilities.copy(), labels.astype(np.int64), accepted.copy()))
    except Exception as error:  # the user's code may raise anything
        raise InputError.of(
            "metric_failed",
            "metrics={path} failed on {nodes:,} nodes, {answered:,} of them accepted: {error_type}: {cause}\n"
            "A metric takes NumPy arrays, and returns one number, or NaN where it is undefined.",
            path=path,
            nodes=len(labels),
            answered=int(accepted.sum()),
            error_type=type(error).__name__,
            cause=str(error),
        ) from error
    return value if isfinite(value) else nan
