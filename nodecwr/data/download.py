"""The raw files of a named graph are read from NODECWR_DATA, or downloaded once into the user's cache."""

import hashlib
import json
import os
from collections.abc import Sequence
from concurrent.futures import Future, wait
from http.client import HTTPException, HTTPResponse
from importlib.resources import files
from pathlib import Path
from threading import Thread
from urllib.request import urlopen

from platformdirs import user_cache_path

from nodecwr.child import home
from nodecwr.errors import InputError
from nodecwr.files import atomic_write

# Both were set by judgement. Longer waits suit a slow network, and delay the advice for a machine that has none.
CONNECT_SECONDS = 6
STALL_SECONDS = 20


def raw_files(folder: str, urls: Sequence[str]) -> dict[Path, bytes]:
    """Return the content of each file in `urls` by its local path, checked against its checksum where one is known.

    `folder` is the graph's folder in PyG's layout. NODECWR_DATA is looked in first, and never written to.
    """
    cache = cache_root() / "data" / folder / "raw"
    preferred = data_folder() / folder / "raw"
    contents = {}
    for url in urls:
        name = url.rpartition("/")[2]
        path = preferred / name if (preferred / name).exists() else cache / name
        try:
            contents[path] = _read(path) if path.exists() else _download(url, path)
        except (OSError, HTTPException) as error:
            raise InputError.of(
                "download_failed",
                "Could not {action}: {cause}\n"
                "Put these files in {preferred}, or set NODECWR_DATA to a folder that holds {folder}/raw/:\n  {urls}",
                action=f"read {path}" if path.exists() else f"download {url}",
                cause=str(getattr(error, "reason", error)),
                preferred=str(preferred),
                folder=folder,
                urls="\n  ".join(urls),
            ) from None
    return contents


def data_folder() -> Path:
    """Return the folder in which raw files are looked for first: NODECWR_DATA, or else one in the cache."""
    return Path(os.environ.get("NODECWR_DATA") or cache_root() / "data").expanduser()


def cache_root() -> Path:
    """Return the folder under which downloads are kept."""
    if home() or os.environ.get("XDG_CACHE_HOME"):
        return user_cache_path("nodecwr")
    return Path("nodecwr_cache")  # for a container's user who has no home


def _read(path: Path) -> bytes:
    content = path.read_bytes()
    _require_checksum(path.name, content, origin=str(path))
    return content


def _download(url: str, path: Path) -> bytes:
    with _connect(url) as response:
        content = response.read()
    _require_checksum(path.name, content, origin=url)
    with atomic_write(path) as draft:
        draft.write_bytes(content)
    return content


def _connect(url: str) -> HTTPResponse:
    """Open `url` on a thread that can be left behind, since a socket's timeout does not cover the name look-up."""
    response: Future[HTTPResponse] = Future()

    def attempt() -> None:
        try:
            response.set_result(urlopen(url, timeout=STALL_SECONDS))
        except Exception as error:
            response.set_exception(error)

    Thread(target=attempt, daemon=True).start()
    if not wait([response], CONNECT_SECONDS).done:
        raise TimeoutError(f"no answer in {CONNECT_SECONDS} seconds")
    return response.result()


def _require_checksum(name: str, content: bytes, origin: str) -> None:
    checksums = json.loads(files("nodecwr.data").joinpath("checksums.json").read_bytes())
    if name in checksums and hashlib.sha256(content).hexdigest() != checksums[name]:
        raise InputError.of(
            "wrong_checksum",
            "{origin} does not match its published checksum, so it was not opened. "
            "Replace it with the original, whose SHA-256 is {checksum}.",
            origin=origin,
            checksum=checksums[name],
        )
