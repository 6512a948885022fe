"""A fingerprint of the code that a fit's result depends on."""

import hashlib
import sys
from functools import cache
from pathlib import Path

from nodecwr.core.config import TrainConfig


def training_code_hash(config: TrainConfig) -> str:
    """Covers this package, and the module of each plug-in that `config` names."""
    config.check_plugins()
    modules = [sys.modules[path.partition(":")[0]] for path in config.plugins()]
    files = tuple(Path(file) for module in modules if (file := getattr(module, "__file__", None)))
    return _hash_with_core(files)


@cache  # a process keeps running the code that it imported, whatever happens to the files
def _hash_with_core(plugin_files: tuple[Path, ...]) -> str:
    digest = hashlib.sha256()
    for path in [*sorted(Path(__file__).parent.rglob("*.py")), *plugin_files]:
        digest.update(hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest())
    return digest.hexdigest()
