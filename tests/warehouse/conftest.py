import json
import re
import tarfile
from pathlib import Path
from uuid import uuid4

import pytest
from obstore.store import from_url

from landaudit.warehouse.project import load_project


@pytest.fixture
def released(tmp_path):
    """The project of `format-1.tar.xz`, and the figures that landaudit 0.1.0 gave of its views."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "project", json.loads((tmp_path / "figures.json").read_text())


@pytest.fixture(params=["disk", "s3"])
def project(request, tmp_path):
    """An empty project, whose warehouse is on disk and then on S3."""
    folder = tmp_path / "dataset=decoy (1) it's é"
    folder.mkdir()
    place = request.getfixturevalue("s3_location") + "/model=x é" if request.param == "s3" else "warehouse"
    (folder / "landaudit.toml").write_text(f'warehouse = "{place}"', encoding="utf-8")
    return load_project(folder)


@pytest.fixture
def move(s3_bucket):
    """Moves a project's warehouse as a user would: a plain copy, and a line in the project file."""

    def store(location):
        if location.startswith("s3://"):
            return from_url(location, client_options={"allow_http": True})
        return from_url(Path(location).as_uri(), mkdir=True)

    def move(folder, location=None):
        location = location or f"{s3_bucket}/{uuid4().hex}"
        source, target = store(load_project(folder).warehouse_location), store(location)
        for found in source.list().collect():
            target.put(found["path"], source.get(found["path"]).bytes())
        file = folder / "landaudit.toml"
        file.write_text(f'warehouse = "{location}"\n' + re.sub(r"^warehouse = .*\n", "", file.read_text()))
        return folder

    return move
