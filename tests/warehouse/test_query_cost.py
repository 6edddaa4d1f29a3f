"""The SQL page's limits as they are stated, each tried by a query that would go on for ever without it."""

import subprocess
import sys

import pytest

# A process of its own, so that the peak is this query's. Past two minutes, the test fails.
ASK = """
import resource, sys
from landaudit.warehouse import Warehouse
from landaudit.warehouse.guarded import QueryRefused, guarded_sql
try:
    print(len(guarded_sql(Warehouse(sys.argv[1]).snapshot(), sys.argv[2]).rows), "rows")
except QueryRefused as refusal:
    print(refusal)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""
ENDLESS = "range(1000000000000)"
LONG = pytest.mark.long


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
@pytest.mark.parametrize(
    ("query", "outcome"),
    [
        (f"from {ENDLESS}", "100000 rows"),
        (f"select repeat('x', 1000) from {ENDLESS}", "larger than 50 MB"),
        (f"select string_agg(repeat('x', 1000)) from {ENDLESS}", "1,000 MB"),
        pytest.param(f"select count(distinct range) from {ENDLESS}", "1,000 MB", marks=LONG),
        pytest.param(f"select repeat('x', 2000000000 + range) from {ENDLESS}", "1,000 MB", marks=LONG),
        pytest.param(f"select max(hash(range)) from {ENDLESS}", "after 30 seconds", marks=LONG),
    ],
)
def test_a_query_ends_within_the_limits(tmp_path, query, outcome):
    (tmp_path / "landaudit.toml").touch()
    command = [sys.executable, "-P", "-c", ASK, tmp_path, query]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    *said, peak_bytes = done.stdout.splitlines()
    assert outcome in said[0]
    assert int(peak_bytes) < 1_500_000_000
