"""The project file, the variable registry, table schemas, storage and SQL views."""

from .reader import Snapshot, Warehouse

__all__ = ["Snapshot", "Warehouse"]
