"""This module keeps a private Ray from starting the processes for which a sweep has no use.

`ray.init` has no option for that, so this relies on parts of Ray that are not public. Where their names have changed,
it has no effect, and Ray starts as usual. Only the child process that runs Tune calls it.
"""

from contextlib import suppress


def leave_out_unused_processes() -> None:
    """Have `ray.init` start no autoscaler, log monitor or dashboard. Each is a Python that imports Ray anew."""
    with suppress(ImportError):
        from ray._private import node

        for method in ("start_monitor", "start_log_monitor", "start_api_server"):
            setattr(node.Node, method, lambda *_, **__: None)
