"""Does anything need attention?"""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl
from markupsafe import Markup

from ...analysis import operations
from ...analysis.deciding import deciding_test
from ...analysis.wording import METRIC_LABELS, NAT, listed
from .. import markup, words
from ..canvas import Canvas, Page
from ..notices import out_of_date
from ..store import Store, target_options

Row = dict[str, Any]

NO_BENCHMARK = "once the project file names observations, forcing and a model version"

_MOST_ALERTS = 30
_TARGETS_A_TABLE = 3
_ALERTS = """from alerts where cleared is null
    order by kind = 'refused file', kind = 'worse version', alert_id desc"""
_STEPS = {"1h": "hourly", "3h": "3-hourly", "1d": "daily", "1mo": "monthly"}
_GRACE = timedelta(hours=1)  # a team's own Prefect workers may start a run late
_BAD_ENDINGS = {
    "failed": "The last run had problems.",
    "interrupted": "The last run was stopped before it finished.",
    operations.KILLED: "The last run died before it finished: it was killed, or its machine stopped.",
}
SEVERITY = ("worse", "mixed", "better", "no detectable change", "too little data")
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
    verdicts, alerts = latest_verdicts(store), store.sql(_ALERTS)
    draw_standing(canvas, store, verdicts)
    with canvas.row():
        if len(verdicts):
            with canvas.card("Latest verdicts"):
                by_version = verdicts.partition_by("model")
                canvas.html(markup.entries(verdict_entry(canvas, store, its) for its in by_version))
                canvas.note(NAT)
        _alerts(canvas, store, alerts)
    meaning = "The table shows the newest value of each dataset, and how complete its record is."
    with canvas.card("Data freshness", meaning):
        canvas.html(_freshness(store, set(alerts.filter(kind="stale feed")["subject"])))
        if n_clocks := store.sql("select count(distinct site) from findings where kind = 'clock'").item():
            doubt = f"The clock looks wrong at {words.count(n_clocks, 'station')}."
            canvas.note(markup.join([doubt, canvas.action("See which", "stations")], " "))


def latest_verdicts(store: Store) -> pl.DataFrame:
    return store.in_order(store.sql("from comparisons order by model, target desc"))


def draw_standing(canvas: Canvas, store: Store, verdicts: pl.DataFrame) -> None:
    """Whether anything needs attention, and every version's verdict."""
    canvas.html(_headline(canvas, store, verdicts, store.sql(_ALERTS)))
    canvas.html(_tiles(store, store.last_run or {}))
    if not store.is_earlier:
        in_force = operations.schedules_in_force(store.snapshot)
        canvas.note(markup.with_code(operations.next_run_sentence(in_force, datetime.now(UTC))))
    meaning = (
        "The percentage is the share of the information in the observations that a version supplies. "
        "Beside it is the verdict against the baseline."
        + canvas.hint(" Click a verdict to see where it arises.")
    )
    with canvas.card("Scorecard", meaning):
        if store.held_out.is_empty():
            canvas.empty("No version has been scored.", condition=NO_BENCHMARK)
        else:
            canvas.html(_scorecard(canvas, store, verdicts))
            if unscored := [name for name in store.project.models if name not in store.held_out["model"]]:
                canvas.note(f"These results hold no scores for {listed(unscored)}.")


def verdict_sentence(row: Row) -> str:
    """A row of `comparisons` in plain words."""
    return (
        f"{row['model']} {_VERDICT_WORDS[row['verdict']]} {row['baseline']}. {_cause_sentence(row)}".strip()
    )


def _cause_sentence(row: Row) -> str:
    return _CAUSE_WORDS.get(row["cause"], "") if row["verdict"] in ("worse", "mixed", "better") else ""


def _headline(canvas: Canvas, store: Store, verdicts: pl.DataFrame, alerts: pl.DataFrame) -> Markup:
    """From the facts as well as the alerts, since a run of some stages alone raises none."""
    worse = verdicts.filter(pl.col("verdict").is_in(["worse", "mixed"]))
    kinds = Counter(alerts["kind"])
    stale = {subject.partition(", ")[0] for subject in alerts.filter(kind="stale feed")["subject"]}
    refused = store.sql("select count(*) from files where status = 'refused'").item()
    doubted = store.held_out.drop_nulls("warning")["model"].n_unique()
    ended = store.runs.filter(pl.col("status") != "running")
    ending = _BAD_ENDINGS.get(ended[0, "status"]) if len(ended) else None
    findings = []
    for verdict, how in (("worse", "worse than"), ("mixed", "mixed against")):
        if number := worse.filter(verdict=verdict)["model"].n_unique():
            verb = "is" if number == 1 else "are"
            findings.append(f"{words.count(number, 'version')} {verb} {how} {worse['baseline'][0]}.")
    losing = store.sql("select count(distinct model) from skill_losses").item()
    gapped = store.sql("select count(distinct model) from output_gaps where is_serious").item()
    for number, noun, what in (
        (losing, "version", "lost skill over time"),
        (gapped, "version", "missing or impossible output"),
        (doubted, "version", "failed a plausibility check"),
        (len(stale), "feed", "gone stale"),
        (refused, "file", "been refused"),
    ):
        if number:
            findings.append(f"{words.count(number, noun)} {'has' if number == 1 else 'have'} {what}.")
    if ending or kinds["failed run"]:
        findings.append(ending or "A run had problems.")
    if missed := _missed_schedules(store):
        findings.append(f"The schedules have stopped: {listed(missed)} fell due and did not run.")
    if not findings and len(alerts):
        findings.append(f"{words.count(len(alerts), 'alert')} open.")
    if findings:
        link = canvas.action("See the runs and files", "operations") if ending or refused or missed else ""
        return markup.banner("bad", "Needs attention", markup.join([*findings, link], " "))
    if store.held_out["model"].n_unique() > 1 and set(verdicts["verdict"]) <= {"too little data"}:
        return markup.banner("plain", "No verdict yet", "No alert is open, but no version has been judged.")
    if out_of_date(store, ("benchmark", "monitor")):
        headline = "An earlier state" if store.is_earlier else "A run is due"
        return markup.banner("plain", headline, "When these results were made, nothing needed attention.")
    fine = "No version is worse than the baseline, and no" if len(verdicts) else "No"
    return markup.banner("good", "Nothing needs attention", f"{fine} alert is open.")


def _missed_schedules(store: Store) -> list[str]:
    """Those that have run before, and are overdue while `serve` is not there to catch up."""
    is_serving = operations.schedules_in_force(store.snapshot) is not None
    if store.is_earlier or is_serving or "running" in store.runs["status"]:
        return []
    late = operations.overdue(store.snapshot, store.project, datetime.now(UTC) - _GRACE)
    return [name for name in late if name in store.runs["command"]]


def _tiles(store: Store, run: Row) -> Markup:
    n_sites = store.sql("select count(*) from sites").item()
    query = "select max(last) from sensors where dataset in ?::text[]"
    newest = store.sql(query, tuple(store.project.observations)).item()
    scored, step = store.held_out["n_sites"].max() or 0, store.project.benchmark.step
    baseline = f"judged against {store.project.baseline}" if store.project.baseline else ""
    status = "this report's run" if run["run_id"] == store.writing_run else run["status"]
    return markup.tiles(
        [
            ("Versions", str(store.held_out["model"].n_unique()), baseline),
            ("Stations", f"{n_sites:,}", f"{scored!s} scored, {_STEPS[step]}"),
            ("Newest observation", words.day(newest), words.age(newest) if newest else ""),
            ("Last run", words.day(run["started"]), f"run {run['run_id']}, {status}"),
        ]
    )


def _scorecard(canvas: Canvas, store: Store, verdicts: pl.DataFrame) -> Markup:
    targets = target_options(store.held_out["target"])
    scores = {(row["model"], row["target"]): row for row in store.held_out.to_dicts()}
    tests = store.sql("from comparison_metrics")
    with_gaps = store.sql("select model, target from output_gaps where is_serious").rows()
    judged = {(row["model"], row["target"]): row for row in verdicts.to_dicts()}

    def cell(model: str, target: str) -> Markup | None:
        if (score := scores.get((model, target))) is None:
            return None
        is_known = score["model_nats"] is not None and (score["entropy_nats"] or 0) > 0
        share = max(score["model_nats"], 0) / score["entropy_nats"] if is_known else None
        pieces = [markup.meter(share, store.look(model).colour), markup.strong(words.percent(share))]
        if row := judged.get((model, target)):
            pieces.append(canvas.link(markup.state(row["verdict"]), "compare", version=model, target=target))
            if test := deciding_test(tests.filter(model=model, target=target)):
                change = (
                    f"{words.number(test['change'], signed=True)} {words.unit_of(test['metric'], target)}"
                )
                pieces.append(markup.lesser(f"{METRIC_LABELS[test['metric']]} {change}"))
        elif model == store.project.baseline:
            pieces.append(markup.pill("Baseline", "plain"))
        if (model, target) in with_gaps:
            pieces.append(markup.pill("Gaps in output", "warning"))
        if score["warning"]:
            warning = markup.pill("Implausible", "warning")
            pieces.append(canvas.link(warning, "uncertainty", version=model, target=target))
        return markup.score(*pieces, may_wrap=True)

    def table(some: list[str]) -> Markup:
        rows = (
            [markup.chip(model, store.look(model)), *(cell(model, target) for target in some)]
            for model in store.held_out["model"].unique(maintain_order=True)
        )
        return markup.table(["Version", *(targets[target] for target in some)], rows, is_whole=True)

    names = list(targets)
    return markup.join(
        table(names[at : at + _TARGETS_A_TABLE]) for at in range(0, len(names), _TARGETS_A_TABLE)
    )


def verdict_entry(canvas: Canvas, store: Store, verdicts: pl.DataFrame) -> tuple[str, str, str]:
    """One version's verdicts, the gravest first."""
    rows = sorted(verdicts.to_dicts(), key=lambda row: SEVERITY.index(row["verdict"]))
    targets: dict[str, list[str]] = {}
    for row in rows:
        targets.setdefault(row["verdict"], []).append(words.in_prose(row["target"]))
    model, baseline = rows[0]["model"], rows[0]["baseline"]
    sentences = [f"It {_VERDICT_WORDS[v]} {baseline} for {listed(names)}." for v, names in targets.items()]
    sentences += dict.fromkeys(map(_cause_sentence, rows))
    sentences += [rows[0]["coverage_note"], rows[0]["advice"]]
    return (
        markup.join([markup.chip(model, store.look(model)), *map(markup.state, targets)]),
        markup.join(sentences, " "),
        canvas.action("Where", "compare", version=model, target=rows[0]["target"]),
    )


def _alerts(canvas: Canvas, store: Store, alerts: pl.DataFrame) -> None:
    if alerts.is_empty():
        with canvas.card("Open alerts"):
            canvas.note("None is open.")
        return
    with canvas.card(f"Open alerts ({len(alerts):,})"):
        shown = alerts.head(_MOST_ALERTS).to_dicts()
        canvas.html(markup.entries(_alert_entry(canvas, store, row) for row in shown))
        if more := len(alerts) - len(shown):
            canvas.note(markup.with_code(f"{more:,} more are in the view `alerts`."))


def _alert_entry(canvas: Canvas, store: Store, alert: Row) -> tuple[str, str, str]:
    kind, subject, message = alert["kind"], alert["subject"], alert["message"]
    link = canvas.action("Details", "operations") if kind != "stale feed" else ""
    model, _, target = subject.rpartition(", ")
    if kind in ("worse version", "loss of skill"):
        subject = markup.join([markup.chip(model, store.look(model)), words.title(target)])
        link = canvas.action("Where", "trends" if alert["onset"] else "compare", version=model, target=target)
        # A worse version's verdict stands beside it, so only the last line is needed: what to do.
        message = message.replace(f" for {target}", "")
        message = words.typeset(message) if alert["onset"] else message.splitlines()[-1]
    elif kind == "worse drought":
        subject = markup.join([markup.chip(model, store.look(model)), words.title(target)])
        link = canvas.action("Where", "drought", version=model, target=target)
    raised = markup.lesser(f"Raised {words.day(alert['raised'])}")
    heading = markup.join([markup.pill(words.capital(kind), "bad"), subject])
    return heading, markup.join([message, raised], " "), link


def _freshness(store: Store, stale: set[str]) -> Markup:
    totals = store.sql(
        """select dataset, count(distinct site), min(first), max(last), avg(gap_fraction),
            sum(n_flagged) / sum(n)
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
        ["Dataset", "Kind", "Newest value", "Record (UTC)", "Stations", "Gaps", "Flagged"],
        rows,
        is_whole=True,
    )


PAGE = Page(
    "Overview", "space_dashboard", "How each version stands, and whether anything needs attention.", draw
)
