"""`service = "arm-live"`: the daily files of ARM datastreams."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl
from pydantic import BaseModel, ValidationError

from ....warehouse.errors import InputError
from ..base import Context, Delivery, File
from ..netcdf import arm
from ..netcdf.file import is_netcdf, open_netcdf
from .client import Client, Halt, Refused, ServerError, Unavailable, Unusable, one_by_one, redacted, secret
from .windows import DAY, HOUR, Span, Wanted, period, span_of

BASE_URL = "https://adc.arm.gov/armlive/data"

_PATIENT_FAILURES = 3
"""After this many files have failed in a row, each of the next gets one attempt, until one succeeds."""


class _Listing(BaseModel):
    status: str
    files: list[str] | None = None


def fetch(context: Context, held: pl.DataFrame) -> Iterator[Delivery]:
    keys = context.keys
    name, token = os.environ.get("ARM_USERNAME", "").strip(), secret("ARM_TOKEN")
    if not name or not token:
        raise Halt("ARM Live needs an account. Set ARM_USERNAME and ARM_TOKEN")
    with Client(keys.base_url or BASE_URL, keys.retries) as client:
        yield from one_by_one(
            (stream, _Stream(client, f"{name}:{token}", stream, context).catch_up(held))
            for stream in keys.datastreams
        )


@dataclass
class _Stream:
    """ARM lists files that it then cannot give. Such a day is passed over, and later runs ask again."""

    client: Client
    user: str
    name: str
    context: Context
    failures_in_a_row: int = 0

    def catch_up(self, held: pl.DataFrame) -> Iterator[Delivery]:
        stream, keys = arm.Datastream.named(self.name), self.context.keys
        site, variables = stream.site(self.context), list(stream.instrument.formulas)
        sensor = stream.platform if stream.has_fluxes else None
        its = held.filter(pl.col("variable").is_in(variables), site=site)
        span = span_of(its.filter(sensor=sensor) if sensor else its)
        wanted, holes, done = Wanted.of(keys, span), self._holes(span, site, variables, sensor), set[str]()
        for stretch, is_backwards in ((wanted.earlier, True), (wanted.later, False)):
            if stretch is None:
                continue
            files = self._listed(stretch[0].date(), stretch[1].date())
            if not files and span is None:
                raise InputError(
                    f"ARM Live lists no files from {stretch[0]:%Y-%m-%d} to {stretch[1]:%Y-%m-%d}"
                )
            for file in sorted(files.keys() - done, reverse=is_backwards):
                done.add(file)
                yield self._download(file, is_known_hole=files[file] in holes)
        for file, day in self._listed(min(holes), max(holes)).items() if holes else ():
            if day in holes and file not in done:
                yield self._download(file, is_known_hole=True)

    def _holes(self, span: Span | None, site: str, variables: list[str], sensor: str | None) -> set[date]:
        """The days within the stored record that have no value."""
        if span is None or self.context.stored_days is None:
            return set()
        stored, (start, end) = self.context.stored_days(site, variables, sensor), period(self.context.keys)
        first, last = max(span[0], start).date(), (min(span[1], end) - HOUR).date()
        return {first + number * DAY for number in range((last - first).days + 1)} - stored

    def _listed(self, first: date, last: date) -> dict[str, date]:
        """The files of these days, each with its day."""
        query = {"ds": self.name, "start": f"{first}", "end": f"{last + DAY}", "wt": "json"}
        days = {file: _day_of(file) or first for file in sorted(self._request("/query", _files, query))}
        last_day = (period(self.context.keys)[1] - HOUR).date()
        return {file: day for file, day in days.items() if day <= last_day}

    def _download(self, file: str, *, is_known_hole: bool) -> Delivery:
        """A file's failure makes a run fail once. After that it is only a note."""
        is_hopeless = is_known_hole or self.failures_in_a_row >= _PATIENT_FAILURES
        try:
            content = self._request("/saveData", _whole, {"file": file}, once=is_hopeless)
            if content is None:
                raise InputError("ARM keeps it offline, so it must be ordered from the archive")
            delivery = arm.read(File.of(file, content), self.context)
        except InputError as error:
            if isinstance(error, Unavailable) and not isinstance(error, ServerError | Unusable):
                raise  # no connection: the fault is not this file's
            self.failures_in_a_row += 1
            text = redacted(f"{file} is not available from ARM Live, and later runs ask again: {error}")
            return Delivery(notes=[text]) if is_known_hole else Delivery(problems=[text])
        self.failures_in_a_row = 0
        return delivery

    def _request(self, path: str, parse: Any, query: dict[str, str], once: bool = False) -> Any:
        try:
            return self.client.fetch(path, parse, once=once, params={"user": self.user, **query})
        except Refused as refusal:
            # Files are asked for only after a listing has shown that the login is good.
            if refusal.status in (401, 403) and path == "/query":
                raise Halt("ARM Live did not accept the login. Check ARM_USERNAME and ARM_TOKEN") from None
            raise


def _day_of(file: str) -> date | None:
    with suppress(ValueError, IndexError):
        return date.fromisoformat(re.findall(r"\.(\d{8})\.", file)[0])
    return None


def _files(content: bytes) -> list[str]:
    try:
        listing = _Listing.model_validate_json(content)
    except ValidationError:
        raise InputError("it is cut short, or not a list of files") from None
    if listing.status != "success":
        raise InputError(f"its status is {listing.status[:100]!r}")
    return listing.files or []


def _whole(content: bytes) -> bytes | None:
    """None for the short text that stands in for a file that is not available."""
    if not content:
        raise InputError("it is empty")
    if 8 < len(content) < 2000 and not is_netcdf(content):
        return None
    with open_netcdf(content):
        return content
