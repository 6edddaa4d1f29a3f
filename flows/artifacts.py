"""What Prefect's UI shows of a run besides its states: progress, verdicts and refused files."""

from typing import Any

from ..warehouse import Snapshot
from .workers import is_in_flow

_MOST_ROWS = 200
_TABLES = {
    "verdicts": (
        "Each version against the baseline",
        "select model as version, baseline, target, verdict, reason from comparisons order by all",
    ),
    "refused-files": (
        "Files that were not taken in",
        "select dataset, path as file, cause from files where status = 'refused' order by all",
    ),
}


class Progress:
    """A progress bar, which appears with its first update."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._id: Any = None

    def update(self, done: int, total: int) -> None:
        if not is_in_flow():
            return
        if self._id is None:
            self._id = _api().create_progress_artifact(100 * done / total, description=self._description)
        else:
            _api().update_progress_artifact(self._id, 100 * done / total)


def publish_findings(snapshot: Snapshot) -> None:
    for key, (description, query) in _TABLES.items():
        if len(rows := snapshot.sql(query)):
            cut = f" (the first {_MOST_ROWS} of {len(rows):,})" * (len(rows) > _MOST_ROWS)
            _api().create_table_artifact(rows.head(_MOST_ROWS).to_dicts(), key, description + cut)


def _api() -> Any:
    from prefect import artifacts  # after `runtime`, which sets Prefect's environment

    return artifacts
