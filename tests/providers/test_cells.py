"""Cells, places and times in NetCDF files."""

from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from providers.grids import AXES, GRID, at, deliver, field, hours, netcdf, stamps

from landaudit.tasks.sources.netcdf import places as netcdf_places
from landaudit.tasks.sources.netcdf.file import open_netcdf
from landaudit.warehouse.errors import InputError

LATENT = {"columns": {"latent_heat": "x"}, "stamp": "instant"}
NUMBERED = np.arange(20, dtype=np.float32).reshape(1, 4, 5)


def numbered(coordinates, values=NUMBERED, dimensions=GRID, attributes=None):
    return netcdf(
        {**coordinates, "time": hours([1]), "x": (dimensions, values, {"units": "W m-2"})}, attributes
    )


@given(
    order=st.permutations(range(4)),
    chunk=st.tuples(st.integers(1, 5), st.integers(1, 3), st.integers(9, 40), st.integers(9, 50)),
    storage=st.sampled_from(
        [{"zlib": True}, {"zlib": True, "shuffle": False}, {"zlib": True, "fletcher32": True}, {}]
    ),
    kind=st.sampled_from(["f4", "f8", "i2"]),
    seed=st.integers(0, 99),
)
def test_cells_equal_plain_indexing_for_any_storage(order, chunk, storage, kind, seed):
    random = np.random.default_rng(seed)
    cube = random.integers(0, 30_000, (5, 3, 40, 50)).astype(kind)
    dimensions = tuple(np.array(["t", "z", "y", "x"])[order].tolist())
    content = netcdf({"v": (dimensions, cube.transpose(order))}, chunksizes=np.array(chunk)[order], **storage)
    rows, columns = random.integers(0, 40, 7), random.integers(0, 50, 7)
    with open_netcdf(content) as nc:
        values = nc.at("v", {"y": rows, "x": columns})
    expected = cube[:, :, rows, columns]
    assert np.array_equal(values, expected if order.index(0) < order.index(1) else expected.swapaxes(0, 1))


def test_chunks_that_were_never_written_are_missing(tmp_path):
    with netCDF4.Dataset(tmp_path / "part.nc", "w") as dataset:
        for name in "yx":
            dataset.createDimension(name, 100)
        dataset.createVariable("v", "f4", ("y", "x"), zlib=True, chunksizes=(50, 50))[:50, :50] = 7
    with open_netcdf(tmp_path / "part.nc") as nc:
        np.testing.assert_equal(nc.at("v", {"y": np.array([1, 99]), "x": np.array([1, 99])}), [7, np.nan])


def test_packed_values_are_unpacked_and_codes_are_missing():
    packing = {
        "scale_factor": 0.1,
        "add_offset": 5.0,
        "_FillValue": 32767,
        "valid_range": np.int16([-100, 32700]),
    }
    content = netcdf({"v": (("x",), np.int16([100, 32767, 32762, -101]), packing)})
    with open_netcdf(content) as nc:
        np.testing.assert_equal(nc.values("v"), [15, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("model", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.97])
def test_a_file_that_is_cut_short_is_refused_and_not_read_as_zeros(tmp_path, model, kept):
    path = tmp_path / "cut.nc"
    content = netcdf({**AXES, "time": hours(range(200)), "x": field(5, "W m-2", 200)}, model=model)
    path.write_bytes(content[: int(len(content.rstrip(b"\0")) * kept)])
    with pytest.raises(InputError, match=r"cut short|empty"):
        deliver(path, "netcdf", **LATENT)


def test_a_small_file_that_declares_a_vast_array_is_refused(tmp_path):
    with netCDF4.Dataset(tmp_path / "vast.nc", "w") as dataset:
        dataset.createDimension("time", 2**33)
        dataset.createVariable("time", "f8", ("time",), zlib=True).units = "days since 2000-01-01"
        dataset.createVariable("x", "f4", ("time",), zlib=True)
    with pytest.raises(InputError, match="more than"):
        deliver(tmp_path / "vast.nc", "netcdf", site="a", **LATENT)


def test_files_can_be_read_on_many_threads():
    contents = [netcdf({**AXES, "time": hours([1]), "x": field(n, "W m-2")}, zlib=True) for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        values = pool.map(lambda content: at(deliver(content, "netcdf", **LATENT))["latent_heat"], contents)
        assert list(values) == list(range(40))


def test_axes_may_descend_and_run_from_0_to_360():
    axes = {"lat": (("lat",), AXES["lat"][1][::-1]), "lon": (("lon",), AXES["lon"][1] + 360)}
    delivery = deliver(numbered(axes, NUMBERED[:, ::-1]), "netcdf", **LATENT)
    assert delivery.series["value"].to_list() == [7, 19]


def test_a_global_grid_wraps_round():
    axes = {"lat": (("lat",), [-60.0, -20, 20, 60]), "lon": (("lon",), [0.0, 72, 144, 216, 288])}
    sites = {"west": (10, -1), "east": (10, 1), "far": (10, -179)}
    assert deliver(numbered(axes), "netcdf", sites=sites, **LATENT).series["value"].to_list() == [10, 10, 13]


def test_a_station_beyond_the_edge_does_not_get_the_edge_cell():
    delivery = deliver(
        numbered(AXES), "netcdf", sites={"a": (36.499, -97.999), "out": (36.501, -97.7)}, **LATENT
    )
    assert delivery.series["site", "value"].rows() == [("a", 15)]
    assert delivery.left_out == {"out": "outside the area covered"}
    with pytest.raises(InputError, match="none of the project's 1 stations"):
        deliver(numbered(AXES), "netcdf", sites={"out": (10, 10)}, **LATENT)


def test_a_curved_grid_is_searched_in_blocks(monkeypatch):
    monkeypatch.setattr(netcdf_places, "_BLOCK_CELLS", 10)
    row, column = np.indices((4, 5))
    north, east = 40 + 0.1 * row + 0.03 * column, -100 + 0.1 * column - 0.03 * row
    mesh = {"XLAT": (("y", "x_"), north), "XLONG": (("y", "x_"), east)}
    sites = {
        "a": (north[2, 3] + 0.02, east[2, 3]),
        "b": (north[3, 0], east[3, 0] - 0.02),
        "out": (39.8, -100),
    }
    delivery = deliver(numbered(mesh, dimensions=("time", "y", "x_")), "netcdf", sites=sites, **LATENT)
    assert delivery.series["site", "value"].rows() == [("a", 13), ("b", 15)]


def test_unnamed_points_match_stations_only_nearby():
    points = {"lat": (("p",), [36.45, 36.25]), "lon": (("p",), [-97.4, -97.7])}
    content = numbered(points, [[1.0, 2.0]], ("time", "p"))
    assert deliver(content, "netcdf", **LATENT).series["site", "value"].rows() == [("b", 1)]
    assert at(deliver(content, "netcdf", max_distance_km=6, **LATENT)) == {"latent_heat": 2}


@pytest.mark.parametrize(
    ("units", "calendar", "value", "expected"),
    [
        ("seconds since 2005-06-01 06:00:00 0:00", "standard", 1800, "2005-06-01 06:30"),
        ("hours since 2005-6-1 6:00:00 -6:00", "standard", 1, "2005-06-01 13:00"),
        ("minutes since 2005-06-01T06:00:00+0530", "gregorian", 0, "2005-06-01 00:30"),
        ("Days since 2005-06-01T00:00:00Z", "standard", 1 / 24, "2005-06-01 01:00"),
        ("hours since 1-1-1 00:00:0.0", "standard", 17067072, "1948-01-01 00:00"),  # as in NCEP's reanalysis
        ("days since 2003-01-01", "noleap", 365 + 59, "2004-03-01 00:00"),
        ("days since 2004-02-28", "365_day", 0.5, "2004-02-28 12:00"),
        ("days since 2000-01-01", "standard", np.float32(3653 + 1 / 24), "2010-01-01 01:00"),
    ],
)
def test_times_are_decoded(units, calendar, value, expected):
    time = ("time",), [value], {"units": units, "calendar": calendar}
    content = netcdf({**AXES, "time": time, "x": field(1, "W m-2")})
    assert stamps(deliver(content, "netcdf", **LATENT), "latent_heat") == [(expected, 0)]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"calendar": "360_day"}, "cannot be matched to real days"),
        ({"units": "hours after 2000-01-01"}, "is not like"),
        ({"units": "days since 2000-13-01"}, "names no date"),
        ({"units": "days since 0001-01-01"}, "outside the years"),
    ],
)
def test_times_that_name_no_real_moment_are_refused(attributes, message):
    with pytest.raises(InputError, match=message):
        deliver(
            netcdf({**AXES, "time": hours([1], **attributes), "x": field(1, "W m-2")}), "netcdf", **LATENT
        )
