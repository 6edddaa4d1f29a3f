"""Does anything need attention?"""

from collections import Counter
from typing import Any

import polars as pl
from markupsafe import Markup

from .. import markup, words
from ..canvas import Canvas, Page
from ..store import Store, target_options

Row = dict[str, Any]

NO_BENCHMARK = "once the project file names observations, forcing and a model version"

_SEVERITY = ("worse", "mixed", "better", "no detectable change", "too little data")
_VERDICT_WORDS = {
    "worse": "is worse than",
    "mixed": "is partly better and partly worse than",
    "better": "is better than",
    "no detectable change": "cannot be told from",
    "too little data": "has too little data to be compared with",
}
_CAUSE_WORDS = {
    "forcing": "The cause is the forcing.",
    "parameters": "The cause is the parameters.",
    "structure": "The cause is the structure.",
    "several": "There are several causes.",
    "not separable": "The cause cannot be separated.",
}


def draw(canvas: Canvas, store: Store) -> None:
    if store.last_run is None:
        canvas.empty("No run has finished yet.")
        return
    verdicts = store.in_order(store.sql("from comparisons order by target desc"))
    alerts = store.sql("from alerts where cleared is null order by raised desc, alert_id")
    canvas.html(_headline(canvas, store, verdicts, alerts))
    canvas.html(_tiles(store, store.last_run))
    meaning = (
        "The bar is the share of the observations' information that a version supplies, held out. "
        "The verdict sets it against the baseline, and leads to the stations and months behind it."
    )
    with canvas.card("Scorecard", meaning):
        if store.held_out.is_empty():
            canvas.empty("No version has been scored.", condition=NO_BENCHMARK)
        else:
            canvas.html(_scorecard(canvas, store, verdicts))
    with canvas.row():
        if len(verdicts):
            with canvas.card("Latest verdicts"):
                rows = sorted(verdicts.to_dicts(), key=lambda row: _SEVERITY.index(row["verdict"]))
                canvas.html(markup.entries(_verdict_entry(canvas, store, row) for row in rows))
        with canvas.card(f"Open alerts ({len(alerts)})"):
            if alerts.is_empty():
                canvas.note("None is open.")
            else:
                canvas.html(markup.entries(_alert_entry(canvas, store, row) for row in alerts.to_dicts()))
    with canvas.card("Data freshness", "The newest value of each dataset, and how complete its record is."):
        canvas.html(_freshness(store, set(alerts.filter(kind="stale feed")["subject"])))


def verdict_sentence(row: Row) -> str:
    """A row of `comparisons` in plain words."""
    verdict = f"{row['model']} {_VERDICT_WORDS[row['verdict']]} {row['baseline']}."
    has_changed = row["verdict"] in ("worse", "mixed", "better")
    return f"{verdict} {_CAUSE_WORDS.get(row['cause'], '') if has_changed else ''}".strip()


def _headline(canvas: Canvas, store: Store, verdicts: pl.DataFrame, alerts: pl.DataFrame) -> Markup:
    """From the facts as well as the alerts, since a run of some stages alone raises none."""
    worse = verdicts.filter(pl.col("verdict").is_in(["worse", "mixed"]))
    kinds = Counter(alerts["kind"])
    refused = store.sql("select count(*) from files where status = 'refused'").item()
    doubted = store.held_out.drop_nulls("warning")["model"].n_unique()
    has_failed = store.last_run is not None and store.last_run["status"] in ("failed", "interrupted")
    findings = []
    for verdict, how in (("worse", "worse than"), ("mixed", "mixed against")):
        if number := worse.filter(verdict=verdict)["model"].n_unique():
            verb = "is" if number == 1 else "are"
            findings.append(f"{words.count(number, 'version')} {verb} {how} {worse['baseline'][0]}.")
    for number, noun, what in (
        (
            store.sql("select count(distinct model) from skill_losses").item(),
            "version",
            "lost skill over time",
        ),
        (doubted, "version", "failed a plausibility check"),
        (kinds["stale feed"], "feed", "gone stale"),
        (refused, "file", "been refused"),
    ):
        if number:
            findings.append(f"{words.count(number, noun)} {'has' if number == 1 else 'have'} {what}.")
    if has_failed or kinds["failed run"]:
        findings.append("The last run did not complete." if has_failed else "A run has failed.")
    if not findings and len(alerts):
        findings.append(f"{words.count(len(alerts), 'alert')} open.")
    if findings:
        link = canvas.action("See the runs and files", "operations") if has_failed or refused else ""
        return markup.banner("bad", "Needs attention", markup.join([*findings, link], " "))
    if store.held_out["model"].n_unique() > 1 and not len(
        verdicts.filter(pl.col("verdict") != "too little data")
    ):
        return markup.banner("plain", "No verdict yet", "No alert is open, but no version has been judged.")
    fine = (
        "No version is worse than the baseline, and no alert is open."
        if len(verdicts)
        else "No alert is open."
    )
    return markup.banner("good", "Nothing needs attention", fine)


def _tiles(store: Store, run: Row) -> Markup:
    n_sites = store.sql("select count(*) from sites").item()
    query = "select max(last) from sensors where dataset in ?::text[]"
    newest = store.sql(query, tuple(store.project.observations)).item()
    scored, step = store.held_out["n_sites"].max() or 0, store.project.benchmark.step
    baseline = f"baseline: {store.project.baseline}" if store.project.baseline else ""
    status = "this report's run" if run["status"] == "running" else run["status"]
    return markup.tiles(
        [
            ("Versions", str(store.held_out["model"].n_unique()), baseline),
            ("Stations", f"{n_sites:,}", f"{scored!s} scored, at a step of {step}"),
            ("Newest observation", words.day(newest), words.age(newest) if newest else ""),
            ("Last run", words.day(run["started"]), f"run {run['run_id']}, {status}"),
        ]
    )


def _scorecard(canvas: Canvas, store: Store, verdicts: pl.DataFrame) -> Markup:
    targets = target_options(store.held_out["target"])
    scores = {(row["model"], row["target"]): row for row in store.held_out.to_dicts()}
    judged = {(row["model"], row["target"]): row for row in verdicts.to_dicts()}

    def cell(model: str, target: str) -> Markup | None:
        if (score := scores.get((model, target))) is None:
            return None
        is_known = score["model_nats"] is not None and (score["entropy_nats"] or 0) > 0
        share = max(score["model_nats"], 0) / score["entropy_nats"] if is_known else None
        pieces = [markup.meter(share, store.look(model).colour), markup.strong(words.percent(share))]
        if row := judged.get((model, target)):
            pieces.append(canvas.link(markup.state(row["verdict"]), "compare", version=model, target=target))
            if row["change_nats"] is not None:
                pieces.append(markup.lesser(f"{words.number(row['change_nats'], 2, signed=True)} nats"))
        elif model == store.project.baseline:
            pieces.append(markup.pill("Baseline", "plain"))
        if score["warning"]:
            warning = markup.pill("Implausible", "warning")
            pieces.append(canvas.link(warning, "uncertainty", version=model, target=target))
        return markup.score(*pieces)

    rows = (
        [markup.chip(model, store.look(model)), *(cell(model, target) for target in targets)]
        for model in store.held_out["model"].unique(maintain_order=True)
    )
    return markup.table(["Version", *targets.values()], rows)


def _verdict_entry(canvas: Canvas, store: Store, row: Row) -> tuple[str, str, str]:
    heading = [markup.chip(row["model"], store.look(row["model"])), markup.state(row["verdict"])]
    return (
        markup.join([*heading, words.title(row["target"])]),
        f"{verdict_sentence(row)} {row['reason'] or ''}",
        canvas.action("Where", "compare", version=row["model"], target=row["target"]),
    )


def _alert_entry(canvas: Canvas, store: Store, alert: Row) -> tuple[str, str, str]:
    subjects = {
        f"{model}, {target}": (model, target) for model, target in store.held_out["model", "target"].rows()
    }
    link, subject = canvas.action("Details", "operations"), Markup.escape(alert["subject"])
    if alert["subject"] in subjects:
        model, target = subjects[alert["subject"]]
        page = "trends" if alert["kind"] == "loss of skill" else "compare"
        link = canvas.action("Where", page, version=model, target=target)
        subject = markup.join([markup.chip(model, store.look(model)), words.title(target)])
    kind = markup.pill(words.capital(alert["kind"]), "bad")
    message = markup.join([alert["message"], markup.lesser(f"Raised {words.day(alert['raised'])}")], " ")
    return markup.join([kind, subject]), message, link


def _freshness(store: Store, stale: set[str]) -> Markup:
    totals = store.sql(
        """select dataset, count(distinct site), min(first), max(last), avg(gap_fraction), sum(n_flagged) / sum(n)
        from coverage group by dataset"""
    )
    found = {name: rest for name, *rest in totals.rows()}
    rows = []
    for role in ("observations", "forcing", "models", "satellite"):
        for name in getattr(store.project, role):
            n_sites, first, last, gaps, flagged = found.get(name, (0, None, None, None, None))
            age = words.age(last) if last else "nothing ingested"
            rows.append(
                [
                    name,
                    words.capital(role.replace("models", "model version")),
                    markup.join([name in stale and markup.state("stale"), age], " "),
                    f"{words.day(first)} to {words.day(last)}" if last else None,
                    n_sites,
                    *(markup.figures(words.percent(share, 1)) for share in (gaps, flagged)),
                ]
            )
    return markup.table(
        ["Dataset", "Kind", "Newest value", "Record (UTC)", "Stations", "Gaps", "Flagged"], rows
    )


PAGE = Page(
    "Overview", "space_dashboard", "How each version stands, and whether anything needs attention.", draw
)
