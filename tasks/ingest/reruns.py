"""Tell a model's new run from a revision of its stored output."""

from collections.abc import Collection, Sequence
from typing import Literal

from ...warehouse.deliveries import Overlap, StoredDelivery
from ...warehouse.project.datasets import Series
from .arrivals import lies_at

Meaning = Literal["revise", "replace", "ask"]

_SMALL_SHARE = 0.1
_RECENT = 35 * 86_400 * 10**6


def meaning_of(
    overlap: Overlap,
    n_stored: int,
    old: Sequence[StoredDelivery],
    new: Sequence[StoredDelivery],
    present: Collection[int],
    section: Series,
) -> Meaning:
    """What `new` means for `old`, with which it disagrees. `present` are the deliveries still on disk."""
    (start, end), (new_start, new_end) = _ends(old), _ends(new)
    is_little = overlap.n_different <= _SMALL_SHARE * n_stored
    is_recent = new_start > start and (overlap.first_different or end) >= end - _RECENT
    is_same_file = {each.path for each in new} <= {each.path for each in old}
    is_feed = (is_little or is_recent) if new_end > end else (new_end == end and is_little and is_same_file)
    is_elsewhere = not any(each.delivery in present or lies_at(each.path, section.path or "") for each in old)
    if overlap.n_shared >= n_stored:
        return "revise" if is_feed else "replace"
    if is_feed:
        return section.on_overlap if is_elsewhere else "revise"
    has_gone = not any(each.delivery in present for each in old)
    is_large = new_start <= start or overlap.n_shared > _SMALL_SHARE * n_stored
    is_rerun = is_elsewhere or (has_gone and is_large and section.on_overlap != "revise")
    return "replace" if is_rerun else section.on_overlap


def _ends(deliveries: Sequence[StoredDelivery]) -> tuple[int, int]:
    times = [time for each in deliveries for time in (each.first, each.last) if time is not None]
    return min(times), max(times)
