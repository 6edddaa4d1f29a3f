"""The `drought` stage: percentiles at the stations, their skill, and each version against the baseline."""

from typing import Any

import polars as pl

from ..analysis.drought_series import MONITOR_VARIABLE, Holdings
from ..tasks.batches import site_batches
from ..warehouse.errors import listed
from ..warehouse.results import METHODS, DataVersions, Result, Subject, current_results, fingerprint
from ..warehouse.tables.drought import DROUGHT, DROUGHT_RECORDS
from ..warehouse.writer import matching
from .run import Run

Wanted = dict[Subject, dict[str, Any]]


def drought(run: Run) -> None:
    writer, project, baseline = run.warehouse, run.project, run.project.baseline or ""
    holdings, versions = Holdings(writer, project), DataVersions(writer)
    sites = fingerprint(
        writer.sql("select site, latitude < 0, utc_offset_hours from sites order by 1").rows()
    )

    def provenance(
        datasets: list[str], targets: list[str], *, with_references: bool = True
    ) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for target in targets:
            references = holdings.references(target) if with_references else {}
            suppliers = [dataset for sources in references.values() for dataset in sources]
            stations = [holdings.sites[dataset, target] for dataset in datasets]
            stations += [sorted(its) for sources in references.values() for its in sources.values()]
            its_versions = versions.of([*datasets, *suppliers], [target, MONITOR_VARIABLE])
            data[target] = [its_versions, fingerprint(stations)]
        settings = project.drought and project.drought.model_dump(exclude={"targets"})
        return {"method": METHODS["drought"], "settings": settings, "sites": sites, "data": data}

    _rank(run, holdings, {s: provenance([s[0]], [s[1]], with_references=False) for s in holdings.sites})
    scored: Wanted = {s: provenance([s[0]], [s[1]]) for s in holdings.sites if holdings.references(s[1])}
    _publish(run, "drought skill", "score_dataset", scored, "Scoring drought")
    pairs: Wanted = {
        (baseline, model): provenance([baseline, model], targets) | {"level": project.verdicts.significance}
        for model in project.models
        if model != baseline and (targets := holdings.targets(baseline, model))
    }
    _publish(run, "drought comparisons", "compare_versions", pairs, "Comparing droughts")
    for (dataset, target), its in holdings.too_coarse.items():
        run.say(
            f"drought: {dataset} has {target} less often than daily at {listed(its)}, so it is not ranked."
        )
    if project.drought and not (holdings.sites or holdings.too_coarse):
        run.say(f"drought: no version or observations dataset has any of {listed(project.drought.targets)}.")


def _rank(run: Run, holdings: Holdings, wanted: Wanted) -> None:
    writer, results = run.warehouse, []
    due = run.outdated("drought", wanted)
    for dataset, target in current_results(writer, "drought").keys() - (wanted.keys() - due):
        writer.replace(DROUGHT, where=matching(dataset=dataset, target=target))
    if due:
        from ..tasks.drought.stations import rank_stations  # numba would slow a run with nothing to do

        calls = [
            (writer, run.project.drought, dataset, target, batch)
            for dataset, target in due
            for batch in site_batches(writer, holdings.sites[dataset, target], [dataset], [target])
        ]
        files, frames = zip(*run.map(rank_stations, calls, "Ranking days"), strict=True)
        writer.add_files(DROUGHT, [file for its in files for file in its])
        for dataset, target in due:
            records = pl.concat(frames).filter(dataset=dataset, target=target)
            results.append(Result((dataset, target), wanted[dataset, target], {DROUGHT_RECORDS: records}))
            if short := records.filter(n_categories=0)["site"].to_list():
                run.say(
                    f"drought: the record of {target} in {dataset} is too short for categories at "
                    f"{listed(short, 5)}. The table `drought_records` has the counts."
                )
    writer.publish("drought", results, keep=wanted)


def _publish(run: Run, stage: str, task_name: str, wanted: Wanted, description: str) -> None:
    results = []
    if due := run.outdated(stage, wanted):
        from ..tasks.drought import stations

        done = run.map(
            getattr(stations, task_name), [(run.warehouse, run.project, *s) for s in due], description
        )
        results = [Result(subject, wanted[subject], rows) for subject, rows in zip(due, done, strict=True)]
    run.warehouse.publish(stage, results, keep=wanted)
