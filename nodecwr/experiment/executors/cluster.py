"""How Ray is started for a sweep: privately on this machine, or by joining a cluster and sending it our code."""

import os
import secrets
import site
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nodecwr.child import Child, home, users_environment
from nodecwr.errors import NodecwrError
from nodecwr.experiment.executors.resources import Resources, callers_ray, this_machine
from nodecwr.experiment.executors.scratch import marks, scratch_folder
from nodecwr.experiment.store.code_hash import users_files, users_home

# The user's own values win over these two sets.
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",  # the fit store is what resumes a sweep
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # our searcher sets the limit, which moves as nodes come and go
}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: listen on loopback, and probe no route
    "RAY_enable_worker_prestart": "0",  # Tune cannot use those workers
    "RAY_prestart_worker_first_driver": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
HOMES = ("HOME", "USERPROFILE")
LEAVING_SECONDS = 10
LOG_TAIL = 1000
Launch = tuple[dict[str, str], dict[str, Any]]  # the environment for `ray.init`, and its arguments


@contextmanager
def connected(resources: Resources, plugins: Collection[str]) -> Iterator[Child]:
    """The process that runs Ray and Tune, until the block ends. A Ray that the caller started is joined."""
    modules = _modules_to_ship(plugins)
    with scratch_folder() as scratch, (scratch / "tune.log").open("ab") as log:
        if context := callers_ray():
            environment, options = _cluster(context.gcs_address, modules, dict(context.runtime_env))
        elif resources.address:
            environment, options = _cluster(resources.address, modules, {})
        else:
            environment, options = private_ray(scratch, resources, modules)
        child = Child("nodecwr.experiment.executors.tune_process", environment | marks(scratch), log)
        try:
            child.send((scratch, options))
            yield child
            child.stop(0 if options["address"] == "local" else LEAVING_SECONDS)
        except EOFError:
            said = Path(log.name).read_text(errors="replace")[-LOG_TAIL:].strip()
            raise NodecwrError(
                f"Ray stopped unexpectedly. Finished fits are kept, and the same command carries on.\n{said}".strip()
            ) from None
        finally:
            child.stop()


def private_ray(scratch: Path, resources: Resources, modules: list[Path]) -> Launch:
    # Ray asks three cloud metadata services who it runs on, unless it finds this file in its home.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    import_path = [*(str(module.parent) for module in modules), os.environ.get("PYTHONPATH")]
    environment = dict.fromkeys(HOMES, str(scratch)) | {
        "RAY_TMPDIR": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(filter(None, dict.fromkeys(import_path))),
        "OMP_NUM_THREADS": str(resources.cpus_per_trial),
    }
    machine = this_machine()
    return QUIET | PRIVATE | dict(os.environ) | environment, {
        "address": "local",
        # Ray's own count follows a container's limit, but not taskset's.
        "num_cpus": int(machine["CPU"]) if machine["CPU"] != os.cpu_count() else None,
        "num_gpus": int(machine["GPU"]),
        "include_dashboard": False,
        "runtime_env": {
            "worker_process_setup_hook": "nodecwr.experiment.executors.worker.import_quickly",
            "env_vars": dict.fromkeys(HOMES, own) if (own := home()) else {},  # for caches and plug-ins
        },
    }


def _cluster(address: str, modules: list[Path], callers: dict[str, Any]) -> Launch:
    workers = callers | {
        "py_modules": [*map(str, modules), *callers.get("py_modules", ())],
        "env_vars": {"RAY_CHDIR_TO_TRIAL_DIR": "0"} | callers.get("env_vars", {}),
    }
    # Inside a Ray job, the caller's runtime environment repeats the job's, which Ray takes for a conflict.
    repeats = {"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"} if callers else {}
    return QUIET | repeats | users_environment(), {"address": address, "runtime_env": workers}


def _modules_to_ship(plugins: Collection[str]) -> list[Path]:
    """This package, the user's modules that the plug-ins name or import, and any others loaded from beside them."""
    modules = [path.partition(":")[0] for path in plugins]
    own = [home for name in users_files(modules) if (home := users_home(name))]
    folders = {home.parent for home in own}
    loaded = (users_home(name) for name in list(sys.modules) if folders and name.isidentifier())
    beside = [home for home in loaded if home and home.parent in folders]
    return list(dict.fromkeys([Path(__file__).resolve().parents[2], *own, *beside]))
