"""Everything that touches MLflow. Importing this package does not import it."""

from nodecwr.tracking.tracker import Tracker

__all__ = ["Tracker"]
