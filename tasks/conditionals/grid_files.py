"""Condition every pixel of a NetCDF variable, block by block, into a file on the same grid."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np

from ...warehouse.errors import InputError, suggest
from ...warehouse.variables import VARIABLES
from ..sources.netcdf.file import Field, NetCDF, open_netcdf
from ..sources.units import convert
from .applying import Conditioner, Layout, Place

MOST_PIXELS = 5_000_000_000
_BLOCK_PIXELS = 2_000_000
_MOST_LAND_COVERS = 1000

Block = dict[str, slice]


def condition_grid(path: Path, output: Path, conditioner: Conditioner, layout: Layout) -> None:
    with open_netcdf(path) as file:
        values = _field(file, layout.variable or conditioner.target, "--variable")
        if not 0 < math.prod(values.shape) <= MOST_PIXELS or not values.shape:
            raise InputError(
                f"{values.name} must be a grid of 1 to {MOST_PIXELS:,} values, not {values.shape}"
            )
        cover = _companion(file, values, layout.land_cover, "land_cover", "--land-cover")
        vegetation = _companion(file, values, layout.vegetation, "vegetation_fraction", "--vegetation")
        with netCDF4.Dataset(output, "w") as out:
            _lay_out(file, values, out, conditioner)
            for block in _blocks(values):
                given = _read(file, values, block)
                places, place = _places(cover, _read(file, cover, block))
                found = conditioner.apply(
                    _converted(given, layout.unit or values.text("units"), conditioner.target).ravel(),
                    places,
                    place,
                    _converted(
                        _read(file, vegetation, block),
                        vegetation.text("units") if vegetation else "",
                        "vegetation_fraction",
                    ).ravel(),
                )
                results = dict(zip(conditioner.outputs, found.summary, strict=True))
                results["region"] = found.region
                results["is_outside_range"] = np.where(found.region < 0, -1, found.is_outside_range)
                for name, result in results.items():
                    out[name][tuple(block.values())] = result.reshape(given.shape)


def _field(file: NetCDF, name: str, option: str) -> Field:
    found = file.first_of(name)
    if found is None:
        raise InputError(f"it has no variable {name!r}; {suggest(name, file.names)}. Name it with {option}")
    return file.field(found)


def _companion(file: NetCDF, values: Field, name: str | None, usual: str, option: str) -> Field | None:
    if name is None and not file.first_of(usual):
        return None
    field = _field(file, name or usual, option)
    if not set(field.dimensions) <= set(values.dimensions):
        raise InputError(
            f"{field.name} has the dimensions {field.dimensions}, but {values.name} {values.dimensions}"
        )
    return field


def _blocks(values: Field) -> Iterator[Block]:
    cuts, room = [], _BLOCK_PIXELS
    for size in reversed(values.shape):
        length = min(size, room)
        cuts.append([slice(start, min(start + length, size)) for start in range(0, size, length)])
        room //= length
    for block in itertools.product(*reversed(cuts)):
        yield dict(zip(values.dimensions, block, strict=True))


def _read(file: NetCDF, field: Field | None, block: Block) -> np.ndarray:
    """A variable over a block, repeated along the dimensions that it lacks; NaN if there is no variable."""
    shape = [cut.stop - cut.start for cut in block.values()]
    if field is None:
        return np.full(shape, np.nan)
    found = file.values(field.name, tuple(block[name] for name in field.dimensions))
    found = found.transpose([field.dimensions.index(name) for name in block if name in field.dimensions])
    absent = [axis for axis, name in enumerate(block) if name not in field.dimensions]
    return np.broadcast_to(np.expand_dims(found, absent), shape)


def _converted(values: np.ndarray, unit: str, variable: str) -> np.ndarray:
    return convert(values, unit, variable) if unit else values


def _places(cover: Field | None, codes: np.ndarray) -> tuple[list[Place], np.ndarray]:
    """Land covers by the names that CF's `flag_meanings` gives them, or else by their codes."""
    if cover is None:
        return [(None, None)], np.zeros(codes.size, int)
    distinct, place = np.unique(codes.ravel(), return_inverse=True)
    if distinct.size > _MOST_LAND_COVERS:
        raise InputError(
            f"{cover.name} has over {_MOST_LAND_COVERS} different values, so it is no land cover"
        )
    flags = np.ravel(cover.attributes.get("flag_values", [])).tolist()
    names = dict(zip(flags, cover.text("flag_meanings").split(), strict=False))
    return [(None, None if math.isnan(code) else names.get(code, f"{code:g}")) for code in distinct], place


def _lay_out(file: NetCDF, values: Field, out: netCDF4.Dataset, conditioner: Conditioner) -> None:
    """The input's coordinates, and empty results on them."""
    links = {key: values.text(key) for key in ("coordinates", "grid_mapping") if values.text(key)}
    wanted = [*values.dimensions, *" ".join(links.values()).replace(":", " ").split()]
    wanted += [file.first_of(name) or "" for name in ("lat", "latitude", "lon", "longitude", "time")]
    wanted += [file.field(name).text("bounds") for name in wanted if name in file.names]
    copied = [
        file.field(name) for name in dict.fromkeys(wanted) if name in file.names and name != values.name
    ]
    for name, size in {
        n: s for f in [values, *copied] for n, s in zip(f.dimensions, f.shape, strict=True)
    }.items():
        out.createDimension(name, size)
    for field in copied:
        stored, attributes = file.stored(field.name), dict(field.attributes)
        kind = str if stored.dtype.kind in "OU" else stored.dtype
        copy = out.createVariable(
            field.name, kind, field.dimensions, fill_value=attributes.pop("_FillValue", None)
        )
        copy.set_auto_maskandscale(False)
        copy[...] = stored
        copy.setncatts(attributes)

    def create(name: str, kind: str, fill: float, **attributes: object) -> None:
        variable = out.createVariable(
            name, kind, values.dimensions, fill_value=fill, zlib=kind != "f4", complevel=1
        )
        variable.setncatts(attributes | links)

    target = VARIABLES[conditioner.target]
    meanings = ["mean", "standard deviation", *(f"{100 * level:g}% quantile" for level in conditioner.levels)]
    for name, meaning in zip(conditioner.outputs, meanings, strict=True):
        create(
            name, "f4", np.nan, units=target.unit, long_name=f"{target.description} at a station: {meaning}"
        )
    regions = " ".join("_".join(name.split()) for name in conditioner.names)
    create(
        "region", "i4", -1, flag_values=np.arange(len(conditioner.names), dtype="i4"), flag_meanings=regions
    )
    create("is_outside_range", "i1", -1, flag_values=np.array([0, 1], "i1"), flag_meanings="inside outside")
    out.source = f"landaudit: observed {conditioner.target} given {conditioner.dataset}"
