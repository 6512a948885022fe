"""A sweep's temporary folder and the processes that work in it, which outlast the sweep only if all of it is killed."""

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

PREFIX = "nodecwr-"
MARK = "NODECWR_SCRATCH"
LOCK, LOCKED = "lock", "locked"
DYING_SECONDS = 10  # a process that is stuck in a driver may never go
LONGEST_TEMP_DIR = 20  # Ray's socket paths go below it, and must fit in 107 bytes


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A new private folder. Those that killed sweeps left are cleared first."""
    parent = tempfile.gettempdir()
    if sys.platform != "win32" and len(os.fsencode(parent)) > LONGEST_TEMP_DIR:
        parent = "/tmp"
    for earlier in Path(parent).glob(f"{PREFIX}*"):
        with suppress(OSError):  # it is in use, or another user's
            if _is_ours(earlier):
                with FileLock(earlier / LOCK, blocking=False):
                    pass
                clear(earlier)
    try:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    except OSError as error:
        raise InputError(
            f"Cannot write in {parent}: {error.strerror}. Set TMPDIR to a writable folder whose path has at most "
            f"{LONGEST_TEMP_DIR} characters, or pass --inline."
        ) from None
    try:
        with FileLock(folder / LOCK):
            (folder / LOCKED).touch()  # from now on, a free lock means that the sweep is over
            yield folder
    finally:
        clear(folder)


def marks(folder: Path) -> dict[str, str]:
    """The environment by which `clear` knows a process and all that it starts, even once they are orphans."""
    return {MARK: str(folder), "SPT_NOENV": "1"}  # or Ray's processes write their titles over their environment


def clear(folder: Path) -> None:
    """End the other processes that are marked with `folder`, and remove it."""
    deadline = time.monotonic() + DYING_SECONDS
    while (marked := _marked(folder)) and time.monotonic() < deadline:  # one may have started another meanwhile
        for process in marked:
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


def _marked(folder: Path) -> list[psutil.Process]:
    others = (process for process in psutil.process_iter(["environ"]) if process.pid != os.getpid())
    return [process for process in others if (process.info["environ"] or {}).get(MARK) == str(folder)]


def _is_ours(folder: Path) -> bool:
    own = sys.platform == "win32" or folder.lstat().st_uid == os.getuid()  # on Windows each user has a temp folder
    return own and (folder / LOCKED).exists()
