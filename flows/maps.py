"""The `maps` stage: keep each gridded version's map against the baseline up to date."""

from typing import Any

from ..tasks.maps.inputs import NotGridded, map_file, map_provenance, may_be_gridded
from ..tasks.maps.update import update_map
from ..warehouse.errors import LandauditError
from ..warehouse.results import Result, Subject
from .run import Run

STAGE = "maps"


def maps(run: Run) -> None:
    writer, project, settings = run.warehouse, run.project, run.project.map
    if settings is None:
        writer.publish(STAGE, [], keep=())
        return
    old = settings.baseline or project.baseline or ""
    names = settings.versions or [name for name in project.models if may_be_gridded(project, name)]
    if not (names := [name for name in names if name != old]):
        run.fail("maps: [map] needs two versions whose files are grids, but the project has fewer.")
    wanted: dict[Subject, dict[str, Any]] = {}
    for new in names:
        try:
            wanted[old, new] = map_provenance(writer, project, old, new)
        except LandauditError as error:
            run.fail(f"maps: {error}")
    outdated, results = run.outdated(STAGE, wanted), []
    # One at a time, since each map has Dask use every core.
    for pair in [pair for pair in wanted if pair in outdated or not map_file(project, *pair).exists()]:
        (done,) = run.map(update_map, [(writer, project, *pair)], f"Mapping {pair[1]}", local=True)
        if isinstance(done, LandauditError):
            is_expected = isinstance(done, NotGridded) and not settings.versions and done.version != old
            (run.say if is_expected else run.fail)(f"maps: {done}")
            del wanted[pair]
            continue
        rows, notes = done
        results.append(Result(pair, wanted[pair], rows))
        for note in notes:
            run.say(f"maps, {pair[1]}: {note}")
    writer.publish(STAGE, results, keep=wanted)
