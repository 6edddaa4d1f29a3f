"""`service = "usgs"`: daily mean flow at gauges, from the USGS Water Data API."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import polars as pl
from pydantic import BaseModel, ValidationError

from ....warehouse.errors import InputError, listed
from ....warehouse.tables.inputs import SITES
from ..base import Context, Delivery
from ..stations.usgs import read_reply, site_of
from .client import Client, Halt, Refused, one_by_one, secret
from .windows import DAY, HOUR, Span, Wanted, span_of

BASE_URL = "https://api.waterdata.usgs.gov/ogcapi/v1"
MOST_ROWS = 20_000
"""To a page. The service allows 50,000, which make a reply of 25 MB."""

_MOST_GAUGES = 25
_MOST_PAGES = 100
_DAILY_MEAN_FLOW = {"parameter_code": "00060", "statistic_id": "00003"}
_GAUGE = re.compile(r"(?:([A-Z][A-Z0-9]*)-)?(\d{8,15})")
_NAMED_LIKE = "gauges are named like USGS-01013500, with the leading zero"


class _Link(BaseModel):
    rel: str
    href: str


class _Page(BaseModel):
    features: list[Any]
    links: list[_Link] = []


def fetch(context: Context, held: pl.DataFrame) -> Iterator[Delivery]:
    keys, gauges = context.keys, list[str]()
    for station in keys.stations:
        if named := _GAUGE.fullmatch(station.strip().upper()):
            gauges.append(f"{named[1] or 'USGS'}-{named[2]}")
        else:
            yield Delivery(problems=[f"{station!r} is not a gauge; {_NAMED_LIKE}"])
    if keys.site and len(gauges) > 1:
        raise Halt(f"`site` names one station, but `stations` has {len(gauges)}")
    with Client(keys.base_url or BASE_URL, keys.retries, has_quota=True) as client:
        service = _Service(client, context, secret("API_USGS_PAT"))
        new: list[str] = []
        groups: dict[Wanted, list[str]] = {}
        for gauge in dict.fromkeys(gauges):
            if span := span_of(held.filter(site=keys.site or site_of(context, gauge))):
                # A daily value is stored at the end of its day.
                groups.setdefault(Wanted.of(keys, (span[0] - DAY, span[1])), []).append(gauge)
            else:
                new.append(gauge)
        # Few requests an hour are allowed, so gauges that need the same days share theirs.
        batches = [
            (wanted, group[first : first + _MOST_GAUGES])
            for wanted, group in groups.items()
            for first in range(0, len(group), _MOST_GAUGES)
        ]
        jobs = [(gauge, service.begin(gauge)) for gauge in new]
        yield from one_by_one(
            jobs + [(listed(its), service.catch_up(its, wanted)) for wanted, its in batches]
        )


@dataclass
class _Service:
    client: Client
    context: Context
    key: str | None
    areas: dict[str, float] = field(default_factory=dict)

    def begin(self, gauge: str) -> Iterator[Delivery]:
        """A gauge's place, clock and drainage area, and then its whole record."""
        described = self._items("monitoring-locations", id=gauge)
        if described.sites is None:
            raise InputError(f"the USGS has no such gauge; {_NAMED_LIKE}")
        yield described
        # What the project says of a site, such as its area, wins.
        sites = SITES.conform(described.sites)
        known = sites.update(self.context.sites, on="site", how="full")
        self.context = replace(self.context, sites=known)
        if area := json.loads(sites["attributes"][0] or "{}").get("area_km2"):
            self.areas[sites["site"][0]] = area
        is_empty = True
        for piece in self.catch_up([gauge], Wanted.of(self.context.keys, None)):
            is_empty = is_empty and piece.series is None
            yield piece
        if is_empty:
            yield Delivery(notes=[f"{gauge} has no daily flow between `start` and `end`"])

    def catch_up(self, gauges: Sequence[str], wanted: Wanted) -> Iterator[Delivery]:
        for span in wanted.pieces(max(MOST_ROWS // len(gauges), 1) * DAY):
            yield self._items(
                "daily", monitoring_location_id=",".join(gauges), time=_days(span), **_DAILY_MEAN_FLOW
            )

    def _items(self, collection: str, **filters: str) -> Delivery:
        """All pages as one: rows come in no order, so a page alone would cover days that it lacks."""
        query, features = {"f": "json", "limit": str(MOST_ROWS), **filters}, list[Any]()
        for number in count(1):
            page = self._page(collection, query)
            features += page.features
            following = [link.href for link in page.links if link.rel == "next"]
            if not following or not page.features:
                break
            if number == _MOST_PAGES:
                raise InputError(f"the reply has not ended after {_MOST_PAGES} pages")
            # Only the link's query is followed, so that the key goes to no other address.
            query |= parse_qsl(urlsplit(following[0]).query)
        whole = read_reply(json.dumps({"features": features}).encode(), self.context, self.areas)
        return _at_the_named_site(whole, self.context.keys.site)

    def _page(self, collection: str, query: dict[str, str]) -> _Page:
        path, headers = f"/collections/{collection}/items", {"X-Api-Key": self.key} if self.key else {}
        try:
            return self.client.fetch(path, _whole, params=query, headers=headers)
        except Refused as refusal:
            if refusal.status == 429:
                more = "" if self.key else ", or set API_USGS_PAT to a free key from api.waterdata.usgs.gov"
                raise Halt(
                    f"the USGS allows no more requests in this hour. Run again later to resume{more}"
                ) from None
            if refusal.status == 403 and self.key:
                raise Halt(f"the USGS refused the request with {refusal}. Check API_USGS_PAT") from None
            raise


def _at_the_named_site(delivery: Delivery, site: str | None) -> Delivery:
    def renamed(rows: pl.DataFrame | None) -> pl.DataFrame | None:
        return None if rows is None else rows.with_columns(site=pl.lit(site, rows.schema["site"]))

    return (
        replace(delivery, series=renamed(delivery.series), sites=renamed(delivery.sites))
        if site
        else delivery
    )


def _whole(content: bytes) -> _Page:
    try:
        return _Page.model_validate_json(content)
    except ValidationError:
        raise InputError("it is cut short, or not a page of the Water Data API") from None


def _days(span: Span) -> str:
    return f"{span[0]:%Y-%m-%d}/{max(span[1] - HOUR, span[0]):%Y-%m-%d}"
