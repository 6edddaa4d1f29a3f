"""What a result of method `paper` depends on, and how much new data it tolerates."""

from ...warehouse import Snapshot
from ...warehouse.results import METHODS, Provenance, StoredResult, Subject
from ..benchmark.drift import Drift
from ..benchmark.subjects import Subjects


def provenance_of(subjects: Subjects, model: str, target: str) -> Provenance:
    shared = {
        key: value for key, value in subjects.settings(model, target).items() if key != "reference_period"
    }
    own = {"paper_version": METHODS["paper"], "tolerance": subjects.project.benchmark.paper_tolerance}
    return {"settings": shared | own, "data": subjects.data(model, target)}


def result_stands(snapshot: Snapshot, subjects: Subjects, subject: Subject, stored: StoredResult) -> bool:
    model, target = subject
    series = [
        *subjects.study_series(target, subjects.project.models[model].forcing),
        (model, subjects.outputs[model, target]),
    ]
    return not Drift.since(snapshot, series, stored.run_id).is_material
