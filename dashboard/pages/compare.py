"""Is one version better than another, why, and where?"""

from typing import Any

import polars as pl

from ...analysis.breakdown import PART_ORDER
from ...analysis.comparison import Comparison
from ...analysis.deciding import PART_COLUMNS, deciding_score
from ...analysis.wording import METRIC_LABELS, NAT
from .. import markup, words
from ..canvas import Canvas, Page
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.maps import station_map
from ..figures.style import GAIN, GREY, LOSS
from ..ranking import ranking_figure, ranking_table
from ..store import Store, in_order, named, target_options
from .grid import draw_grid
from .hotspots import draw_hotspots
from .overview import verdict_sentence

Row = dict[str, Any]

_DIMENSIONS = {
    "land_cover": ("By land cover", "Stations are pooled by their class."),
    "season": ("By season", "Seasons follow each station's hemisphere."),
    "conditions": (
        "By conditions",
        "Steps are pooled by wet or dry weather, and by each station's extreme values.",
    ),
}
_QUICKLY_READ = 1_000_000
_CHANGE = "Change in information (nats)"


def draw(canvas: Canvas, store: Store) -> None:
    models = [model for model in store.project.models if model in store.held_out["model"]]
    if len(models) < 2:
        canvas.empty("A comparison needs two scored versions.", condition="once the project file names two")
        for new in store.sql("select distinct model from map_summaries order by 1")["model"]:
            draw_grid(canvas, store, new)
        return
    old = canvas.choose("against", "Reference", named(models), store.project.baseline)
    for new in canvas.each("version", "Version", named(model for model in models if model != old)):
        # The parts of a pair that no run has stored need every step to be read.
        where = canvas.is_set("parts") or store.held_out.filter(model=new)["n"].sum() <= _QUICKLY_READ
        with canvas.working():
            comparison = store.comparison(old, new, where=where)
        if comparison.verdicts.is_empty():
            canvas.html(markup.banner("plain", f"{new} and {old} have no target in common."))
        else:
            for target in canvas.each("target", "Target", target_options(comparison.verdicts["target"])):
                _draw_target(canvas, store, comparison, target)
        draw_grid(canvas, store, new, old)
    if len(models) > 2:
        _ranking(canvas, store)


def _ranking(canvas: Canvas, store: Store) -> None:
    ranking = store.sql("from ranking order by model")
    for target in target_options(ranking["target"]):
        rows = ranking.filter(target=target)
        with canvas.card(f"All versions ranked: {words.in_prose(target)}"):
            canvas.html(ranking_table(rows))
            if "rmse" in rows["metric"]:
                canvas.figure(ranking_figure(rows, "rmse", store.look))


def _draw_target(canvas: Canvas, store: Store, comparison: Comparison, target: str) -> None:
    row = comparison.verdicts.filter(target=target).row(0, named=True)
    metrics = in_order(comparison.metrics.filter(target=target), "metric", METRIC_LABELS)
    parts = in_order(comparison.parts.filter(target=target).sort("part"), "part", PART_ORDER)
    deciding = deciding_score(metrics)
    score = canvas.choose("measure", "Break down by", words.quantity_options(*PART_COLUMNS), deciding)
    reason = words.typeset(" ".join(filter(None, [row["reason"], row["coverage_note"]])))
    canvas.html(markup.banner(markup.tone_of(row["verdict"]), verdict_sentence(row), reason))
    canvas.note(f"What to do next: {row['advice']} {NAT}" if row["advice"] else NAT)
    if row["n"] and not row["is_identical"]:
        _stations(canvas, store, row, parts.filter(dimension="site"), score)
    with canvas.row():
        if len(metrics):
            _metrics(canvas, row, metrics)
        with canvas.card("Cause", (row["cause_note"] or "").replace("`", "")):
            _cause(canvas, row, comparison.steps.filter(target=target).sort("step"))
    if parts.is_empty():
        return
    with canvas.row():
        for dimension, (title, meaning) in _DIMENSIONS.items():
            among = ["weather", "extremes"] if dimension == "conditions" else [dimension]
            if len(rows := parts.filter(pl.col("dimension").is_in(among))):
                with canvas.card(title, meaning):
                    labels = [
                        (words.land_cover if dimension == "land_cover" else words.capital)(part)
                        for part in rows["part"]
                    ]
                    canvas.figure(bars.dots(labels, [_changes(rows, score)], words.change_in(score, target)))
    canvas.note("The 95% intervals of the parts are not corrected for their number; grey ones include zero.")
    canvas.download(parts, f"{row['model']}-against-{row['baseline']}-{target}")


def _metrics(canvas: Canvas, verdict: Row, metrics: pl.DataFrame) -> None:
    shared = f"{words.count(verdict['n'], 'step')} at {words.count(verdict['n_sites'], 'station')}"
    meaning = (
        f"The tests use the {shared} that both versions have. "
        "A change counts if it is significant and passes its margin."
    )
    rows = [
        [
            words.QUANTITIES[row["metric"]].heading(row["target"]),
            markup.estimate(row, "change", signed=True),
            markup.state(row["outcome"]) if row["outcome"] else None,
            *(markup.figures(words.number(row[f"{side}_value"])) for side in ("baseline", "model")),
        ]
        for row in metrics.to_dicts()
    ]
    with canvas.card("The tests", meaning):
        canvas.html(markup.table(["Metric", "Change", "Counts", verdict["baseline"], verdict["model"]], rows))


def _cause(canvas: Canvas, verdict: Row, steps: pl.DataFrame) -> None:
    def change(name: str) -> Row:
        return {f"change_nats{end}": verdict[name + end] for end in ("", "_low", "_high")}

    def neutral(rows: pl.DataFrame) -> Estimates:
        """Information is one test of six, so a colour for its sign could go against the verdict."""
        return Estimates("Change", rows, "change_nats", GREY)

    schema = dict.fromkeys(change("change_nats"), pl.Float64)
    if len(steps):
        rows = pl.concat([steps.select(*schema), pl.DataFrame([change("change_nats")], schema)])
        labels = [
            f"{words.capital(c)}, to {to}: {its}"
            for c, to, its in steps["cause", "to_model", "verdict"].rows()
        ]
        canvas.figure(bars.waterfall([*labels, "Whole change"], neutral(rows), _CHANGE))
    offers = {
        "The forcing offers": "forcing_change_nats",
        "Forcing and parameters offer": "parameter_change_nats",
        "The model delivers": "change_nats",
    }
    if known := {label: change(name) for label, name in offers.items() if verdict[name] is not None}:
        canvas.figure(bars.dots(list(known), [neutral(pl.DataFrame(list(known.values()), schema))], _CHANGE))
        canvas.note(
            "What the inputs offer is measured by regressions that never see the model. "
            "A biased input offers as much as before, so the model alone shows its loss."
        )


def _stations(canvas: Canvas, store: Store, verdict: Row, parts: pl.DataFrame, score: str) -> None:
    new, old, target = verdict["model"], verdict["baseline"], verdict["target"]
    is_better = verdict["verdict"] == "better"
    with canvas.row():
        meaning = (
            f"These stations {'gain' if is_better else 'lose'} most. The month is the one that weighs most."
        )
        with canvas.card("Where it lies", meaning):
            draw_hotspots(canvas, store, new, old, target, score, of_gains=is_better)
        values = parts.select(site="part", value=PART_COLUMNS[score])
        if parts.is_empty():
            with canvas.card("By station, land cover and season", "No run stores these for this pair."):
                address = {"against": old, "version": new, "target": target, "parts": "yes"}
                canvas.html(canvas.action("Work them out from every step", "compare", **address))
        elif len(stations := store.placed().join(values, on="site")):
            with canvas.card("By station", "Blue is a gain, and red a loss."):
                title, scale = words.change_in(score, target), "losses" if score == "rmse" else "gains"
                canvas.figure(station_map(stations, title, scale, height=310))


def _changes(rows: pl.DataFrame, score: str) -> Estimates:
    column, (rise, fall) = PART_COLUMNS[score], (LOSS, GAIN) if score == "rmse" else (GAIN, LOSS)
    ends = rows[f"{column}_low", f"{column}_high"].fill_null(0).rows()
    return Estimates(
        "Change", rows, column, [rise if low > 0 else fall if high < 0 else GREY for low, high in ends]
    )


PAGE = Page("Compare", "compare_arrows", "Any two versions: the verdict, where it lies, and its cause.", draw)
