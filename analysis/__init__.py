"""Questions answered from scores, shared by the flows, the command, the dashboard and notebooks."""

from importlib import import_module
from typing import Any

__all__ = ["evaluate"]


def __getattr__(name: str) -> Any:
    """`evaluate` converts units and draws figures, so it lives in a higher layer and loads on first use."""
    if name != "evaluate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("..flows.evaluation", __name__).evaluate
