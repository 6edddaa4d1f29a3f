"""Where a warehouse lies, and the bytes under it."""

import shutil
from pathlib import Path
from uuid import uuid4


class Root:
    """The folder of a warehouse. Names are relative to it, with `/` between their parts."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> str:
        return f"{self.location}/{name}"

    def put(self, name: str, data: bytes | memoryview) -> None:
        """Store `data`. Nobody sees a part of it."""
        path = Path(self / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_name(f"{uuid4()}.part")
        part.write_bytes(data)
        part.replace(path)

    def get(self, name: str) -> bytes:
        """What is stored under `name`, or `FileNotFoundError`."""
        return Path(self / name).read_bytes()

    def delete_folder(self, name: str) -> None:
        """Delete all that is under `name`, if anything is."""
        shutil.rmtree(self / name, ignore_errors=True)
