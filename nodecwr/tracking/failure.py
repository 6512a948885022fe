"""A failure is how a child process tells its parent that MLflow could not be used."""

from dataclasses import dataclass

from nodecwr.errors import InputError, NodecwrError
from nodecwr.findings import Finding
from nodecwr.tracking.store import TrackingStore

NO_ANSWER = Finding("mlflow_no_answer", "it did not answer")


@dataclass(frozen=True)
class Failure:
    """A failure holds the store and the reason. It is permanent if waiting cannot help, as with a wrong password."""

    store: TrackingStore
    reason: Finding
    permanent: bool = False

    @property
    def finding(self) -> Finding:
        """The reason, after the name of the store."""
        return Finding(self.reason.kind, "MLflow at {store}: {reason}", store=str(self.store), reason=self.reason)

    def to_error(self) -> NodecwrError:
        """Return the error to raise where the job cannot go on without MLflow."""
        error_type = InputError if self.permanent else NodecwrError
        return error_type.of(self.reason.kind, "Cannot use {problem}", problem=self.finding)
