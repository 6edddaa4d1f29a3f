"""What modellers look at first: mean cycles, flow-duration curves and snow seasons, as views of `pairs`."""

from ..schema import MODEL, SITE, TARGET, Column, View
from ..variables import BUILT_IN

_KEYS = (MODEL, TARGET, SITE)
_N = Column("n", "bigint", "Scored steps")
_MEANS = (Column("observed", "double", "Mean observation"), Column("simulated", "double", "Mean model value"))
_EXCEEDED = (0.1, 0.2, 0.5, 1, 2, 3, *range(5, 100, 5), 97, 98, 99, 99.5, 99.8, 99.9)
_FLOWS = ", ".join(f"'{name}'" for name, variable in BUILT_IN.items() if variable.kind == "flow")
_BARE_GROUND = ", ".join(
    f"('{name}', {its.bin_width})" for name, its in BUILT_IN.items() if its.kind == "snow"
)
_LOCAL_END = "time::timestamp + to_seconds(3600 * coalesce(utc_offset_hours, 0))"
_LONGEST_GAP_DAYS = 7
_WINTER_BITS = sum(1 << month for month in range(3, 8))  # the third to seventh months of a water year

SEASONAL_CYCLES = View(
    "seasonal_cycles",
    "A model, target, site and month of the year: means over the steps that both sides have",
    (*_KEYS, Column("month_of_year", "bigint", "1 for January"), _N, *_MEANS),
    """select model, target, site, month(month) as month_of_year, sum(n)::bigint as n,
        sum(n * observed) / sum(n) as observed, sum(n * simulated) / sum(n) as simulated
    from monthly_scores group by all""",
)

DIURNAL_CYCLES = View(
    "diurnal_cycles",
    "A model, target, site and time of day: means over the scored steps, if they are below a day",
    (*_KEYS, Column("end_hour", "double", "End of the step in local standard time, up to 24"), _N, *_MEANS),
    f"""from (select model, target, site,
        (epoch(({_LOCAL_END} - interval 1 second)::time) + 1) / 3600 as end_hour,
        count(*) as n, avg(observed) as observed, avg(simulated) as simulated
        from pairs join sites using (site) group by all)
    select model, target, site, end_hour, n, observed, simulated
    qualify count(*) over (partition by model, target, site) > 1""",
)

FLOW_DURATION = View(
    "flow_duration",
    "A point on the flow-duration curves of a model, target and site, over the steps that both sides have",
    (
        *_KEYS,
        Column("exceeded_percent", "double", "Share of the steps with a higher flow"),
        Column("observed", "double", "The observed flow that is exceeded so often, in mm per step"),
        Column("simulated", "double", "The model's flow that is exceeded so often"),
    ),
    f"""select model, target, site, unnest({list(_EXCEEDED)}::double[]) as exceeded_percent,
        unnest(quantile_cont(observed, {[round(1 - share / 100, 3) for share in _EXCEEDED]})) as observed,
        unnest(quantile_cont(simulated, {[round(1 - share / 100, 3) for share in _EXCEEDED]})) as simulated
    from pairs where target in ({_FLOWS}) group by model, target, site""",
)


def _for_both_sides(text: str) -> str:
    return ", ".join(text.format(side) for side in ("observed", "simulated"))


_PEAKS = _for_both_sides(
    "max({0}) over winter as {0}_top, arg_min(day, (-{0}, day)) over winter as {0}_top_day"
)
_SEASON = _for_both_sides(
    f"""max({{0}}_top) as {{0}}_peak, min({{0}}_top_day) filter ({{0}}_top >= bare) as {{0}}_peak_date,
    arg_min_null(if(gap <= {_LONGEST_GAP_DAYS}, day, null), day)
        filter ({{0}}_top >= bare and day > {{0}}_top_day and {{0}} < bare) as {{0}}_melt_out"""
)

SNOW_SEASONS = View(
    "snow_seasons",
    "A model, snow target, site and winter, over the steps that both sides have",
    (
        *_KEYS,
        Column(
            "water_year",
            "bigint",
            "The year in which it ends: in September, or south of the equator in March",
        ),
        _N,
        Column(
            "is_whole_winter", "boolean", "Each month from December to April (or June to October) has steps"
        ),
        *(
            column
            for side, whose in (("observed", "observed"), ("simulated", "model's"))
            for column in (
                Column(f"{side}_peak", "double", f"The highest {whose} value"),
                Column(f"{side}_peak_date", "date", "The first day with that value; null if no snow lay"),
                Column(
                    f"{side}_melt_out",
                    "date",
                    "The first day after the peak with under 5 mm of snow water, or 2.5 cm of snow; "
                    f"null if there is none, or it follows a gap of over {_LONGEST_GAP_DAYS} days",
                ),
            )
        ),
    ),
    f"""with steps as (
        select model, target, site, observed, simulated, bare,
            ({_LOCAL_END} - interval 1 second)::date as day,
            day + to_months(if(latitude < 0, 9, 3)) as shifted, year(shifted) as water_year
        from pairs join sites using (site) join (values {_BARE_GROUND}) snow(target, bare) using (target)),
    marked as (
        select *, day - lag(day) over (winter order by day) as gap, {_PEAKS}
        from steps window winter as (partition by model, target, site, water_year))
    select model, target, site, water_year, count(*) as n,
        bit_count(bit_or(1 << month(shifted)) & {_WINTER_BITS}) = 5 as is_whole_winter, {_SEASON}
    from marked group by model, target, site, water_year""",
)
