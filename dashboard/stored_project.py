"""The project as it was when its results were stored.

The project file can be edited at any time. A page that took its baseline from the file and its verdicts from
the warehouse would contradict itself until the next run.
"""

from typing import Any

from ..warehouse import Snapshot
from ..warehouse.project import Project
from ..warehouse.project.models import Model
from ..warehouse.results import current_results


def as_stored(project: Project, snapshot: Snapshot) -> Project:
    """`project` with the versions, step, baseline and margins that the snapshot's results were made with."""
    models, verdicts = dict(project.models), project.verdicts
    benchmark: dict[str, Any] = {"baseline": project.baseline}
    for subject, scores in sorted(current_results(snapshot, "benchmark").items()):
        settings = scores.provenance.get("settings", {})
        benchmark["step"] = settings.get("step", project.benchmark.step)
        models.setdefault(subject[0], Model.model_construct(forcing=settings.get("forcing")))
    for judged in current_results(snapshot, "comparisons").values():
        benchmark["baseline"] = judged.provenance["baseline"]
        margins = judged.provenance["settings"]
        verdicts = verdicts.model_copy(update={key: margins.get(key, value) for key, value in verdicts})
    changes = {"models": models, "verdicts": verdicts}
    return project.model_copy(update=changes | {"benchmark": project.benchmark.model_copy(update=benchmark)})
