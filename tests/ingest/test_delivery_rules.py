"""After any sequence of events, `series` equals a plain model of the rules. All data is synthetic."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from landaudit.flows.forget import forget_values
from landaudit.tasks.ingest import file_reader
from landaudit.tasks.ingest.forgetting import Selection
from landaudit.warehouse.project import load_project

NAMES, SITES, DAYS = st.sampled_from("xyz"), st.sampled_from("AB"), st.integers(1, 4)
CELLS = st.dictionaries(
    st.tuples(SITES, DAYS), st.sampled_from([1, 2, 3, None]), min_size=1, max_size=5
).filter(lambda cells: any(cells.values()))
MILLIMETRES = {"mm": 1, "cm": 10, "inch": 25.4}
STORED = (
    "select site, day(time - interval 12 hour), hour(time), round(value, 6), flag from series order by all"
)
RECOUNT = """select dataset, site, variable, sensor, depth_m, source = 'derived', flag, min(time), max(time),
    count(*), sum(interval_seconds)::bigint from series group by all order by all"""


@dataclass
class Arrival:
    name: str
    cells: dict
    is_forgotten: bool = False
    forgotten_cells: set = field(default_factory=set)


class Deliveries(RuleBasedStateMachine):
    """The model is the list `arrivals`, and `expected` is all of its logic."""

    @initialize(cells=CELLS)
    def begin(self, cells):
        self.project = self.folder_type(Path(tempfile.mkdtemp()))
        self.arrivals, self.on_disk, self.total = [], {}, {}
        self.set_keys("mm", -6, run=False)
        self.deliver("x", cells)

    def teardown(self):
        if hasattr(self, "project"):
            shutil.rmtree(self.project.path)

    def expected(self):
        latest = {}
        for arrival in self.arrivals:
            if not arrival.is_forgotten:
                latest |= {key: v for key, v in arrival.cells.items() if key not in arrival.forgotten_cells}
        scale = MILLIMETRES[self.unit]
        return sorted((*key, -self.offset, round(v * scale, 6), None) for key, v in latest.items() if v)

    def run(self):
        # A forgotten content is passed over only for as long as it stays on disk.
        self.arrivals = [a for a in self.arrivals if not a.is_forgotten or a.cells in self.on_disk.values()]
        assert self.project.ingest() == ""

    def path(self, name):
        return self.project.path / "data" / f"{name}.csv"

    @rule(name=NAMES, cells=CELLS)
    def deliver(self, name, cells):
        lines = [f"{site},2020-01-0{day},{value or ''}\n" for (site, day), value in sorted(cells.items())]
        self.project.write(f"data/{name}.csv", "site,date,precipitation\n" + "".join(lines))
        self.on_disk[name] = cells
        if all(arrival.cells != cells for arrival in self.arrivals):
            self.arrivals.append(Arrival(name, cells))
        self.run()

    @rule(name=NAMES, cells=CELLS)
    def add_rows(self, name, cells):
        self.deliver(name, self.on_disk.get(name, {}) | cells)

    @precondition(lambda self: self.arrivals)
    @rule(data=st.data(), name=NAMES)
    def restore_or_copy(self, data, name):
        self.deliver(name, data.draw(st.sampled_from([arrival.cells for arrival in self.arrivals])))

    @precondition(lambda self: self.on_disk)
    @rule(data=st.data(), is_removed=st.booleans())
    def touch_or_remove(self, data, is_removed):
        name = data.draw(st.sampled_from(sorted(self.on_disk)))
        if is_removed and len(self.on_disk) > 1:
            self.path(name).unlink()
            del self.on_disk[name]
        else:
            os.utime(self.path(name))
        self.run()

    @rule(unit=st.sampled_from(list(MILLIMETRES)), offset=st.sampled_from([-6, -7]))
    def set_keys(self, unit, offset, run=True):
        self.unit, self.offset = unit, offset
        rows = "".join(f"{site},36.6,-97.5,{offset}\n" for site in "AB")
        self.project.write("sites.csv", "site,latitude,longitude,utc_offset_hours\n" + rows)
        self.project.section(f'path = "data"\nunits = {{ precipitation = "{unit}" }}')
        if run:
            self.run()

    @rule(name=st.none() | NAMES, site=st.none() | SITES, days=st.none() | st.tuples(DAYS, DAYS).map(sorted))
    def forget(self, name, site, days):
        chosen = [a for a in self.arrivals if not a.is_forgotten and name in (None, a.name)]
        if not chosen:
            return
        # A copy's name stands for its content too, which is outside this model.
        copies = "select f.path from files f join data_deliveries d using (delivery) where f.path <> d.path"
        if f"data/{name}.csv" in self.project.column(copies):
            return
        first, last = days or (1, 4)
        for arrival in chosen:
            arrival.is_forgotten = not (site or days)
            arrival.forgotten_cells |= {(s, d) for s in site or "AB" for d in range(first, last + 1)}
        dates = [date(2020, 1, day) for day in days or ()]
        selection = Selection("obs", name and f"data/{name}.csv", site, *dates)
        assert forget_values(load_project(self.project.path), selection).problems == []
        self.arrivals = [a for a in self.arrivals if not a.is_forgotten or a.cells in self.on_disk.values()]

    @invariant()
    def series_is_as_the_rules_say(self):
        assert self.project.rows(STORED) == self.expected()
        assert self.project.rows("from sensors order by all") == self.project.rows(RECOUNT)
        (balance,) = self.project.column("select sum(n_added - n_withdrawn) from changes")
        assert balance == len(self.expected())


@pytest.mark.parametrize("has_copies", [True, False])
@pytest.mark.parametrize(("examples", "steps"), [(2, 7), pytest.param(15, 12, marks=pytest.mark.long)])
def test_series_follows_the_rules(project, monkeypatch, has_copies, examples, steps):
    """Without copies, the values of files that have gone must follow the keys by arithmetic."""
    monkeypatch.setattr(Deliveries, "folder_type", type(project), raising=False)
    if not has_copies:
        monkeypatch.setattr(file_reader, "_LARGEST_COPY", 0)
    limits = {
        "max_examples": examples,
        "stateful_step_count": steps,
        "suppress_health_check": list(HealthCheck),
    }
    run_state_machine_as_test(Deliveries, settings=settings(deadline=None, **limits))
