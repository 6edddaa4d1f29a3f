"""What matters after a run, in one screen. `run --details` prints the rest."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..analysis.wording import NAT, count
from ..warehouse import Warehouse
from .efficiencies import show_shares
from .notices import show_out_of_date
from .skill import MEDIAN_SKILL, rounded
from .terminal import grouped, say, show_table

_MOST_ROWS = 10
_MOST_LINES = 3
_SKILL = {"bias": "bias", "rmse": "RMSE", "correlation": "r", "kge": "KGE"}
_SCORES = f"""select efficiencies.*, verdict, cause,
        coverage_note, advice, {", ".join(_SKILL)}
    from efficiencies left join ({MEDIAN_SKILL}) using (model, target) left join (
        select model, target, verdict, cause, coverage_note, advice from comparisons) using (model, target)
    qualify method = min(method) over (partition by model, target)  -- held out, where there are both
    order by model <> $baseline, list_position(['worse', 'mixed', 'better'], verdict) nulls last,
        model, target"""
_SELECTED = """select format('Worth calibrating in {}, for {}: {}.', experiment, target,
        string_agg(parameter, ', ' order by rank))
    from sensitivity_selection where is_selected group by experiment, target
    order by experiment like 'emulator/%', experiment, target"""
_ATTENTION = """select format('{} ({}) was refused: {}.', min(path), dataset, cause)
        || if(count(*) > 1, format(' The same holds for {:,} more.', count(*) - 1), '') as line, 0 as place
    from files where status = 'refused' group by dataset, cause
    union all select replace(message, chr(10), ' '), if(kind = 'failed run', 1, 2) from alerts
    where cleared is null and kind not in ('refused file', 'worse version') order by place, line"""


def show_summary(folder: Path) -> None:
    warehouse = Warehouse(folder)
    snapshot, project = warehouse.snapshot(), warehouse.project
    say()
    if project.synthetic:
        say("These results come from synthetic data.", "bold")
    scores = snapshot.sql(_SCORES, {"baseline": project.baseline or ""}).to_dicts()
    if scores:
        _show_scores(scores, project.baseline)
        show_shares(scores[:_MOST_ROWS])
        _show_some(
            [
                f"{r['model']}, {r['target']}: {r['summary']} {r['note'] or ''}"
                for r in scores
                if r["model"] == project.baseline
            ]
        )
    _show_some(snapshot.sql(_SELECTED).to_series().to_list())
    query = "select count(distinct (dataset, target)) from conditionals where dataset in ?::text[]"
    if n_fitted := snapshot.sql(query, [list(project.satellite)]).item():
        say(f"Satellite products have {count(n_fitted, 'conditional')}, for `landaudit condition`.")
    doubts = [f"Warning on {r['model']}, {r['target']}: {r['warning']}" for r in scores if r["warning"]]
    _show_some(doubts, style="yellow")
    _show_some(snapshot.sql(_ATTENTION)["line"].to_list(), "`landaudit status` lists", "yellow")
    show_out_of_date(snapshot, project)
    if snapshot.sql("select count(*) from current_results").item():
        say("To see more: `landaudit dashboard`, `landaudit compare OLD NEW` or `landaudit run --details`.")
    else:
        say("There are no results yet. They need observations, and a model version or a satellite product.")


def _show_scores(scores: Sequence[dict[str, Any]], baseline: str | None) -> None:
    cells = [
        [
            row["model"],
            row["target"],
            *(rounded(row, name) for name in ("entropy_nats", "forcing_nats", "model_nats", *_SKILL)),
            row["verdict"] or ("(baseline)" if row["model"] == baseline else None),
            row["cause"] if row["verdict"] in ("worse", "mixed", "better") else None,
        ]
        for row in scores[:_MOST_ROWS]
    ]
    title = "Information in nats, in the observations and from each source; then the median station's skill"
    headings = ["version", "target", "observations", "forcing", "model", *_SKILL.values(), "verdict", "cause"]
    show_table(headings, cells, title)
    if rest := Counter(row["verdict"] or "not judged" for row in scores[_MOST_ROWS:]):
        say(f"Not shown: {', '.join(f'{n} {verdict}' for verdict, n in rest.items())}.")
    say(NAT)
    for column in ("coverage_note", "advice"):
        told = grouped((row[column], f"{row['model']} ({row['target']})") for row in scores if row[column])
        _show_some([f"{subjects}: {text}" for text, subjects in told.items()])


def _show_some(
    lines: Sequence[str], where: str = "`landaudit run --details` lists", style: str | None = None
) -> None:
    for line in lines[:_MOST_LINES]:
        say(line, style)
    if more := len(lines[_MOST_LINES:]):
        say(f"{where} {more:,} more.", style)
