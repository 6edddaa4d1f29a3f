"""Rules for time, depth and members that hold for the files of any model, on synthetic files."""

import numpy as np
import pytest
from providers.grids import (
    DAY,
    GRID,
    HOUR,
    MM_AN_HOUR,
    PROFILE,
    TOP_METRE,
    at,
    field,
    hours,
    layered,
    over_time,
    read,
    stamps,
    values,
)

from landaudit.tasks.sources import spill
from landaudit.warehouse.errors import InputError


def test_slices_that_never_overlap_are_merged_and_members_are_chosen():
    def content(dimension, cube):
        grid = np.broadcast_to(np.reshape(cube, (2, 2, 1, 1)), (2, 2, 4, 5))
        kelvin = ("time", dimension, "lat", "lon"), grid, {"units": "K"}
        return {"time": hours([0, 1]), dimension: ((dimension,), [1, 5]), "t2m": kelvin}

    keys = {"columns": {"air_temperature": "t2m"}, "stamp": "instant"}
    assert values(read(content("expver", [290, np.nan, np.nan, 291]), **keys), "air_temperature") == [
        290,
        291,
    ]
    members = content("number", [290.0, 280, 291, 281])
    with pytest.raises(InputError, match=r"select = \{ number = 1 }"):
        read(members, **keys)
    assert values(read(members, select={"number": 5}, **keys), "air_temperature") == [280, 281]
    with pytest.raises(InputError, match="asks for number 2, but the file has 1, 5"):
        read(members, select={"number": 2}, **keys)


def test_a_dry_hour_stays_zero_through_packing():
    packing = {"units": "m", "scale_factor": 3.05189751728137e-08, "add_offset": 0.0009999847405124135}
    rain = GRID, np.full((2, 4, 5), -32766, np.int16), {"_FillValue": -32767, **packing}
    assert values(read({"time": hours([1, 2]), "tp": rain}, role="forcing"), "precipitation") == [0, 0]


def test_a_restart_is_told_from_dew_in_any_tiling(monkeypatch):
    totals = {"time": hours(range(6)), "ACCET": over_time([50, 50.5, 50.48, 0.25, 0.75, 0.73], "mm")}
    expected = np.array([0.5, -0.02, 0.25, 0.5, -0.02]) * MM_AN_HOUR
    assert values(read(totals), "latent_heat") == pytest.approx(expected, rel=1e-3)
    monkeypatch.setattr(spill, "VALUES_AT_ONCE", 8)
    rows = [row for frame in read(totals).frames() for row in frame.filter(site="a")["time", "value"].rows()]
    assert [value for _, value in sorted(rows)] == pytest.approx(expected, rel=1e-3)


def test_an_unknown_models_running_total_is_not_taken_for_amounts():
    totals = {"time": hours(range(30)), "rain": over_time(np.arange(30) // 10 * 2, "mm")}
    keys = {"columns": {"precipitation": "rain"}, "stamp": "end"}
    with pytest.raises(InputError, match='totals = "running"'):
        read(totals, **keys)
    assert sum(values(read(totals, totals="running", **keys), "precipitation")) == 4
    assert sum(values(read(totals, totals="none", **keys), "precipitation")) == 60


def test_bounds_that_share_their_start_are_running_totals():
    time = {"time": hours([1, 2, 3], bounds="tb"), "tb": (("time", "two"), [[0.0, 1], [0, 2], [2, 3]])}
    delivery = read({**time, "precipitation": over_time([1, 3, 7], "mm")})
    assert values(delivery, "precipitation") == [1, 2, 7]
    assert {length for _, length in stamps(delivery, "precipitation")} == {HOUR}


@pytest.mark.parametrize("has_bounds", [True, False])
def test_profiles_are_added_layer_by_layer(has_bounds):
    millimetres = np.array([100, 300, 600])
    fields = {"LIQ": layered(0.1 * millimetres, "kg/m2"), "ICE": layered(0.2 * millimetres, "kg/m2")}
    fields["z"] = ("z",), [0.05, 0.25, 0.7], {"units": "m", "bounds": "zb"}
    fields |= {"zb": (("z", "two"), [[0, 0.1], [0.1, 0.4], [0.4, 1]])} if has_bounds else {}
    delivery = read({"time": hours([1]), **fields}, columns={"soil_moisture": "LIQ + ICE"}, stamp="instant")
    assert at(delivery) == pytest.approx({"soil_moisture_10cm": 0.3, "soil_moisture_100cm": 0.3})


def test_the_keys_depths_follow_the_axis_and_must_agree_with_it():
    axis = ("z",), [-1.5, -0.7, -0.25, -0.05], {"units": "m", "positive": "up"}
    content = {"time": hours([1]), "z": axis, "SM": layered(PROFILE[::-1], "m3/m3")}
    keys = {"columns": {"soil_moisture": "SM"}, "stamp": "instant"}
    delivery = read(content, layer_bottoms_cm=[10, 40, 100, 200], **keys)
    assert at(delivery) == pytest.approx({"soil_moisture_10cm": 0.1, "soil_moisture_100cm": TOP_METRE})
    with pytest.raises(InputError, match="levels at 5, 25, 70, 150 cm"):
        read(content, layer_bottoms_cm=[5, 15, 50, 200], **keys)


def test_bounds_have_their_own_unit_and_must_hold_their_time():
    def content(**attributes):
        bounds = ("time", "two"), [[0.0, 1]], attributes
        return {"time": hours([12], bounds="tb"), "tb": bounds, "latent_heat": field(1, "W m-2")}

    assert stamps(read(content(units="days since 2010-07-01")), "latent_heat") == [("2010-07-02 00:00", DAY)]
    with pytest.raises(InputError, match="outside its own bounds"):
        read(content())


@pytest.mark.parametrize(
    ("time", "keys"),
    [
        ((["2012-02-01T00:00:00Z", "2012-03-01 00:00"],), {"stamp": "start"}),
        (([20120201.0, 20120301], {"units": "day as %Y%m%d.%f"}), {"stamp": "start"}),
        (([1.0, 2], {"units": "months since 2012-01-01"}), {}),
        (([45.0, 75], {"units": "days since 2012-01-01", "calendar": "360_day"}), {}),
    ],
)
def test_months_in_other_spellings(time, keys):
    delivery = read({"time": (("time",), *time), "runoff": field(5, "mm/month", 2)}, **keys)
    assert stamps(delivery, "runoff") == [("2012-03-01 00:00", 29 * DAY), ("2012-04-01 00:00", 31 * DAY)]
    assert values(delivery, "runoff") == [5, 5]


@pytest.mark.parametrize(
    ("name", "attributes", "keys"),
    [("mask", {"standard_name": "land_binary_mask"}, {}), ("dry", {}, {"columns": {"land_mask": "dry"}})],
)
def test_a_land_mask_is_found_by_its_standard_name_or_named(name, attributes, keys):
    mask = ("lat", "lon"), (np.arange(20) < 19).reshape(4, 5).astype(np.int8), attributes
    delivery = read(
        {"time": hours([1]), name: mask, "latent_heat": field(5, "W m-2")}, stamp="instant", **keys
    )
    assert (delivery.series["site"].to_list(), list(delivery.left_out)) == (["a"], ["b"])
