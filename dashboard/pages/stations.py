"""Where are the stations, how do they score, and what happened at one?"""

import polars as pl

from ...warehouse.tables.benchmark import SKILL_SCORES
from ...warehouse.variables import default_targets
from .. import markup, words
from ..canvas import Canvas, Options, Page
from ..figures.maps import station_map
from ..store import Store, named, target_options, with_values
from .station import draw_record, draw_series

_SCORES = (
    "anomaly_nats",
    "model_nats",
    *(column.name for column in SKILL_SCORES),
    "forcing_nats",
    "parameter_nats",
)
_FAULTS = ("gap_fraction", "flagged_fraction")
_LOWER_IS_BETTER = ("rmse", "ubrmse", "bias", *_FAULTS)

_FINDINGS = "from findings order by kind <> 'clock', site, dataset, variable, message"
_MOST_NAMED, _MOST_FINDINGS = 8, 200


def draw(canvas: Canvas, store: Store) -> None:
    records = store.sql(
        """select variable as target, site, dataset, n as n_values, gap_fraction,
            n_flagged / n as flagged_fraction
        from coverage where list_contains(?::text[], dataset) and variable in ?
        order by n = n_flagged, list_position(?::text[], dataset)""",
        tuple(store.project.observations),
        tuple(dict.fromkeys([*default_targets(), *(store.project.benchmark.targets or ())])),
        tuple(store.project.observations),
    ).unique(["target", "site"], keep="first", maintain_order=True)
    if records.is_empty():
        canvas.empty("No station has observations of a target yet.", "landaudit ingest")
        return
    scored = target_options(store.held_out["target"])
    for target in canvas.each(
        "target", "Target", target_options(records["target"]), next(iter(scored), None)
    ):
        models = named(store.held_out.filter(target=target)["model"])
        model = canvas.choose("version", "Version", models, store.project.baseline) if models else None

        skill = store.sql("from skill where model = ? and target = ?", model or "", target).drop("target")
        stations = records.filter(target=target).join(skill, on="site", how="left")
        scores = with_values(stations, (*_SCORES, "n_values", *_FAULTS))
        score = canvas.choose("score", "Colour by", words.quantity_options(*scores))
        badness = pl.col(score).abs() if score in _LOWER_IS_BETTER else -pl.col(score)
        stations = stations.sort(-badness, "site", nulls_last=True)
        labels = store.site_names()
        names = {site: labels.get(site, site) for site in stations["site"].sort()}
        site = canvas.choose("site", "Station", names, stations["site"][0])
        filters = {"target": target, "version": model or "", "score": score}
        # Someone who followed a verdict here has come for the series, not for the map.
        if is_summoned := canvas.is_set("focus"):
            draw_series(canvas, store, target, site, model)
        with canvas.row():
            _network(canvas, stations, store, score, filters, site)
            draw_record(canvas, store, target, site)
        if not is_summoned:
            draw_series(canvas, store, target, site, model)
        _list(canvas, stations, names, score, filters)
    _findings(canvas, store)


def _network(
    canvas: Canvas, stations: pl.DataFrame, store: Store, score: str, filters: dict[str, str], site: str
) -> None:
    quantity = words.QUANTITIES[score]
    placed = store.placed().join(stations.select("site", value=score), on="site")
    doubted = store.sql(_FINDINGS).filter(kind="clock")["site"].unique().sort().to_list()
    meaning = canvas.hint("Click a station to open it. ") + "A hollow station has no score."
    with canvas.card(f"{quantity.label} by station", meaning, is_wide=True):
        if len(placed):
            title = quantity.axis(filters["target"])
            canvas.figure(
                station_map(placed, title, "gains" if score == "bias" else "amounts", site, doubted=doubted),
                click="site",
            )
        if doubted:
            links = [canvas.link(its, "stations", site=its, **filters) for its in doubted[:_MOST_NAMED]]
            more = f" and {len(doubted) - len(links):,} more" * (len(doubted) > len(links))
            opening = "A yellow diamond marks a station whose clock looks wrong: "
            canvas.note(markup.join([opening, markup.join(links, ", "), more, ". The last card says why."]))
        if unplaced := len(stations) - len(placed):
            canvas.note(f"The map leaves out {words.count(unplaced, 'station')} with no position.")


def _list(
    canvas: Canvas, stations: pl.DataFrame, names: Options, score: str, filters: dict[str, str]
) -> None:
    wanted = [score, "anomaly_nats", "rmse", "bias", "correlation", "gap_fraction"]
    columns = with_values(stations, dict.fromkeys(wanted))
    rows = (
        [canvas.link(names[site], "stations", site=site, **filters), *values]
        for site, *values in stations.select("site", *columns).rows()
    )
    headings = ["Station", *(words.QUANTITIES[name].heading(filters["target"]) for name in columns)]
    with canvas.card("All stations", _order(score)):
        canvas.html(markup.table(headings, rows))
        canvas.download(stations, f"stations-{filters['target']}")


def _order(score: str) -> str:
    end = "furthest from zero" if score in _LOWER_IS_BETTER else "lowest"
    return f"The stations are sorted by the first column of numbers, with the {end} at the top."


def _findings(canvas: Canvas, store: Store) -> None:
    findings = store.sql(_FINDINGS)
    meaning = (
        "Each doubt concerns a whole series. If a clock looks wrong, check the station's offset from UTC."
    )
    with canvas.card("Doubtful clocks and other findings", meaning if len(findings) else ""):
        if findings.is_empty():
            canvas.note("No check has raised a doubt about a clock, a sign or a sensor.")
            return
        rows = (
            [site and canvas.link(site, "stations", site=site), dataset, message]
            for site, dataset, message in findings.head(_MOST_FINDINGS)["site", "dataset", "message"].rows()
        )
        canvas.html(markup.table(["Station", "Dataset", "Finding"], rows))
        if len(findings) > _MOST_FINDINGS:
            canvas.note(
                f"The table shows the first {_MOST_FINDINGS} of {len(findings):,}, with clocks first."
            )
        canvas.download(findings, "findings")


PAGE = Page("Stations", "location_on", "Scores on the map, and the series behind them.", draw)
