"""Small synthetic files in the providers' layouts, and a short way to read them."""

from datetime import UTC, datetime
from functools import cache

import netCDF4
import numpy as np
import polars as pl

from landaudit.tasks.sources.base import Context, File, reader_for
from landaudit.tasks.sources.netcdf.file import LIBRARY_LOCK
from landaudit.warehouse.project.datasets import Parameters, Series
from landaudit.warehouse.tables.inputs import SITES

LATITUDES = 36.0625 + 0.125 * np.arange(4)
LONGITUDES = -97.9375 + 0.125 * np.arange(5)
AXES = {"lat": (("lat",), LATITUDES), "lon": (("lon",), LONGITUDES)}
GRID = ("time", "lat", "lon")
STATIONS = {"a": (36.2, -97.7), "b": (36.45, -97.4)}
"""In the cells [1, 2] and [3, 4]."""
HOUR, DAY = 3600, 86400
MM_AN_HOUR = 2.501e6 / HOUR
"""W/m2."""
PROFILE = np.array([0.1, 0.2, 0.3, 0.4])
TOP_METRE = 0.1 * 0.1 + 0.3 * 0.2 + 0.6 * 0.3


def netcdf(variables, attributes=None, model="NETCDF4", **storage):
    """The bytes of a file. A variable is its dimensions, its values and optionally its attributes."""
    with LIBRARY_LOCK:
        dataset = netCDF4.Dataset("-", "w", memory=1, format=model)
        dataset.setncatts(attributes or {})
        for name, (dimensions, values, *rest) in variables.items():
            values, own = np.asarray(values), dict(*rest)
            for dimension, size in zip(dimensions, values.shape, strict=True):
                if dimension not in dataset.dimensions:
                    dataset.createDimension(dimension, size)
            kind = str if values.dtype.kind == "U" else values.dtype
            options = storage if values.ndim > 2 else {}
            variable = dataset.createVariable(
                name, kind, dimensions, fill_value=own.pop("_FillValue", None), **options
            )
            variable.setncatts(own)
            variable.set_auto_maskandscale(False)
            variable[...] = values.astype(object) if kind is str else values
        return bytes(dataset.close())


def hours(values, since="2010-07-01 00:00:00", **attributes):
    return ("time",), np.asarray(values, float), {"units": f"hours since {since}", **attributes}


def field(value, unit, steps=1, **attributes):
    values = np.broadcast_to(np.float32(value), (steps, 4, 5))
    return GRID, values, {"units": unit, "_FillValue": -9999.0, **attributes}


def granule(product, hour=19, **fields):
    time = {"time": hours([hour], bounds="time_bnds"), "time_bnds": (("time", "bnds"), [[hour - 1.0, hour]])}
    return netcdf({**AXES, **time, **fields}, {"shortname": f"NLDAS_{product}0125_H_2.0"})


@cache
def static_maps(name):
    """Loam under cropland in the north, clay under grass in the south, and the Gulf of Mexico."""
    north, east = 25.0625 + 0.125 * np.arange(224), -124.9375 + 0.125 * np.arange(464)
    band = np.broadcast_to(np.digitize(north, [28, 36.25])[None, :, None], (1, 224, 464))
    maps = {
        "NLDAS_soil": (GRID, np.float32([14, 12, 6])[band]),
        "NLDAS_veg": (GRID, np.float32([0, 10, 11])[band]),
        "time": hours([0]),
    }
    if "gfrac" in name:
        green = np.where(band == 0, -9999, np.arange(1, 13)[:, None, None] / 20).astype(np.float32)
        months = ("time",), np.arange(12.0), {"units": "months since 0000-01-01"}
        maps = {"NLDAS_gfrac": (GRID, green, {"units": "fraction", "missing_value": -9999.0}), "time": months}
    return netcdf({"lat": (("lat",), north), "lon": (("lon",), east), **maps}, zlib=True)


def arm_file(stream, day, fields, hour=0):
    """Half-hourly, in the older layout that has no `time`."""
    base = datetime(day.year, day.month, day.day, hour, tzinfo=UTC)
    offsets = 1800.0 * np.arange(len(next(iter(fields.values()))))
    variables = {
        "base_time": ((), np.int32(base.timestamp()), {"units": "seconds since 1970-1-1 0:00:00 0:00"}),
        "time_offset": (("time",), offsets, {"units": f"seconds since {base:%Y-%m-%d %H:%M:%S} 0:00"}),
        "lat": ((), np.float32(36.605)),
        "lon": ((), np.float32(-97.485)),
        "alt": ((), np.float32(318)),
    }
    for name, values in fields.items():
        variables[name] = ("time",), np.float32(values), {"units": "W/m^2", "missing_value": -9999.0}
    return netcdf(variables, {"datastream": stream}, "NETCDF3_CLASSIC")


def deliver(source, format, *, name="file.nc", sites=STATIONS, role="models", offset=-6.0, files=(), **keys):
    """What a reader makes of a path or of bytes."""
    rows = [(site, *place, offset) for site, place in sites.items()]
    table = pl.DataFrame(rows, ["site", "latitude", "longitude", "utc_offset_hours"], orient="row")
    section = (Parameters if role == "parameters" else Series)(path=name, format=format, **keys)
    file = File.of(name, source) if isinstance(source, bytes) else File.at(source)
    return reader_for(format).read(file, Context(section, SITES.conform(table), role, files=files))


def at(delivery, site="a"):
    """Each variable's first value at a site."""
    rows = delivery.series.filter(site=site).unique("variable", keep="first")
    return dict(rows["variable", "value"].iter_rows())


def stamps(delivery, variable, site="a"):
    """The ends and lengths of a variable's intervals."""
    rows = delivery.series.filter(site=site, variable=variable)
    return [
        (f"{time:%Y-%m-%d %H:%M}", seconds) for time, seconds in rows["time", "interval_seconds"].iter_rows()
    ]


def over_time(values, unit, **attributes):
    return field(np.reshape(values, (-1, 1, 1)), unit, len(values), **attributes)


def layered(values, unit, dimension="z", steps=1, **attributes):
    cube = np.broadcast_to(np.reshape(values, (1, -1, 1, 1)), (steps, len(values), 4, 5))
    return ("time", dimension, "lat", "lon"), cube, {"units": unit, **attributes}


def values(delivery, variable, site="a"):
    return delivery.series.filter(site=site, variable=variable)["value"].to_list()


def read(variables, attributes=None, **keys):
    return deliver(netcdf({**AXES, **variables}, attributes), "netcdf", **keys)
