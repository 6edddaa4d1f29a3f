"""The science: arrays in, arrays out. Names load on first use, so that quick commands never import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .benchmark.scoring import information
    from .mixtures.estimator import GaussianMixtureMML
    from .regression.estimator import SparseGP

__all__ = ["GaussianMixtureMML", "SparseGP", "information"]

_HOMES = {
    "GaussianMixtureMML": ".mixtures.estimator",
    "SparseGP": ".regression.estimator",
    "information": ".benchmark.scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
