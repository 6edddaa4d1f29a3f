"""`service = "giovanni"`: NLDAS-2 at the stations' cells, one variable and cell to a request."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
import polars as pl

from ....warehouse.errors import InputError, listed, suggest
from ....warehouse.variables import TARGETS, VARIABLES
from ..base import Context, Delivery, File
from ..netcdf.file import open_netcdf
from ..netcdf.formulas import Terms, choose, terms_of
from ..netcdf.nldas_maps import read_maps
from ..netcdf.nldas_names import CELL_DEGREES, FORCING, MODEL, current_name
from ..netcdf.nldas_replies import Reply, from_replies, parse_reply
from ..netcdf.places import Stations
from . import windows
from .client import Client, Halt, Refused, one_by_one
from .earthdata import Earthdata
from .windows import DAY, HOUR, Span, Wanted, span_of

BASE_URL = "https://api.giovanni.earthdata.nasa.gov"
MAPS_URL = "https://ldas.gsfc.nasa.gov/sites/default/files/ldas/nldas"
IS_GRIDDED = True
MOST_POINTS = 200_000

_COLLECTIONS = {"forcing": "FORA", "noah": "NOAH", "mosaic": "MOS", "vic": "VIC"}
_RECORD = (datetime(1979, 1, 2, 1, tzinfo=UTC), datetime.max.replace(tzinfo=UTC))
_LONGEST_LATENCY = 14 * DAY
_LATITUDES = 25.0625 + CELL_DEGREES * np.arange(224)
_LONGITUDES = -124.9375 + CELL_DEGREES * np.arange(464)
_MAPS = ("NLDAS_masks-veg-soil.nc4", "NLDAS_gfrac.nc4")


def fetch(context: Context, held: pl.DataFrame) -> Iterator[Delivery]:
    section = context.section
    if section.stations:
        if unknown := [site for site in section.stations if site not in context.details]:
            raise Halt(f"`stations` names {unknown[0]!r}; {suggest(unknown[0], context.details)}")
        context = replace(context, sites=context.sites.filter(pl.col("site").is_in(section.stations)))
    if context.role == "parameters":
        with Client(section.base_url or MAPS_URL, section.retries) as client:
            yield from one_by_one((name, _map(client, name, context)) for name in _MAPS)
        return
    plan = _plan(context)
    places = Stations.of(context).on_axes(("row", _LATITUDES), ("column", _LONGITUDES))
    cells: dict[tuple[float, float], list[str]] = {}
    for site, row, column in zip(places.sites, places.cells["row"], places.cells["column"], strict=True):
        cells.setdefault((float(_LATITUDES[row]), float(_LONGITUDES[column])), []).append(site)
    yield Delivery(notes=places.notes)
    with Client(section.base_url or BASE_URL, section.retries, has_quota=True) as client:
        session = Earthdata(client, section)
        points = [
            _Point(session, context, centre, sites, held.filter(pl.col("site").is_in(sites)))
            for centre, sites in cells.items()
        ]
        yield from one_by_one(
            (f"{variable} at {listed(point.sites)}", point.catch_up(variable, terms))
            for point in points
            for variable, terms in plan.items()
        )


def _plan(context: Context) -> dict[str, Terms]:
    """Each request counts against a monthly quota, so by default only what the benchmark needs is fetched."""
    keys = context.keys
    for variable, formula in keys.columns.items():
        if variable not in VARIABLES:
            raise Halt(f"`columns` names {variable!r}; {suggest(variable, VARIABLES)}")
        for _, name in terms_of(formula):
            if current_name(name) != name:
                raise Halt(
                    f"{name} is a name of the retired GRIB files; version 2.0 calls it {current_name(name)}"
                )
    ready = FORCING if keys.product == "forcing" else MODEL
    usual = [name for name in FORCING if name != "potential_evaporation"] if ready is FORCING else TARGETS
    formulas = {**ready, **{variable: (formula,) for variable, formula in keys.columns.items()}}
    wanted = keys.variables or (*usual, *keys.columns)
    if absent := [name for name in wanted if name not in formulas or name == "soil_moisture"]:
        raise Halt(f"the product {keys.product!r} has no {absent[0]}")
    lacking = "SoilM_0_10cm" if keys.product == "vic" else None
    return choose({name: formulas[name] for name in wanted}, lambda name: name * (name != lacking), keys)


@dataclass
class _Point:
    session: Earthdata
    context: Context
    centre: tuple[float, float]
    sites: list[str]
    held: pl.DataFrame
    is_water: bool | None = None

    def catch_up(self, variable: str, terms: Terms) -> Iterator[Delivery]:
        spans = [span_of(self.held.filter(site=site, variable=variable)) for site in self.sites]
        known = [span for span in spans if span]
        shared = (max(s[0] for s in known), min(s[1] for s in known)) if len(known) == len(spans) else None
        pending = Wanted.of(self.context.keys, shared, _RECORD).pieces(MOST_POINTS * HOUR)
        while pending and not self.is_water:
            start, end = pending.pop(0)
            try:
                replies = {name: [self._request(name, (start, end))] for _, name in terms}
            except Refused as refusal:
                if refusal.status != 413 or end - start < DAY:
                    raise
                middle = start + (end - start) // HOUR // 2 * HOUR
                halves = [(start, middle), (middle + HOUR, end)]
                pending[:0] = halves[::-1] if shared and start < shared[0] else halves
                continue
            parts = [reply for (reply,) in replies.values()]
            is_short = any(part.stamps.max(initial=0) < end.timestamp() for part in parts)
            if is_short and shared and end <= shared[0] + DAY and pending:
                raise InputError(f"the reply stops before {end:%Y-%m-%d %H:%M}, though later values are held")
            if all(np.isfinite(part.values).any() for part in parts):
                self.is_water = False
                yield from_replies({variable: terms}, replies, self.sites, self.context)
            elif len(parts[0].values) and self.held.is_empty() and self.is_water is None:
                self.is_water = True
                yield Delivery(notes=[f"in a water or masked cell, and left out: {listed(self.sites)}"])
            if is_short:  # the record ends here for now
                return

    def _request(self, name: str, span: Span) -> Reply:
        collection = _COLLECTIONS[self.context.keys.product or "forcing"]
        query = {
            "data": f"NLDAS_{collection}0125_H_2_0_{name}",
            "location": f"[{self.centre[0]},{self.centre[1]}]",
            "time": "/".join(f"{moment:%Y-%m-%dT%H:%M:%S}" for moment in span),
        }
        return self.session.fetch("/timeseries", partial(self._checked, name, span), params=query)

    def _checked(self, name: str, span: Span, content: bytes) -> Reply:
        """A reply may end early only where the record does: by its header's word, or in the last few days."""
        if not content.strip():
            raise InputError("it is empty")
        reply = parse_reply(File.of("reply", content), self.context.keys)
        if reply.header.name != name or not np.allclose(
            reply.header.cell or np.nan, self.centre, atol=0.01, rtol=0
        ):
            raise InputError(f"it holds {reply.header.name} at {reply.header.cell}, which was not asked for")
        start, end = (int(moment.timestamp()) for moment in span)
        last = int(reply.stamps.max(initial=start - 1))
        is_at_end = last >= min(end, reply.promised_end or end)
        is_recent = last >= (windows.now() - _LONGEST_LATENCY).timestamp()
        if not (is_at_end or is_recent) or not (
            reply.ends_with_newline or (is_at_end and reply.promised_end)
        ):
            raise InputError(f"it is cut short at {np.datetime64(last, 's')}")
        return reply


def _map(client: Client, name: str, context: Context) -> Iterator[Delivery]:
    def whole(content: bytes) -> bytes:
        with open_netcdf(content):
            return content

    try:
        yield read_maps(client.fetch(f"/{name}", whole), context)
    except Refused as refusal:
        if refusal.status != 404 or name == _MAPS[0]:
            raise
        yield Delivery(notes=[f"{name} is not at this address, so the parameters have no greenness"])
