"""Means over polygons, against areas worked out by hand, and outlines read from GeoJSON."""

import json

import numpy as np
import polars as pl
import pytest
import shapely
from providers.grids import AXES, GRID, LATITUDES, LONGITUDES, hours, netcdf

from landaudit.tasks.sources import spill
from landaudit.tasks.sources.base import Context, File, reader_for
from landaudit.tasks.sources.outlines import measured, read_outlines
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series, Sites
from landaudit.warehouse.tables.inputs import SITES

NUMBERED = np.arange(20, dtype=np.float32).reshape(1, 4, 5)
# All of the cell numbered 6, and half of the one numbered 7, less a hole of a quarter cell in the first.
LOPSIDED = shapely.box(-97.875, 36.125, -97.6875, 36.25) - shapely.box(-97.85, 36.15625, -97.7875, 36.21875)
MESH = {
    "lat": (("y", "x_"), np.repeat(LATITUDES[:, None], 5, axis=1)),
    "lon": (("y", "x_"), np.repeat(LONGITUDES[None], 4, axis=0)),
}


def feature(shape, **properties):
    return {"type": "Feature", "properties": properties, "geometry": shapely.geometry.mapping(shape)}


def sites_of(*features, **keys):
    content = json.dumps({"type": "FeatureCollection", "features": features}).encode()
    rows = read_outlines(File.of("basins.geojson", content), Sites(path="basins.geojson", **keys))
    return pl.DataFrame([measured(row) for row in rows.to_dicts()], schema=SITES.conform().schema)


def read(shapes, values=NUMBERED, coordinates=AXES, dimensions=GRID, **attributes):
    flux = (dimensions, values, {"units": "W m-2", **attributes})
    content = netcdf({**coordinates, "time": hours(range(1, len(values) + 1)), "flux": flux})
    sites = sites_of(*(feature(shape, site=site) for site, shape in shapes.items()))
    keys = Series(path="a.nc", columns={"latent_heat": "flux"}, stamp="instant")
    return reader_for("netcdf").read(File.of("a.nc", content), Context(keys, sites, "models"))


def means(delivery):
    rows = pl.concat(list(delivery.frames())).sort("time")
    return {site: its["value"].to_list() for (site,), its in rows.partition_by("site", as_dict=True).items()}


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"coordinates": AXES | {"lon": (("lon",), LONGITUDES + 360)}},
        {"coordinates": AXES | {"lat": (("lat",), LATITUDES[::-1])}, "values": NUMBERED[:, ::-1]},
        {"values": NUMBERED.swapaxes(1, 2), "dimensions": ("time", "lon", "lat")},
        {"coordinates": MESH, "dimensions": ("time", "y", "x_")},
    ],
)
def test_a_basin_is_the_mean_by_area_and_a_station_beside_it_keeps_its_cell(layout):
    found = means(read({"basin": LOPSIDED, "station": shapely.Point(-97.4, 36.45)}, **layout))
    assert found == {"basin": [pytest.approx((0.75 * 6 + 0.5 * 7) / 1.25, abs=1e-4)], "station": [19]}


def test_cells_nearer_the_pole_weigh_less():
    axes = {"lat": (("lat",), [15.0, 45, 75]), "lon": (("lon",), [10.0, 30])}
    values = np.array([[[1.0, 1], [2, 2], [3, 3]]])
    expected = 1 * 0.5 + 2 * (np.sqrt(3) / 2 - 0.5) + 3 * (1 - np.sqrt(3) / 2)
    assert means(read({"a": shapely.box(0, 0, 40, 90)}, values, axes))["a"] == [pytest.approx(expected)]


def test_on_a_projected_grid_a_linear_field_gives_its_value_at_the_middle():
    crs = {"grid_mapping_name": "lambert_azimuthal_equal_area", "earth_radius": 6371e3}
    crs |= {"longitude_of_projection_origin": -97.0, "latitude_of_projection_origin": 36.0}
    metres = np.arange(-59.5, 60) * 1000
    grid = {"x": (("x",), metres), "y": (("y",), metres), "crs": ((), 0, crs)}
    values = np.broadcast_to(metres / 1000, (1, 120, 120))
    found = means(read({"a": shapely.box(-97, 35.9, -96.6, 36.1)}, values, grid, ("time", "y", "x")))
    assert found["a"] == [pytest.approx(6371 * np.radians(0.2) * np.cos(np.radians(36)), abs=0.02)]


def test_a_mean_needs_most_of_the_basin():
    values = np.repeat(NUMBERED, 3, axis=0)
    values[1, 0, 0] = values[2, :2] = np.nan
    shapes = {"whole": shapely.box(-98, 36, -97.375, 36.5), "half out": shapely.box(-98.2, 36, -97.8, 36.5)}
    delivery = read(shapes, values)
    assert means(delivery)["whole"] == pytest.approx([9.5, 10, np.nan], abs=0.02, nan_ok=True)
    assert "less than 80%" in delivery.left_out["half out"]


def test_a_file_that_is_read_in_parts_gives_the_same(monkeypatch):
    values = np.random.default_rng(0).uniform(0, 99, (30, 4, 5))
    shapes = {"a": LOPSIDED, "b": shapely.box(-98, 36, -97.375, 36.5), "c": shapely.Point(-97.4, 36.45)}
    whole = means(read(shapes, values))
    monkeypatch.setattr(spill, "VALUES_AT_ONCE", 30)
    assert means(read(shapes, values)) == whole


def test_an_outline_gives_the_place_and_the_area():
    (row,) = sites_of(
        feature(shapely.box(10, 0, 11, 1), GAGE="01013500"), columns={"site": "GAGE"}
    ).to_dicts()
    assert (row["site"], row["latitude"], row["longitude"]) == ("01013500", 0.5, 10.5)
    assert json.loads(row["attributes"])["area_km2"] == pytest.approx(111.32 * 110.57, rel=1e-3)


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        (feature(shapely.box(5e5, 4e6, 6e5, 5e6), site="a"), "not longitude and latitude"),
        (feature(shapely.LineString([(0, 0), (1, 1)]), site="a"), "must be a Point or a Polygon"),
        (feature(shapely.box(0, 0, 1, 1), HUC=3), "no property `site`, only huc"),
        (feature(shapely.box(0, 0, 1, 1), site="a", area_km2="big"), "must be a number"),
        ({"type": "Feature", "properties": {"site": "a"}, "geometry": None}, "no valid geometry"),
    ],
)
def test_a_faulty_outline_is_refused_with_its_cause(faulty, cause):
    with pytest.raises(InputError, match=cause):
        sites_of(faulty)
