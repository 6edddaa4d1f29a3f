"""The `monitor` stage: verdicts and trends for the scores that have changed."""

from collections import defaultdict
from typing import Any

from ..analysis.causes import Lineage
from ..warehouse.results import METHODS, Result, Subject, fingerprint
from .run import Run

Scores = dict[str, dict[str, str]]
"""The benchmark's current `result_id`, by version and target."""

_VERDICTS = "select model, target, verdict from comparisons where model in ? order by all"


def monitor(run: Run) -> None:
    scores: Scores = defaultdict(dict)
    query = """select subject[1], subject[2], result_id from current_results
        semi join skill using (result_id) where stage = 'benchmark'"""
    for model, target, result_id in run.warehouse.sql(query).iter_rows():
        if model in run.project.models:
            scores[model][target] = result_id
    _follow_trends(run, scores)
    _rank_versions(run, scores)
    _compare_versions(run, scores)


def _compare_versions(run: Run, scores: Scores) -> None:
    writer, project, baseline = run.warehouse, run.project, run.project.baseline or ""
    lineage = Lineage(writer, project)
    sites = fingerprint(writer.sql("select site, latitude, land_cover from sites order by site").rows())
    wanted: dict[Subject, dict[str, Any]] = {}
    for model in project.models:
        targets = sorted(scores[model].keys() & scores[baseline].keys())
        if model == baseline or not targets:
            continue
        causes = {t: lineage.cause(baseline, model, [m for m in scores if t in scores[m]]) for t in targets}
        involved = {baseline, model, *(step.to_model for cause in causes.values() for step in cause.steps)}
        wanted[(model,)] = {
            "method_version": METHODS["monitor"],
            "settings": project.verdicts.model_dump(),
            "baseline": baseline,
            "scores": {name: scores[name] for name in involved},
            "causes": causes,
            "sites": sites,
        }
    results = []
    if due := run.outdated("comparisons", wanted):
        from ..tasks.monitoring.verdicts import judge_version  # scipy would slow a run with nothing to do

        done = run.map(judge_version, [(writer, project, baseline, *s) for s in due], "Comparing versions")
        results = [Result(subject, wanted[subject], rows) for subject, rows in zip(due, done, strict=True)]
    writer.publish("comparisons", results, keep=wanted)
    if due and "split" in run.stages_ahead:  # which may take long, and leaves the verdicts as they are
        for model, target, verdict in writer.sql(_VERDICTS, [[model for (model,) in due]]).iter_rows():
            run.say(f"Verdict on {model} against {baseline}, {target}: {verdict}")


def _rank_versions(run: Run, scores: Scores) -> None:
    by_target: Scores = defaultdict(dict)
    for model, its in scores.items():
        for target, result_id in its.items():
            by_target[target][model] = result_id
    settings = {"method_version": METHODS["monitor"], "settings": run.project.verdicts.model_dump()}
    wanted: dict[Subject, dict[str, Any]] = {
        (target,): settings | {"scores": its} for target, its in by_target.items() if len(its) > 1
    }
    results = []
    if due := run.outdated("ranking", wanted):
        from ..tasks.monitoring.verdicts import rank_target

        done = run.map(rank_target, [(run.warehouse, run.project, *s) for s in due], "Ranking versions")
        results = [Result(subject, wanted[subject], rows) for subject, rows in zip(due, done, strict=True)]
    run.warehouse.publish("ranking", results, keep=wanted)


def _follow_trends(run: Run, scores: Scores) -> None:
    writer, project, baseline = run.warehouse, run.project, run.project.baseline or ""
    wanted: dict[Subject, dict[str, Any]] = {
        (model, target): {
            "method_version": METHODS["monitor"],
            "settings": project.alerts.model_dump(include={"loss_nats", "loss_rmse", "loss_months"}),
            "margins": project.verdicts.model_dump(),
            "baseline": baseline,
            "scores": {name: scores[name].get(target) for name in (baseline, model)},
        }
        for model in project.models
        for target in scores[model]
    }
    results = []
    if due := run.outdated("trends", wanted):
        from ..tasks.monitoring.trends import follow_trends

        losing = set(writer.sql("select model, target from skill_losses").rows())
        done = run.map(follow_trends, [(writer, project, *s, s in losing) for s in due], "Following trends")
        results = [Result(subject, wanted[subject], rows) for subject, rows in zip(due, done, strict=True)]
    writer.publish("trends", results, keep=wanted)
