"""What the demo planted of drought and on the grid, beside what was found."""

from ..analysis.drought import unseen_sentence
from ..warehouse import Snapshot
from .terminal import say

_DRIEST = """with by_month as (
    select date_trunc('month', date)::date as month, avg((category >= 1)::int) as share
    from drought where dataset = 'stations' group by all)
select month, last_day(month + to_months($1 - 1)) from by_month
order by sum(share) over (order by month rows between current row and $1 - 1 following) desc limit 1"""
_SHARES = """select avg((category >= 1)::int) filter (longitude > $3),
        avg((category >= 1)::int) filter (longitude <= $3)
    from drought join sites using (site) where dataset = 'stations' and date between $1 and $2"""
_CHANGED = """select count(*) filter (is_planted and rms_difference > 0), count(*) filter (is_planted),
        count(*) filter (not is_planted and rms_difference > 0)
    from (select *, latitude between $1 and $2 and longitude between $3 and $4 as is_planted
        from map_cells)"""


def show_planted_drought(snapshot: Snapshot) -> None:
    from ..lib.twin_drought import CHANGED_LATITUDES, CHANGED_LONGITUDES, DROUGHT_EAST_OF, DROUGHT_MONTHS

    first, last = DROUGHT_MONTHS
    for start, end in snapshot.sql(_DRIEST, [(last - first).astype(int).item() + 1]).rows():
        east, west = snapshot.sql(_SHARES, [start, end, DROUGHT_EAST_OF]).fill_null(float("nan")).row(0)
        say(
            f"A drought was planted east of {-DROUGHT_EAST_OF}°W, from {first} to {last}. The driest "
            f"months found are {start:%Y-%m} to {end:%Y-%m}, with D1 or worse on {east:.0%} of the days "
            f"in the east and {west:.0%} in the west."
        )
    for summary in snapshot.sql("from map_summaries").to_dicts():
        found, planted, others = snapshot.sql(_CHANGED, [*CHANGED_LATITUDES, *CHANGED_LONGITUDES]).row(0)
        say(
            f"`{summary['model']}` was changed in {planted} cells of the grid. The map finds {found} of "
            f"them, and {others} others. {unseen_sentence(summary)}"
        )
    say()
