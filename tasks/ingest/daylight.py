"""Hold each site's years against the sun: is the clock right, and do the fluxes point the right way?"""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from ...lib.quality.daylight import midday_and_night, minutes_late, solar_hours
from ...warehouse.tables.inputs import DAYLIGHT_CHECKS
from ...warehouse.writer import Writer, matching

_CLOCKS = {"shortwave_down": 25, "net_radiation": 50, "latent_heat": 150}
"""Minutes from solar noon that each may lie, best witness first. Evaporation itself lags by up to two hours."""
_FLUXES = ("latent_heat", "sensible_heat", "net_radiation")
_FEWEST_DAYS = 5
_CLEAR_W_M2 = 20
_CYCLES = """select site, variable, year, month, minute, any_value(interval_seconds) as interval_seconds,
        avg(value) as mean, max(value) as highest, count(*) as n
    from (select *, epoch_us(time) // 1000000 - interval_seconds // 2 as middle,
            (middle % 86400 + 86400) % 86400 // 60 as minute, date '1970-01-01' + (middle // 86400)::integer as day,
            year(day) as year, month(day) as month
        from series where dataset = $dataset and variable = $variable and site in $sites and time >= $since
            and sensor is null and flag is distinct from 'gap-filled' and abs(value) < 2000)
    where year >= year($since) group by all"""


def check_daylight(
    writer: Writer, dataset: str, since: dict[str, int], sites: pl.DataFrame, checks: Collection[str]
) -> list[str]:
    """Judge each site of `since` again, from that year on. Stores what is in doubt, and returns it in words."""
    held = writer.sql(
        "select distinct site, variable from sensors where dataset = ? and sensor is null and site in ?",
        [dataset, list(since)],
    )
    longitudes = dict(sites.select("site", "longitude").drop_nulls().iter_rows())
    witnesses: dict[str, str] = {}
    for variable in _CLOCKS:
        witnesses = dict.fromkeys(held.filter(variable=variable)["site"], variable) | witnesses
    start = datetime(min(since.values()), 1, 1, tzinfo=UTC)
    found = []
    with writer.connect(_CYCLES) as connection:
        for variable in {*_FLUXES, *witnesses.values()} & set(held["variable"]):
            bindings = {"dataset": dataset, "variable": variable, "sites": list(since), "since": start}
            cycles = connection.sql(_CYCLES, params=bindings).pl()
            for (site, year), cycle in cycles.partition_by("site", "year", as_dict=True).items():
                if site in longitudes and year >= since[site]:
                    row = {"dataset": dataset, "site": site, "variable": variable, "year": year}
                    doubts = _doubts(cycle, variable, longitudes[site], witnesses.get(site) == variable)
                    found += [row | doubt for doubt in doubts if doubt["kind"] in checks]
    old = writer.sql("from daylight_checks where dataset = ?", [dataset]).to_dicts()
    kept = [row for row in old if row["year"] < since.get(row["site"], 9999)]
    if found or len(kept) < len(old):
        writer.replace(DAYLIGHT_CHECKS, pl.DataFrame(kept + found), matching(dataset=dataset))
    query = "select message from findings where dataset = ? and site in ? order by site, variable"
    return list(writer.sql(query, [dataset, [row["site"] for row in found]])["message"]) if found else []


def _doubts(
    cycle: pl.DataFrame, variable: str, longitude: float, tells_time: bool
) -> Iterator[dict[str, Any]]:
    month, minute, mean, highest, n = (
        cycle[c].to_numpy() for c in ("month", "minute", "mean", "highest", "n")
    )
    if cycle["interval_seconds"].to_numpy().min() > 3 * 3600:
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
        late = minutes_late(hours[is_full], shape[is_full], month[is_full], least_swing=50)
        if abs(late) > _CLOCKS[variable]:
            yield {"kind": "clock", "value": late}
