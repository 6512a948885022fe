"""This module says where MLflow keeps runs, and how its client is set up. It does not import MLflow."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from filelock import BaseFileLock, FileLock

from nodecwr.child import users_environment
from nodecwr.errors import InputError
from nodecwr.findings import Finding

DATABASE_FILE = "mlflow.db"
IDENTITY_TAG = "nodecwr.run"  # the tag by which a run is found again when its sweep is repeated
WINNERS_TAG = "nodecwr.winners"  # the tag by which a search's run is known to name its winners already
NOT_A_TRACKING_URI = Finding(
    "not_a_tracking_uri", "it is not a tracking URI. Give one such as http://HOST:5000 or sqlite:///mlflow.db."
)

# These settings keep MLflow from contacting anything but the store, and from printing.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
# With its server down, MLflow retries for minutes. The tracker tries again later instead.
NO_RETRIES = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "5", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}

_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")


def client_environment() -> dict[str, str]:
    """Return the environment for a child process that uses MLflow's client. The user's own settings win."""
    return QUIET | NO_RETRIES | users_environment()


@dataclass(frozen=True)
class TrackingStore:
    """A tracking store is the one at `given_uri`, or without that, a SQLite file in the folder `out`."""

    out: Path
    given_uri: str | None = None

    @classmethod
    def choose(cls, out: Path, tracking_uri: str | None = None) -> Self:
        """Return the store at `tracking_uri`, else the one at MLFLOW_TRACKING_URI, else the file in `out`."""
        uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        if not uri:
            return cls(out.resolve())
        # MLflow would take any other text, such as a server without its http://, for the name of a folder.
        if "://" in uri or uri == "databricks" or uri.startswith("arn:"):
            return cls(out.resolve(), uri)
        template = "Cannot use MLflow at {uri}: {reason}"
        raise InputError.of("not_a_tracking_uri", template, uri=uri, reason=NOT_A_TRACKING_URI)

    def __str__(self) -> str:
        if self.file:
            return str(self.file)
        return without_password(self.uri)

    @property
    def file(self) -> Path | None:
        """The store's SQLite file, or None if it is of another kind. A URI with options is left to MLflow."""
        if self.given_uri is None:
            return self.out / DATABASE_FILE
        match = re.fullmatch(r"sqlite:///([^?%]+)", self.given_uri)
        return Path(match[1]).resolve() if match else None

    @property
    def uri(self) -> str:
        """The URI that MLflow is given."""
        return sqlite_uri(self.file) if self.file else str(self.given_uri)

    @property
    def is_database(self) -> bool:
        """Whether the client opens a database itself, with no server in between."""
        return self.uri.startswith(_DATABASE_SCHEMES)

    @property
    def is_databricks(self) -> bool:
        """Whether the store is a Databricks workspace."""
        return self.uri.partition("://")[0] == "databricks"

    @property
    def artifact_location(self) -> str | None:
        """Where new experiments keep artifacts. A server chooses for itself, and a database would use ./mlruns."""
        if not self.is_database:
            return None
        return (self._folder / "mlartifacts").as_uri()

    def full_experiment_name(self, name: str) -> str:
        """Return what this store calls the experiment `name`.

        Databricks takes only an absolute path in a folder that exists, and every workspace has /Shared.
        """
        if not self.is_databricks:
            return name
        folder = os.environ.get("NODECWR_DATABRICKS_FOLDER") or "/Shared"
        return f"/{folder.strip('/')}/nodecwr-{name}"

    def lock(self) -> BaseFileLock:
        """Return the lock to hold while creating anything, so that two sweeps at once create it only once."""
        return FileLock(self._folder / ".mlflow.lock")

    @property
    def _folder(self) -> Path:
        return self.file.parent if self.file else self.out


def sqlite_uri(file: Path) -> str:
    """Return the URI of a SQLite file. Left unescaped, a ? or % in its path would open another file."""
    return "sqlite:///" + re.sub(r"[?%]", lambda match: quote(match[0]), file.as_posix())


def without_password(text: str) -> str:
    """Return `text` with the password taken out of each URI in it."""
    return re.sub(r"(://[^/:@\s]*):\S*@", r"\1@", text)
