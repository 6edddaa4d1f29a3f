"""How far series have moved since a run: what decides between scoring forward and training again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ...warehouse import Snapshot

GROWTH_LIMIT = 0.1
REVISION_LIMIT = 0.1

_DRIFT = """
with by_series as (
    select coalesce(sum(n_added) filter (run_id <= $run), 0) as held,
        coalesce(sum(n_added) filter (run_id > $run), 0) as added,
        coalesce(sum(n_revised + coalesce(n_withdrawn, 0)) filter (run_id > $run), 0) as revised,
        min(first) filter (run_id > $run) as first, max(last) filter (run_id > $run) as last
    from changes where list_contains($series, [dataset, variable]) group by dataset, variable, site)
select min(first), coalesce(sum(added) > $growth * sum(held) or bool_or(revised > $revision * held)
    or bool_or(added > held and last - first > interval 60 day), false)
from by_series"""


@dataclass(frozen=True)
class Drift:
    first: datetime | None
    """The earliest time whose value changed; None if none did."""
    is_material: bool
    """The data grew by a tenth, or a station's series doubled or had a tenth of its values revised."""

    @classmethod
    def since(cls, snapshot: Snapshot, series: Sequence[tuple[str, str]], run_id: int) -> "Drift":
        bindings = {"series": [list(pair) for pair in series], "run": run_id}
        return cls(
            *snapshot.sql(_DRIFT, bindings | {"growth": GROWTH_LIMIT, "revision": REVISION_LIMIT}).row(0)
        )

    def calls_for_training(self, retrain: bool) -> bool:
        return self.is_material or (retrain and self.first is not None)
