"""`service = "awdb"`: SCAN and SNOTEL stations from the NRCS's Air and Water Database."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice

import polars as pl
from pydantic import BaseModel, TypeAdapter, ValidationError

from ....warehouse.errors import InputError
from ....warehouse.tables.inputs import SITES
from ..base import Context, Delivery
from ..stations.scan import read_awdb
from ..stations.scan_elements import HUMIDITY, SNOW, SOIL, WEATHER, site_of
from .client import Client, Halt, one_by_one
from .windows import DAY, HOUR, Wanted, span_of

BASE_URL = "https://wcc.sc.egov.usda.gov/awdbRestApi/services/v1"
MOST_VALUES = 500_000
MOST_ELEMENTS = 100
"""Per request. The service allows 1,000, but the address must stay short."""

_MOST_STEPS = 8784
"""A year of hours to a request keeps replies small, and a failure cheap."""
_WEATHER = WEATHER | {"specific_humidity": HUMIDITY, "air_temperature_range": ("TMAX", "TMIN")}
_USUAL_INCHES = (-2, -4, -8, -20, -40)


class _Element(BaseModel):
    elementCode: str
    heightDepth: float | None = None
    ordinal: int = 1
    durationName: str | None = None
    beginDate: datetime | None = None
    endDate: datetime | None = None

    @property
    def name(self) -> str:
        if self.heightDepth is None:
            return self.elementCode
        return f"{self.elementCode}:{self.heightDepth:g}:{self.ordinal}"


class _Station(BaseModel):
    stationTriplet: str
    beginDate: datetime | None = None
    endDate: datetime | None = None
    stationElements: list[_Element] | None = None


_STATIONS = TypeAdapter(list[_Station])


def fetch(context: Context, held: pl.DataFrame) -> Iterator[Delivery]:
    keys = context.keys
    duration = "DAILY" if keys.step_seconds == DAY.total_seconds() else "HOURLY"
    with Client(keys.base_url or BASE_URL, keys.retries) as client:
        stations: dict[str, _Station] = {}
        for pattern in keys.stations:
            query = {
                "stationTriplets": pattern,
                "activeOnly": "false",
                "returnStationElements": "true",
                "durations": duration,
            }
            found, described = client.fetch("/stations", partial(_stations, context), params=query)
            if not found:
                yield Delivery(
                    problems=[f"AWDB has no station {pattern!r}; they are named like 2057:AL:SCAN"]
                )
            elif described.sites is not None:
                yield described
                known = context.sites.update(SITES.conform(described.sites), on="site", how="full")
                context = replace(context, sites=known)
            stations |= {station.stationTriplet: station for station in found}
        if keys.site and len(stations) > 1:
            raise Halt(f"`site` names one station, but `stations` has {len(stations)}")
        records = (_Record(client, context, station, duration) for station in stations.values())
        yield from one_by_one(
            (record.station.stationTriplet, record.catch_up(wanted, elements))
            for record in records
            for wanted, elements in record.requests(held)
        )


def _stations(context: Context, content: bytes) -> tuple[list[_Station], Delivery]:
    described = read_awdb(content, context)
    try:
        return _STATIONS.validate_json(content), described
    except ValidationError as error:
        raise InputError(f"it is not a list of stations: {error.errors()[0]['msg']}") from None


@dataclass(frozen=True)
class _Record:
    """One station's data."""

    client: Client
    context: Context
    station: _Station
    duration: str

    @property
    def site(self) -> str:
        return self.context.keys.site or site_of(self.context, self.station.stationTriplet)

    def requests(self, held: pl.DataFrame) -> Iterator[tuple[Wanted, list[str]]]:
        """Each series catches up on its own, and those that need the same stretch share their requests."""
        held = held.filter(site=self.site)
        groups: dict[Wanted, dict[str, None]] = {}
        for variable, sensor, elements in self._series():
            its = held.filter(variable=variable) if sensor is None else held.filter(sensor=sensor)
            begin = min(e.beginDate or self.station.beginDate or datetime(1900, 1, 1) for e in elements)
            end = max(e.endDate or self.station.endDate or datetime(2200, 1, 1) for e in elements)
            # These dates are local, so the end is given a day's grace.
            first, last = (m.replace(hour=0, minute=0, second=0, tzinfo=UTC) for m in (begin, end + 2 * DAY))
            wanted = Wanted.of(self.context.keys, span_of(its), (first, last))
            if variable == "specific_humidity":
                elements = [*elements, *self._elements(*WEATHER["air_temperature"])]
            groups.setdefault(wanted, {}).update(dict.fromkeys(element.name for element in elements))
        for wanted, group in groups.items():
            names = iter(group)
            while batch := list(islice(names, MOST_ELEMENTS)):
                yield wanted, batch

    def catch_up(self, wanted: Wanted, elements: list[str]) -> Iterator[Delivery]:
        triplet, is_daily = self.station.stationTriplet, self.duration == "DAILY"
        offset = timedelta(hours=self.context.utc_offset(self.site))
        steps = min(MOST_VALUES // len(elements), _MOST_STEPS) - 1
        pattern = "%Y-%m-%d" if is_daily else "%Y-%m-%d %H:%M"
        for start, end in wanted.pieces(steps * (DAY if is_daily else HOUR)):
            query = {
                "stationTriplets": triplet,
                "elements": ",".join(elements),
                "duration": self.duration,
                "beginDate": (start + offset).strftime(pattern),
                "endDate": (end + offset).strftime(pattern),
                "periodRef": "END",
                "returnFlags": "true",
                "returnSuspectData": "true",
            }
            piece = self.client.fetch("/data", partial(read_awdb, context=self.context), params=query)
            errors = [note for note in piece.notes if note.startswith(triplet)]
            yield replace(piece, notes=[note for note in piece.notes if note not in errors], problems=errors)
            if errors:  # going on would leave a hole in that element's record
                return

    def _series(self) -> Iterator[tuple[str, str | None, list[_Element]]]:
        """Forcing is the station's weather, and any other dataset its soil and snow."""
        if self.context.role != "forcing":
            wanted = self.context.keys.variables
            if not wanted or any(variable.startswith("soil") for variable in wanted):
                for element in self._elements(*SOIL):
                    yield SOIL[element.elementCode], element.name, [element]
            for element in self._elements(*SNOW):
                if element.ordinal == 1 and (not wanted or SNOW[element.elementCode] in wanted):
                    yield SNOW[element.elementCode], None, [element]
            return
        for variable, codes in _WEATHER.items():
            is_wanted = variable != "air_temperature_range" or self.duration == "DAILY"
            if is_wanted and (elements := [e for e in self._elements(*codes) if e.ordinal == 1]):
                yield variable, None, elements

    def _elements(self, *codes: str) -> list[_Element]:
        listed = self.station.stationElements
        if listed is None:
            return [
                _Element(elementCode=code, heightDepth=inches)
                for code in codes
                for inches in (_USUAL_INCHES if code in SOIL else [None])
            ]
        return [e for e in listed if e.elementCode in codes and e.durationName in (None, self.duration)]
