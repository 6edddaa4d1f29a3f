"""The alert for a version whose drought map is the worse one."""

import shlex
from collections.abc import Iterator

from ...warehouse import Snapshot
from ..monitoring.conditions import Condition

_WORSE = """select model, baseline, target, string_agg(reason, ' ' order by reference)
    from drought_comparisons where verdict = 'worse' group by all order by all"""


def worse_droughts(snapshot: Snapshot) -> Iterator[Condition]:
    for model, baseline, target, reasons in snapshot.sql(_WORSE).iter_rows():
        yield Condition.of(
            "worse drought",
            f"{model}, {target}",
            f"{model} gives worse drought categories than {baseline} from {target}. {reasons}",
            f"run `{shlex.join(['landaudit', 'compare', baseline, model])}` to see at which stations and in "
            "which seasons the categories differ.",
        )
