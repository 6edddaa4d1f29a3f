"""`service = "uscrn"`: NOAA's hourly02 files, one for each station and year."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from ....warehouse.errors import InputError
from ....warehouse.variables import WEATHER
from ..base import Context, Delivery, File
from ..stations import uscrn
from .client import Client, Refused, one_by_one
from .windows import DAY, HOUR, Span, Wanted, period, span_of

BASE_URL = "https://www.ncei.noaa.gov/pub/data/uscrn/products/hourly02"

_FIRST_YEAR = 2000
_NAMED_LIKE = "they are named like CO_Boulder_14_W"


def fetch(context: Context, held: pl.DataFrame) -> Iterator[Delivery]:
    keys = context.keys
    with Client(keys.base_url or BASE_URL, keys.retries) as client:
        yield from one_by_one(
            (station, _catch_up(client, station, context, held)) for station in keys.stations
        )


def _catch_up(client: Client, station: str, context: Context, held: pl.DataFrame) -> Iterator[Delivery]:
    if not re.fullmatch(r"\w[\w.'-]*", station):
        raise InputError(f"this is not a station's name; {_NAMED_LIKE}")
    # Only a file tells the station's identifier, so the newest is read first and stored last.
    for newest in reversed(_years(period(context.keys))):
        if latest := _year(client, station, newest, context, is_over=False):
            break
    else:
        raise InputError(f"USCRN has no file of this station for these years; {_NAMED_LIKE}")
    site = latest.sites["site"][0] if latest.sites is not None else None
    wanted = Wanted.of(context.keys, span_of(held.filter(site=site)))
    earlier, later = _years(wanted.earlier)[::-1], _years(wanted.later)
    for year in dict.fromkeys([*earlier, *later]):
        piece = (
            latest
            if year == newest
            else year < newest and _year(client, station, year, context, is_over=True)
        )
        if piece:
            yield piece


def _years(span: Span | None) -> list[int]:
    """A year's file ends with the hour stamped at midnight on New Year's Day."""
    return [] if span is None else list(range(max(span[0].year, _FIRST_YEAR), (span[1] - HOUR).year + 1))


def _year(client: Client, station: str, year: int, context: Context, *, is_over: bool) -> Delivery | None:
    name = f"CRNH0203-{year}-{station}.txt"

    def parse(content: bytes) -> Delivery:
        delivery = uscrn.read(File.of(name, content), context)
        rows = delivery.series
        assert rows is not None
        # Hours without data are listed too, so a station that went on has its whole year.
        if (
            is_over
            and (last := rows.select(pl.max("time")).item()) < datetime(year + 1, 1, 1, tzinfo=UTC) - DAY
        ):
            raise InputError(f"{name} is cut short at {last:%Y-%m-%d %H:%M}")
        rows = rows.filter(pl.col("time").is_between(*period(context.keys)))
        if context.role == "forcing":
            rows = rows.filter(pl.col("variable").is_in(WEATHER))
        return replace(delivery, series=rows)

    try:
        return client.fetch(f"/{year}/{name}", parse)
    except Refused as refusal:
        if refusal.status == 404:
            return None
        raise
