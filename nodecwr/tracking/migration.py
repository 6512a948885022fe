"""This module creates a SQLite store, or upgrades one to the installed MLflow, whole or not at all.

MLflow's own way is not atomic: a kill leaves a store that never opens again. So the work is done on a draft.
That needs MLflow's migrations, whose place is private. Where they have moved, the store is left to MLflow's client,
which creates a missing one, and either upgrades an old one in place or asks for `mlflow db upgrade`.
"""

import gc
import sqlite3
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path

from alembic.script import ScriptDirectory
from alembic.util import CommandError

from nodecwr.errors import InputError
from nodecwr.tracking.private_tables import schema_revision
from nodecwr.tracking.store import TrackingStore, sqlite_uri

EMPTY_STORE = Path(__file__).with_name("templates") / "empty_store.sql"


def prepare(store: TrackingStore) -> None:
    """Create the store's file if it is missing, and upgrade it if it is old. The caller holds the store's lock."""
    assert store.file is not None
    with suppress(ImportError, CommandError):
        if not store.file.exists():
            _create(store.file)
        elif store.given_uri is None and _needs_upgrade(store):  # a given store is not ours to change
            _upgrade(store.file)


def _needs_upgrade(store: TrackingStore) -> bool:
    migrations = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    known_revisions = [migration.revision for migration in migrations.walk_revisions()]  # the newest comes first
    revision = schema_revision(store)
    if revision is None or not known_revisions:
        return False
    if revision not in known_revisions:
        template = "a newer MLflow wrote it. Upgrade MLflow, or move the file away to start a new one."
        raise InputError.of("mlflow_store_too_new", template)
    return revision != known_revisions[0]


def _create(file: Path) -> None:
    """Begin with the tables of the oldest MLflow that we support. To run all its migrations takes over a second."""
    draft = _clear_draft(file)
    with closing(sqlite3.connect(draft)) as database:
        database.executescript(EMPTY_STORE.read_text(encoding="utf-8"))
    _migrate(draft)
    draft.replace(file)


def _upgrade(file: Path) -> None:
    draft = _clear_draft(file)
    try:
        _copy_database(file, draft)
        _migrate(draft)
        _copy_database(draft, file)
    finally:
        draft.unlink(missing_ok=True)


def _clear_draft(file: Path) -> Path:
    """Return the path of the draft, after removing what a killed process may have left there."""
    draft = file.with_name(f".{file.name}.new")
    draft.unlink(missing_ok=True)
    Path(f"{draft}-journal").unlink(missing_ok=True)
    return draft


def _migrate(file: Path) -> None:
    """Run the command `mlflow db upgrade` in this process, which saves a second import of MLflow."""
    from mlflow.db import commands

    commands.main(["upgrade", sqlite_uri(file)], standalone_mode=False)
    gc.collect()  # this closes the command's connection, since Windows renames no open file


def _copy_database(source: Path, target: Path) -> None:
    """Copy in one transaction, so that a reader or a crash meets all of the copy or none of it."""
    with closing(sqlite3.connect(source)) as source_database, closing(sqlite3.connect(target)) as target_database:
        source_database.backup(target_database)
