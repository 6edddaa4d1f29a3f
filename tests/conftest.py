import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real stations and other people's reference answers."""
    folder = os.environ.get("LANDAUDIT_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set LANDAUDIT_TEST_DATA")
    return Path(folder)
