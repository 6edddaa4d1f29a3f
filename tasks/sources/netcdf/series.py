"""What the NetCDF formats share: read the planned variables at the stations, and deliver them."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress, starmap

import numpy as np
import polars as pl

from ....warehouse.errors import InputError, listed, suggest
from ....warehouse.variables import VARIABLES, WEATHER
from .. import spill
from ..base import Context, Delivery, gathered
from .file import Field, NetCDF
from .formulas import Column, Formulas, Terms, as_rows, choose, evaluate, layer_in_name, terms_of
from .places import Places
from .time import Times

NETCDF_PATTERNS = ("*.nc", "*.nc4", "*.cdf", "*.netcdf", "*.h5")
COORDINATES = ("time", "latitude", "longitude", "site", "flag")
"""What `columns` may name besides variables."""

Timing = Callable[[Field, str], tuple[np.ndarray, np.ndarray]]
"""The ends and lengths of a field's intervals, given the registry variable that it feeds."""

_METRES = {"m": 1, "meter": 1, "metre": 1, "cm": 0.01, "centimeter": 0.01, "centimetre": 0.01, "mm": 0.001}


def for_role(formulas: Formulas, context: Context) -> Formulas:
    """Model output echoes its forcing. Unless `variables` asks, each dataset takes only its own part."""
    if context.keys.variables or context.role not in ("models", "forcing"):
        return formulas
    is_forcing = context.role == "forcing"
    return {
        variable: options for variable, options in formulas.items() if (variable in WEATHER) == is_forcing
    }


def plan_for(
    nc: NetCDF, ready: Formulas, context: Context, spelled: Callable[[str], str | None] | None = None
) -> dict[str, Terms]:
    """The variables to take: by the section's `columns`, then by the `ready` formulas."""
    given = {key: (formula,) for key, formula in context.keys.columns.items() if key not in COORDINATES}
    for variable in given:
        if variable not in VARIABLES:
            raise InputError(f"`columns` names {variable!r}; {suggest(variable, [*VARIABLES, *COORDINATES])}")
    if "soil_moisture" in given:
        ready = {variable: options for variable, options in ready.items() if "soil_moisture" not in variable}
    plan = choose({**ready, **given}, spelled or nc.first_of, context.keys)
    if not plan:
        for (formula,) in given.values():
            for _, name in terms_of(formula):
                nc.field(nc.first_of(name) or name)  # raises, with the nearest name
        raise InputError(
            f"none of its variables ({listed(nc.names)}) is one that [{context.role}] takes. Name them, "
            'as in columns = { latent_heat = "Qle" }'
        )
    return plan


def absent_notes(plan: Mapping[str, Terms], context: Context) -> list[str]:
    """Models often write a file for each variable, so a name that one file lacks is no fault."""
    keys = context.keys
    named = (key for key in keys.columns if key in (keys.variables or VARIABLES) and key not in plan)
    return [f"has no {keys.columns[key]!r}, which `columns` names for {key}" for key in named]


@dataclass(frozen=True)
class Reading:
    """An open file, with its stations and times worked out."""

    nc: NetCDF
    context: Context
    places: Places
    times: Times
    keep_invalid: bool = False
    stretch: slice = dataclasses.field(default_factory=lambda: slice(None))
    """Of the times."""

    def columns(self, plan: Mapping[str, Terms], timing: Timing) -> dict[str, Column]:
        feeds = {name: variable for variable, terms in plan.items() for _, name in terms}
        columns = {}
        for name, variable in feeds.items():
            field = self.nc.field(name)
            layers = self._layers(field) if variable in ("soil_moisture", "soil_temperature") else None
            ends, lengths = (each[self.stretch] for each in timing(field, variable))
            columns[name] = Column(name, field.text("units"), self.values(name), ends, lengths, layers)
        return columns

    def values(self, name: str) -> np.ndarray:
        """By level, time and station."""
        field, time = self.nc.field(name), self.times.dimension
        others = {
            d: size
            for d, size in zip(field.dimensions, field.shape, strict=True)
            if d not in self.places.cells
        }
        if time not in others and len(self.times.stamps) > 1:
            raise InputError(f"{name} does not vary with time")
        if sum(size > 1 for d, size in others.items() if d != time) > 1 or (
            self.places.cells and len(others) == len(field.shape)
        ):
            raise InputError(
                f"{name} has the dimensions {field.dimensions}: more or other than time, depth and place"
            )
        values = self.nc.at(
            name, self.places.cells, {time or "": self.stretch}, keep_invalid=self.keep_invalid
        )
        if time in others and len(self.times.stamps) > 1:
            values = np.moveaxis(values, list(others).index(time), -2)
        values = values.reshape(-1, len(self.times.stamps[self.stretch]), values.shape[-1])
        if codes := [code for code in self.context.keys.missing if not isinstance(code, str)]:
            values = np.where(np.isin(values.astype(np.float32), np.array(codes, np.float32)), np.nan, values)
        # Several sites may share a file's one point.
        return values if self.places.cells else values.repeat(len(self.places.sites), axis=-1)

    def deliver(
        self,
        plan: Mapping[str, Terms],
        columns_of: Callable[["Reading"], Mapping[str, Column]],
        clock: str = "utc",
    ) -> Delivery:
        """`columns_of` reads the planned variables of one tile."""
        tiles = (
            (tile.places.sites, evaluate(plan, columns_of(tile), self.context.keys))
            for tile in self._tiles([self.nc.field(name) for terms in plan.values() for _, name in terms])
        )
        delivery = deliver(tiles, self.places, self.context, clock)
        return replace(delivery, notes=[*delivery.notes, *absent_notes(plan, self.context)])

    def _tiles(self, fields: list[Field]) -> Iterator["Reading"]:
        """Stations and times in parts that fit in memory. They follow the file's chunks, which are then
        inflated only a few times, whether they run along time or across stations."""
        cells, time = self.places.cells, self.times.dimension or ""
        n_times, n_sites = len(self.times.stamps), len(self.places.sites)
        levels = sum(
            math.prod(size for d, size in zip(f.dimensions, f.shape, strict=True) if d not in (*cells, time))
            for f in fields
        )
        self.nc.require_plausible(levels * n_times * (n_sites if cells else 1))
        points = max(spill.VALUES_AT_ONCE // 2 // max(levels, 1), 1)
        if n_times * n_sites <= points:
            yield self
            return
        run = min(max(_run_of_times(field, time) for field in fields), points)
        length = max(points // n_sites // run, 1) * run
        order = np.lexsort(list(cells.values())[::-1]) if cells else np.arange(n_sites)
        for stations in np.array_split(order, math.ceil(n_sites / max(points // length, 1))):
            sites = [self.places.sites[station] for station in stations]
            places = Places(sites, {dimension: along[stations] for dimension, along in cells.items()})
            for start in range(0, n_times, length):
                yield replace(self, places=places, stretch=slice(start, start + length))

    def _layers(self, field: Field) -> np.ndarray | None:
        """From a depth coordinate, or from a name such as `SoilM_0_10cm`."""
        for name in (*field.dimensions, *field.text("coordinates").split()):
            if name in self.places.cells or name not in self.nc.names:
                continue
            axis = self.nc.field(name)
            if (metres := _METRES.get(axis.text("units").lower().removesuffix("s"))) is None:
                continue
            if axis.text("bounds") in self.nc.names:
                return np.sort(np.abs(self.nc.values(axis.text("bounds")).reshape(-1, 2))) * metres
            # A model's bare depths may be its layers' middles or their lower edges.
            is_depth = "depth" in name.lower() or axis.text("positive") == "down"
            if is_depth and self.context.role == "observations":
                return np.abs(self.nc.values(name).reshape(-1, 1)).repeat(2, axis=1) * metres
        if field.name in self.context.keys.depths:
            return np.full((1, 2), self.context.keys.depths[field.name])
        return layer_in_name(field.name)


def _run_of_times(field: Field, time: str) -> int:
    """How many of a station's times lie together in the file."""
    if time not in field.dimensions:
        return 1
    axis = field.dimensions.index(time)
    return field.chunk[axis] if field.chunk else field.shape[axis] if axis else 1


def deliver(
    tiles: Iterable[tuple[list[str], list[Column]]], places: Places, context: Context, clock: str = "utc"
) -> Delivery:
    """A tile is some stations and their columns. A station whose cell has no value at all is in water: it
    gets a note, and nothing is stored."""
    is_local = (context.keys.clock or clock) == "local-standard"
    with_values: set[str] = set()

    def rows(sites: list[str], columns: list[Column]) -> Delivery:
        if not columns:
            raise InputError("it holds none of the variables that `variables` lists")
        is_empty = np.all([np.isnan(column.values).all(axis=(0, 1)) for column in columns], axis=0)
        with_values.update(compress(sites, ~is_empty))
        offsets = np.array([round(context.utc_offset(site) * 3600) for site in sites]) if is_local else 0
        return Delivery(as_rows(columns, sites, offsets))

    delivery, notes = gathered(starmap(rows, tiles)), list(places.notes)
    water = [site for site in places.sites if site not in with_values] if places.is_grid else []
    if water and context.role != "satellite":
        if not with_values:
            raise InputError(f"it has only water or missing values in the cells of {listed(water)}")
        notes.append(f"in a water or masked cell, and left out: {listed(water)}")
    elif water and not with_values:
        # Clouds are no fault of the file.
        return Delivery(sites=pl.DataFrame({"site": places.sites}), notes=notes)
    sites = pl.DataFrame({"site": places.sites, **places.details}).fill_nan(None) if places.details else None
    return replace(delivery, sites=sites, notes=notes)


def station_details(nc: NetCDF, **names: tuple[str, ...]) -> dict[str, list]:
    """Columns of the `sites` table from the single numbers of a one-station file."""
    found = {
        column: nc.values(name).ravel()
        for column, options in names.items()
        if (name := nc.first_of(*options))
    }
    # Through text, so that a single-precision 36.605 stays 36.605.
    return {column: [float(f"{values[0]:.7g}")] for column, values in found.items() if values.size}
