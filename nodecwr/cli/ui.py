from pathlib import Path

from nodecwr.errors import InputError


def ui(*, out: Path = Path("runs"), port: int | None = None) -> None:
    """Open the MLflow UI on the runs of a folder, for this machine only.

    Args:
        out: The folder that the sweeps wrote to.
        port: By default 5000, or the next that is free.
    """
    from nodecwr.tracking.store import DATABASE, Store
    from nodecwr.tracking.ui import HOST, become_server, free_port

    if not (out / DATABASE).is_file():
        raise InputError(f"{out} holds no {DATABASE}. Run a sweep first, or name its folder with --out.")
    port = free_port(port)
    print(f"The MLflow UI will be at http://{HOST}:{port} in a few seconds. Ctrl-C stops it.", flush=True)
    become_server(Store(out.resolve()), port)
