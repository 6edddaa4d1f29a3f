"""`service = "giovanni"`: NLDAS-2 at the stations' cells, one variable and cell to a request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
import polars as pl

from ....warehouse.errors import InputError, listed, suggest
from ....warehouse.project.datasets import Series
from ....warehouse.variables import VARIABLES
from ..base import Context, Delivery, File
from ..netcdf.file import open_netcdf
from ..netcdf.formulas import Terms, terms_of
from ..netcdf.nldas_maps import read_maps
from ..netcdf.nldas_names import CELL_DEGREES, FORCING, MODEL, current_name
from ..netcdf.nldas_replies import Reply, from_replies, parse_reply
from ..netcdf.places import ONLY_POINTS, Stations
from ..netcdf.series import IN_WATER
from . import windows
from .client import Client, Halt, Refused, one_by_one
from .earthdata import Earthdata, UnknownVariable
from .windows import DAY, HOUR, Span, Wanted, span_of

BASE_URL = "https://api.giovanni.earthdata.nasa.gov"
MAPS_URL = "https://ldas.gsfc.nasa.gov/sites/default/files/ldas/nldas"
IS_GRIDDED = True
MOST_POINTS = 200_000

_COLLECTIONS = {"forcing": "FORA", "noah": "NOAH", "mosaic": "MOS", "vic": "VIC"}
# Each request counts against a monthly quota, so these lists do not grow with the registry.
_USUAL_OUTPUT = ("soil_moisture_10cm", "soil_moisture_100cm", "latent_heat")
_USUAL_FORCING = (
    "air_temperature",
    "specific_humidity",
    "pressure",
    "wind_speed",
    "shortwave_down",
    "longwave_down",
    "precipitation",
)
_BUSY_RETRIES = 10
"""Under load Giovanni answers with status 500 for minutes. The pauses of these retries add up to five."""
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
    lacking = {"SoilM_0_10cm"} if context.keys.product == "vic" else set()
    catalogue = _Catalogue(context.keys, _formulas(context), lacking)
    places = Stations.of(context).on_axes(("row", _LATITUDES), ("column", _LONGITUDES))
    places = places.without_basins(ONLY_POINTS)
    cells: dict[tuple[float, float], list[str]] = {}
    for site, row, column in zip(places.sites, places.cells["row"], places.cells["column"], strict=True):
        cells.setdefault((float(_LATITUDES[row]), float(_LONGITUDES[column])), []).append(site)
    yield Delivery(left_out=places.left_out)
    busy_retries = None if "retries" in section.model_fields_set else _BUSY_RETRIES
    address = section.base_url or BASE_URL
    with Client(address, section.retries, has_quota=True, busy_retries=busy_retries) as client:
        session = Earthdata(client, section)
        points = [
            _Point(session, context, catalogue, centre, sites, held.filter(pl.col("site").is_in(sites)))
            for centre, sites in cells.items()
        ]
        yield from one_by_one(
            (f"{variable} at {listed(point.sites)}", point.catch_up(variable))
            for point in points
            for variable in catalogue.formulas
        )
    yield from catalogue.unserved()


def _formulas(context: Context) -> dict[str, Sequence[str]]:
    """For each variable to fetch, the ways to get it from Giovanni's variables, the best first."""
    keys = context.keys
    for variable, formula in keys.columns.items():
        if variable not in VARIABLES:
            raise Halt(f"`columns` names {variable!r}; {suggest(variable, VARIABLES)}")
        for _, name in terms_of(formula):
            if current_name(name) != name:
                raise Halt(
                    f"{name} is a name of the retired GRIB files; version 2.0 calls it {current_name(name)}"
                )
    ready, usual = (FORCING, _USUAL_FORCING) if keys.product == "forcing" else (MODEL, _USUAL_OUTPUT)
    formulas = {**ready, **{variable: (formula,) for variable, formula in keys.columns.items()}}
    wanted = keys.variables or (*usual, *keys.columns)
    if absent := [name for name in wanted if name not in formulas or name == "soil_moisture"]:
        raise Halt(f"the product {keys.product!r} has no {absent[0]}")
    return {name: formulas[name] for name in wanted}


@dataclass
class _Catalogue:
    """What is to be fetched, and what Giovanni has turned out not to serve."""

    keys: Series
    formulas: dict[str, Sequence[str]]
    lacking: set[str]

    def terms(self, variable: str) -> Terms | None:
        served = [
            formula
            for formula in self.formulas[variable]
            if self.lacking.isdisjoint(name for _, name in terms_of(formula))
        ]
        return terms_of(served[0]) if served else None

    def unserved(self) -> Iterator[Delivery]:
        """Only a variable that was asked for by name makes the run fail."""
        for variable in self.formulas:
            if self.terms(variable) is None:
                names = " or ".join(self.formulas[variable])
                text = f"Giovanni has no {names} for {self.keys.product!r}, so {variable} is left out"
                is_named = bool(self.keys.variables) or variable in self.keys.columns
                yield Delivery(problems=[text]) if is_named else Delivery(notes=[text])


@dataclass
class _Point:
    session: Earthdata
    context: Context
    catalogue: _Catalogue
    centre: tuple[float, float]
    sites: list[str]
    held: pl.DataFrame
    is_water: bool | None = None

    def catch_up(self, variable: str) -> Iterator[Delivery]:
        spans = [span_of(self.held.filter(site=site, variable=variable)) for site in self.sites]
        known = [span for span in spans if span]
        shared = (max(s[0] for s in known), min(s[1] for s in known)) if len(known) == len(spans) else None
        pending = Wanted.of(self.context.keys, shared, _RECORD).pieces(MOST_POINTS * HOUR)
        while pending and not self.is_water and (terms := self.catalogue.terms(variable)):
            start, end = pending.pop(0)
            try:
                replies = {name: [self._request(name, (start, end))] for _, name in terms}
            except UnknownVariable:
                pending.insert(0, (start, end))
                continue
            except Refused as refusal:
                if refusal.status != 413 or end - start < DAY:
                    raise
                middle = start + (end - start) // HOUR // 2 * HOUR
                halves = [(start, middle), (middle + HOUR, end)]
                pending[:0] = halves[::-1] if shared and start < shared[0] else halves
                continue
            parts = [reply for (reply,) in replies.values()]
            if not all(np.isfinite(part.values).any() for part in parts):
                has_rows = all(len(part.values) for part in parts)
                yield self._nothing(variable, (start, end), has_rows)
                if has_rows or (shared is None and self.is_water is None):
                    continue
                return  # going on could leave a hole that no later run would fill
            is_short = any(part.stamps.max() < end.timestamp() for part in parts)
            if is_short and shared and end <= shared[0] + DAY and pending:
                raise InputError(f"the reply stops before {end:%Y-%m-%d %H:%M}, though later values are held")
            self.is_water = False
            yield from_replies({variable: terms}, replies, self.sites, self.context)
            if is_short:  # the record ends here for now
                return

    def _nothing(self, variable: str, span: Span, has_rows: bool) -> Delivery:
        """What to say of a reply in which every value is missing."""
        is_settled = span[0] < windows.now() - _LONGEST_LATENCY
        if has_rows and is_settled and self.held.is_empty() and self.is_water is None:
            self.is_water = True
            return Delivery(left_out=dict.fromkeys(self.sites, IN_WATER))
        days = f"from {span[0]:%Y-%m-%d} to {span[1]:%Y-%m-%d}"
        return Delivery(notes=[f"Giovanni has no values of {variable} {days} at {listed(self.sites)}"])

    def _request(self, name: str, span: Span) -> Reply:
        collection = _COLLECTIONS[self.context.keys.product or "forcing"]
        query = {
            "data": f"NLDAS_{collection}0125_H_2_0_{name}",
            "location": f"[{self.centre[0]},{self.centre[1]}]",
            "time": "/".join(f"{moment:%Y-%m-%dT%H:%M:%S}" for moment in span),
        }
        try:
            return self.session.fetch("/timeseries", partial(self._checked, name, span), params=query)
        except UnknownVariable:
            self.catalogue.lacking.add(name)
            raise

    def _checked(self, name: str, span: Span, content: bytes) -> Reply:
        """A reply may end early only where the record does: by its header's word, or in the last few days."""
        if not content.strip():
            raise InputError("it is empty")
        reply = parse_reply(File.of("reply", content), self.context.keys)
        if reply.header.name != name or not np.allclose(
            reply.header.cell or np.nan, self.centre, atol=0.01, rtol=0
        ):
            raise InputError(f"it holds {reply.header.name} at {reply.header.cell}, which was not asked for")
        if reply.ends_with_newline and not np.isfinite(reply.values).any():
            return reply  # such a reply announces no end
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
