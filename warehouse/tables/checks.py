"""Doubts about whole series."""

from ..schema import DATASET, SITE, Column, Table, View
from .inputs import VARIABLE

JOINT = "joint: "
"""How the flag begins that marks a change of sensor."""

_MEASURE = "Minutes by which the times are late, or the flux's midday mean in W/m²"

DAYLIGHT_CHECKS = Table(
    "daylight_checks",
    "A year in which a series disagrees with the sun",
    (
        DATASET,
        SITE,
        VARIABLE,
        Column("year", "integer", "Calendar year"),
        Column("kind", "text", "`clock` or `sign`"),
        Column("value", "double", _MEASURE),
    ),
)

SAMPLING_CHECKS = Table(
    "sampling_checks",
    "A variable that has one or two instants a day, and is scored against the means of another dataset",
    (
        DATASET,
        VARIABLE,
        Column("against", "text", "The datasets that hold means"),
        Column("n_sites", "bigint", "Stations at which this is so"),
    ),
)

FINDINGS = View(
    "findings",
    "Something to know of a whole series, such as a clock that disagrees with the sun or a change of sensor",
    (
        DATASET,
        Column("site", "text", "The station; null for a finding of kind `instant`"),
        VARIABLE,
        Column("kind", "text", "`clock`, `sign`, `future`, `stuck`, `joint` or `instant`"),
        Column("value", "double", f"{_MEASURE}; else the number of flagged values, or of stations"),
        Column("message", "text", "The finding in words"),
    ),
    f"""select dataset, site, variable, kind, usual as value, case kind
        when 'clock' then format(
            'The clock at {{}} looks about {{}} minutes {{}} in {{}}: {{}} is not centred on solar noon.',
            site, (round(abs(usual) / 5) * 5)::integer, if(usual > 0, 'late', 'early'), years, variable)
        else format('{{}} at {{}} may have the wrong sign in {{}}: by day it averages {{:.0f}} W/m².',
            variable, site, years, usual) end as message
    from (select dataset, site, variable, kind, quantile_disc(value, 0.5) as usual,
        string_agg(year, ', ' order by year) as years from daylight_checks group by all)
    union all
    select dataset, site, variable, if(is_joint, 'joint', flag), n::double, case flag
        when 'future' then format('{{}} at {{}} has dates in the future, up to {{}}. These values are '
            'flagged and are not used. Correct the dates in the source.', variable, site, last)
        when 'stuck' then format('{{}} at {{}} stays at one value for months between {{}} and {{}}. These '
            'values are flagged and are not used.', variable, site, first, last)
        else format('{{}} at {{}} changes sensor on {{}}: {{}}.', variable, site,
            if(first = last, first, first || ' and last on ' || last), flag[{len(JOINT) + 1}:]) end
    from (select dataset, site, variable, flag, starts_with(flag, '{JOINT}') as is_joint, max(n) as n,
        strftime(min(first), '%Y-%m-%d') as first, strftime(max(last), '%Y-%m-%d') as last
        from sensors where flag in ('future', 'stuck') or starts_with(flag, '{JOINT}') group by all)
    union all
    select dataset, null, variable, 'instant', n_sites::double, format(
        '{{}} has only one or two instants a day at {{}}, and these are scored against the means of {{}}. '
        'The daily cycle then counts as an error of the model. If the values are daily means, set '
        'step = "1d" for this dataset.',
        variable, if(n_sites = 1, 'one station', n_sites || ' stations'), against)
    from sampling_checks""",
)
