"""The root that a project's `warehouse` key names."""

from pathlib import Path

from .root import Root


def root_at(location: str | Path | Root) -> Root:
    """The root for a folder, or for `s3://bucket/prefix`."""
    if isinstance(location, Root):
        return location
    if str(location).startswith("s3://"):
        from .bucket import Bucket

        return Bucket(str(location))
    return Root(str(location))
