"""Which parameters matter, for which metric and where?"""

import math
import shlex
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go
import polars as pl
from markupsafe import Markup

from ...analysis.screening import outcome
from .. import markup, words
from ..canvas import Canvas, Page
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.lines import Curve, curves
from ..figures.style import GREY, INK, Look, faded, figure, rule, text, whiskers
from ..store import Store, named, target_options
from . import calibration
from .calibration import Row

_MOST_PARAMETERS = 25
_MOST_LOCATIONS = 120
"""More would leave the rank map's cells under a few pixels wide."""
_WHERE = "where experiment = ? and target = ?"
_CLASSES = {"high": "high values", "low": "low values", "other": "middle values"}
_METRICS = {
    **{f"sae_{name}": f"Error at {values}" for name, values in _CLASSES.items()},
    **{f"samd_{name}": f"Spread at {values}" for name, values in _CLASSES.items()},
    **{f"nitrogen_p{level}": f"Nitrogen, {int(level)}% quantile" for level in ("05", "50", "95")},
    "nse": "NSE",
    "log_nse": "NSE of logarithms",
    "percent_bias": "Percent bias",
    "log_likelihood": "Log-likelihood",
}
_METRIC_UNITS = {"nse": "unitless", "log_nse": "unitless", "percent_bias": "%", "log_likelihood": "nats"}
_SCOPES = {
    "decision": ("Decision metrics", "solid"),
    "gauged decision": ("Decision, at gauges only", "dot"),
    "calibration": ("Calibration metrics", "dash"),
}


def draw(canvas: Canvas, store: Store) -> None:
    experiments = store.in_order(store.sql("from sensitivity_experiments order by experiment, target"))
    if experiments.is_empty():
        detail = "`landaudit run` screens each `[sensitivity]` section, and each version that has parameters."
        canvas.html(markup.banner("plain", "No parameters have been screened", markup.with_code(detail)))
        calibration.draw_unscreened(canvas, store, experiments)
        calibration.draw_remedies(canvas, store)
        return
    # The project's own experiments come before the emulators', and results before their absence.
    experiments = experiments.sort(
        pl.col("status") != "complete", pl.col("kind") == "emulator", maintain_order=True
    )
    own = experiments.filter(pl.col("kind") != "emulator")["experiment"].to_list()
    names = named(experiments["experiment"])
    default = canvas.carried(
        "experiment", "Experiment", dict(experiments["model", "experiment"].rows()[::-1]), names
    )
    for name in canvas.each("experiment", "Experiment", names, default, also_reported=own):
        _draw_targets(canvas, store, name, experiments.filter(experiment=name))
    if len(experiments) > 1:
        calibration.draw_overview(canvas, store, experiments)
    calibration.draw_unscreened(canvas, store, experiments)
    if "withheld" in experiments["status"]:
        calibration.draw_remedies(canvas, store)


def _draw_targets(canvas: Canvas, store: Store, name: str, its: pl.DataFrame) -> None:
    complete = target_options(its.filter(status="complete")["target"])
    for target in canvas.each("target", "Target", target_options(its["target"]), next(iter(complete), None)):
        about = its.filter(target=target).row(0, named=True)
        if about["status"] == "waiting":
            design, analyze = (
                f"`landaudit sensitivity {step} {shlex.quote(name)}`" for step in ("design", "analyze")
            )
            reason = f"{words.capital(about['reason'])}. " if about["reason"] else ""
            detail = (
                f"{reason}{design} writes the parameter sets. Run your model on "
                f"each set and save its outputs, then start {analyze}."
            )
            headline = "This experiment is waiting for your model's outputs"
            canvas.html(markup.banner("plain", headline, markup.with_code(detail)))
        elif about["status"] == "withheld":
            detail = f"{words.capital(about['reason'])}. See “How to get a result” below."
            canvas.html(markup.banner("warning", "The result is withheld", markup.with_code(detail)))
        else:
            _draw_experiment(canvas, store, about)


def _draw_experiment(canvas: Canvas, store: Store, about: Row) -> None:
    key, colour = (about["experiment"], about["target"]), store.look(about["model"] or "").colour
    selection = store.sql(f"from sensitivity_selection {_WHERE} order by rank, parameter", *key)
    effects = store.sql(f"from sensitivities {_WHERE} order by rank, parameter", *key)
    calibration.draw_answer(canvas, about, selection, colour)
    present = set(effects["metric"])
    metric = canvas.choose(
        "metric",
        "Metric",
        {m: label for m, label in _METRICS.items() if m in present} | named(sorted(present - set(_METRICS))),
    )
    # The spread stands in for the error where there is no gauge, so one map holds both kinds of location.
    stands_in = (pl.col("metric") == metric.replace("sae_", "samd_")) & ~pl.col("is_gauged")
    mapped = effects.filter((pl.col("metric") == metric) | stands_in)
    effects = effects.filter(metric=metric)
    leading = selection.drop_nulls("importance").head(_MOST_PARAMETERS)
    with canvas.row():
        meaning = (
            "The mean change of the metric over each parameter's range, with its 90% interval. "
            "Those whose interval reaches the dashed cutoff are selected."
        )
        with canvas.card("Size of each effect, μ*", meaning):
            location = canvas.choose("location", "Location", named(effects["location"].unique().sort()))
            canvas.figure(_effects(effects.filter(location=location).head(_MOST_PARAMETERS), colour))
        meaning = "Each parameter's rank at each location; a dot marks where it is selected."
        with canvas.card("Rank map", meaning):
            locations = mapped["location"].unique().sort()
            shown = locations.gather_every(math.ceil(len(locations) / _MOST_LOCATIONS)).to_list()
            canvas.figure(_rank_map(mapped, leading["parameter"].to_list(), shown, colour))
            if len(shown) < len(locations):
                canvas.note(f"{len(shown)} of the {len(locations):,} locations, evenly picked.")
    with canvas.row():
        meaning = (
            "How many parameters are selected if each metric and location keeps its top X%. "
            "The vertical line is the X in use."
        )
        with canvas.card("Selection curve", meaning):
            curve = store.sql(f"from sensitivity_curve {_WHERE} order by top_percent", *key)
            lines = [
                Curve(
                    label,
                    curve.filter(scope=scope),
                    "n_selected",
                    Look(colour if dash == "solid" else GREY, dash),
                )
                for scope, (label, dash) in _SCOPES.items()
                if scope in curve["scope"]
            ]
            layout: Row = {"shapes": [rule(x=about["top_percent"])], "yaxis": {"rangemode": "tozero"}}
            canvas.figure(
                curves(lines, "top_percent", "X (%)", "Parameters selected", hovermode="x unified", **layout)
            )
        meaning = (
            "A parameter that matters to decisions but not to calibration metrics would be left uncalibrated."
        )
        if about["kind"] == "emulator":
            _draw_support(canvas, selection, colour)
        else:
            with canvas.card("Decision against calibration metrics", meaning):
                canvas.html(_selection_table(selection, colour))
                if selection["is_selected_by_calibration"].is_null().all():
                    canvas.note("No location has observations, so there are no calibration metrics.")
    with canvas.row():
        meaning = (
            "At the lower right, the model depends on a parameter whose values tell little about the "
            "observations. At the upper left, it ignores one that tells much. Each member of a group is "
            "drawn at the importance of the whole group."
        )
        with canvas.card("Sensitivity against information", meaning):
            rows = store.sql(f"from sensitivity_information {_WHERE} order by importance desc", *key)
            if len(rows := rows.drop_nulls(["added_nats", "importance"])):
                canvas.figure(_against_information(rows, colour))
            else:
                canvas.note(
                    "No screened parameter has a score for information. That score compares stations, so it "
                    "needs many stations with observations, and the parameter in the version's own table."
                )
        with canvas.card(
            "Change over runs", "The importance of the leading parameters, each time it was computed."
        ):
            history = store.sql(f"from sensitivity_trend {_WHERE} order by run_id", *key)
            canvas.figure(_over_runs(history, leading["parameter"].to_list(), colour))
    _extras(canvas, store, key, metric, location, colour)
    canvas.download(effects, f"sensitivities-{about['experiment']}-{about['target']}-{metric}")


def _draw_support(canvas: Canvas, selection: pl.DataFrame, colour: str) -> None:
    meaning = (
        "The output was explained again several times, each time without some of the stations. A parameter "
        "is screened only if every such refit needed it. A small effect can escape this test."
    )
    rows = (
        [
            calibration.wrapping(row["parameter"]),
            calibration.importance(row, colour),
            words.capital(outcome(row)),
        ]
        for row in selection.to_dicts()
    )
    with canvas.card("What holds up across refits", meaning):
        canvas.html(markup.table(["Parameter", "Importance", "Outcome"], rows))


def _labels(parameters: Iterable[str]) -> list[str]:
    """An axis has no room for all the members of a large group."""
    groups = [name.split("+") for name in parameters]
    return ["+".join(its) if len(its) < 4 else f"Group of {len(its)} ({its[0]}+…)" for its in groups]


def _effects(rows: pl.DataFrame, colour: str) -> go.Figure:
    metric, target = rows["metric", "target"].row(0)
    summed = words.unit("nitrogen" if metric.startswith("nitrogen") else target) + ", summed"
    colours = [colour if is_selected else faded(GREY, 0.5) for is_selected in rows["is_selected"]]
    shapes = [
        rule(x=0),
        *(rule(x=x, dash="dash") | {"layer": "above"} for x in rows["cutoff"].drop_nulls().head(1)),
    ]
    effects = Estimates("μ*", rows, "mu_star", colours)
    return bars.bars(
        _labels(rows["parameter"]), [effects], f"μ* ({_METRIC_UNITS.get(metric, summed)})", shapes=shapes
    )


def _rank_map(effects: pl.DataFrame, parameters: list[str], locations: list[str], colour: str) -> go.Figure:
    effects = effects.filter(pl.col("location").is_in(locations))
    found = {(row["parameter"], row["location"]): row for row in effects.to_dicts()}
    cells = [[found.get((parameter, location)) for location in locations] for parameter in parameters]
    heat = {
        "z": [[cell and cell["rank_bin"] for cell in line] for line in cells],
        "zmin": 1,
        "zmax": 10,
        "colorscale": [(0, faded(colour, 1)), (1, faded(colour, 0.05))],
        "hovertext": [
            [
                cell and f"{text(cell['parameter'])} at {text(cell['location'])}: rank {cell['rank']}"
                for cell in line
            ]
            for line in cells
        ],
    }
    chosen = [
        (x, y) for y, line in enumerate(cells) for x, cell in enumerate(line) if cell and cell["is_selected"]
    ]
    drawn = bars.grid(
        _labels(parameters), locations, heat, "Location", "Tenth by rank (1 is highest)", tickvals=[1, 5, 10]
    )
    marks = {
        "x": [x for x, _ in chosen],
        "y": [y for _, y in chosen],
        "marker": {"size": 3.5, "color": "#ffffff"},
    }
    drawn.add_scatter(mode="markers", hoverinfo="skip", showlegend=False, **marks)
    return drawn.update_xaxes(range=[-0.5, len(locations) - 0.5])


def _selection_table(selection: pl.DataFrame, colour: str) -> Markup:
    def verdict(row: Row) -> Any:
        if row["is_missed_by_calibration"]:
            return markup.pill("Missed", "warning")
        return row["is_selected_by_calibration"]

    rows = (
        [
            calibration.wrapping(row["parameter"]),
            calibration.importance(row, colour),
            markup.pill("Ungauged only", "warning") if row["is_missed_by_gauges"] else row["is_selected"],
            verdict(row),
        ]
        for row in selection.to_dicts()
    )
    return markup.table(["Parameter", "Importance", "By decision metrics", "By calibration metrics"], rows)


def _against_information(rows: pl.DataFrame, colour: str) -> go.Figure:
    names = [text(name) for name in rows["parameter"]]
    prominence = pl.max_horizontal("importance", pl.col("added_nats") / pl.col("added_nats").abs().max())
    stands_out = rows.select(
        (prominence > 0.2) & (prominence.rank("ordinal", descending=True) <= 6)
    ).to_series()
    points = {
        "type": "scatter",
        "mode": "markers+text",
        "x": rows["importance"].to_list(),
        "y": rows["added_nats"].to_list(),
        "text": [name if is_named else "" for name, is_named in zip(names, stands_out, strict=True)],
        "textposition": "top right",
        "textfont": {"color": INK, "size": 11},
        "hovertext": names,
        "hoverinfo": "text+x+y",
        "marker": {
            "size": 9,
            "color": [colour if is_selected else GREY for is_selected in rows["is_selected"]],
        },
        "error_y": whiskers(rows, "added_nats", GREY),
    }
    axis = {"range": [-0.04, 1.25], "tickvals": [0, 0.25, 0.5, 0.75, 1]}
    return figure(
        [points],
        "Importance to the model (fraction)",
        "Information added (nats)",
        xaxis=axis,
        shapes=[rule(y=0)],
    )


def _over_runs(history: pl.DataFrame, parameters: list[str], colour: str) -> go.Figure:
    runs = history["run_id"].unique().sort().tail(24).to_list()
    found = {(row["parameter"], row["run_id"]): row["importance"] for row in history.to_dicts()}
    values = [[found.get((parameter, run)) for run in runs] for parameter in parameters[:12]]
    spelt = [[words.number(value, 2) for value in line] for line in values]
    heat = {
        "z": values,
        "zmin": 0,
        "zmax": 1,
        "colorscale": [(0, faded(colour, 0.05)), (1, faded(colour, 0.7))],
        "hovertext": spelt,
    }
    if len(runs) <= 8:
        heat |= {"text": spelt, "texttemplate": "%{text}", "textfont": {"color": INK, "size": 11}}
    return bars.grid(_labels(parameters[:12]), list(map(str, runs)), heat, "Run", "Importance (fraction)")


def _extras(
    canvas: Canvas, store: Store, key: tuple[str, str], metric: str, location: str, colour: str
) -> None:
    """What only some experiments have."""
    here = f"{_WHERE} and metric = ? and location = ?"
    sobol = store.sql(
        f"""select parameter, first_order, first_order - first_order_margin as first_order_low,
        first_order + first_order_margin as first_order_high, total, total - total_margin as total_low,
        total + total_margin as total_high from sobol_indices {here} order by total desc""",
        *(*key, metric, location),
    )
    if len(sobol):
        with canvas.card(
            f"Sobol indices at {location}", "Shares of the metric's variance, with 95% intervals."
        ):
            groups = [
                Estimates("With interactions", sobol, "total", colour),
                Estimates("Alone", sobol, "first_order", GREY),
            ]
            canvas.figure(bars.dots(sobol["parameter"].to_list(), groups, "Share of variance (fraction)"))
    query = f"""select multiplier, verdict, array_to_string(large, ', ')
        from sensitivity_multipliers {here} order by 1"""
    if len(multipliers := store.sql(query, *key, metric, location)):
        with canvas.card(
            f"Multipliers at {location}", "Whether one factor can scale a set of parameters together."
        ):
            canvas.html(
                markup.table(["Multiplier", "Verdict", "Members with large effects"], multipliers.rows())
            )


PAGE = Page("Sensitivity", "tune", "Which parameters to calibrate, and where they matter.", draw)
