"""Print the benchmark's result."""

from collections.abc import Mapping
from typing import Any

from ..warehouse import Snapshot
from .terminal import grouped, say, show_table

_TITLES = {
    "held-out": "Information in nats, held out; shares of what is missing [95% interval]",
    "paper": "Information in nats by the 2016 recipe, in-sample; shares of what is missing",
}
_NATS = {
    "H(z)": "entropy",
    "I(z;u)": "forcing",
    "I(z;u,θ)": "parameter",
    "I(z;y)": "model",
    "anomaly": "anomaly",
}
_SHARES = {"forcing": "forcing_share", "parameters": "parameter_share", "structure": "structure_share"}


def show_efficiencies(snapshot: Snapshot, only: str | None = None) -> None:
    results = snapshot.sql(
        "from efficiencies where model = coalesce(?, model) order by target, model", [only]
    )
    for method, title in _TITLES.items():
        if not (rows := results.filter(method=method).to_dicts()):
            continue
        cells = [
            [
                *(row[name] for name in ("target", "model", "n_sites")),
                *(_fixed(row[f"{name}_nats"], 3) for name in _NATS.values()),
                *(_share(row, name) for name in _SHARES.values()),
            ]
            for row in rows
        ]
        show_table(["target", "model", "sites", *_NATS, *_SHARES], cells, title)
        for row in rows:
            say(f"{row['model']}, {row['target']}: {row['summary']}")
            if row["warning"]:
                say(f"  Warning: {row['warning']}", "yellow")
        for note, models in grouped((row["note"], row["model"]) for row in rows if row["note"]).items():
            say(f"Note on {models}: {note}")
        say()


def _fixed(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"


def _share(row: Mapping[str, Any], name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    interval = "" if low is None else f" [{_fixed(low, 2)}, {_fixed(high, 2)}]"
    return _fixed(row[name], 2) + interval
