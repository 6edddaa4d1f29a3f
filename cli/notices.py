"""Print lists of messages, such as the open alerts, without letting any flood the terminal."""

from collections.abc import Sequence

from ..analysis.operations import out_of_date_sentences
from ..warehouse import Snapshot
from ..warehouse.project import Project
from .terminal import say

_MOST_LINES = 20
_ALERTS = """select strftime(raised, '%Y-%m-%d ') || kind || ': ' || message from alerts
    where cleared is null and kind <> 'refused file' order by raised desc, alert_id"""
_REFUSED = """select format('{} ({}): {}', min(path), dataset, cause)
        || if(count(*) > 1, format(' (and {:,} more alike)', count(*) - 1), '')
    from files where status = 'refused' group by dataset, cause order by dataset, min(path)"""


def show_out_of_date(snapshot: Snapshot, project: Project) -> None:
    if sentences := out_of_date_sentences(snapshot, project):
        say(
            f"Some results are out of date. {' '.join(sentences)} `landaudit run` makes them again.\n",
            "yellow",
        )


def show_attention(snapshot: Snapshot) -> bool:
    """Print the refused files, by their cause, and the other open alerts. False if there are none."""
    refused, alerts = (snapshot.sql(query).to_series().to_list() for query in (_REFUSED, _ALERTS))
    show_lines("Refused files", refused, "files", "yellow")
    show_lines("Open alerts", alerts, "alerts", "yellow")
    return bool(refused or alerts)


def show_lines(title: str, lines: Sequence[str], view: str, style: str | None = None) -> None:
    """Print the first of `lines`, if there are any. `view` holds them all."""
    if not lines:
        return
    say(title, "bold")
    for line in lines[:_MOST_LINES]:
        say(line, style)
    if more := len(lines[_MOST_LINES:]):
        say(f'{more:,} more: landaudit sql "from {view}"')
    say()
