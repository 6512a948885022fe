"""nodecwr classifies the nodes of a graph, and knows when to say "I don't know".

Example:
    >>> import nodecwr
    >>> sweep = nodecwr.sweep("cost_grid", seeds=2)  # compare methods
    >>> model = nodecwr.fit(nodecwr.load_graph("demo"), cost=0.3)  # classify a graph's nodes

Most names are imported on first use, so that the command line starts quickly.
"""

import importlib as _importlib
import typing as _typing

from nodecwr.errors import ChangedGraphWarning, InputError, NodecwrError, VoidGuaranteeWarning
from nodecwr.findings import Finding

if _typing.TYPE_CHECKING:
    from nodecwr.api import IncompleteSweep, sweep
    from nodecwr.classifier.evaluation import Evaluation
    from nodecwr.classifier.online import OnlineModel
    from nodecwr.data.graph import Graph
    from nodecwr.data.load import load_graph
    from nodecwr.experiment.results import Sweep, load_sweep
    from nodecwr.experiment.trainable import trainable
    from nodecwr.model import Model, calibrate, fit, load_model
    from nodecwr.tracking.registry import register_model

__version__ = "0.3.0"
__all__ = [
    "ChangedGraphWarning",
    "Evaluation",
    "Finding",
    "Graph",
    "IncompleteSweep",
    "InputError",
    "Model",
    "NodecwrError",
    "OnlineModel",
    "Sweep",
    "VoidGuaranteeWarning",
    "__version__",
    "calibrate",
    "fit",
    "load_graph",
    "load_model",
    "load_sweep",
    "register_model",
    "sweep",
    "trainable",
]

_MODULE_OF_NAME = {
    "Evaluation": "nodecwr.classifier.evaluation",
    "Graph": "nodecwr.data.graph",
    "IncompleteSweep": "nodecwr.api",
    "Model": "nodecwr.model",
    "OnlineModel": "nodecwr.classifier.online",
    "Sweep": "nodecwr.experiment.results",
    "calibrate": "nodecwr.model",
    "fit": "nodecwr.model",
    "load_graph": "nodecwr.data.load",
    "load_model": "nodecwr.model",
    "load_sweep": "nodecwr.experiment.results",
    "register_model": "nodecwr.tracking.registry",
    "sweep": "nodecwr.api",
    "trainable": "nodecwr.experiment.trainable",
}

# Type checkers must not see this, or they would take every misspelt name for `Any`.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF_NAME:
            raise AttributeError(f"module 'nodecwr' has no attribute '{name}'")
        return getattr(_importlib.import_module(_MODULE_OF_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
