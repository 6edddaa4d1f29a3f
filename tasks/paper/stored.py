"""Where fits are kept: in `paper_regressions`, and before that each in a file of its own.

A run's tables count only once it ends, and these regressions take hours. The files outlive a killed run.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import safetensors.numpy
from safetensors import SafetensorError

from ...warehouse import Snapshot
from ...warehouse.root import Root

if TYPE_CHECKING:
    from ...lib.benchmark.paper import Fit

WAITING = ".paper-fits"


def leave_waiting(root: Root, key: str, fit: "Fit") -> None:
    root.put(f"{WAITING}/{key}", safetensors.numpy.save({name: np.array(v) for name, v in vars(fit).items()}))


def is_waiting(root: Root, key: str) -> bool:
    try:
        return bool(_waiting(root, key))
    except (FileNotFoundError, SafetensorError):
        return False


def waiting_rows(root: Root, keys: Iterable[str], run_id: int) -> pl.DataFrame:
    """Rows of `paper_regressions`."""
    return pl.DataFrame({"key": key, "run_id": run_id, **_waiting(root, key)} for key in keys)


def _waiting(root: Root, key: str) -> dict[str, Any]:
    arrays = safetensors.numpy.load(root.get(f"{WAITING}/{key}"))
    return {name: array.tolist() for name, array in arrays.items()}


def stored_keys(snapshot: Snapshot) -> set[str]:
    return set(snapshot.sql("select key from paper_regressions")["key"])


def load(snapshot: Snapshot, column: str, keys: Mapping[str, str]) -> dict[str, np.ndarray]:
    """An array column of the fits that `keys` names for each station."""
    rows = snapshot.sql(f"select key, {column} from paper_regressions where key in ?", [list(keys.values())])
    by_key = {key: values.to_numpy() for key, values in zip(rows["key"], rows[column], strict=True)}
    return {site: by_key[key] for site, key in keys.items()}


def count_processes(snapshot: Snapshot, keys: Iterable[str]) -> dict[str, int]:
    counts = """select coalesce(sum(n_processes), 0)::int as n_regressions,
    coalesce(sum(n_unconverged), 0)::int as n_unconverged from paper_regressions where key in ?::text[]"""
    return snapshot.sql(counts, [list(keys)]).row(0, named=True)
