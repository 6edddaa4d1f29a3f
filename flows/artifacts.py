"""What Prefect's UI shows of a run besides its states: progress, verdicts and refused files."""

from contextlib import suppress
from typing import Any

import httpx

from ..tasks.runners.threads import is_in_flow
from ..warehouse import Snapshot

_MOST_ROWS = 200
_TABLES = {
    "monitor": (
        "verdicts",
        "Verdicts against the baseline",
        "select model as version, baseline, target, verdict, reason from comparisons order by all",
    ),
    "ingest": (
        "refused-files",
        "Files that were not taken in",
        "select dataset, path as file, cause from files where status = 'refused' order by all",
    ),
}
"""For a stage, the key, description and query of the table that is published after it."""


class Progress:
    """A progress bar, which appears with its first update."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._id: Any = None

    def update(self, done: int, total: int) -> None:
        if not is_in_flow():
            return
        with suppress(httpx.HTTPError):  # a server that is restarting must not cost a stage its work
            if self._id is None:
                self._id = _api().create_progress_artifact(100 * done / total, description=self._description)
            else:
                _api().update_progress_artifact(self._id, 100 * done / total)


def publish_table(snapshot: Snapshot, stage: str) -> None:
    """An empty table is published too, or Prefect would go on showing the last one with rows."""
    if stage in _TABLES:
        key, description, query = _TABLES[stage]
        rows = snapshot.sql(query)
        size = f": the first {_MOST_ROWS} of {len(rows):,}" if len(rows) > _MOST_ROWS else f": {len(rows)}"
        with suppress(httpx.HTTPError):
            _api().create_table_artifact(rows.head(_MOST_ROWS).to_dicts(), key, description + size)


def _api() -> Any:
    from prefect import artifacts  # after `runtime`, which sets Prefect's environment

    return artifacts
