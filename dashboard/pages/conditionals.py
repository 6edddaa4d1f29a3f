"""Given a satellite's or a model's value, what would the station have measured?"""

import math
import re
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl

from ...lib.mixtures.classes import ALL
from ...lib.mixtures.mixture import Mixture
from ...lib.mixtures.pixels import summarise
from ...warehouse.tables.conditionals import SURROGATE_SUFFIX
from .. import markup, words
from ..canvas import Canvas, Options, Page
from ..figures import densities
from ..figures.densities import Span
from ..figures.lines import Curve, curves
from ..figures.style import GREY, Look, faded, figure, rule
from ..store import Store, named, target_options

Row = dict[str, Any]

_MOST_CURVES = 30
_WHERE = "where dataset = ? and target = ?"
_FITS = {"mixture": "Mixture", "linear": "Linear, Gaussian", "by class": "Mixture of each class"}
_COMPARISONS = {"version": "Version", "year": "Year", "surrogate": "Surrogate run", "region": "Region"}


def draw(canvas: Canvas, store: Store) -> None:
    fitted = store.in_order(
        store.sql("select distinct dataset, target from mixtures order by all"), "dataset"
    )
    fitted = fitted.filter(~pl.col("dataset").str.ends_with(SURROGATE_SUFFIX))
    if fitted.is_empty():
        condition = "once a [satellite] product or a model version overlaps the observations"
        canvas.empty("No conditional has been fitted.", condition=condition)
        return
    products = fitted.filter(pl.col("dataset").is_in(list(store.project.satellite)))
    for target in canvas.each(
        "target", "Target", target_options(fitted["target"]), next(iter(products["target"]), None)
    ):
        names = named(pl.concat([products, fitted]).filter(target=target)["dataset"])
        label = "Product or version"
        default = canvas.carried("dataset", label, names, names)
        for dataset in canvas.each("dataset", label, names, default, also_reported=store.project.satellite):
            regions = store.sql(f"from mixtures {_WHERE} order by kind, region", dataset, target)
            region = canvas.choose("region", "Region", _region_names(store, regions))
            _draw_region(canvas, store, regions.filter(region=region).row(0, named=True), regions)


def _region_names(store: Store, regions: pl.DataFrame) -> dict[str, str]:
    stations = store.site_names()
    return {
        region: stations.get(site, site) if site else _class_name(region)
        for region, site in regions["region", "site"].rows()
    }


def _class_name(region: str) -> str:
    """`CRO/0.3-0.6` is cropland on which vegetation covers 30 to 60% of the ground."""
    if band := re.fullmatch(r"(.+)/(\d(?:\.\d+)?)-(\d(?:\.\d+)?)", region):
        return f"{_class_name(band[1])}, {100 * float(band[2]):g} to {100 * float(band[3]):g}% vegetated"
    return "All stations" if region == ALL else words.land_cover(region)


def _draw_region(canvas: Canvas, store: Store, fit: Row, regions: pl.DataFrame) -> None:
    dataset, target, region = key = fit["dataset"], fit["target"], fit["region"]
    look, unit, mixture = store.look(dataset), words.unit(target), _mixture(fit)
    titles = (f"Given value ({unit})", f"Observed ({unit})")
    spans = (_padded(fit["given_min"], fit["given_max"]), _padded(fit["observed_min"], fit["observed_max"]))
    query = f"select *, mean - std as mean_low, mean + std as mean_high from conditionals {_WHERE}"
    every_curve = store.sql(f"{query} order by given", dataset, target)
    curve = every_curve.filter(region=region)
    names = _region_names(store, regions)
    borrowed = (
        f" It takes {1 - fit['own_share']:.0%} of its shape from the wider region "
        f"“{_class_name(fit['borrowed_from'])}”."
        if fit["borrowed_from"]
        else ""
    )
    digits = 1 - math.floor(math.log10(spans[0][1] - spans[0][0] or 1))
    usual = min(max(round(float(mixture.mean[1]), digits), fit["given_min"]), fit["given_max"])
    given = canvas.number("given", titles[0], usual, 10.0**-digits)
    is_fitted = fit["given_min"] <= given <= fit["given_max"]
    with canvas.row():
        pairs = f"{words.count(fit['n'], 'pair')} at {words.count(fit['n_sites'], 'station')}"
        meaning = (
            f"The shading shows how often a given and an observed value occur together, fitted to {pairs}. "
            f"The curve is the expected observation.{borrowed}"
        )
        with canvas.card("Joint density", meaning):
            points = store.sql(
                f"select given, observed from conditional_points {_WHERE} and region = ?", *key
            )
            line = Curve("Expected", curve, "mean", look, 2.2)
            canvas.figure(densities.joint(mixture, line, points, spans, given, titles))
        if is_fitted:
            mean, _, low, high = summarise(mixture, np.array([given]), (0.05, 0.95))[:, 0].tolist()
            meaning = (
                f"When {dataset} gives {given:g} {unit}, expect the station to measure {words.number(mean)}, "
                f"and {words.number(low)} to {words.number(high)} nine times in ten (shaded)."
            )
            with canvas.card("Conditional density", meaning):
                at = {"given": given, "mean": mean, "q05": low, "q95": high}
                canvas.figure(_conditional(mixture, at, spans[1], look, unit))
        else:
            with canvas.card("Conditional density"):
                detail = (
                    f"Here the fit covers values of {dataset} from {words.number(fit['given_min'])} "
                    f"to {words.number(fit['given_max'])} {unit}. Type a value in that range, or choose "
                    "a wider region."
                )
                canvas.html(markup.banner("warning", f"There is no estimate for {given:g} {unit}", detail))
    with canvas.row():
        meaning = "Entropy is the doubt about the observation that is left. A lower value is more certain."
        with canvas.card("Entropy", meaning):
            line = Curve("Entropy", curve, "entropy_nats", look)
            shapes = [rule(x=given, dash="dash")] * is_fitted
            canvas.figure(curves([line], "given", titles[0], "Entropy (nats)", shapes=shapes))
        _regions(canvas, regions, every_curve, names, region, look, unit)
    _calibration(canvas, store, key, look)
    similar = store.sql(
        f"from conditional_similarities {_WHERE} and region = ? order by comparison, other", *key
    )
    with canvas.row():
        _surrogate(canvas, store, fit, similar, titles)
        if len(similar):
            with canvas.card(
                "Likeness to other densities",
                "Likeness (the L2 correlation) is 1 for identical densities, and 0 for ones with no overlap.",
            ):
                rows = (
                    [
                        _COMPARISONS[kind],
                        f"{year} against {other}"
                        if year
                        else names.get(other, other)
                        if kind == "region"
                        else other,
                        markup.score(markup.meter(value, look.colour), words.number(value, 2)),
                    ]
                    for kind, other, year, value in similar[
                        "comparison", "other", "year", "l2_correlation"
                    ].rows()
                )
                canvas.html(markup.table(["Kind", "Compared with", "Likeness"], rows))
    canvas.download(every_curve.drop("mean_low", "mean_high"), f"conditionals-{dataset}-{target}")


def _regions(
    canvas: Canvas,
    fits: pl.DataFrame,
    points: pl.DataFrame,
    names: Options,
    region: str,
    look: Look,
    unit: str,
) -> None:
    own = fits.filter(pl.col("n_components") > 0)
    kind, noun = ("class", "class") if len(own.filter(kind="class")) > 1 else ("site", "station")
    others = [name for name in own.filter(kind=kind)["region"].head(_MOST_CURVES) if name != region]
    looks = dict.fromkeys(others, Look(faded(GREY, 0.6))) | {region: look}
    lines = [
        Curve(
            names[name],
            points.filter(region=name).select("given", "mean"),
            "mean",
            its,
            2.5 if its == look else 1.2,
        )
        for name, its in looks.items()
    ]
    meaning = "The coloured curve is the expected observation in this region."
    if others:
        meaning += f" Each grey curve is that of one {noun}. Where they lie apart, the {noun} matters."
    with canvas.card("Regions", meaning):
        canvas.figure(
            curves(
                lines, "given", f"Given value ({unit})", f"Expected observation ({unit})", showlegend=False
            )
        )


def _conditional(mixture: Mixture, at: Row, span: Span, look: Look, unit: str) -> go.Figure:
    def density(low: float, high: float) -> dict[str, Any]:
        x = np.linspace(low, high, 250)
        y = np.exp(mixture.conditional([at["given"]]).log_density(x))
        return {
            "type": "scatter",
            "mode": "lines",
            "x": x,
            "y": y,
            "xhoverformat": ".3~r",
            "yhoverformat": ".3~r",
        }

    traces = [
        density(at["q05"], at["q95"])
        | {"mode": "none", "fill": "tozeroy", "fillcolor": faded(look.colour, 0.25), "hoverinfo": "skip"},
        density(min(span[0], at["q05"]), max(span[1], at["q95"]))
        | {"line": {"color": look.colour, "width": 2.2}, "hoverinfo": "x+y"},
    ]
    layout = {
        "showlegend": False,
        "shapes": [rule(x=at["mean"], dash="dot")],
        "yaxis": {"rangemode": "tozero"},
    }
    return figure(traces, f"Observed ({unit})", f"Density (per {unit})", 400, **layout)


def _surrogate(
    canvas: Canvas, store: Store, fit: Row, similar: pl.DataFrame, titles: tuple[str, str]
) -> None:
    query = f"from mixtures {_WHERE} and region = ?"
    noisy = store.sql(query, fit["dataset"] + SURROGATE_SUFFIX, fit["target"], fit["region"])
    if noisy.is_empty():  # only SEBS has a surrogate run
        return
    meaning = (
        "The control is SEBS run on the measured surface temperature. The surrogate is SEBS run on one with "
        "a satellite's error added. The contours hold 50, 80 and 95% of each density."
    )
    for value in similar.filter(comparison="surrogate")["l2_correlation"]:
        meaning += f" Their L2 correlation is {words.number(value, 2)}."
    with canvas.card("Control against surrogate", meaning):
        both = {
            "Control": (_mixture(fit), store.look(fit["dataset"])),
            "Surrogate": (_mixture(noisy.row(0, named=True)), Look(GREY, "dash")),
        }
        canvas.figure(densities.outlines(both, titles))


def _calibration(canvas: Canvas, store: Store, key: tuple[str, str, str], look: Look) -> None:
    scores = store.sql(
        f"from conditional_calibration {_WHERE} and region = ? order by fit desc, held_out desc", *key
    )
    meaning = (
        "The bars show in which tenth of the predicted distribution an observation falls, for observations "
        "that the fit never saw. If the predicted spread is right, each bar is near 10%."
    )
    if scores.is_empty():
        with canvas.card("Calibration", meaning):
            canvas.note("This region has too few pairs to hold any out.")
        return
    with canvas.row():
        with canvas.card("Calibration", meaning):
            colours = {
                "mixture": look.colour,
                "linear": faded(GREY, 0.5),
                "by class": faded(look.colour, 0.45),
            }
            traces = [
                {
                    "type": "bar",
                    "name": _FITS[fit],
                    "x": list(range(1, 11)),
                    "y": shares,
                    "marker": {"color": colours[fit], "line": {"width": 0}},
                }
                for fit, shares in scores.filter(held_out=scores["held_out"][0])[
                    "fit", "rank_histogram"
                ].rows()
            ]
            axes = {
                "xaxis": {"dtick": 1},
                "yaxis": {"tickformat": ".0%"},
                "shapes": [rule(y=0.1, dash="dash") | {"layer": "above"}],
            }
            canvas.figure(
                figure(traces, "Tenth of the predicted distribution", "Share of observations", 260, **axes)
            )
        with canvas.card(
            "Held-out scores",
            "The CRPS is an error that counts the spread too, so lower is better. "
            "A higher log score is better.",
        ):
            rows = (
                [
                    markup.join([_FITS[row["fit"]], markup.lesser(f"{row['held_out']} held out")]),
                    row["crps"],
                    row["log_score"],
                    *(markup.figures(words.percent(row[f"coverage_{level}"])) for level in (50, 90)),
                ]
                for row in scores.to_dicts()
            )
            headings = [
                "Fit",
                f"CRPS ({words.unit(key[1])})",
                "Log score (nats)",
                "In the 50% interval",
                "In the 90% interval",
            ]
            canvas.html(markup.table(headings, rows))


def _mixture(fit: Row) -> Mixture:
    return Mixture.of(fit["weights"], fit["means"], fit["covariances"])


def _padded(low: float, high: float) -> Span:
    return low - 0.04 * (high - low), high + 0.04 * (high - low)


PAGE = Page(
    "Conditionals",
    "scatter_plot",
    "What a station would have measured, given a satellite's or a model's value.",
    draw,
)
