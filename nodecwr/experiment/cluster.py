"""Starting a private Ray on this machine, or joining a cluster and sending it our code."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from nodecwr.core.source import users_files, users_home
from nodecwr.errors import InputError, NodecwrError
from nodecwr.experiment.resources import Node, Resources, this_machine

# Ray reads some of these when it is imported. The user's own values win.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints trial errors at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # with it, Ctrl-C looks like success
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the fit store is what resumes a sweep
}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: listen on loopback, and probe no route
    "RAY_enable_worker_prestart": "0",  # Tune cannot use those workers
    "RAY_prestart_worker_first_driver": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
LONGEST_TEMP_DIR = 20  # Ray's socket paths go below it, and must fit in 107 bytes


@contextmanager
def connected(resources: Resources, plugins: Collection[str]) -> Iterator[Path]:
    """Ray, until the block ends. Yields a scratch folder. A Ray that the caller started is left as it is."""
    temp_dir = tempfile.gettempdir()
    with ExitStack() as stack:
        scratch = Path(
            stack.enter_context(
                tempfile.TemporaryDirectory(
                    prefix="nodecwr-",
                    dir=temp_dir if len(os.fsencode(temp_dir)) <= LONGEST_TEMP_DIR else "/tmp",
                    ignore_cleanup_errors=True,
                )
            )
        )
        defaults = QUIET if resources.address else QUIET | PRIVATE
        stack.enter_context(_environment({name: os.environ.get(name, own) for name, own in defaults.items()}))
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            quiet = {"logging_level": logging.CRITICAL, "log_to_driver": False}
            if resources.address:
                _join(resources.address, _modules_to_ship(plugins), quiet)
            else:
                _start(scratch, resources, _modules_to_ship(plugins), quiet)
        yield scratch


def live_nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _start(scratch: Path, resources: Resources, modules: list[Path], options: dict[str, Any]) -> None:
    import ray
    from ray._private import ray_constants

    # Ray asks three cloud metadata services who it runs on, unless it finds this file in its home.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    import_path = [*(str(module.parent) for module in modules), os.environ.get("PYTHONPATH")]
    for_workers = {
        "HOME": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(import_path))),
        "OMP_NUM_THREADS": str(resources.cpus_per_trial),
    }
    # The caller may have imported Ray already, and then it has read the variable.
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", False)
    machine = this_machine()
    try:
        with _environment(for_workers):
            ray.init(
                address="local",
                # Ray's own count follows a container's limit, but not taskset's.
                num_cpus=int(machine["CPU"]) if machine["CPU"] != os.cpu_count() else None,
                num_gpus=int(machine["GPU"]),
                include_dashboard=False,
                runtime_env={"worker_process_setup_hook": "nodecwr.experiment.worker.import_quickly"},
                _temp_dir=str(scratch),
                **options,
            )
    except Exception as error:  # Ray raises a bare Exception when it times out
        raise NodecwrError(f"Ray did not start: {error}\nTry again, or pass --inline to train without it.") from error


def _join(address: str, modules: list[Path], options: dict[str, Any]) -> None:
    import ray

    workers = {
        "py_modules": [str(module) for module in modules],
        "env_vars": {"RAY_CHDIR_TO_TRIAL_DIR": "0"},
    }
    try:
        ray.init(address=address, runtime_env=workers, **options)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None


def _modules_to_ship(plugins: Collection[str]) -> list[Path]:
    """This package, the user's modules that the plug-ins name or import, and any others loaded from beside them."""
    modules = [path.partition(":")[0] for path in plugins]
    own = [home for name in users_files(modules) if (home := users_home(name))]
    folders = {home.parent for home in own}
    loaded = (users_home(name) for name in list(sys.modules) if folders and name.isidentifier())
    beside = [home for home in loaded if home and home.parent in folders]
    return list(dict.fromkeys([Path(__file__).resolve().parents[1], *own, *beside]))


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
