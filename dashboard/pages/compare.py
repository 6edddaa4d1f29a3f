"""Is one version better than another, why, and where?"""

from typing import Any

import polars as pl

from ...analysis.comparison import Comparison
from .. import markup, words
from ..canvas import Canvas, Page
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.maps import station_map
from ..figures.style import GAIN, GREY, LOSS
from ..store import Store, named, target_options
from .hotspots import draw_hotspots
from .overview import verdict_sentence

Row = dict[str, Any]

_TONES: dict[str, markup.Tone] = {"better": "good", "worse": "bad", "mixed": "warning"}
_DIMENSIONS = {
    "land_cover": ("By land cover", "Stations are pooled by their class."),
    "season": ("By season", "Seasons follow each station's hemisphere."),
    "conditions": ("By conditions", "Wet and dry steps, and the station's extremes."),
}
_MONTHLY_SCORES = {
    "information": "model_nats",
    "anomaly_information": "anomaly_nats",
    "absolute_bias": "rmse",
    "ubrmse": "rmse",
    "anomaly_correlation": "anomaly_nats",
}
_CHANGE = "Change in information (nats)"


def draw(canvas: Canvas, store: Store) -> None:
    models = [model for model in store.project.models if model in store.held_out["model"]]
    if len(models) < 2:
        canvas.empty("A comparison needs two scored versions.", condition="once the project file names two")
        return
    old = canvas.choose("against", "Reference", named(models), store.project.baseline)
    for new in canvas.each("version", "Version", named(model for model in models if model != old)):
        with canvas.working():
            comparison = store.comparison(old, new)
        if comparison.verdicts.is_empty():
            canvas.html(markup.banner("plain", f"{new} and {old} have no target in common."))
            continue
        for target in canvas.each("target", "Target", target_options(comparison.verdicts["target"])):
            _draw_target(canvas, store, comparison, target)


def _draw_target(canvas: Canvas, store: Store, comparison: Comparison, target: str) -> None:
    row = comparison.verdicts.filter(target=target).row(0, named=True)
    canvas.html(
        markup.banner(
            _TONES.get(row["verdict"], "plain"), verdict_sentence(row), words.typeset(row["reason"] or "")
        )
    )
    metrics, parts = comparison.metrics.filter(target=target), comparison.parts.filter(target=target)
    if len(parts):
        _stations(canvas, store, row, metrics, parts.filter(dimension="site"))
    with canvas.row():
        if len(metrics):
            _metrics(canvas, row, metrics)
        with canvas.card("Cause", row["cause_note"] or ""):
            _cause(canvas, row, comparison.steps.filter(target=target).sort("step"))
    if parts.is_empty():
        return
    with canvas.row():
        for dimension, (title, meaning) in _DIMENSIONS.items():
            among = ["weather", "extremes"] if dimension == "conditions" else [dimension]
            if len(rows := parts.filter(pl.col("dimension").is_in(among))):
                with canvas.card(title, meaning):
                    labels = [words.capital(part) for part in rows["part"]]
                    canvas.figure(bars.dots(labels, [_changes(rows)], _CHANGE))
    canvas.note("The 95% intervals of the parts are not corrected for their number; grey ones include zero.")
    canvas.download(parts, f"{row['model']}-against-{row['baseline']}-{target}")


def _metrics(canvas: Canvas, verdict: Row, metrics: pl.DataFrame) -> None:
    shared = f"{words.count(verdict['n'], 'step')} at {words.count(verdict['n_sites'], 'station')}"
    meaning = f"On the {shared} that both have. A change counts if it is significant and passes its margin."
    rows = [
        [
            words.QUANTITIES[row["metric"]].heading(row["target"]),
            *(markup.figures(words.number(row[f"{side}_value"])) for side in ("baseline", "model")),
            markup.estimate(row, "change", signed=True),
            markup.state(row["outcome"]) if row["outcome"] else None,
        ]
        for row in metrics.to_dicts()
    ]
    with canvas.card("The five tests", meaning):
        canvas.html(markup.table(["Metric", verdict["baseline"], verdict["model"], "Change", "Counts"], rows))


def _cause(canvas: Canvas, verdict: Row, steps: pl.DataFrame) -> None:
    def change(name: str) -> Row:
        return {f"change_nats{end}": verdict[name + end] for end in ("", "_low", "_high")}

    schema = dict.fromkeys(change("change_nats"), pl.Float64)
    if len(steps):
        rows = pl.concat([steps.select(*schema), pl.DataFrame([change("change_nats")], schema)])
        labels = [f"{words.capital(cause)}: to {to}" for cause, to in steps["cause", "to_model"].rows()]
        canvas.figure(bars.waterfall([*labels, "Whole change"], _changes(rows), _CHANGE))
    offers = {
        "The forcing offers": "forcing_change_nats",
        "Forcing and parameters offer": "parameter_change_nats",
        "The model delivers": "change_nats",
    }
    if known := {label: change(name) for label, name in offers.items() if verdict[name] is not None}:
        canvas.figure(bars.dots(list(known), [_changes(pl.DataFrame(list(known.values()), schema))], _CHANGE))
        canvas.note(
            "What the inputs offer is measured by regressions that never see the model. "
            "A biased input offers as much as before, so the model alone shows its loss."
        )


def _deciding_score(metrics: pl.DataFrame) -> str:
    """A score by month that follows what decided the verdict; a loss comes before a gain."""
    for outcome in ("loss", "gain"):
        if len(counted := metrics.filter(outcome=outcome)):
            return _MONTHLY_SCORES[counted["metric"][0]]
    return "model_nats"


def _stations(canvas: Canvas, store: Store, verdict: Row, metrics: pl.DataFrame, parts: pl.DataFrame) -> None:
    new, old, target = verdict["model"], verdict["baseline"], verdict["target"]
    is_better = verdict["verdict"] == "better"
    with canvas.row():
        meaning = f"The stations that {'gain' if is_better else 'lose'} most, each with its month."
        with canvas.card("Where it lies", meaning):
            draw_hotspots(canvas, store, new, old, target, _deciding_score(metrics), of_gains=is_better)
        values = parts.select(site="part", value="anomaly_change_nats")
        if len(stations := store.placed().join(values, on="site")):
            with canvas.card("By station", "The change in what the model tells of each station's anomalies."):
                canvas.figure(station_map(stations, "Change (nats)", is_signed=True, height=300))


def _changes(rows: pl.DataFrame) -> Estimates:
    ends = rows["change_nats_low", "change_nats_high"].fill_null(0).rows()
    colours = [GAIN if low > 0 else LOSS if high < 0 else GREY for low, high in ends]
    return Estimates("Change", rows, "change_nats", colours)


PAGE = Page("Compare", "compare_arrows", "Any two versions: the verdict, where it lies, and its cause.", draw)
