"""Which conditionals a project has, what each depends on, and when one is due again."""

from collections.abc import Mapping
from typing import Any

from ...warehouse.pairing import observation_sources
from ...warehouse.project import Project
from ...warehouse.project.conditionals import SEBS_KEYS
from ...warehouse.reader import Snapshot
from ...warehouse.results import METHODS, DataVersions, Provenance, StoredResult, Subject, fingerprint
from ...warehouse.variables import CONDITIONED
from .sebs import INPUTS, input_datasets
from .vegetation import VEGETATION, fixed_fractions

LARGE = 20_000
"""Pairs from which a fit rests on a small sample of them, so that a few more cannot move it."""

Provenances = dict[Subject, dict[str, Any]]


def sebs_provenances(snapshot: Snapshot, project: Project) -> Provenances:
    names = [name for name, section in project.satellite.items() if section.run]
    if not names:
        return {}
    versions, sites = DataVersions(snapshot), _sites_version(snapshot, project, "*")
    return {
        (name,): {
            "method": METHODS["sebs"],
            "settings": project.satellite[name].model_dump(include={"emissivity", "hours"}),
            "inputs": input_datasets(project, name),
            "sites": sites,
            "data": versions.of(input_datasets(project, name), [*INPUTS, VEGETATION]),
        }
        for name in names
    }


def provenances(snapshot: Snapshot, project: Project) -> Provenances:
    """Every dataset and target that has both values and observations."""
    versions = DataVersions(snapshot)
    shared = {
        "method": METHODS["conditionals"],
        "seed": project.benchmark.seed,
        "forcing": list(versions.of(project.forcing, [VEGETATION])),
        "sites": _sites_version(snapshot, project, "site, land_cover, utc_offset_hours, longitude"),
        **project.conditionals.model_dump(exclude={"refit_fraction"}),
    }
    stations = {target: observation_sources(snapshot, project, target) for target in CONDITIONED}
    wanted: Provenances = {}
    for dataset in [*project.satellite, *project.models]:
        if dataset in project.models:
            targets, own = (
                [t for t in project.benchmark.targets or CONDITIONED if t in CONDITIONED],
                {"step": project.benchmark.step},
            )
        else:
            targets, own = (
                list(CONDITIONED),
                project.satellite[dataset].model_dump(include={"run", *SEBS_KEYS}),
            )
        for target in targets:
            if stations[target] and versions.of([dataset], [target]):
                data = versions.of([dataset, *project.observations], [target, VEGETATION])
                data |= versions.of(project.forcing, [VEGETATION])
                settings = fingerprint(shared | own | {"stations": stations[target]})
                wanted[dataset, target] = {"settings": settings, "data": data}
    return wanted


def unchanged_checksum(stored: StoredResult | None, wanted: Provenance) -> str | None:
    """The checksum of pairs that would need no new fit.

    A large result is stored again even so, or its pairs would be read on every later run.
    """
    if stored and stored.changes(wanted) == {"data"} and stored.provenance["n"] < LARGE:
        return stored.provenance["pairs"]
    return None


def fit_stands(snapshot: Snapshot, project: Project, subject: Subject, stored: StoredResult) -> bool:
    """Whether too little has changed since a fit, at every site, to be worth another."""
    if stored.provenance["n"] < LARGE or not project.conditionals.refit_fraction:
        return False
    query = """with held as (
            select dataset, site, variable, sum(seconds) / sum(n) as step from sensors
            where dataset in $datasets and variable in ($target, $vegetation) group by all),
        pair_step as (
            select site, greatest(step, $step) as seconds from held
            where dataset = $dataset and variable = $target
            and site in (select site from held where dataset <> $dataset and variable = $target)),
        changed as (
            select dataset, site, variable, sum(n_added + n_revised + coalesce(n_withdrawn, 0)) as n
            from changes where run_id > $since group by all),
        fitted as (select site, n from mixtures where dataset = $dataset and target = $target)
        select count(*) from changed join held using (dataset, site, variable)
        join pair_step using (site) left join fitted using (site)
        where changed.n * if(step > 0 and seconds > 0, step / seconds, 1)
            >= greatest($fraction * coalesce(fitted.n, 0), $least)"""
    dataset, target = subject
    bindings = {
        "datasets": [dataset, *project.observations, *project.forcing],
        "dataset": dataset,
        "target": target,
        "vegetation": VEGETATION,
        "step": project.benchmark.step_seconds if dataset in project.models else 0,
        "since": stored.run_id,
        "fraction": project.conditionals.refit_fraction,
        "least": project.conditionals.min_pairs,
    }
    return snapshot.sql(query, bindings).item() == 0


def rivals(project: Project, subjects: Mapping[Subject, Any]) -> list[tuple[str, str, str]]:
    """(dataset, other, target): each version with the baseline and the one before it; products likewise."""
    found = set()
    for target in CONDITIONED:
        for group, reference in ((project.models, project.baseline), (project.satellite, None)):
            names = [name for name in group if (name, target) in subjects]
            for place, name in enumerate(names):
                first = reference if reference and reference in names else names[0]
                if name != first:
                    found |= {
                        (name, other, target) for other in (first, names[max(place - 1, 0)]) if other != name
                    }
    return sorted(found)


def _sites_version(snapshot: Snapshot, project: Project, columns: str) -> str:
    return fingerprint(
        [
            snapshot.sql(f"select {columns} from sites order by site").rows(),
            fixed_fractions(snapshot, project),
        ]
    )
