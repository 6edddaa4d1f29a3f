"""NLDAS-2's static maps of soil, vegetation, greenness and elevation, as a parameter set."""

from pathlib import Path

import numpy as np
import polars as pl

from ....lib.physics.classes import expand_classes
from ....warehouse.errors import InputError, listed
from ..base import Context, Delivery
from ..units import convert
from .file import open_netcdf
from .nldas_names import CELL_DEGREES
from .places import locate
from .series import IN_WATER

_MAPS = {
    "soil_class": "NLDAS_soil",
    "vegetation_class": "NLDAS_veg",
    "greenness": "NLDAS_gfrac",
    "elevation_m": "NLDAS_elev",
}
_WATER = {"soil_class": 14, "vegetation_class": 0}


def read_maps(content: Path | bytes, context: Context) -> Delivery:
    with open_netcdf(content) as nc:
        names = {parameter: name for parameter, usual in _MAPS.items() if (name := nc.first_of(usual))}
        if not names:
            raise InputError(f"it has none of the maps {', '.join(_MAPS.values())}")
        places = locate(nc, context, cell_degrees=CELL_DEGREES)
        maps: dict[str, np.ndarray] = {}
        for parameter, name in names.items():
            values = nc.at(name, places.cells).reshape(-1, len(places.sites))
            if len(values) != (12 if parameter == "greenness" else 1):
                raise InputError(f"{name} holds {len(values)} maps; greenness needs 12, and the others 1")
            if parameter == "greenness":
                values = convert(values, nc.field(name).text("units") or "1", "vegetation_fraction")
                if (values > 1.001).any():
                    raise InputError(f"{name} reaches {np.nanmax(values):g}, though it is a fraction")
                maps |= {f"greenness_{month + 1:02}": values[month] for month in range(12)}
            else:
                maps[parameter] = values[0]
        mask = nc.first_of("NLDAS_mask")
        is_land = nc.at(mask, places.cells).ravel() > 0 if mask else None
    is_water = np.isnan(list(maps.values())).all(axis=0)
    notes = [f"each basin gets the values of its largest cell: {listed(list(places.basins))}"] * bool(
        places.basins
    )
    for parameter in sorted(_WATER.keys() & maps.keys()):
        says_water = maps[parameter] == _WATER[parameter]
        if is_land is None:
            is_water |= says_water
        elif (on_land := says_water & is_land).any():
            maps[parameter] = np.where(says_water, np.nan, maps[parameter])
            notes.append(
                f"on land, but with water as its {parameter.replace('_', ' ')}, so without the parameters "
                f"that follow from that class: {listed(np.array(places.sites)[on_land].tolist())}"
            )
    if is_land is not None:
        is_water |= ~is_land
    sites = np.array(places.sites)
    if is_water.all():
        raise InputError(f"it has only water in the cells of {listed(places.sites)}")
    try:
        properties = expand_classes({parameter: values[~is_water] for parameter, values in maps.items()})
    except ValueError as error:
        raise InputError(str(error)) from None
    table = pl.DataFrame({"site": sites[~is_water], **properties}).fill_nan(None)
    return Delivery(
        parameters=table.unpivot(index="site", variable_name="parameter"),
        notes=notes,
        left_out={**places.left_out, **dict.fromkeys(sites[is_water].tolist(), IN_WATER)},
    )
