from datetime import date

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from landaudit.dashboard.figures import bars
from landaudit.dashboard.figures.lines import Curve, band, curves, thin
from landaudit.dashboard.figures.maps import station_map
from landaudit.dashboard.figures.style import GREY, Look, version_look


@given(st.integers(0, 2**32 - 1), st.integers(1, 5000), st.floats(0, 0.9))
def test_thinning_keeps_every_peak_that_could_be_seen(seed, length, missing):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(length) < missing, np.nan, rng.standard_cauchy(length))
    kept = thin(values, 100)
    assert len(kept) <= 100 and (np.diff(kept) > 0).all() and kept[-1] < length
    reach = length // 50 + 1  # the width of one of 50 pixels
    for index in np.flatnonzero(np.isfinite(values))[::7].tolist() + np.argsort(-np.abs(values))[:3].tolist():
        near = values[kept[np.abs(kept - index) <= reach]]
        assert np.isnan(values[index]) or np.nanmin(near) <= values[index] <= np.nanmax(near)


def test_thinning_leaves_a_long_gap_open():
    values = np.sin(np.arange(96_360.0))
    values[40_000:41_000] = np.nan
    kept = thin(values)
    assert np.isnan(values[kept]).any() and np.isnan(values[kept[(kept >= 40_000) & (kept < 41_000)]]).all()


def test_a_band_does_not_bridge_a_missing_month():
    months = [date(2020, month, 1) for month in range(1, 6)]
    rows = pl.DataFrame({"month": months, "v_low": [1, 2, None, 4, 5], "v_high": [6, 7, None, 8, 9]})
    assert band(Curve("a", rows, "v", Look(GREY)), "month")["y"] == [1, 2, 7, 6, None, 4, 5, 9, 8, None]


def test_only_values_between_gaps_get_a_dot():
    rows = pl.DataFrame({"x": range(20), "v": [1, None, 2, 3, np.nan, 4, None, *range(13)]}, strict=False)
    line, dots = curves([Curve("a", rows, "v", Look(GREY))], "x", "", "").data
    assert line.mode == "lines" and (dots.x, list(dots.y)) == ((0, 5), [1, 4])


def test_a_waterfall_starts_each_step_where_the_last_ended():
    steps = bars.Estimates("Change", pl.DataFrame({"nats": [-0.5, 0.25, -1.0, -1.25]}), "nats", GREY)
    assert list(bars.waterfall(list("abcd"), steps, "").data[0].base) == [0, -0.5, -0.25, 0]


def test_many_versions_still_look_different():
    assert len({version_look(place) for place in range(24)}) == 24


def test_the_outline_has_land_where_there_is_land():
    station = {"site": "A", "label": "A", "latitude": 40.0, "longitude": -90.0, "value": 1.0}
    land = station_map(pl.DataFrame([station]), "", "amounts").data[0]
    x, y = np.asarray(land.x), np.asarray(land.y)

    def is_land(longitude, latitude):
        crosses = (y[:-1] > latitude) != (y[1:] > latitude)
        crosses &= np.isfinite(y[:-1] + y[1:]) & (x[:-1] > longitude)
        return crosses.sum() % 2 == 1

    assert is_land(-104.99, 39.74) and is_land(-84.39, 33.75)  # Denver, Atlanta
    assert not is_land(-90, 25) and not is_land(-130, 40)  # the Gulf of Mexico, the Pacific
