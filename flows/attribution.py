"""The `attribution` stage: which inputs carry the information, and which simple benchmarks a version beats.

It follows the held-out benchmark's training, so a run that only scores new days forward does nothing here.
"""

from ..tasks.benchmark.planning import BENCHMARK
from ..warehouse.results import METHODS, Result, current_results
from .run import Run

STAGE = "attribution"


def attribution(run: Run) -> None:
    writer, project = run.warehouse, run.project
    wanted = {
        subject: {
            "method": METHODS["attribution"],
            "benchmark": [result.provenance["settings"], result.provenance["training"]["key"]],
        }
        for subject, result in current_results(writer, BENCHMARK).items()
        if subject[0] in project.models and project.benchmark_forcing(subject[0])
    }
    studies: dict[tuple[str, str], list[str]] = {}
    for model, target in run.outdated(STAGE, wanted):
        studies.setdefault((target, project.benchmark_forcing(model)), []).append(model)
    results = []
    if studies:
        from ..tasks.attribution.versions import (
            attribute,
        )  # numba and scipy would slow a run with nothing to do

        calls = [(writer, project, *study, models) for study, models in studies.items()]
        for (target, _), tables in zip(studies, run.map(attribute, calls, "Attribution"), strict=True):
            results += [
                Result((model, target), wanted[model, target], rows) for model, rows in tables.items()
            ]
    writer.publish(STAGE, results, keep=wanted)
