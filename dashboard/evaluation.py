"""Scores made without a project, as figures, as a notebook's display and as a report."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from markupsafe import Markup

from ..analysis.evaluation import MEDIANS, Scores
from ..analysis.wording import NAT
from ..warehouse.errors import UsageError, suggest
from ..warehouse.pairing import as_times
from ..warehouse.variables import VARIABLES
from . import markup, words
from .figures import lines, style
from .figures.taylor import taylor
from .ranking import ranking_figure, ranking_table

if TYPE_CHECKING:
    import plotly.graph_objects as go

_COLUMNS = ("model_nats", "anomaly_nats", *MEDIANS)
_MEANING = (
    "Information is over all stations, with its 95% interval. The other scores are the median station's."
)


class Evaluation(Scores):
    """Tables are Polars frames, and figures are Plotly's. `target` is by default the first."""

    def plot_skill(self, score: str = "kge", target: str | None = None) -> "go.Figure":
        """For each version, the share of the stations at which a column of `skill` is below each value."""
        target, score = self._target(target), _one_of("score", score, self.skill.columns[4:])
        share = pl.int_range(1, pl.len() + 1) / pl.len()
        own = self.skill.filter(target=target).drop_nulls(score).sort(score)
        curves = [
            lines.Curve(model, own.filter(model=model).with_columns(share=share), "share", self._look(model))
            for model in self._versions(target)
        ]
        # These have no lower limit, and one poor station would squeeze all the others into a corner.
        axis = {"range": [-1, 1]} if score in ("kge", "nse") and (own[score] < -1).any() else {}
        return lines.curves(
            curves, score, words.QUANTITIES[score].heading(target), "Share of stations", xaxis=axis
        )

    def plot_seasonal_cycle(self, target: str | None = None) -> "go.Figure":
        """The mean of each calendar month, over the steps that the observations and all versions have."""
        target = self._target(target)
        models = self._versions(target)
        rows = self.pairs.filter(target=target).filter(pl.len().over("site", "time") == len(models))
        means = (
            rows.group_by("model", pl.col("month").dt.month())
            .agg(pl.mean("observed", "simulated"))
            .sort("month")
        )
        curves = [lines.Curve("Observed", means.filter(model=models[0]), "observed", style.Look(style.GREY))]
        curves += [lines.Curve(m, means.filter(model=m), "simulated", self._look(m)) for m in models]
        return lines.curves(curves, "month", "Month", _axis(target), xaxis={"dtick": 1})

    def plot_taylor(self, target: str | None = None) -> "go.Figure":
        """Each station's correlation and ratio of standard deviations, in a Taylor diagram."""
        rows = self.skill.filter(target=self._target(target)).drop_nulls(["correlation", "std_ratio"])
        if rows.is_empty():
            raise UsageError("The versions or the observations are constant at every station.")
        models = rows["model"].unique(maintain_order=True)
        return taylor({model: (rows.filter(model=model), self._look(model)) for model in models})

    def plot_flow_duration(self, target: str | None = None) -> "go.Figure":
        """How often each flow is exceeded, as the median over the stations that all versions have."""
        rows = self.sql("from flow_duration")
        target = _one_of(
            "flow", target or next(iter(rows["target"]), "streamflow"), rows["target"].unique().to_list()
        )
        models = self._versions(target)
        rows = rows.filter(target=target).filter(pl.col("model").n_unique().over("site") == len(models))
        x = "exceeded_percent"
        middle = rows.group_by("model", x).agg(pl.median("observed", "simulated")).sort(x)
        curves = [lines.Curve("Observed", middle.filter(model=models[0]), "observed", style.Look(style.GREY))]
        curves += [lines.Curve(m, middle.filter(model=m), "simulated", self._look(m)) for m in models]
        return lines.curves(curves, x, "Steps with a higher flow (%)", _axis(target), yaxis={"type": "log"})

    def plot_series(self, site: str | None = None, target: str | None = None) -> "go.Figure":
        """The observations and all versions at a station, by default the first."""
        target = self._target(target)
        observed = self.observed[target].steps
        site = _one_of("station", site or next(iter(observed)), list(observed))
        grids = [("Observed", observed[site], style.Look(style.GREY))]
        for model in self._versions(target):
            if grid := self.simulated[model][target].steps.get(site):
                grids.append((model, grid, self._look(model)))
        curves = []
        for name, grid, look in grids:
            shown = lines.thin(values := np.asarray(grid.values[target]), 20_000)
            rows = pl.DataFrame({"time": as_times(grid.local_seconds[shown]), "value": values[shown]})
            curves.append(lines.Curve(name, rows, "value", look, 1.2))
        return lines.curves(curves, "time", style.text(site), _axis(target))

    def plot_ranking(self, metric: str = "rmse", target: str | None = None) -> "go.Figure":
        """The versions in order of one metric of `ranking`, with its intervals."""
        rows = self.ranking.filter(target=self._target(target))
        return ranking_figure(
            rows, _one_of("ranked metric", metric, rows["metric"].drop_nulls().unique().to_list()), self._look
        )

    def figures(self, target: str | None = None) -> dict[str, "go.Figure"]:
        """The main figures, by their titles."""
        found = {
            "Skill by station": self.plot_skill(target=target),
            "Seasonal cycle": self.plot_seasonal_cycle(target),
        }
        target = self._target(target)
        if self.skill.filter(target=target)["correlation"].count():
            found["Taylor diagram"] = self.plot_taylor(target)
        if target in VARIABLES and VARIABLES[target].kind == "flow":
            found["Flow-duration curve"] = self.plot_flow_duration(target)
        if "rmse" in self.ranking.filter(target=self._target(target))["metric"]:
            found["Ranking"] = self.plot_ranking(target=target)
        return found | {"The first station": self.plot_series(target=target)}

    def write_report(self, path: str | Path) -> Path:
        """Write one HTML file that needs no network."""
        from .report import ReportCanvas, write_document

        sections = {}
        for target in self.observed:
            canvas = ReportCanvas()
            canvas.pieces += [markup.page_heading(words.title(target), "", False), *self._pieces(target)]
            for title, figure in self.figures(target).items():
                with canvas.card(title):
                    canvas.figure(figure)
            skill = self.skill.filter(target=target).sort("site", maintain_order=True)
            headings = [
                "Station",
                "Version",
                "Steps",
                *(words.QUANTITIES[name].heading(target) for name in MEDIANS),
            ]
            table = markup.table(headings, skill.select("site", "model", "n", *MEDIANS).rows())
            canvas.html(markup.folded("Skill at every station", table))
            sections[words.title(target)] = markup.join(
                [*canvas.pieces, *map(markup.note, [*self.notes, NAT])]
            )
        return write_document(Path(path), ", ".join(self.simulated), "Scored without a project", sections)

    def _repr_html_(self) -> str:
        headed = ([Markup("<h4>{}</h4>").format(words.title(t)), *self._pieces(t)] for t in self.observed)
        pieces = [*(piece for its in headed for piece in its), *map(markup.note, [*self.notes, NAT])]
        return Markup('<div class="landaudit"><style>{}</style>{}</div>').format(
            Markup(markup.asset("notebook.css")), markup.join(pieces)
        )

    def __repr__(self) -> str:
        with pl.Config(
            tbl_cols=-1,
            tbl_rows=-1,
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
            float_precision=3,
            tbl_width_chars=140,
        ):
            table = str(self.summary.select("target", "model", "n_sites", *_COLUMNS))
        verdicts = (
            f"{r['model']}, {r['target']}: {r['verdict']}. {r['reason']} {r['advice']}"
            for r in self.verdicts.to_dicts()
        )
        return "\n".join([table, *self.warnings(), *verdicts, *self.notes, NAT])

    def _pieces(self, target: str) -> Iterator[Markup]:
        for row in self.verdicts.filter(target=target).to_dicts():
            told = " ".join(filter(None, (row[name] for name in ("reason", "coverage_note", "advice"))))
            headline = f"{row['model']} against {row['baseline']}: {row['verdict']}"
            yield markup.banner(markup.tone_of(row["verdict"]), headline, words.typeset(told))
        rows = (
            [row["model"], row["n_sites"], *(markup.estimate(row, name) for name in _COLUMNS)]
            for row in self.summary.filter(target=target).to_dicts()
        )
        yield markup.table(
            ["Version", "Stations", *(words.QUANTITIES[name].heading(target) for name in _COLUMNS)], rows
        )
        yield from map(markup.note, [_MEANING, *self.warnings(target)])
        if len(self._versions(target)) > 2:
            yield ranking_table(self.ranking.filter(target=target))

    def warnings(self, target: str | None = None) -> list[str]:
        """Signs of a wrong sign or scale, and gaps in the output."""
        doubts = self.summary.select("target", message=pl.format("{}, {}: {}", "model", "target", "warning"))
        rows = pl.concat([doubts, self.gaps["target", "message"]]).drop_nulls()
        return (rows.filter(target=target) if target else rows)["message"].to_list()

    def _target(self, target: str | None) -> str:
        return _one_of("target", target or next(iter(self.observed)), list(self.observed))

    def _versions(self, target: str) -> list[str]:
        return [model for model, its in self.simulated.items() if target in its]

    def _look(self, model: str) -> style.Look:
        return style.version_look(list(self.simulated).index(model))


def _one_of(kind: str, name: str, known: list[str]) -> str:
    if name not in known:
        raise UsageError(f"There is no {kind} {name!r}; {suggest(name, known)}.")
    return name


def _axis(target: str) -> str:
    return style.text(f"{words.title(target)} ({words.unit(target)})" if words.unit(target) else target)
