"""Hold each site's years against the sun: is the clock right, and do the fluxes point the right way?"""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from ...lib.quality.daylight import midday_and_night, minutes_late, minutes_late_by_day, solar_hours
from ...warehouse.errors import listed
from ...warehouse.inventory import read_whole
from ...warehouse.tables.checks import DAYLIGHT_CHECKS
from ...warehouse.tables.inputs import SENSORS
from ...warehouse.writer import Writer, matching
from ..batches import site_batches

_CLOCKS = {"shortwave_down": 25, "net_radiation": 50, "latent_heat": 150, "sensible_heat": 150}
"""Minutes from solar noon that each may lie, best witness first. Evaporation lags by up to two hours."""
_FLUXES = ("latent_heat", "sensible_heat", "net_radiation")
_BY_DAY_SLACK = 20
"""Further minutes for a record without nights, whose centre is less certain."""
_FEWEST_DAYS = 5
_FEWEST_TO_MENTION = 24
"""In UTC, most records reach a few hours into another year, whose clock nobody expects to be checked."""
_CLEAR_W_M2 = 20
# Twelfths of a mean year stand in for months, since the calendar would cost more than reading the values.
_MONTH_SECONDS = 2_629_746
_CYCLES = f"""select site, 1970 + floor(period / 12)::integer as year, (period % 12 + 12) % 12 + 1 as month,
        (second + 86400) % 86400 / 60 as minute, interval_seconds, mean, highest, n
    from (
        select site, (middle + {12_000 * _MONTH_SECONDS}) // {_MONTH_SECONDS} - 12000 as period,
            middle % 86400 as second, min(interval_seconds) as interval_seconds, avg(value) as mean,
            max(value) as highest, count(*) as n
        from (
            select site, value, interval_seconds, epoch_us(time) // 1000000 - interval_seconds // 2 as middle
            from series where dataset = $dataset and variable = $variable and site in $sites
                and site between $low and $high and time >= $since and sensor is null and abs(value) < 2000)
        group by all)"""


def check_daylight(
    writer: Writer, dataset: str, since: dict[str, int], sites: pl.DataFrame, checks: Collection[str]
) -> list[str]:
    """Judge each site of `since` again, from that year on. Store the doubts, and return them in words."""
    held = read_whole(writer, SENSORS).filter(
        pl.col("sensor").is_null(), pl.col("site").is_in(list(since)), dataset=dataset
    )
    longitudes = dict(sites.select("site", "longitude").drop_nulls().iter_rows())
    witnesses: dict[str, str] = {}
    for variable in _CLOCKS:
        witnesses = dict.fromkeys(held.filter(variable=variable)["site"], variable) | witnesses
    start = datetime(min(since.values()), 1, 1, tzinfo=UTC)
    found = []
    if not (variables := {*_FLUXES, *witnesses.values()} & set(held["variable"])):
        return []
    placed = sorted(since.keys() & longitudes.keys())
    batches = [
        (v, group)
        for v in sorted(variables)
        for group in site_batches(writer, placed, [dataset], [v], since=start)
    ]
    with writer.connect(_CYCLES) as connection:
        for variable, group in batches:
            bindings = {"dataset": dataset, "variable": variable, "sites": group, "since": start}
            # Bounds on the sites let the scan skip row groups, which a list does not.
            bindings |= {"low": group[0], "high": group[-1]}
            for site, year, cycle in _site_years(connection.sql(_CYCLES, params=bindings).pl()):
                if year >= since[site]:
                    row = {"dataset": dataset, "site": site, "variable": variable, "year": year}
                    doubts = _doubts(cycle, variable, longitudes[site], witnesses.get(site) == variable)
                    found += [row | doubt for doubt in doubts if doubt["kind"] in (*checks, "unchecked")]
    unchecked = [row for row in found if row["kind"] == "unchecked"]
    found = [row for row in found if row["kind"] != "unchecked"]
    old = read_whole(writer, DAYLIGHT_CHECKS).filter(dataset=dataset).to_dicts()
    kept = [row for row in old if row["year"] < since.get(row["site"], 9999)]
    if found or len(kept) < len(old):
        writer.replace(DAYLIGHT_CHECKS, pl.DataFrame(kept + found), matching(dataset=dataset))
    query = """select message from findings where dataset = ? and site in ? and kind in ('clock', 'sign')
        order by site, variable"""
    messages = list(writer.sql(query, [dataset, [row["site"] for row in found]])["message"]) if found else []
    if unchecked and "clock" in checks:
        messages.append(_skipped(unchecked))
    return messages


def _skipped(rows: list[dict[str, Any]]) -> str:
    years: dict[str, list[str]] = {}
    for row in rows:
        years.setdefault(row["site"], []).append(str(row["year"]))
    where = listed([f"{site} ({listed(its, 3)})" for site, its in sorted(years.items())])
    return (
        f"The clock check was skipped at {where}. It needs a clear daily cycle, with values before and after "
        f"noon on at least {_FEWEST_DAYS} days of a month."
    )


def _site_years(cycles: pl.DataFrame) -> Iterator[tuple[str, int, np.ndarray]]:
    cycles = cycles.sort("site", "year")
    records, start = cycles.drop("site", "year").to_numpy(structured=True), 0
    for site, year, count in cycles.group_by("site", "year", maintain_order=True).len().iter_rows():
        yield site, year, records[start : start + count]
        start += count


def _doubts(cycle: np.ndarray, variable: str, longitude: float, tells_time: bool) -> Iterator[dict[str, Any]]:
    month, minute, mean, highest, n = (cycle[name] for name in ("month", "minute", "mean", "highest", "n"))
    if cycle["interval_seconds"].min() > 3 * 3600:
        average = np.average(mean, weights=n)
        if variable == "latent_heat" and n.sum() >= 30 and average < -_CLEAR_W_M2 / 4:
            yield {"kind": "sign", "value": float(average)}
        return
    hours = solar_hours(minute / 60, month * 30.4 - 15, longitude)
    midday, night = midday_and_night(hours, mean, n)
    # Negative at noon, yet clearly positive at midnight, is rather a clock half a day out.
    if (
        variable in _FLUXES
        and n[np.abs(hours) <= 3].sum() >= 6
        and midday < -_CLEAR_W_M2
        and not night > -1.5 * midday
    ):
        yield {"kind": "sign", "value": midday}
    elif tells_time:
        is_full = n >= _FEWEST_DAYS
        # Clouds favour the afternoon; the month's brightest values follow the clear sky.
        shape = highest if variable == "shortwave_down" else mean
        daily = hours[is_full], shape[is_full], month[is_full]
        late, allowed = minutes_late(*daily, least_swing=50), _CLOCKS[variable]
        if np.isnan(late):
            late, allowed = minutes_late_by_day(*daily, least_swing=50), allowed + _BY_DAY_SLACK
        if abs(late) > allowed:
            yield {"kind": "clock", "value": late}
        elif np.isnan(late) and n.sum() >= _FEWEST_TO_MENTION:
            yield {"kind": "unchecked"}
