import os

import pytest
from projects import run_stages

from landaudit.warehouse import Warehouse

SITES = "site,latitude,longitude,utc_offset_hours\nA,36.6,-97.5,-6\nB,47.2,8.4,1\n"


class Folder:
    """A project with the synthetic stations A and B, and one dataset of observations."""

    def __init__(self, path):
        self.path = path
        self.clock = 1_700_000_000
        self.write("sites.csv", SITES)
        self.section('path = "data"')

    def section(self, keys):
        self.write("landaudit.toml", f'[sites]\npath = "sites.csv"\n[observations.obs]\n{keys}\n')

    def write(self, name, content):
        """Each file is delivered a minute after the one before."""
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.clock += 60
        os.utime(path, (self.clock, self.clock))
        return path

    def ingest(self):
        return "\n".join(run_stages(self.path, "ingest").problems)

    def rows(self, query):
        return Warehouse(self.path).sql(query).rows()

    def column(self, query):
        return [row[0] for row in self.rows(query)]


@pytest.fixture
def project(tmp_path):
    return Folder(tmp_path)
