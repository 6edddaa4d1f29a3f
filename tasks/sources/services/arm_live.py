"""`service = "arm-live"`: the daily files of ARM datastreams."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
from pydantic import BaseModel, ValidationError

from ....warehouse.errors import InputError
from ..base import Context, Delivery, File
from ..netcdf import arm
from ..netcdf.file import is_netcdf, open_netcdf
from .client import Client, Halt, Refused, one_by_one, secret
from .windows import DAY, Wanted, period, span_of

BASE_URL = "https://adc.arm.gov/armlive/data"


class _Listing(BaseModel):
    status: str
    files: list[str] | None = None


def fetch(context: Context, held: pl.DataFrame) -> Iterator[Delivery]:
    keys = context.keys
    name, token = os.environ.get("ARM_USERNAME", "").strip(), secret("ARM_TOKEN")
    if not name or not token:
        raise Halt("ARM Live needs an account. Set ARM_USERNAME and ARM_TOKEN")
    with Client(keys.base_url or BASE_URL, keys.retries) as client:
        request = partial(_request, client, f"{name}:{token}")
        yield from one_by_one(
            (stream, _catch_up(request, stream, context, held)) for stream in keys.datastreams
        )


def _request(client: Client, user: str, path: str, parse: Any, **query: str) -> Any:
    try:
        return client.fetch(path, parse, params={"user": user, **query})
    except Refused as refusal:
        if refusal.status in (401, 403):
            raise Halt("ARM Live did not accept the login. Check ARM_USERNAME and ARM_TOKEN") from None
        raise


def _catch_up(request: Any, name: str, context: Context, held: pl.DataFrame) -> Iterator[Delivery]:
    stream = arm.Datastream.named(name)
    is_its = pl.col("variable").is_in(list(stream.instrument.formulas))
    is_its &= pl.col("sensor") == stream.platform if stream.has_fluxes else pl.lit(True)
    span = span_of(held.filter(is_its, site=stream.site(context)))
    last_day = f"{period(context.keys)[1] - DAY / 24:%Y%m%d}"
    wanted, done = Wanted.of(context.keys, span), set[str]()
    for stretch, is_backwards in ((wanted.earlier, True), (wanted.later, False)):
        if stretch is None:
            continue
        start, end = (f"{moment:%Y-%m-%d}" for moment in (stretch[0], stretch[1] + DAY))
        files = request("/query", _files, ds=name, start=start, end=end, wt="json")
        if not files and span is None:
            raise InputError(f"ARM Live lists no files from {start} to {end}")
        for file in sorted(set(files) - done, reverse=is_backwards):
            if file.removeprefix(name)[1:9] <= last_day:
                done.add(file)
                yield _read(request("/saveData", _whole, file=file), file, context)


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
    if 8 < len(content) < 2000 and not is_netcdf(content):
        return None
    with open_netcdf(content):
        return content


def _read(content: bytes | None, file: str, context: Context) -> Delivery:
    """A file that ARM cannot give, or that is unusable, must not hold up those after it."""
    if content is None:
        return Delivery(problems=[f"{file} is not available from ARM Live; order it from the archive"])
    try:
        return arm.read(File.of(file, content), context)
    except InputError as error:
        return Delivery(problems=[f"{file}: {error}"])
