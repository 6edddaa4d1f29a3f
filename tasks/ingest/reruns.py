"""Tell a model's new run from a revision of its stored output."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from ...warehouse.deliveries import Overlap, StoredDelivery
from ...warehouse.project.datasets import Series
from ..sources.clock import DAY
from .arrivals import lies_at

Meaning = Literal["revise", "replace", "ask"]

_SMALL_SHARE = 0.1
_DAY = DAY * 10**6
_RECENT = 35 * _DAY


@dataclass
class NewOutput:
    """The deliveries `new`, as they meet the stored output `old`."""

    old: Sequence[StoredDelivery]
    new: Sequence[StoredDelivery]
    overlap: Overlap
    lengths: Sequence[int]
    """The number of values in each stored series."""
    in_place: Collection[int]
    """The deliveries whose files are still on disk under the names that they had in the run before."""
    moved: Collection[int]
    """Those that are on disk under a new name."""
    section: Series

    @property
    def n_left(self) -> int:
        """Stored values that the new output does not state."""
        return sum(self.lengths) - self.overlap.n_shared

    def meaning(self) -> Meaning:
        old, answer = self.old, self.section.on_overlap
        has_gone = not any(each.delivery in self.in_place for each in old)
        is_elsewhere = has_gone and not any(lies_at(each.path, self.section.path or "") for each in old)
        if not self.overlap.n_different:
            # Output at other hours or from another point shares no value with the stored, yet is another run.
            is_overwritten = {each.path for each in old} <= {each.path for each in self.new}
            if self.overlap.n_compared or not (is_elsewhere or is_overwritten) or not self._is_of_same_days():
                return "revise"
            return "replace" if is_elsewhere else answer
        if self._is_feed():
            has_left = is_elsewhere and not any(each.delivery in self.moved for each in old)
            return answer if has_left and self.n_left > 0 else "revise"
        begins_alike = _ends(self.new)[0] <= _ends(old)[0]
        is_large = begins_alike or self.overlap.n_shared > _SMALL_SHARE * sum(self.lengths)
        is_rerun = self.n_left <= 0 or is_elsewhere or (has_gone and is_large and answer != "revise")
        return "replace" if is_rerun else answer

    def _is_feed(self) -> bool:
        """Times are counted and not values, since another run may change only one variable or station."""
        (start, end), (new_start, new_end) = _ends(self.old), _ends(self.new)
        times = self.overlap.different_times
        share = len(times) / max(self.lengths, default=1)
        is_little = share <= _SMALL_SHARE and share * (end - start) <= max(
            _RECENT, _SMALL_SHARE * (end - new_start)
        )
        if new_end > end:
            # Days begin at other hours in other time zones.
            return is_little or (new_start >= start + _DAY and times[0] >= end - _RECENT)
        is_same_file = {each.path for each in self.new} <= {each.path for each in self.old}
        return new_end == end and is_little and is_same_file

    def _is_of_same_days(self) -> bool:
        """Whether the new output spans a good part of the stored, for some of its stations and variables."""
        (start, end), (new_start, new_end) = _ends(self.old), _ends(self.new)
        if min(end, new_end) - max(start, new_start) <= _SMALL_SHARE * (end - start):
            return False
        sides = self.old, self.new
        has_grid = any(each.sites is None for side in sides for each in side)
        sites = [{site for each in side for site in each.sites or ()} for side in sides]
        variables = [{name for each in side for name in each.variables or ()} for side in sides]
        return bool((has_grid or sites[0] & sites[1]) and variables[0] & variables[1])


def _ends(deliveries: Sequence[StoredDelivery]) -> tuple[int, int]:
    times = [time for each in deliveries for time in (each.first, each.last) if time is not None]
    return min(times), max(times)
