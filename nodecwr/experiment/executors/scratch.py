"""A sweep on Ray has a temporary folder, and its processes are marked with it, so that both can be cleared away.

They outlast the sweep only if all of it is killed at once, and then the next sweep clears them.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock

from nodecwr.errors import InputError
from nodecwr.findings import Option

PREFIX = "nodecwr-"
MARK = "NODECWR_SCRATCH"  # the environment variable that names a process's folder
LOCK_FILE = "lock"  # a running sweep holds it
STARTED_FILE = "locked"  # once this exists, a free lock means that the sweep is over
DYING_SECONDS = 10  # a process that is stuck in a driver may never go
LONGEST_TEMP_DIR = 20  # Ray's socket paths go below it, and must fit in 107 bytes


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a private folder for the block. Those that killed sweeps left are cleared first."""
    parent = tempfile.gettempdir()
    if sys.platform != "win32" and len(os.fsencode(parent)) > LONGEST_TEMP_DIR:
        parent = "/tmp"
    _clear_abandoned(Path(parent))
    try:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    except OSError as error:
        raise InputError.of(
            "no_temporary_folder",
            "Cannot write in {parent}: {cause}. Set TMPDIR to a writable folder whose path has at most {longest} "
            "characters, or pass {inline}.",
            parent=parent,
            cause=error.strerror,
            longest=LONGEST_TEMP_DIR,
            inline=Option("inline", True),
        ) from None
    try:
        with FileLock(folder / LOCK_FILE):
            (folder / STARTED_FILE).touch()
            yield folder
    finally:
        clear(folder)


def marks(folder: Path) -> dict[str, str]:
    """Return the environment by which `clear` knows a process and all that it starts, even once they are orphans."""
    return {MARK: str(folder), "SPT_NOENV": "1"}  # or Ray's processes write their titles over their environment


def clear(folder: Path) -> None:
    """End the other processes that are marked with this folder, and remove it."""
    deadline = time.monotonic() + DYING_SECONDS
    processes = _marked_processes(folder)
    while processes and time.monotonic() < deadline:
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        processes = _marked_processes(folder)  # one may have started another meanwhile
    shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # it is in use, or it is another user's
            if _belongs_to_this_user(folder) and (folder / STARTED_FILE).exists():
                with FileLock(folder / LOCK_FILE, blocking=False):
                    pass
                clear(folder)


def _marked_processes(folder: Path) -> list[psutil.Process]:
    marked = []
    for process in psutil.process_iter(["environ"]):
        environment = process.info["environ"] or {}
        if environment.get(MARK) == str(folder) and process.pid != os.getpid():
            marked.append(process)
    return marked


def _belongs_to_this_user(folder: Path) -> bool:
    if sys.platform == "win32":  # each user has a temporary folder of their own
        return True
    return folder.lstat().st_uid == os.getuid()
