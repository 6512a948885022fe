"""Workers cannot import the plug-ins of a notebook or a script, so those are sent to them by value."""

import re
import sys
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from nodecwr.core.plugins import RECEIVED_PLUGINS, load_plugin
from nodecwr.errors import InputError
from nodecwr.findings import Option

# PyG writes a module for each MessagePassing class when its first instance is built, for that process alone.
PYG_GENERATED_MODULE = re.compile(r"__main___\w+_(propagate|edge_updater)")


@dataclass(frozen=True)
class PluginPayload:
    """Pickled, this takes along those `plugins` that `__main__` defines. Unpickled, it lets `load_plugin` find them."""

    plugins: Collection[str]

    def __reduce__(self) -> tuple[Any, ...]:
        pickled = {path: _pickle_by_value(path) for path in self.plugins if _is_of_main(path)}
        return _receive, (pickled,)


def _is_of_main(path: str) -> bool:
    return path.startswith("__main__:") or getattr(load_plugin(path), "__module__", None) == "__main__"


def _pickle_by_value(path: str) -> bytes:
    from ray import cloudpickle

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if PYG_GENERATED_MODULE.fullmatch(name):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(load_plugin(path))
        except Exception as error:  # pickling runs the user's code, which may raise anything
            raise InputError.of(
                "plugin_cannot_be_sent",
                "Cannot send {path} to the workers: {cause}. Put it in a file, or pass {inline}.",
                path=path,
                cause=str(error),
                inline=Option("inline", True),
            ) from error


def _receive(pickled: dict[str, bytes]) -> PluginPayload:
    RECEIVED_PLUGINS.update(pickled)
    return PluginPayload(())
