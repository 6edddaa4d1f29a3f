"""What the NetCDF formats share: plan which variables to take, and deliver them at the stations."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import compress, starmap

import numpy as np
import polars as pl

from ....warehouse.errors import InputError, listed, suggest
from ....warehouse.variables import VARIABLES, WEATHER
from .. import spill
from ..base import Context, Delivery, gathered
from ..clock import DAY
from .basins import LEAST_COVER, Spread
from .file import Field, NetCDF
from .formulas import Column, Formulas, Terms, as_rows, choose, terms_of
from .places import Places
from .reading import Reading

COORDINATES = ("time", "latitude", "longitude", "site", "flag", "land_mask")
"""What `columns` may name besides variables."""
IN_WATER = "in a water or masked cell"
_MOSTLY_WATER = f"a basin of which less than {LEAST_COVER:.0%} has values"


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


def deliver_reading(reading: Reading, places: Places, usual_clock: str = "utc") -> Delivery:
    """The clock is the one that the keys give, else the one that the file states, else `usual_clock`."""
    context, stated = reading.context, reading.times.clock
    clock = "utc" if stated == "offset" else context.keys.clock or stated or usual_clock
    for dimension in context.keys.select:
        if not any(dimension in field.dimensions for field in reading.fields):
            reading.findings.notes[f"has no dimension {dimension!r}, which `select` names"] = None

    def results(sites: list[str], tile: Reading) -> tuple[list[str], list[Column]]:
        if places.basins:
            spread = Spread.of(sites, tile.cells, places.basins)
            return sites, list(map(spread.averaged, replace(tile, cells=spread.cells).results()))
        columns = tile.results()
        # Several sites may share a file's one point.
        return sites, columns if places.cells else [c.at(np.zeros(len(sites), int)) for c in columns]

    delivery = deliver(starmap(results, _tiles(reading, places)), places, context, clock)
    notes = [*reading.findings.notes, *absent_notes(reading.plan, context), *_beyond_the_grid(places)]
    delivery = replace(delivery, notes=notes, has_own_offsets=stated == "offset")
    return replace(delivery, awaits_earlier=reading.findings.awaits_earlier)


def _beyond_the_grid(places: Places) -> list[str]:
    cut = [site for site, cover in places.basins.items() if cover.shares.sum() < 0.99]
    return [f"the grid does not cover all of {listed(cut)}; the mean is of the part that it covers"] * bool(
        cut
    )


def _tiles(reading: Reading, places: Places) -> Iterator[tuple[list[str], Reading]]:
    """Stations and times in parts that fit in memory. They follow the file's chunks, which are then
    inflated only a few times, whether they run along time or across stations."""
    cells, time, fields = places.cells, reading.times.dimension or "", reading.fields
    sizes = np.array([len(places.basins[s].shares) if s in places.basins else 1 for s in places.sites])
    n_times, n_cells = len(reading.times.stamps), int(sizes.sum())
    levels = sum(math.prod(size for d, size in f.sizes.items() if d not in (*cells, time)) for f in fields)
    reading.nc.require_plausible(levels * n_times * (len(sizes) if cells else 1))
    points = max(spill.VALUES_AT_ONCE // 2 // max(levels, 1), 1)
    if n_times * n_cells <= points:
        yield places.sites, replace(reading, cells=cells)
        return
    run = min(max(_run_of_times(field, time) for field in fields), max(points // sizes.max(), 1))
    length = max(points // n_cells // run, 1) * run
    order = np.lexsort(list(cells.values())[::-1]) if cells else np.arange(len(sizes))
    group = (np.cumsum(sizes[order]) - 1) // max(points // length, 1)
    for stations in np.split(order, np.flatnonzero(np.diff(group)) + 1):
        sites = [places.sites[station] for station in stations]
        its_cells = {dimension: along[stations] for dimension, along in cells.items()}
        for start in range(0, n_times, length):
            yield sites, replace(reading, cells=its_cells, records=slice(start, start + length))


def _run_of_times(field: Field, time: str) -> int:
    """How many of a station's times lie together in the file."""
    if time not in field.dimensions:
        return 1
    axis = field.dimensions.index(time)
    return field.chunk[axis] if field.chunk else field.shape[axis] if axis else 1


def deliver(
    tiles: Iterable[tuple[list[str], list[Column]]],
    places: Places,
    context: Context,
    clock: str | None = None,
) -> Delivery:
    """A tile is some stations and their columns. A station whose cell has no value at all is in water."""
    is_local = (clock or context.keys.clock) == "local-standard"
    with_values: set[str] = set()
    with_records: set[str] = set()

    def rows(sites: list[str], columns: list[Column]) -> Delivery:
        if not columns:
            raise InputError("it holds none of the variables that `variables` lists")
        if not (columns := [column for column in columns if len(column.ends)]):
            return Delivery()
        is_empty = np.all([np.isnan(column.values).all(axis=(0, 1)) for column in columns], axis=0)
        with_records.update(sites)
        with_values.update(compress(sites, ~is_empty))
        if places.is_grid and is_empty.any():
            if is_empty.all():
                return Delivery()
            sites, stations = list(compress(sites, ~is_empty)), np.flatnonzero(~is_empty)
            columns = [column.at(stations) for column in columns]
        return Delivery(as_rows(columns, sites, _offsets(sites, columns, context) if is_local else 0))

    delivery = replace(
        gathered(starmap(rows, tiles)), left_out=places.left_out, distances_km=places.distances_km
    )
    water = [site for site in places.sites if site not in with_values] if places.is_grid else []
    if not with_records or (water and not with_values and context.role == "satellite"):
        # Clouds are no fault of the file, and nor is a model's record of its first moment.
        return Delivery(sites=pl.DataFrame({"site": places.sites}), left_out=places.left_out)
    if water and context.role != "satellite":
        if not with_values:
            raise InputError(f"it has only water or missing values in the cells of {listed(water)}")
        delivery = replace(
            delivery,
            left_out={
                **places.left_out,
                **{site: _MOSTLY_WATER if site in places.basins else IN_WATER for site in water},
            },
        )
    sites = pl.DataFrame({"site": places.sites, **places.details}).fill_nan(None) if places.details else None
    return replace(delivery, sites=sites)


def _offsets(sites: list[str], columns: list[Column], context: Context) -> np.ndarray:
    """Seconds from UTC to each station's clock. Days and months are matched by their dates, and need none."""
    if all((column.intervals >= DAY).all() for column in columns):
        hours = [context.details.get(site, {}).get("utc_offset_hours") or 0 for site in sites]
    else:
        hours = [context.utc_offset(site) for site in sites]
    return np.round(np.array(hours) * 3600).astype(np.int64)


def station_details(nc: NetCDF, **names: tuple[str, ...]) -> dict[str, list]:
    """Columns of the `sites` table from the single numbers of a one-station file."""
    found = {
        column: nc.values(name).ravel()
        for column, options in names.items()
        if (name := nc.first_of(*options))
    }
    # Through text, so that a single-precision 36.605 stays 36.605.
    return {column: [float(f"{values[0]:.7g}")] for column, values in found.items() if values.size}
