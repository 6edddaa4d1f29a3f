"""`format = "usgs"`: daily mean discharge and gauge metadata, as RDB or as the Water Data API's files."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl
from pydantic import BaseModel, ValidationError

from ....warehouse.errors import InputError
from ..base import Context, Delivery, File, joined, series_rows
from ..clock import DAY, ZONE_HOURS, to_utc
from ..files import decode
from ..flow import discharge_scale, mm_per_cubic_metre
from ..limits import MOST_PARSED_BYTES
from ..tables.cells import check_filled, has_decimal_comma, numbers, words
from ..tables.headers import plain_name, refuse_web_page
from ..tables.tabular import read_cells, require, require_distinct
from ..tables.text_blocks import whole_text
from ..tables.times import read_times

PATTERNS = ("*.rdb", "*.txt", "*.tsv", "*.csv", "*.json", "*.geojson", "*.xlsx")
SITE_PATTERNS = (
    *("site.*", "sites.*", "*site?info*", "*inventory*"),
    *("*metadata*", "*stations*", "*monitoring?locations*"),
)

_KM2_PER_SQUARE_MILE = 1.609344**2
_METRES_PER_FOOT = 0.3048
_DISCHARGE, _MEAN = 60, 3  # the USGS's codes of the parameter and the statistic
_RDB_FLOW = re.compile(r"\w*00060_00003")
_RDB_HEADER = re.compile(r'^(?="?agency_cd\b)', re.MULTILINE | re.IGNORECASE)
# Where there is no value, RDB gives the reason in its place, such as ice or a broken instrument.
_NO_VALUE = (
    *(-999999, "***", "Bkw", "Dis", "Dry", "Eqp", "Fld", "Ice"),
    *("Mnt", "Pmp", "Pr", "Rat", "Ssn", "Tst"),
)
_API_NAMES = {
    "datetime": "time",
    "date": "time",
    "station_nm": "monitoring_location_name",
    "dec_lat_va": "y",
    "dec_long_va": "x",
    "alt_va": "altitude",
    "tz_cd": "time_zone_abbreviation",
    "drain_area_va": "drainage_area",
}
_HEADINGS = ("site_no", "monitoring_location_id", "agency_cd", "monitoring_location_name", "drainage_area")


class _Point(BaseModel):
    coordinates: tuple[float, float]


class _Feature(BaseModel):
    id: str | None = None
    properties: dict[str, Any]
    geometry: _Point | None = None


class _Page(BaseModel):
    features: list[_Feature]
    links: list[dict[str, Any]] = []


def read(file: File, context: Context) -> Delivery:
    if file.matches(["*.json", "*.geojson"]):
        page = _page(file.read(MOST_PARSED_BYTES))
        has_more = any(link.get("rel") == "next" for link in page.links)
        notes = ["it is one page of a longer reply; save the further pages too"] * has_more
        tables = [_feature_cells(page)]
    else:
        notes, tables = [], [read_cells(part, _HEADINGS, context.keys) for part in _parts(file)]
    delivery = joined([Delivery(notes=notes), *(_deliver(cells, context, {}) for cells in tables)])
    if delivery.series is None and (delivery.left_out or delivery.sites is None):
        raise InputError("it holds no daily mean discharge (parameter 00060, statistic 00003)")
    if context.keys.site and delivery.series is not None:
        if (n_gauges := delivery.series["site"].n_unique()) > 1:
            raise InputError(f"`site` names one station, but it holds {n_gauges}")
        site = pl.lit(context.keys.site, pl.Categorical)
        return replace(delivery, series=delivery.series.with_columns(site=site), sites=None)
    return delivery


def read_reply(content: bytes, context: Context, areas: Mapping[str, float] | None = None) -> Delivery:
    """A GeoJSON page of `daily` or `monitoring-locations`. `areas` (km²) serve where `context` has none."""
    return _deliver(_feature_cells(_page(content)), context, areas or {})


def site_of(context: Context, gauge: str) -> str:
    """`USGS-01013500`, unless the project knows the gauge by its number alone."""
    agency, _, number = gauge.rpartition("-")
    names = [f"{agency.upper() or 'USGS'}-{number.zfill(8)}", number.zfill(8)]
    return next((site for site in map(context.known_site, names) if site in context.details), names[0])


def _page(content: bytes) -> _Page:
    refuse_web_page(text := decode(content))
    try:
        return _Page.model_validate_json(text)
    except ValidationError as error:
        raise InputError(
            f"it is cut short, or not GeoJSON of the USGS's Water Data API: {error.errors()[0]['msg']}"
        ) from None


def _feature_cells(page: _Page) -> pl.DataFrame:
    """The table that the API gives as CSV."""
    rows = []
    for feature in page.features:
        x, y = feature.geometry.coordinates if feature.geometry else (None, None)
        cells = {"id": feature.id, "x": x, "y": y, **feature.properties}
        rows.append({name: None if cell is None else str(cell) for name, cell in cells.items()})
    return pl.DataFrame(rows, dict.fromkeys((name for row in rows for name in row), pl.String))


def _parts(file: File) -> Iterator[File]:
    """In RDB each gauge has a header of its own, with other columns."""
    if file.matches(["*.xlsx"]):
        yield file
        return
    title, *tables = _RDB_HEADER.split(whole_text(file))
    for text in tables or [title]:
        yield File.of("table.csv", text.encode())


def _deliver(cells: pl.DataFrame, context: Context, areas: Mapping[str, float]) -> Delivery:
    names = [_API_NAMES.get(name, name) for name in map(plain_name, cells.columns)]
    require_distinct(names)
    cells = pl.DataFrame([words(c).alias(name) for c, name in zip(cells.iter_columns(), names, strict=True)])
    if "site_no" in names:
        # Under the headings, RDB has a row of widths and types, such as `15s`.
        cells = cells.filter(~pl.col("site_no").str.contains(r"(?i)^\d+s$").fill_null(False))
    if cells.is_empty():
        return Delivery()
    cells = cells.with_columns(site=_sites(cells, context))
    sites = _described(cells)
    if "time" not in names:
        return Delivery(sites=sites)
    flows = _rdb_flows(cells) if "site_no" in names else _api_flows(cells)
    lacking = set(cells["site"]) - set(flows["site"])
    parts = [_series(rows, context, areas) for rows in flows.partition_by("site")]
    left_out = dict.fromkeys(sorted(lacking), "its file has no daily mean discharge")
    return joined([Delivery(sites=sites, left_out=left_out), *parts])


def _sites(cells: pl.DataFrame, context: Context) -> pl.Series:
    if "site_no" in cells.columns:
        agency = cells["agency_cd"].fill_null("USGS") if "agency_cd" in cells.columns else "USGS"
        gauges = (agency + "-" + cells["site_no"]).alias("site_no")
    else:
        has_own_id = "id" in cells.columns and not {"time", "monitoring_location_id"} & set(cells.columns)
        require(cells, name := "id" if has_own_id else "monitoring_location_id")
        gauges = cells[name]
    check_filled(gauges)
    return gauges.replace_strict({gauge: site_of(context, gauge) for gauge in gauges.unique()})


def _optional(cells: pl.DataFrame, name: str) -> pl.Series:
    return cells[name] if name in cells.columns else pl.Series(name, [None] * len(cells), pl.String)


def _described(cells: pl.DataFrame) -> pl.DataFrame | None:
    cells = cells.unique("site", maintain_order=True)
    numeric = pl.DataFrame([_optional(cells, name) for name in ("x", "y", "altitude", "drainage_area")])
    comma = has_decimal_comma(numeric)
    east, north, feet, square_miles = (numbers(c, decimal_comma=comma) for c in numeric.iter_columns())
    if not east.count() and not square_miles.count():
        return None
    zones = _optional(cells, "time_zone_abbreviation").str.to_uppercase()
    areas = [json.dumps({"area_km2": a}) if a else None for a in square_miles * _KM2_PER_SQUARE_MILE]
    return pl.DataFrame(
        {
            "site": cells["site"],
            "name": _optional(cells, "monitoring_location_name"),
            "latitude": north,
            "longitude": east,
            "elevation_m": feet * _METRES_PER_FOOT,
            "utc_offset_hours": pl.Series([ZONE_HOURS.get(zone) for zone in zones], dtype=pl.Float64),
            "attributes": pl.Series(areas, dtype=pl.String),
        }
    )


def _rdb_flows(cells: pl.DataFrame) -> pl.DataFrame:
    flows = [
        cells.select(
            "site",
            "time",
            value=name,
            qualifier=_optional(cells, f"{name}_cd"),
            time_series_id=pl.lit(name),
            unit_of_measure=pl.lit("cfs"),
        )
        for name in cells.columns
        if _RDB_FLOW.fullmatch(name)
    ]
    return pl.concat(flows) if flows else cells.clear()


def _api_flows(cells: pl.DataFrame) -> pl.DataFrame:
    require(cells, "value", "parameter_code")
    statistic = numbers(_optional(cells, "statistic_id")).fill_null(_MEAN)
    return cells.filter((numbers(cells["parameter_code"]) == _DISCHARGE) & (statistic == _MEAN))


def _series(flows: pl.DataFrame, context: Context, areas: Mapping[str, float]) -> Delivery:
    """One gauge's days. Where it has several records, each day comes from the longest that has a value."""
    site, keys = context.keys.site or flows[0, "site"], context.keys
    days, _ = read_times(flows["time"], keys.time_format)
    if (days != days.dt.truncate("1d")).any():
        raise InputError("its values have times of day; ask the USGS for daily values")
    units = _optional(flows, "unit_of_measure").fill_null("cfs")
    scales = {unit: discharge_scale(unit) for unit in units.unique()}
    for unit in (unit for unit, scale in scales.items() if scale is None):
        raise InputError(f"its streamflow is in {unit[:40]!r}, which is no known unit of discharge")
    text = flows["value"].str.replace(r"(?i)^ZFl$", "0")  # zero flow
    values = numbers(text, [*_NO_VALUE, *keys.missing], decimal_comma=has_decimal_comma(text.to_frame()))
    depth = DAY * mm_per_cubic_metre(context, site, areas.get(site))
    offset = context.details.get(site, {}).get("utc_offset_hours") or 0
    qualifier, record = pl.lit(_optional(flows, "qualifier")), _optional(flows, "time_series_id")
    rows = pl.select(
        time=to_utc(days, offset - 24),
        value=values * units.replace_strict(scales) * depth,
        record=record,
        flag=pl.when(qualifier.str.contains(r"(?i)[<>]|less_?than|greater_?than"))
        .then(pl.lit("provider: only a bound"))
        .when(qualifier.str.contains(r"(?i)\be\b|estimated"))
        .then(pl.lit("gap-filled")),
    )
    notes = []
    if (n_records := record.n_unique()) > 1:
        ranked = rows.sort(pl.col("value").is_null(), -pl.count("value").over("record").cast(int), "record")
        rows = ranked.unique("time", keep="first").sort("time")
        notes = [f"{site} has {n_records} records of discharge; each day is from the longest that has it"]
    times = rows.select("time", site=pl.lit(flows[0, "site"]), interval_seconds=DAY)
    return Delivery(series_rows(times, "streamflow", rows["value"], flag=rows["flag"]), notes=notes)
