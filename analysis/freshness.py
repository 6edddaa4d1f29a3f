"""Whether stored scores still describe the versions. A gate must not pass on ones that do not."""

from collections.abc import Iterator, Sequence

from ..warehouse import Snapshot
from ..warehouse.errors import LandauditError
from ..warehouse.heartbeat import RUN, facts_if_alive
from ..warehouse.project import Project

_MOST_CAUSES = 5
_REFUSED = "select path, dataset, cause from files where status = 'refused' and dataset in ? order by all"
_LAST_ATTEMPTS = """select stage, run_id, stages.status, message from stages join runs using (run_id)
    where stage in ('ingest', 'simulate', 'benchmark')
    qualify run_id = max(run_id) over (partition by stage) order by run_id, stage"""
_UNSCORED = """select distinct dataset from changes where dataset in ?
    and run_id >= (select min(run_id) from out_of_date where stage = 'benchmark') order by dataset"""
_OTHER_STEPS = """select distinct provenance ->> '/settings/step' as step from current_results
    where stage = 'benchmark' and subject[1] in ? and step <> ?"""


def datasets_behind(project: Project, versions: Sequence[str]) -> list[str]:
    """Those that the versions' scores are made from. The built-in model's output follows its inputs."""
    computed = [project.models[name] for name in versions if project.models[name].run]
    inputs = (name for model in computed for name in (model.forcing, model.parameters) if name)
    return list(dict.fromkeys([*versions, *project.observations, *inputs]))


def require_current_scores(
    snapshot: Snapshot, project: Project, versions: Sequence[str], unread: Sequence[str] = ()
) -> None:
    """Raise, with the causes, unless the scores are current. `unread` are files that no run has taken in."""
    causes = [*_causes(snapshot, project, versions), *(f"{path} has not been read yet." for path in unread)]
    if causes := list(dict.fromkeys(causes)):
        more = [f"There are {len(causes) - _MOST_CAUSES:,} more."] * (len(causes) > _MOST_CAUSES)
        opening = "There is no verdict, because the stored scores may be of older data."
        advice = "Mend what is named, then run `landaudit run`."
        raise LandauditError("\n".join([opening, *causes[:_MOST_CAUSES], *more, advice]))


def _causes(snapshot: Snapshot, project: Project, versions: Sequence[str]) -> Iterator[str]:
    datasets = datasets_behind(project, versions)
    for path, dataset, cause in snapshot.sql(_REFUSED, [datasets]).iter_rows():
        yield f"{path} ({dataset}) was refused: {cause}."
    for stage, run, status, message in snapshot.sql(_LAST_ATTEMPTS).iter_rows():
        if stage == "simulate" and not any(project.models[name].run for name in versions):
            continue
        if status == "planned" and (facts_if_alive(snapshot.root, RUN) or {}).get("run_id") != run:
            yield f"Run {run} was stopped before it had scored the versions."
        elif status == "failed":
            lines = (message or "It gave no cause.").splitlines()
            if ours := [line for line in lines if _may_concern(line, project, versions)]:
                yield f"Run {run} failed: {ours[0]}"
    for dataset in snapshot.sql(_UNSCORED, [datasets]).to_series():
        yield f"The data of {dataset} has changed since it was scored."
    for step in snapshot.sql(_OTHER_STEPS, [list(versions), project.benchmark.step]).to_series():
        yield f"The scores are at a step of {step}, and the project now asks for {project.benchmark.step}."


def _may_concern(problem: str, project: Project, versions: Sequence[str]) -> bool:
    """True unless the problem names other versions only."""
    named = {name for name in project.models if repr(name) in problem or f"({name})" in problem}
    return not named or not named.isdisjoint(versions)
