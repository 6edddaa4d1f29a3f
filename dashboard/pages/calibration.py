"""The top of the Sensitivity page: which parameters to calibrate, or why none is named and what to do."""

from typing import Any

import polars as pl
from markupsafe import Markup

from ...analysis import screening
from .. import markup, words
from ..canvas import Canvas
from ..store import Store

Row = dict[str, Any]

_MOST_NAMED = 3
_DOWNLOADED = ("experiment", "model", "target", "rank", "parameter", "importance", "n_locations_selected")


def draw_answer(canvas: Canvas, about: Row, selection: pl.DataFrame, colour: str) -> None:
    selected = selection.filter("is_selected")
    canvas.html(markup.banner("plain", _headline(selected["parameter"].to_list()), _detail(about)))
    if about["kind"] == "emulator" and selection["refit_share"].is_null().all():
        detail = "It may name parameters that the model never reads. `landaudit run` computes it again."
        canvas.html(markup.banner("warning", "This result is out of date", markup.with_code(detail)))
    meaning = (
        "The most important come first. An importance of 1 means the largest effect at every location and "
        "for every metric."
    )
    with canvas.card("Parameters to calibrate", meaning):
        rows = (
            [row["rank"], wrapping(row["parameter"]), importance(row, colour), row["n_locations_selected"]]
            for row in selected.to_dicts()
        )
        canvas.html(markup.table(["Rank", "Parameter", "Importance", "Locations that select it"], rows))
        if selection["parameter"].str.contains("+", literal=True).any():
            canvas.note(screening.ABOUT_GROUPS)
        canvas.download(selected.select(_DOWNLOADED), f"calibrate-{about['experiment']}-{about['target']}")


def draw_overview(canvas: Canvas, store: Store, experiments: pl.DataFrame) -> None:
    """Every experiment and target in one table, as `landaudit run` prints them."""
    selected = {(name, target): its for name, target, its in store.sql(screening.SELECTED_BY_TARGET).rows()}
    rows = (
        [
            row["experiment"],
            row["target"] and words.title(row["target"]),
            wrapping(
                selected.get((row["experiment"], row["target"]))
                or f"No result: {row['reason'] or 'no effect'}"
            ),
        ]
        for row in experiments.to_dicts()
    )
    with canvas.card("All experiments", "The parameters worth calibrating, the most important first."):
        canvas.html(markup.table(["Experiment", "Target", "Parameters"], rows))


def draw_unscreened(canvas: Canvas, store: Store, experiments: pl.DataFrame) -> None:
    """Say why each version without an experiment has none."""
    project = store.project
    asked_for = {keys.model: keys.enabled for keys in project.sensitivity.values()}
    for name, model in project.models.items():
        if name in experiments["model"].to_list():
            continue
        if asked_for.get(name) is False:
            why = "its `[sensitivity]` section has `enabled = false`"
        elif name in asked_for or (model.parameters and not model.run):
            why = "no `landaudit run` has computed its experiment yet"
        elif model.run:
            why = "no `[sensitivity]` section names it"
        else:
            why = "landaudit has only its output, and its section names no table of `parameters`"
        canvas.note(markup.join([name, " is not screened, because ", markup.with_code(why), "."]))


def draw_remedies(canvas: Canvas, store: Store) -> None:
    stations = words.count(len(store.sql("select site from sites")), "station")
    meaning = (
        "From stored output alone, landaudit can find the parameters only by comparing many stations whose "
        f"parameters differ. This project has {stations}. {screening.WITHOUT_AN_EMULATOR}"
    )
    with canvas.card("How to get a result", meaning):
        section = screening.own_model_section(store.project)
        name = section.split("]")[0].removeprefix("[sensitivity.")
        own = "To screen your own model, add a section like this to `landaudit.toml`, with your own ranges."
        canvas.html(_step(own, section))
        then = (
            f"Then `landaudit sensitivity design {name}` writes the parameter sets and says where to save "
            "the outputs. Run your model on each set, and finish with "
            f"`landaudit sensitivity analyze {name}`."
        )
        canvas.note(markup.with_code(then))
        if sections := screening.built_in_sections(store.project):
            built_in = (
                "To screen landaudit's built-in model, SAC-SMA, add these lines and start `landaudit run`. "
                "The result tells about SAC-SMA only, and not about your other versions."
            )
            canvas.html(_step(built_in, sections))


def importance(row: Row, colour: str) -> Markup | None:
    if row["importance"] is None:
        return None
    return markup.score(markup.meter(row["importance"], colour), words.number(row["importance"], 2))


def wrapping(names: str) -> Markup:
    """A group's name may be long, so it may break after each +."""
    return Markup("+<wbr>").join(names.split("+"))


def _step(sentence: str, lines: str) -> Markup:
    block = Markup('<pre style="white-space:pre-wrap">{}</pre>').format(markup.code(lines))
    return markup.note(markup.with_code(sentence)) + block


def _headline(names: list[str]) -> str:
    if not names:
        return "No parameter changes the output"
    more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"Calibrate first: {', then '.join(names[:_MOST_NAMED])}{more}"


def _detail(about: Row) -> str:
    runs, locations = words.count(about["n_runs"], "run"), words.count(about["n_locations"], "location")
    sentences = [f"Screened with {runs} at {locations}."]
    if about["kind"] == "emulator":
        sentences.append(
            f"These are runs of an emulator, a regression that imitates {about['model']}, and not of the "
            f"model itself. It explains {words.percent(about['emulator_skill'])} of the variance at stations "
            "that it was not fitted on."
        )
    if about["n_failed_runs"]:
        sentences.append(f"{words.count(about['n_failed_runs'], 'run')} failed.")
    if about["reason"]:
        sentences.append(f"{words.capital(about['reason'])}.")
    return " ".join(sentences)
