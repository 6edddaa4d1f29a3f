"""What AmeriFlux and FLUXNET say of their sites (BADM), and the depths of their soil probes over time."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from ....warehouse.errors import InputError
from ..base import File
from ..tables.cells import numbers, words
from ..tables.tabular import read_cells, require

_HEIGHT_TABLES = ("*measurementheight*", "*measurement?height*")
SITE_PATTERNS = ("*_bif*", "*_badm*.xlsx", "*_badm*.csv", *_HEIGHT_TABLES)

_BADM = {
    "SITE_NAME": "name",
    "IGBP": "land_cover",
    "LOCATION_LAT": "latitude",
    "LOCATION_LONG": "longitude",
    "LOCATION_ELEV": "elevation_m",
    "UTC_OFFSET": "utc_offset_hours",
    "DOI": "doi",
}
_PROBE = re.compile(r"(SWC|TS)(_\d+){0,3}(_A)?")
_DEEPEST_M = 100
_EARLIEST = "000001010000"

_Height = tuple[str, str | None, str | None, str | None]
"""A site, a column's name, the date from which it holds, and a height in metres."""


def read_metadata(file: File) -> pl.DataFrame:
    """Rows for the `sites` table. The probes' depths go into `attributes`."""
    details, heights = _height_table(file) if file.matches(_HEIGHT_TABLES) else _badm(file)
    depths = _depths(heights)
    rows = []
    for site, its in details.items():
        extra = depths[site] | ({"doi": its.pop("doi")} if "doi" in its else {})
        typed = {k: v if k in ("name", "land_cover") else _number(k, v) for k, v in its.items()}
        rows.append({"site": site, **typed, "attributes": json.dumps(extra) if extra else None})
    return pl.DataFrame(rows or {"site": []}, infer_schema_length=None)


def probe_depth(
    attributes: dict[str, Any], sensor: str | None, starts: pl.Series
) -> float | pl.Series | None:
    """At each of `starts` (YYYYMMDDHHMM). The first depth also stands for the time before it."""
    periods = attributes.get(f"depth_m {sensor}")
    if not isinstance(periods, list):
        return periods
    dates, depths = (pl.Series(column, dtype=pl.Float64) for column in zip(*periods, strict=True))
    return depths.gather(dates[1:].search_sorted(starts, side="right"))


def _height_table(file: File) -> tuple[dict[str, dict[str, str]], Iterable[_Height]]:
    rows = list(_rows(file, ["Site_ID", "Variable", "Start_Date", "Height"]))
    return {site: {} for site, column, *_ in rows if column}, rows


def _badm(file: File) -> tuple[dict[str, dict[str, str]], Iterable[_Height]]:
    details: dict[str, dict[str, str]] = {}
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for site, group, name, value in _rows(file, ["SITE_ID", "GROUP_ID", "VARIABLE", "DATAVALUE"]):
        name = (name or "").upper()
        if value and name in _BADM:
            details.setdefault(site, {}).setdefault(_BADM[name], value)
        elif value and name.startswith("VAR_INFO_"):
            details.setdefault(site, {})
            groups[site, group][name.removeprefix("VAR_INFO_")] = value
    return details, [
        (site, g.get("VARNAME"), g.get("DATE"), g.get("HEIGHT")) for (site, _), g in groups.items()
    ]


def _rows(file: File, names: list[str]) -> Iterator[Any]:
    cells = read_cells(file, names)
    require(cells, *names)
    return pl.DataFrame([words(cells[name]) for name in names]).drop_nulls(names[0]).iter_rows()


def _depths(heights: Iterable[_Height]) -> dict[str, dict[str, object]]:
    """By site and probe, its one depth, or else each date with the depth that begins then."""
    probes = [
        (site, sensor, date, height)
        for site, column, date, height in heights
        if _PROBE.fullmatch(sensor := re.sub(r"_F_MDS|_PI|_F", "", (column or "").upper()))
    ]
    metres = {text: _number("height", text) for text in {height for *_, height in probes}}
    periods: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for site, sensor, date, height in probes:
        if (depth := metres[height]) is not None:
            if abs(depth) > _DEEPEST_M:
                raise InputError(
                    f"{sensor} at {site[:60]} has the height {height!r:.40}; it must be in metres"
                )
            periods[site, sensor][_start(date, f"{sensor} at {site}")] = abs(depth)
    found: dict[str, dict[str, object]] = defaultdict(dict)
    for (site, sensor), its in periods.items():
        one, *others = set(its.values())
        found[site][f"depth_m {sensor}"] = sorted(its.items()) if others else one
    return found


def _start(date: str | None, probe: str) -> int:
    """As YYYYMMDDHHMM. A date may stop after the year, the month, the day or the hour."""
    digits = "" if date in (None, "-9999", "NA") else re.sub(r"\.0$|[-:T ]", "", date or "")[:12]
    if not re.fullmatch(r"((19|20)[0-9]{2}([0-9]{2}){0,4})?", digits):
        raise InputError(f"the depth of {probe[:60]} has the date {date!r:.40}, which is not YYYYMMDDHHMM")
    return int(digits + _EARLIEST[len(digits) :])


def _number(name: str, text: str | None) -> float | None:
    return numbers(pl.Series(name, [text], pl.String), decimal_comma="," in (text or ""))[0]
