"""Fitted regressions as bytes. They are arrays and JSON, never pickles, so loading one runs no code."""

import dataclasses
import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy

from ...lib.benchmark.assessment import Assessment
from ...lib.benchmark.bins import Bins
from ...lib.benchmark.evidence import Evidence
from ...lib.benchmark.folds import Grouping, TimeFolds
from ...lib.benchmark.levels import Levels
from ...lib.benchmark.memory import PooledMemory, StationMemory
from ...lib.benchmark.per_site import Calibration, SiteFold, SiteRegression
from ...lib.benchmark.pooled import Correction, CorrectionFold, PooledFold, PooledRegression
from ...lib.benchmark.predictors import VersionRegressions, VersionSplit
from ...lib.benchmark.scaling import Bounds, Ranks, Ridge, Standard
from ...lib.benchmark.scoring import Histograms
from ...lib.benchmark.stacking import Blend, Stack
from ...lib.benchmark.store_fit import Stores
from ...lib.regression.posterior import Posterior
from ...warehouse import Snapshot
from ...warehouse.results import to_json
from ...warehouse.tables.benchmark import REGRESSIONS
from ...warehouse.views import name_of

_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(Assessment, Grouping, TimeFolds, Histograms, Bins),
        *(VersionSplit, VersionRegressions, Levels, Evidence, Stack, Blend),
        *(SiteRegression, SiteFold, Calibration, StationMemory, Stores),
        *(PooledRegression, PooledFold, Correction, CorrectionFold, PooledMemory),
        *(Bounds, Ranks, Ridge, Standard, Posterior),
    )
}


def content_key(*parts: Any) -> str:
    """A hash of arrays and of anything that JSON can spell."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else to_json(part).encode()
        )
    return digest.hexdigest()[:32]


def as_rows(fits: Mapping[str, Any], run_id: int) -> pl.DataFrame:
    """Rows of the `regressions` table."""
    states = [_encode(fit) for fit in fits.values()]
    checksums = [hashlib.sha256(state).hexdigest() for state in states]
    return pl.DataFrame({"key": list(fits), "state": states, "checksum": checksums}).with_columns(
        run_id=run_id
    )


def load(snapshot: Snapshot, keys: Collection[str]) -> dict[str, Any]:
    """The stored fits with these keys. Any that are missing or damaged are left out."""
    rows = snapshot.sql("select key, state, checksum from regressions where key in ?", [list(keys)])
    return {
        key: _decode(state)
        for key, state, checksum in rows.iter_rows()
        if hashlib.sha256(state).hexdigest() == checksum
    }


def damaged_files(snapshot: Snapshot) -> list[str]:
    """The files of `regressions` that are gone, or whose bytes are not Parquet. Any other error is raised."""
    damaged = []
    for file in snapshot.files(REGRESSIONS):
        try:
            data = snapshot.root.get(name_of(REGRESSIONS, file))
        except FileNotFoundError:
            data = b""
        try:
            pq.read_table(pa.BufferReader(data))
        except (pa.ArrowInvalid, OSError):  # the bytes are in memory, so no disk or network is at fault
            damaged.append(file)
    return damaged


def _encode(fit: Any) -> bytes:
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            name = str(len(arrays))
            arrays[name] = np.array(value, order="C")
            return {"array": name}
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__, "fields": fields}

    outline = json.dumps(fit, default=describe).encode()
    return safetensors.numpy.save({**arrays, "outline": np.frombuffer(outline, np.uint8)})


def _decode(state: bytes) -> Any:
    arrays = safetensors.numpy.load(state)

    def build(node: dict[str, Any]) -> Any:
        if node.keys() == {"array"} and isinstance(node["array"], str):
            return arrays[node["array"]]
        return _CLASSES[node["class"]](**node["fields"]) if node.keys() == {"class", "fields"} else node

    return json.loads(arrays["outline"].tobytes(), object_hook=build)
