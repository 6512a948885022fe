"""Sending workers the plug-ins of a notebook or script, which they cannot import."""

import sys
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from nodecwr.core.plugins import RECEIVED, load_plugin
from nodecwr.errors import InputError
from nodecwr.experiment.store.code_hash import BEFORE_RUNNING
from nodecwr.experiment.store.live_code import PYG_MODULES


@dataclass(frozen=True)
class Parcel:
    """Pickled, it takes along the `plugins` that `__main__` defines. Unpickled, it lets `load_plugin` find them."""

    plugins: Collection[str]

    def __reduce__(self) -> tuple[Any, ...]:
        plugins = {path: _by_value(path) for path in self.plugins if path.startswith("__main__:")}
        return _receive, (plugins, BEFORE_RUNNING)


def _by_value(path: str) -> bytes:
    from ray import cloudpickle

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("__main__") and PYG_MODULES.fullmatch(name):  # PyG wrote them for this process alone
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(load_plugin(path))
        except Exception as error:  # pickling runs the user's code, which may raise anything
            raise InputError(
                f"Cannot send {path} to the workers: {error}. Put it in a file, or pass --inline."
            ) from error


def _receive(plugins: dict[str, bytes], before_running: dict[str, str]) -> Parcel:
    RECEIVED.update(plugins)
    BEFORE_RUNNING.update(before_running)  # they come with whatever they wrote down in the driver
    return Parcel(())
