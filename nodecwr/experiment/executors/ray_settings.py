"""These are the settings with which a sweep starts a private Ray, or joins a cluster and sends it the code."""

import inspect
import os
import secrets
import site
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from nodecwr.child import home, users_environment
from nodecwr.core.plugins import user_module_location
from nodecwr.experiment.executors.resources import Resources, callers_ray, this_machine
from nodecwr.experiment.store.code_hash import PACKAGE, plugin_modules
from nodecwr.experiment.store.source_files import imported_names, loaded_file, users_files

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
HOME_VARIABLES = ("HOME", "USERPROFILE")


class LaunchSettings(NamedTuple):
    """These are the environment of the process that calls `ray.init`, and the arguments of that call."""

    environment: dict[str, str]
    ray_options: dict[str, Any]


def launch_settings(scratch: Path, resources: Resources, plugins: Collection[str]) -> LaunchSettings:
    """Return the settings for the caller's own Ray if there is one, else for the address, else for a private Ray."""
    modules = _modules_to_ship(plugins)
    context = callers_ray()
    if context:
        return _shared_ray(context.gcs_address, modules, dict(context.runtime_env))
    if resources.address:
        return _shared_ray(resources.address, modules, {})
    return private_ray(scratch, resources, modules)


def private_ray(scratch: Path, resources: Resources, modules: list[Path]) -> LaunchSettings:
    """Return the settings for a Ray that contacts no other machine, and whose workers can import `modules`."""
    # Ray asks three cloud metadata services who it runs on, unless it finds this file in its home.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    import_path = list(dict.fromkeys(str(module.parent) for module in modules))
    if os.environ.get("PYTHONPATH"):
        import_path.append(os.environ["PYTHONPATH"])
    forced = dict.fromkeys(HOME_VARIABLES, str(scratch)) | {
        "RAY_TMPDIR": str(scratch),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(import_path),
        "OMP_NUM_THREADS": str(resources.cpus_per_trial),
    }

    machine = this_machine()
    real_home = home()
    ray_options = {
        "address": "local",
        # Ray's own count follows a container's limit, but not taskset's.
        "num_cpus": int(machine["CPU"]) if machine["CPU"] != os.cpu_count() else None,
        "num_gpus": int(machine["GPU"]),
        "include_dashboard": False,
        "runtime_env": {
            "worker_process_setup_hook": "nodecwr.experiment.executors.tune_worker.import_quickly",
            # Workers get the real home back, for caches and plug-ins.
            "env_vars": dict.fromkeys(HOME_VARIABLES, real_home) if real_home else {},
        },
    }
    return LaunchSettings(QUIET | PRIVATE | dict(os.environ) | forced, ray_options)


def _shared_ray(address: str, modules: list[Path], callers_runtime_env: dict[str, Any]) -> LaunchSettings:
    runtime_env = callers_runtime_env | {
        "py_modules": [*map(str, modules), *callers_runtime_env.get("py_modules", ())],
        "env_vars": {"RAY_CHDIR_TO_TRIAL_DIR": "0"} | callers_runtime_env.get("env_vars", {}),
    }
    defaults = dict(QUIET)
    if callers_runtime_env:
        # Inside a Ray job, the caller's runtime environment repeats the job's, which Ray takes for a conflict.
        defaults["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"
    return LaunchSettings(defaults | users_environment(), {"address": address, "runtime_env": runtime_env})


def _modules_to_ship(plugins: Collection[str]) -> list[Path]:
    """Return this package, the user's modules that the plug-ins import, and any others loaded from beside those."""
    modules = plugin_modules(plugins)
    if "__main__" in modules:
        modules |= _modules_of_main()
    imported = _users_homes(users_files(modules))
    if not imported:
        return [PACKAGE.resolve()]
    # A plug-in may have loaded a module by a name that no import statement shows.
    folders = {path.parent for path in imported}
    loaded = _users_homes([name for name in sys.modules if name.isidentifier()])
    beside = [path for path in loaded if path.parent in folders]
    return list(dict.fromkeys([PACKAGE.resolve(), *imported, *beside]))


def _modules_of_main() -> set[str]:
    """Return the modules that a script imports, and those from which a notebook's globals came."""
    modules = set()
    for value in vars(sys.modules["__main__"]).values():
        if inspect.ismodule(value):
            modules.add(value.__name__)
        elif inspect.isclass(value) or inspect.isfunction(value):
            modules.add(value.__module__)
        else:
            modules.add(type(value).__module__)
    script = loaded_file("__main__")
    if script:
        modules.update(imported_names("__main__", script))
    return modules


def _users_homes(modules: Collection[str]) -> list[Path]:
    homes = [user_module_location(module) for module in sorted(modules)]
    return [path for path in homes if path]
