"""Doubts about whole series."""

from ..schema import DATASET, SITE, Column, Table, View
from .inputs import VARIABLE

_KIND = Column("kind", "text", "`clock` or `sign`")
_VALUE = Column("value", "double", "Minutes by which the times are late, or the flux's midday mean in W/m²")

DAYLIGHT_CHECKS = Table(
    "daylight_checks",
    "A year in which a series disagrees with the sun",
    (DATASET, SITE, VARIABLE, Column("year", "integer", "Calendar year"), _KIND, _VALUE),
)

FINDINGS = View(
    "findings",
    "A doubt about a whole series: a clock that disagrees with the sun, or a flux with the wrong sign",
    (DATASET, SITE, VARIABLE, _KIND, _VALUE, Column("message", "text", "The finding in words")),
    """select dataset, site, variable, kind, usual as value, case kind
        when 'clock' then format(
            'The clock at {} looks about {} minutes {} in {}: {} is not centred on solar noon.',
            site, (round(abs(usual) / 5) * 5)::integer, if(usual > 0, 'late', 'early'), years, variable)
        else format('{} at {} may have the wrong sign in {}: by day it averages {:.0f} W/m².',
            variable, site, years, usual) end as message
    from (select dataset, site, variable, kind, quantile_disc(value, 0.5) as usual,
        string_agg(year, ', ' order by year) as years from daylight_checks group by all)""",
)
