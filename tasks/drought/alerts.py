"""The alert for a version whose drought map is the worse one."""

from collections.abc import Iterator

from ...warehouse import Snapshot
from ..monitoring.conditions import Condition

_WORSE = """select model, baseline, target, string_agg(reason, ' ' order by reference)
    from drought_comparisons where verdict = 'worse' group by all order by all"""


def worse_droughts(snapshot: Snapshot) -> Iterator[Condition]:
    for model, baseline, target, reasons in snapshot.sql(_WORSE).iter_rows():
        message = f"{model} shows drought by {target} worse than {baseline} does. {reasons}"
        yield Condition("worse drought", f"{model}, {target}", message)
