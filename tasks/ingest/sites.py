"""The project's stations: those that `[sites]` lists, filled in from what providers' files say."""

import json
from collections.abc import Collection, Iterable
from typing import Any

import polars as pl

from ...warehouse.errors import InputError, suggest
from ...warehouse.inventory import read_whole
from ...warehouse.reader import Snapshot
from ...warehouse.results import fingerprint
from ...warehouse.tables.inputs import SENSORS, SITE_DETAILS, SITES
from ...warehouse.writer import Writer
from ..sources.clock import check_offset

Row = dict[str, Any]

_PLACE = ("latitude", "longitude")


class SiteBook:
    def __init__(self, snapshot: Snapshot) -> None:
        self._saved = read_whole(snapshot, SITE_DETAILS).sort("is_listed", "site")
        self.listed = _by_site(self._saved.filter("is_listed").drop("is_listed"))
        self.described = _by_site(self._saved.filter(~pl.col("is_listed")).drop("is_listed"))
        self._stored = _by_site(read_whole(snapshot, SITES))
        self.in_use = set(read_whole(snapshot, SENSORS)["site"])
        self._n_edits = 0

    @property
    def revision(self) -> tuple[int, ...]:
        """Changes whenever anything that is known of the sites may have."""
        return self._n_edits, len(self.in_use)

    def row(self, site: str, *, on_provider_clock: bool = False) -> Row:
        """What `[sites]` says wins, except that a provider knows best which clock its own files keep."""
        described = self.described.get(site, {})
        row = overlaid(described, self.listed.get(site, {}))
        if on_provider_clock and described.get("utc_offset_hours") is not None:
            row["utc_offset_hours"] = described["utc_offset_hours"]
        # A station that has left `[sites]` keeps its last row, so the files that name it are still read.
        return row or (self._stored.get(site, {}) if site in self.in_use else {})

    def frame(self, sites: Iterable[str], *, on_provider_clock: bool = False) -> pl.DataFrame:
        rows = [self.row(site, on_provider_clock=on_provider_clock) for site in sorted(sites)]
        return pl.DataFrame([row for row in rows if row], schema=SITES.conform().schema)

    @property
    def known(self) -> set[str]:
        """Also the stations that a provider's metadata describes, though none of their data has come."""
        return {*self.listed, *self.described}

    @property
    def of_project(self) -> set[str]:
        """Listed stations that have a place, and any that has stored values."""
        placed = (site for site in self.listed if None not in map(self.row(site).get, _PLACE))
        return {*placed, *self.in_use}

    def version(self, sites: Iterable[str]) -> str:
        """A hash of what a reader may have used of these sites."""
        used = []
        for site in sorted(sites):
            row, described = self.row(site), self.described.get(site, {})
            own = [row.get(name) for name in ("site", "elevation_m", "utc_offset_hours", "attributes")]
            used.append([site, own, described.get("utc_offset_hours"), described.get("attributes")])
        return fingerprint(used)

    def places(self, sites: Iterable[str]) -> str:
        """A hash of where these sites lie."""
        rows = ((site, self.row(site)) for site in sorted(sites))
        return fingerprint(
            [(site, *map(row.get, _PLACE), *filter(None, [row.get("outline")])) for site, row in rows]
        )

    def set_listed(self, sites: pl.DataFrame) -> None:
        rows = _by_site(_with_usual_longitudes(sites))
        for row in rows.values():
            _check(row)
        self.listed = rows
        self._n_edits += 1

    def restore(self, described: dict[str, Row]) -> None:
        self.described = described
        self._n_edits += 1

    def describe(self, sites: pl.DataFrame) -> None:
        for row in _with_usual_longitudes(SITES.conform(sites)).drop_nulls("site").iter_rows(named=True):
            known = self.described.get(row["site"], {})
            self.described[row["site"]] = overlaid(known, row)
            self._n_edits += self.described[row["site"]] != known

    def require(self, sites: Collection[str | None]) -> None:
        """Refuse data of a station that has no known, possible place."""
        for site in sorted(sites, key=str):
            row = self.row(site or "")
            if not row:
                hint = f"; {suggest(site[:60], self.listed)}" if site and self.listed else ""
                raise InputError(f"unknown site {str(site)[:60]!r}{hint}. Add it to the [sites] table")
            if row["latitude"] is None or row["longitude"] is None:
                raise InputError(
                    f"site {site!r} has no latitude or longitude. Give them in the [sites] table"
                )
            _check(row)

    def save(self, writer: Writer) -> None:
        rows = {site: self.row(site) for site in sorted(self.of_project)}
        if (current := {site: row for site, row in rows.items() if row}) != self._stored:
            writer.replace(SITES, pl.DataFrame(list(current.values()), schema=SITES.conform().schema))
            self._stored = current
        details = [
            {**rows[site], "is_listed": rows is self.listed}
            for rows in (self.described, self.listed)
            for site in sorted(rows)
        ]
        frame = pl.DataFrame(details, schema=SITE_DETAILS.conform().schema)
        if not frame.equals(self._saved):
            writer.replace(SITE_DETAILS, frame)
            self._saved = frame


def _by_site(sites: pl.DataFrame) -> dict[str, Row]:
    return {row["site"]: row for row in sites.iter_rows(named=True)}


def _with_usual_longitudes(sites: pl.DataFrame) -> pl.DataFrame:
    east = pl.col("longitude")
    return sites.with_columns(
        longitude=pl.when(east.is_between(180, 360, "right")).then(east - 360).otherwise(east)
    )


def overlaid(under: Row, over: Row) -> Row:
    row = {**over, **under, **{name: value for name, value in over.items() if value is not None}}
    if under.get("attributes") and over.get("attributes"):
        row["attributes"] = json.dumps(json.loads(under["attributes"]) | json.loads(over["attributes"]))
    return row


def _check(row: Row) -> None:
    for name, lowest, highest in (
        ("latitude", -90, 90),
        ("longitude", -180, 180),
        ("elevation_m", -500, 9000),
    ):
        if row[name] is not None and not lowest <= row[name] <= highest:
            raise InputError(
                f"site {row['site']!r} has the {name} {row[name]:g}, outside {lowest} to {highest}"
            )
    check_offset(row["site"], row["utc_offset_hours"], row["longitude"])
