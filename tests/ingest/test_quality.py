"""Quality control, on synthetic records with planted faults and on real towers."""

import numpy as np
import polars as pl
import pytest
from projects import copy_study, run_stages

from landaudit.lib.quality.soil import soil_faults
from landaudit.warehouse import Warehouse
from landaudit.warehouse.pairing import as_times

NEW_YEAR = 1_577_836_800
"""2020-01-01 00:00 UTC."""


def drying(n):
    """Showers every ten days, each drying away."""
    return 0.2 + 0.08 * np.exp(-(np.arange(n) % 240) / 60)


def faults(x, step=3600, rain=None):
    found = soil_faults(np.arange(len(x)) * step, x, step, rain)
    return {name: list(np.flatnonzero(mask)) for name, mask in found._asdict().items() if mask.any()}


def csv(hours, site="A", **columns):
    time = as_times(NEW_YEAR + np.asarray(hours) * 3600)
    return pl.DataFrame({"site": site, "time": time, **columns}).write_csv()


def test_rain_and_drying_are_no_faults_even_when_rounded():
    assert faults(drying(1000)) == {}
    assert faults((drying(1000) / 3 + 0.33).round(2)) == {}


def test_daily_values_that_are_repeated_for_each_hour_are_no_plateaus():
    assert "plateau" not in faults(np.repeat([0.312, 0.254, 0.431, 0.333, 0.262, 0.271], 24))


def test_spikes_jumps_and_plateaus():
    spiked, raised, stuck, full = (drying(480) for _ in range(4))
    spiked[200] += 0.1
    raised[200:] += 0.05
    stuck[200:230] = 0.03
    full[240:260] = 0.52
    assert faults(spiked) == {"spike": [200]}
    assert faults(spiked, step=86_400) == {}
    assert faults(raised) == {"jump": [200]}
    assert faults(raised, rain=np.array([195 * 3600])) == {}
    assert faults(stuck)["plateau"] == list(range(201, 230)) and 200 in faults(stuck)["jump"]
    assert faults(full)["plateau"] == list(range(240, 260))


def test_piecemeal_deliveries_end_as_one_whole_delivery_does(project):
    n = 4000
    top, deep, warmth = drying(n), drying(n) + 0.05, np.full(n, 280.0)
    top[1999] += 0.1
    top[2990:3400] = 0.02
    warmth[100:150] = 270

    def deliver(low, high):
        hours = np.arange(low, high)
        parts = [csv(hours, depth_m=0.05, soil_moisture=top[low:high], soil_temperature=warmth[low:high])]
        if high > 2000:  # a second probe joins, and later has a record long enough to count
            parts += [csv(hours[hours >= 1900], depth_m=0.1, soil_moisture=deep[max(low, 1900) : high])]
        for number, part in enumerate(parts):
            project.write(f"data/{low}-{number}.csv", part)
        assert project.ingest() == ""

    query = "select variable, sensor, time, value, flag from series order by all"
    for span in ((0, 1900), (1900, 2000), (2000, 3000), (3000, 3990), (3990, n)):
        deliver(*span)
    pieces = project.rows(query)
    (project.path / "warehouse").rename(project.path / "old")
    project.ingest()
    assert project.rows(query) == pieces
    flags = dict(project.rows("select flag, count(*) from series where sensor = '5cm' group by 1"))
    assert (flags["frozen"], flags["spike"], flags["plateau"]) == (50, 1, 409)
    layer = project.column("select value from series where variable = 'soil_moisture_10cm' order by time")
    assert layer == pytest.approx(0.75 * top[2000:] + 0.25 * deep[2000:])


def test_flags_delete_nothing_and_can_be_turned_off_for_archived_files(project):
    moisture = drying(200)
    moisture[100] += 0.1
    moisture[150] = 7
    path = project.write("data/a.csv", csv(range(200), soil_moisture_10cm=moisture))
    project.ingest()
    assert project.rows("select n, n_flagged, flags from coverage") == [(200, 2, "1 range, 1 spike")]
    path.unlink()
    project.section('path = "data"\nchecks = ["range"]')
    project.ingest()
    assert project.rows("select n, n_flagged from coverage") == [(200, 1)]
    assert project.rows("select n_added, n_revised from changes where run_id = 2") == [(0, 1)]


def test_a_models_impossible_values_are_still_scored(project):
    project.write("m.csv", csv(range(4), latent_heat=[10.0, 20, -800, 1e20]))
    project.section('path = "m.csv"\n[forcing.f]\npath = "m.csv"\n[models.m]\npath = "m.csv"\nforcing = "f"')
    project.ingest()
    assert project.rows("select dataset, n_flagged from coverage order by 1") == [
        ("f", 2),
        ("m", 1),
        ("obs", 2),
    ]


@pytest.mark.parametrize(
    ("variable", "sign", "hours_late", "expected"),
    [
        ("shortwave_down", 1, 0, None),
        ("shortwave_down", 1, 1, "minutes late"),
        ("latent_heat", 1, 1, None),
        ("latent_heat", 1, -6, "minutes early"),
        ("latent_heat", -1, 0, "wrong sign"),
    ],
)
def test_clocks_and_signs(project, variable, sign, hours_late, expected):
    hours = np.arange(24 * 152, 24 * 182)  # June, when the sun keeps mean time
    sun = 280 * np.maximum(np.cos((hours - 0.5 - 97.5 / 15 - 12) * np.pi / 12), 0)
    project.write("data/a.csv", csv(hours + hours_late, **{variable: sign * sun}))
    project.ingest()
    found = project.rows("select message, value from findings")
    assert [expected in message for message, _ in found] == [True] * bool(expected)
    if expected and sign > 0:
        assert found[0][1] == pytest.approx(60 * hours_late, abs=5)
        project.write("data/a.csv", csv(hours + hours_late, **{variable: np.roll(sun, -hours_late)}))
        project.ingest()
        assert project.rows("from findings") == []


def test_on_real_towers_only_the_spanish_clocks_are_named_and_little_is_flagged(real_data, tmp_path):
    assert run_stages(copy_study(real_data, "towers", tmp_path), "ingest").problems == []
    warehouse = Warehouse(tmp_path)
    found = warehouse.sql("select site, kind, value between -70 and -45 from findings order by 1")
    assert found.rows() == [("ES-ES1", "clock", True), ("ES-ES2", "clock", True)]
    shares = warehouse.sql("select site, max(n_flagged / n) as share from coverage group by 1")
    assert 0 < shares["share"].max() < 0.02
