"""`format = "usdm"`: the U.S. Drought Monitor's weekly statistics by county."""

import json
from collections.abc import Iterable

import numpy as np
import polars as pl

from ....warehouse.errors import InputError, listed
from ..base import Context, Delivery, File, series_rows
from ..clock import DAY, to_utc
from ..tables.cells import has_decimal_comma, numbers, words
from ..tables.headers import plain_name
from ..tables.tabular import Batches, require
from ..tables.times import read_times

PATTERNS = ("*.csv", "*.txt", "*.xlsx")
IS_GRIDDED = True

_AREAS = ("None", "D0", "D1", "D2", "D3", "D4")
_DATES = ("MapDate", "ValidStart")
_KIND = "StatisticFormatID"
_CUMULATIVE, _CATEGORICAL = 1, 2


def read(file: File, context: Context) -> Delivery:
    """Each station gets the worst category that covers half of its county, on the day of the map."""
    stations = _stations(context)
    batches = Batches(file, ["FIPS", *_AREAS, *_DATES, _KIND], context.keys)
    rows = pl.concat(_of_counties(batches, stations["FIPS"]))
    if rows.is_empty():
        raise InputError(f"it has none of the stations' counties, {listed(sorted(set(stations['FIPS'])))}")
    dates = words(rows[next(name for name in _DATES if name in rows.columns)]).str.strip_suffix(".0")
    day = read_times(dates, context.keys.time_format)[0]
    maps = pl.DataFrame({"FIPS": rows["FIPS"], "day": day, "category": _categories(rows, context)})
    maps = stations.join(maps.unique(), on="FIPS").sort("site", "day")
    times = maps.select("site", time=to_utc(maps["day"], maps["hours"] - 24), interval_seconds=DAY)
    absent = sorted(context.details.keys() - set(maps["site"]))
    notes = [f"It has no county for {listed(absent)}."] if absent else []
    return Delivery(series_rows(times, "drought_category", maps["category"]), notes=notes)


def _stations(context: Context) -> pl.DataFrame:
    """Those that have a county, with its code and their UTC offset."""
    rows = [
        (site, str(code), row["utc_offset_hours"] or 0.0)
        for site, row in context.details.items()
        for name, code in json.loads(row["attributes"] or "{}").items()
        if plain_name(name) == "fips" and code is not None
    ]
    if not rows:
        raise InputError(
            "no station has a county. Add a column `fips` to the [sites] table, with the five-digit code of "
            "each station's county"
        )
    stations = pl.DataFrame(rows, {"site": pl.String, "FIPS": pl.String, "hours": pl.Float64}, orient="row")
    return stations.with_columns(_codes(stations["FIPS"]))


def _codes(cells: pl.Series) -> pl.Series:
    """A spreadsheet drops a code's leading zero."""
    return words(cells).str.strip_suffix(".0").str.zfill(5)


def _of_counties(batches: Batches, counties: pl.Series) -> Iterable[pl.DataFrame]:
    for cells in batches:
        if "FIPS" not in cells.columns:
            raise InputError("it has no column 'FIPS'. Download the Monitor's statistics by county")
        require(cells, *_AREAS, _DATES[_DATES[1] in cells.columns])
        yield cells.with_columns(_codes(cells["FIPS"])).filter(pl.col("FIPS").is_in(counties.to_list()))


def _categories(rows: pl.DataFrame, context: Context) -> pl.Series:
    """The areas may be in percent or in square miles, and of a category alone or of it and worse."""
    comma = has_decimal_comma(rows[_AREAS])
    columns = [numbers(rows[name], context.keys.missing, decimal_comma=comma) for name in _AREAS]
    areas = pl.DataFrame(columns).to_numpy()
    or_worse = np.where(
        _is_cumulative(rows, areas)[:, None], areas[:, 1:], areas[:, :0:-1].cumsum(1)[:, ::-1]
    )
    if (is_wrong := (areas < 0).any(1) | (np.diff(or_worse) > 0.011).any(1)).any():
        raise InputError(
            f"county {rows['FIPS'][int(is_wrong.argmax())]} has the areas "
            f"{', '.join(f'{area:g}' for area in areas[is_wrong.argmax()])} for None and D0 to D4. An area "
            "cannot be negative, and a cumulative one cannot be larger than the one before it"
        )
    whole = areas[:, 0] + or_worse[:, 0]
    category = (or_worse >= whole[:, None] / 2 - 1e-9).sum(1) - 1.0
    return pl.Series(np.where((whole > 0) & np.isfinite(areas).all(1), category, np.nan))


def _is_cumulative(rows: pl.DataFrame, areas: np.ndarray) -> np.ndarray:
    if _KIND in rows.columns:
        kinds = numbers(rows[_KIND]).to_numpy()
        if np.isin(kinds, (_CUMULATIVE, _CATEGORICAL)).all():
            return kinds == _CUMULATIVE
    for is_cumulative, whole in ((True, areas[:, :2].sum(1)), (False, areas.sum(1))):
        if not (abs(whole - 100) > 0.5).any():
            return np.full(len(rows), is_cumulative)
    raise InputError(
        f"its areas do not add up to 100%, and it has no column {_KIND!r} that says in every row whether "
        "they are cumulative (1) or not (2). Keep that column as it was downloaded"
    )
