"""Do the versions have the observed seasons, daily cycle, spread, flows and snowpack?"""

import calendar
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from ...warehouse.schema import View
from ...warehouse.tables.patterns import DIURNAL_CYCLES, FLOW_DURATION, SEASONAL_CYCLES, SNOW_SEASONS
from ...warehouse.variables import VARIABLES
from .. import markup, words
from ..canvas import Canvas, Page
from ..figures.lines import Curve, curves
from ..figures.style import INK, Look
from ..figures.taylor import taylor
from ..store import Store, named, target_options

_ALL = "*"
_STATION_MONTHS = """select site, month from (select model, site, month, sum(n) as n from monthly_scores
        where target = $1 and list_contains($2::text[], model) and $3 in ('*', site) group by all)
    group by site, month having count(distinct model) = len($2::text[]) and min(n) >= 0.8 * max(n)"""
_NARROWED = """(from {0} semi join shared using (site, month)
    where target = $1 and list_contains($2::text[], model))"""
_SNOW = """select model, count(*) as n, median(observed_peak) as observed,
    median(simulated_peak) as simulated, median(simulated_peak_date - observed_peak_date) as peak_days,
    median(simulated_melt_out - observed_melt_out) as melt_days,
    count(simulated_melt_out - observed_melt_out) as n_melted
    from narrowed where is_whole_winter and observed_peak_date is not null group by model"""


@dataclass(frozen=True)
class _Selection:
    """Some versions on one target, in the stations and months that they all have."""

    store: Store
    target: str
    models: tuple[str, ...]
    site: str

    def rows(self, view: View, query: str) -> pl.DataFrame:
        """Run `query`, in which `narrowed` stands for `view` over this selection."""
        narrowed = view.sql
        for table in ("pairs", "monthly_scores"):
            narrowed = narrowed.replace(f"from {table} ", f"from {_NARROWED.format(table)} ")
        text = f"with shared as ({_STATION_MONTHS}), narrowed as ({narrowed}) {query}"
        return self.store.in_order(self.store.sql(text, self.target, self.models, self.site))

    def lines(self, view: View, x: str, summary: str) -> list[Curve]:
        """The observations' curve and each version's, summarised over the stations."""
        columns = ", ".join(f"{summary}({side}) as {side}" for side in ("observed", "simulated"))
        rows = self.rows(view, f"select model, {x} as x, {columns} from narrowed group by all order by x")
        by_model = rows.partition_by("model", as_dict=True)
        versions = [
            Curve(str(name), its, "simulated", self.store.look(str(name)))
            for (name,), its in by_model.items()
        ]
        return (
            [Curve("Observed", versions[0].rows, "observed", Look(INK), 2.6), *versions] if versions else []
        )

    @property
    def axis(self) -> str:
        step = self.store.project.benchmark.step
        per = (
            f" per {step.removeprefix('1').replace('d', 'day').replace('mo', 'month')}"
            * VARIABLES[self.target].is_sum
        )
        return f"{words.title(self.target).split(',')[0]} ({words.unit(self.target)}{per})"


def draw(canvas: Canvas, store: Store) -> None:
    skill = store.in_order(
        store.sql("select model, target, site, correlation, std_ratio from skill order by site")
    )
    if skill.is_empty():
        canvas.empty("No version has been scored by the held-out method.")
        return
    for target in canvas.each("target", "Target", target_options(skill["target"])):
        its = skill.filter(target=target)
        models = canvas.choose_many("versions", "Versions", named(its["model"].unique(maintain_order=True)))
        its = its.filter(pl.col("model").is_in(models))
        names = {site: name for site, name in store.site_names().items() if site in set(its["site"])}
        chosen = _Selection(
            store, target, tuple(models), canvas.choose("station", "Station", {_ALL: "All", **names})
        )
        sites = store.sql(
            f"select distinct site from ({_STATION_MONTHS})", target, chosen.models, chosen.site
        )["site"]
        if sites.is_empty():
            canvas.note("These versions have no station and month in common. Choose fewer of them.")
            continue
        canvas.note(
            f"The curves cover the months that all of these versions have, at {len(sites)} of "
            f"{words.count(len(names), 'station')}."
        )
        with canvas.row():
            _seasons(canvas, chosen)
            _taylor(canvas, store, its.filter(pl.col("site").is_in(sites.implode())))
        if store.project.benchmark.step_seconds < 86_400:
            _hours(canvas, chosen)
        if VARIABLES[target].kind == "flow":
            _flows(canvas, chosen)
        elif VARIABLES[target].kind == "snow":
            _snow(canvas, chosen)


def _seasons(canvas: Canvas, chosen: _Selection) -> None:
    ticks = {"tickvals": list(range(1, 13)), "ticktext": list(calendar.month_abbr)[1:]}
    with canvas.card("Seasonal cycle", "The mean in each month of the year. Every station counts equally."):
        year = pl.DataFrame({"x": range(1, 13)})  # so that no line bridges a month without values
        found = chosen.lines(SEASONAL_CYCLES, "month_of_year", "avg")
        lines = [its._replace(rows=year.join(its.rows, "x", "left", maintain_order="left")) for its in found]
        canvas.figure(curves(lines, "x", "Month", chosen.axis, height=420, xaxis=ticks))


def _hours(canvas: Canvas, chosen: _Selection) -> None:
    hours = chosen.store.project.benchmark.step_seconds // 3600
    # Steps follow UTC, so stations in different time zones have their steps at different local hours.
    middle = f"(floor((end_hour - {hours / 2} + 24) % 24 / {hours}) + 0.5) * {hours}"
    with canvas.card("Daily cycle", "The mean at each time of day. Every station counts equally."):
        lines = chosen.lines(DIURNAL_CYCLES, middle, "avg")
        canvas.figure(curves(lines, "x", "Hour (local standard time)", chosen.axis, xaxis={"dtick": 3}))


def _taylor(canvas: Canvas, store: Store, skill: pl.DataFrame) -> None:
    meaning = (
        "Nearer the star is better. The angle shows the correlation, and the distance from zero the spread. "
        "A dot is a station over the version's whole record, and a diamond the median. "
        "One beyond the rim is drawn on it. Bias does not show."
    )
    with canvas.card("Taylor diagram", meaning):
        by_model = skill.drop_nulls().partition_by("model", as_dict=True)
        if not by_model:
            canvas.note("The model or the observations are constant at every station.")
            return
        canvas.figure(taylor({str(name): (its, store.look(str(name))) for (name,), its in by_model.items()}))


def _flows(canvas: Canvas, chosen: _Selection) -> None:
    meaning = (
        "How often each flow is exceeded, as the median over stations. A curve ends where the flow is zero."
    )
    with canvas.card("Flow-duration curve", meaning):
        lines = chosen.lines(FLOW_DURATION, "exceeded_percent", "median")
        canvas.figure(
            curves(
                lines,
                "x",
                "Steps with a higher flow (%)",
                chosen.axis,
                yaxis={"type": "log", "minorloglabels": "complete"},
            )
        )


def _snow(canvas: Canvas, chosen: _Selection) -> None:
    meaning = "Medians over the stations' winters in which snow was observed. Negative days mean too early."
    with canvas.card("Snow peak and melt-out", meaning):
        if (seasons := chosen.rows(SNOW_SEASONS, _SNOW)).is_empty():
            canvas.note("No winter with snow has values in all of its five middle months.")
            return
        unit = words.unit(chosen.target)
        headings = ["Version", "Winters", f"Observed peak ({unit})", f"Model's peak ({unit})"]
        headings += [
            "Error of the peak's date (days)",
            "Error of melt-out (days)",
            "Winters with both melt-outs",
        ]
        canvas.html(markup.table(headings, (_snow_row(chosen.store, row) for row in seasons.to_dicts())))


def _snow_row(store: Store, row: Mapping[str, Any]) -> list[Any]:
    days = (words.number(row[name], 0, signed=True) for name in ("peak_days", "melt_days"))
    name = markup.chip(row["model"], store.look(row["model"]))
    return [name, row["n"], row["observed"], row["simulated"], *days, row["n_melted"]]


PAGE = Page(
    "Patterns", "ssid_chart", "Do the versions follow the observed seasons, days, flows and snow?", draw
)
