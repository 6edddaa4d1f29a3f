"""The bins of each target."""

from ..lib.benchmark.bins import Bins
from ..warehouse import Snapshot
from ..warehouse.errors import InputError
from ..warehouse.pairing import DAY, observation_sources, read_observations
from ..warehouse.project import Project
from ..warehouse.variables import VARIABLES

_MOST_SITES = 30


def declared_bins(target: str, step_seconds: int) -> Bins | None:
    """The registry's bins, if it has any. Those of a sum are for a day, and grow with the step."""
    if not (variable := VARIABLES.get(target)) or not variable.bin_width:
        return None
    bins = Bins(variable.bin_width, variable.bins_widen_from)
    return bins.times(step_seconds / DAY) if variable.is_sum else bins


def target_bins(snapshot: Snapshot, project: Project, target: str) -> Bins:
    """The declared bins, or else those that suit the observations. They are the same for every version."""
    step = project.benchmark.step_seconds
    if (bins := declared_bins(target, step)) or target not in VARIABLES:
        return bins or Bins(1)
    sources = observation_sources(snapshot, project, target)
    sites = sorted(site for its in sources.values() for site in its)
    try:
        observed = read_observations(snapshot, sources, target, step, sites[:: 1 + len(sites) // _MOST_SITES])
    except InputError:  # they are too coarse, which the benchmark reports
        return Bins(1)
    return Bins.suited_to(steps.values[target] for steps in observed.values())


def scored_bins(snapshot: Snapshot, project: Project) -> dict[str, Bins]:
    """For each target that has stored scores, in the registry's order."""
    scored = set(snapshot.sql("select distinct target from monthly_scores")["target"])
    return {target: target_bins(snapshot, project, target) for target in VARIABLES if target in scored}
