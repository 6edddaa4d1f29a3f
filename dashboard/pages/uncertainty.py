"""Does the missing information lie in the forcing, the parameters or the structure?"""

from typing import Any

import plotly.graph_objects as go
import polars as pl
from markupsafe import Markup

from ...analysis.wording import listed
from .. import markup, words
from ..canvas import Canvas, Page
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.style import GREY, faded
from ..store import Store, named, target_options
from .benchmarks import draw_benchmarks
from .inputs import draw_inputs
from .overview import NO_BENCHMARK

Row = dict[str, Any]

_VIEWS = {"split": "The split", "benchmarks": "Benchmarks", "inputs": "Inputs"}
_LEVELS = {
    "forcing": ("Forcing", "What even the best use of the weather misses, sensor error included."),
    "parameter": ("Parameters", "What is lost by knowing a place only through its parameters."),
    "structure": ("Structure", "What the forcing and parameters hold, and the model does not use."),
}
_RATIOS = {
    "share": ("Shares of the missing information", "The three sum to 1; larger means more to gain there."),
    "efficiency": ("Efficiencies", "The part of its input's information that each stage passes on."),
}
_QUANTITIES = {
    "entropy_nats": "Observations, H(z)",
    "forcing_nats": "Forcing, I(z;u)",
    "parameter_nats": "With parameters, I(z;u,θ)",
    "model_nats": "Model, I(z;y)",
}


def draw(canvas: Canvas, store: Store) -> None:
    results = store.in_order(store.sql("from efficiencies order by method, model"))
    if results.is_empty():
        canvas.empty("No version has been benchmarked.", condition=NO_BENCHMARK)
        return
    for target in canvas.each("target", "Target", target_options(results["target"])):
        its = results.filter(target=target)
        model = canvas.choose("version", "Version in detail", named(its["model"]), store.project.baseline)
        for view in canvas.each("view", "View", _VIEWS, as_tabs=True):
            if view == "split":
                _draw_split(canvas, store, its, model)
            else:
                (draw_benchmarks if view == "benchmarks" else draw_inputs)(canvas, store, model, target)


def _draw_split(canvas: Canvas, store: Store, results: pl.DataFrame, model: str) -> None:
    rows = results.unique("model", keep="first", maintain_order=True)  # held out, where there is both
    own = rows.filter(model=model).row(0, named=True)
    in_sample = " These numbers are in-sample." if own["method"] == "paper" else ""
    canvas.html(markup.banner("plain", model, f"{own['summary']} {own['note'] or ''}{in_sample}"))
    for name, warning in rows.drop_nulls("warning")["model", "warning"].rows():
        canvas.html(markup.banner("warning", f"The result for {name} is in doubt", warning))
    _shares(canvas, store, rows)
    with canvas.row():
        meaning = (
            "Each bar is all there is to know of the observations. The coloured part is what the version "
            "supplies, and the grey parts show where the rest is lost."
        )
        with canvas.card("The information budget", meaning):
            canvas.figure(bars.stacked(rows["model"].to_list(), _budget(store, rows), "Information (nats)"))
        meaning = (
            "The information left at each stage, with 95% intervals. The regressions give lower bounds: "
            "the inputs hold at least this much."
        )
        with canvas.card(f"From observations to {model}", meaning):
            canvas.figure(_stages(store, own))
    with canvas.row():
        for ratio, (title, meaning) in _RATIOS.items():
            with canvas.card(title, meaning):
                canvas.html(_ratio_table(store, results, ratio))
    _in_sample(canvas, store, results.filter(model=model))
    canvas.download(results, f"efficiencies-{own['target']}")


def _shares(canvas: Canvas, store: Store, rows: pl.DataFrame) -> None:
    models = rows["model"].to_list()
    colours = [store.look(model).colour for model in models]
    unresolved = (
        rows["structure_share"].is_not_null() & ~rows["is_structure_resolved"].fill_null(True)
    ).to_list()
    ends = rows.select(pl.col("^.*_share(_low|_high)?$")).unpivot()["value"].drop_nulls().to_numpy()
    axis = {"range": [ends.min(initial=0) - 0.02, ends.max(initial=1) + 0.02], "tickformat": ".0%"}
    with canvas.row():
        for level, (title, meaning) in _LEVELS.items():
            with canvas.card(title, meaning):
                if rows[f"{level}_share"].is_null().all():
                    canvas.note(" ".join(["No bound.", *rows["note"].drop_nulls().head(1)]))
                    continue
                hatched = unresolved if level == "structure" else False
                shares = Estimates(f"{title} share", rows, f"{level}_share", colours, hatched)
                notes = [
                    {
                        "x": max(high or 0, 0),
                        "y": place,
                        "text": "not resolved",
                        "xanchor": "left",
                        "xshift": 4,
                        "showarrow": False,
                    }
                    for place, high in enumerate(rows["structure_share_high"])
                    if level == "structure" and unresolved[place]
                ]
                canvas.figure(
                    bars.bars(models, [shares], "Share of what is missing", xaxis=axis, annotations=notes)
                )
    if names := [model for model, is_unresolved in zip(models, unresolved, strict=True) if is_unresolved]:
        canvas.note(
            f"Structure is not resolved for {listed(names)}: no regression beats the model by more "
            "than its interval. The bound is too loose to tell, which does not make the structure perfect."
        )
    unbounded = rows.filter(pl.col("parameter_share").is_null()).drop_nulls("structure_share")
    if names := unbounded["model"].to_list():
        canvas.note(f"The parameters have no bound for {listed(names)}, so their share counts as structure.")


def _budget(store: Store, rows: pl.DataFrame) -> list[Estimates]:
    entropy, forcing, parameter, model = (pl.col(name).clip(0) for name in _QUANTITIES)
    parts = rows.select(
        supplied=model,
        structure=parameter - model,
        joint=pl.when(parameter.is_null()).then(forcing - model),
        parameters=forcing - parameter,
        forcing=entropy - forcing,
        unsplit=pl.when(forcing.is_null()).then(entropy - model),
    )
    groups = [
        Estimates("Supplied", parts, "supplied", [store.look(name).colour for name in rows["model"]]),
        Estimates("Structure", parts, "structure", GREY),
        Estimates("Parameters and structure", parts, "joint", GREY, True),
        Estimates("Parameters", parts, "parameters", faded(GREY, 0.55)),
        Estimates("Forcing", parts, "forcing", faded(GREY, 0.22)),
        Estimates("Not split", parts, "unsplit", faded(GREY, 0.3), True),
    ]
    return [group for group in groups if parts[group.column].is_not_null().any()]


def _stages(store: Store, own: Row) -> go.Figure:
    known = [name for name in _QUANTITIES if own[name] is not None]
    values = pl.DataFrame(
        [[own[name + end] for end in ("", "_low", "_high")] for name in known],
        dict.fromkeys(("nats", "nats_low", "nats_high"), pl.Float64),
        orient="row",
    ).with_columns(
        climate=pl.Series(
            [own["climatology_nats"] if n == "forcing_nats" else None for n in known], dtype=pl.Float64
        )
    )
    colours = [
        store.look(own["model"]).colour if name == "model_nats" else faded(GREY, 0.45) for name in known
    ]
    groups = [Estimates("Information", values, "nats", colours)]
    if values["climate"].is_not_null().any():
        groups.append(Estimates("Station and season alone", values, "climate", GREY, True))
    return bars.bars([_QUANTITIES[name] for name in known], groups, "Information (nats)", barmode="overlay")


def _ratio_table(store: Store, results: pl.DataFrame, ratio: str) -> Markup:
    def cell(row: Row, level: str) -> str:
        name = f"{level}_{ratio}"
        if level == "structure" and row[name] is not None and row["is_structure_resolved"] is False:
            return markup.figures(words.number(row[name], 2), "not resolved")
        return markup.estimate(row, name, 2)

    rows = (
        [
            markup.chip(row["model"], store.look(row["model"]))
            + (markup.lesser("in-sample") if row["method"] == "paper" else ""),
            *(cell(row, level) for level in _LEVELS),
        ]
        for row in results.to_dicts()
    )
    return markup.table(["Version", *(title for title, _ in _LEVELS.values())], rows)


def _in_sample(canvas: Canvas, store: Store, results: pl.DataFrame) -> None:
    model, target = results["model", "target"].row(0)
    checks = store.sql("from paper_checks where model = ? and target = ?", model, target)
    title = "Held out beside in-sample"
    meaning = (
        "The 2016 recipe scores its regressions on the data that they were fitted to, which flatters the "
        "inputs."
    )
    if "paper" not in results["method"]:
        with canvas.card(title, meaning):
            canvas.empty(
                "The in-sample recipe has not been run.", condition='with "paper" in [benchmark] methods'
            )
        return
    colour = store.look(model).colour
    with canvas.row():
        with canvas.card(title, meaning):
            groups = []
            for row in results.to_dicts():
                ends = {
                    f"nats{end}": [row[name + end] for name in _QUANTITIES] for end in ("", "_low", "_high")
                }
                is_paper = row["method"] == "paper"
                values = pl.DataFrame(ends, dict.fromkeys(ends, pl.Float64))
                groups.append(
                    Estimates("In-sample" if is_paper else "Held out", values, "nats", colour, is_paper)
                )
            canvas.figure(bars.bars(list(_QUANTITIES.values()), groups, "Information (nats)"))
        for check in checks.drop_nulls("meaningless_efficiency").to_dicts():
            meaning = (
                f"Given weather from another place and season, the recipe still scores "
                f"{words.percent(check['meaningless_efficiency'])}, against "
                f"{words.percent(check['real_efficiency'])} "
                f"with the real weather, at {words.count(len(check['control_sites']), 'station')}. "
                "That part is memory."
            )
            with canvas.card("The score of meaningless input", meaning):
                values = pl.DataFrame({"score": [check["real_efficiency"], check["meaningless_efficiency"]]})
                scores = Estimates("Forcing efficiency", values, "score", [colour, GREY], True)
                labels, axis = ["Real weather", "Meaningless weather"], {"range": [0, 1], "tickformat": ".0%"}
                canvas.figure(bars.bars(labels, [scores], "In-sample forcing efficiency", xaxis=axis))
                if check["n_unconverged"]:
                    canvas.note(
                        f"{check['n_unconverged']} of {check['n_regressions']} regressions did not converge."
                    )


PAGE = Page(
    "Uncertainty",
    "stacked_bar_chart",
    "Whether the missing information lies in the forcing, the parameters or the structure.",
    draw,
)
