"""Would the drought map change with a new version, and is it the better map?"""

import polars as pl

from ...analysis.drought import change_sentence, compare_drought
from ...analysis.drought_series import REFERENCE_NAMES
from .. import markup, words
from ..canvas import Canvas, Page
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.lines import Curve, curves
from ..figures.maps import station_map
from ..figures.style import GAIN, INK, LOSS, Look
from ..store import Store, named, target_options
from .grid import draw_drought_grid

_TONES: dict[str, markup.Tone] = {"better": "good", "worse": "bad"}
_SCORES = {
    "skill_score": "Skill score",
    "rank_correlation": "Rank correlation",
    "detection": "D1+ detected",
    "false_alarm_ratio": "D1+ false alarms",
}
_TIMING = {"onset_error_days": "Onset (days late)", "recovery_error_days": "Recovery (days late)"}
_IN_DROUGHT = """select dataset, date_trunc('month', date)::date as month, avg((category >= 1)::int) as share
    from drought where target = ? and category is not null group by all order by month"""
_SHORT = """select dataset, count(*) filter (n_categories = 0) as n_short, count(*) as n from drought_records
    where target = ? group by all having n_short > 0 order by all"""
_TARGETS = """select target from drought_records
    union select target from map_summaries where category_differs is not null"""


def draw(canvas: Canvas, store: Store) -> None:
    if not (targets := target_options(store.sql(_TARGETS)["target"])):
        condition = "once the project file has a [drought] section, and soil moisture, streamflow or snow"
        canvas.empty("No drought percentiles are stored.", condition=condition)
        return
    for target in canvas.each("target", "Target", targets):
        _history(canvas, store, target)
        skill = store.in_order(store.sql("from drought_skill where target = ? order by model", target))
        for reference in REFERENCE_NAMES:
            if len(rows := skill.filter(reference=reference)):
                _skill(canvas, store, rows)
        pairs = store.sql("from drought_changes where target = ? and dimension = 'all'", target)
        if len(pairs):
            for new in canvas.each("version", "Version", named(store.in_order(pairs)["model"])):
                _comparison(canvas, store, pairs["baseline"][0], new, target)
        draw_drought_grid(canvas, store, target)


def _history(canvas: Canvas, store: Store, target: str) -> None:
    if len(shares := store.sql(_IN_DROUGHT, target)):
        meaning = (
            "The share of station-days in D1 or worse, which means among the driest 20% for the time of "
            "year. Each series has its own stations and years here."
        )
        lines = [
            Curve(name, rows.upsample("month", every="1mo"), "share", *_look(store, name))
            for name in [*store.project.models, *store.project.observations]
            if len(rows := shares.filter(dataset=name))
        ]
        with canvas.card("Stations in drought", meaning):
            canvas.figure(curves(lines, "month", "Month", "Share in drought", yaxis={"tickformat": ".0%"}))
    for dataset, n_short, n in store.sql(_SHORT, target).rows():
        canvas.note(f"{dataset} has too short a record for categories at {n_short} of its {n} stations.")


def _look(store: Store, name: str) -> tuple[Look, float]:
    return (store.look(name), 1.4) if name in store.project.models else (Look(INK), 2.4)


def _skill(canvas: Canvas, store: Store, rows: pl.DataFrame) -> None:
    target, reference = rows[0, "target"], rows[0, "reference"]
    meaning = (
        "A skill score of 1 is perfect, and 0 is chance. D1+ means D1 or worse. "
        "The 95% intervals allow for the choice of stations and of years."
    )
    cells = [
        [
            markup.chip(row["model"], _look(store, row["model"])[0]),
            *(markup.estimate(row, name, 2) for name in _SCORES),
            *(markup.estimate(row, name, 0, signed=True) for name in _TIMING),
            row["n_sites"],
        ]
        for row in rows.to_dicts()
    ]
    query = "from drought_category_skill where target = ? and reference = ? order by category"
    by_category = store.sql(query, target, reference)
    with canvas.card(f"Against {REFERENCE_NAMES[reference]}", meaning):
        canvas.html(markup.table(["Series", *_SCORES.values(), *_TIMING.values(), "Stations"], cells))
        cells = [
            [
                name,
                *(
                    markup.estimate(row, "skill_score", 2)
                    for row in by_category.filter(model=name).to_dicts()
                ),
            ]
            for name in rows["model"]
        ]
        table = markup.table(["Series", *(f"D{k} or worse" for k in range(5))], cells)
        canvas.html(markup.folded("The skill score by category", table))
        for note in rows["note"].drop_nulls().unique(maintain_order=True):
            canvas.note(markup.with_code(note))


def _comparison(canvas: Canvas, store: Store, old: str, new: str, target: str) -> None:
    found = store.recall(
        ("drought", old, new), lambda: compare_drought(store.snapshot, store.project, old, new)
    )
    changes, verdicts = found.changes.filter(target=target), found.verdicts.filter(target=target)
    if changes.is_empty():
        return
    canvas.html(markup.banner("plain", f"{new} against {old}", change_sentence(changes)))
    for row in verdicts.to_dicts():
        headline = f"Agreement with {REFERENCE_NAMES[row['reference']]}: {row['verdict']}"
        canvas.html(
            markup.banner(_TONES.get(row["verdict"], "plain"), headline, words.typeset(row["reason"]))
        )
    for note in dict.fromkeys([*changes["note"].drop_nulls(), *verdicts["note"].drop_nulls()]):
        canvas.note(markup.with_code(note))
    if not changes["differs_share"].max():
        return
    values = changes.filter(dimension="site").select(site="part", value="differs_share")
    seasons = changes.filter(dimension="season")
    with canvas.row():
        if len(stations := store.placed().join(values, on="site")):
            with canvas.card("Where the category differs", "The share of each station's days."):
                canvas.figure(station_map(stations, "Share of days", "amounts", height=310))
        with canvas.card("In which season", "Seasons follow each station's hemisphere."):
            parts = [
                Estimates(f"{new} is drier", seasons, "drier_share", LOSS),
                Estimates(f"{new} is wetter", seasons, "wetter_share", GAIN),
            ]
            labels = [words.capital(name) for name in seasons["part"]]
            canvas.figure(bars.stacked(labels, parts, "Share of days in another category"))
    canvas.download(changes, f"{new}-against-{old}-{target}-drought")


PAGE = Page("Drought", "water_drop", "Would the drought map change, and is it the better map?", draw)
