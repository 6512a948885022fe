"""This module reads the tables of a SQLite store directly, although their layout is private to MLflow.

That spares a repeated sweep the seconds that MLflow takes to import. Where the layout has changed, or the store is no
SQLite file, each query finds nothing. The callers then leave the question to MLflow, or do without the answer.
"""

import sqlite3
from contextlib import closing
from typing import Any

from nodecwr.tracking.store import IDENTITY_TAG, WINNERS_TAG, TrackingStore


def ended_run_identities(store: TrackingStore) -> set[str]:
    """Return the identities of the runs, and of the searches' winners, that are known to be written in full."""
    query = """
        SELECT value FROM tags JOIN runs USING (run_uuid)
        WHERE key IN (?, ?) AND status IN ('FINISHED', 'FAILED') AND lifecycle_stage = 'active'
    """
    return set(_select_column(store, query, IDENTITY_TAG, WINNERS_TAG))


def count_cell_runs(store: TrackingStore, experiment_id: str) -> int:
    """Return how many runs of cells an experiment is known to have. MLflow's client can count only by fetching them."""
    query = """
        SELECT run_uuid FROM runs JOIN params USING (run_uuid)
        WHERE experiment_id = ? AND key = 'rule' AND lifecycle_stage = 'active'
    """
    return len(_select_column(store, query, experiment_id))


def schema_revision(store: TrackingStore) -> str | None:
    """Return the last of MLflow's migrations that was applied to the store, if that is known."""
    revisions = _select_column(store, "SELECT version_num FROM alembic_version")
    return revisions[0] if revisions else None


def _select_column(store: TrackingStore, query: str, *parameters: str) -> list[Any]:
    if store.file is None:
        return []
    try:
        with closing(sqlite3.connect(f"{store.file.as_uri()}?mode=ro", uri=True)) as database:
            return [value for (value,) in database.execute(query, parameters)]
    except sqlite3.Error:
        return []
