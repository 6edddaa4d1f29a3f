"""Print the benchmark's result."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..analysis.shares import SHARES, share_with_bound
from ..warehouse import Snapshot
from .terminal import grouped, say, show_table

_NATS = {
    "H(z)": "entropy",
    "signal": "signal",
    "I(z;u)": "forcing",
    "I(z;u,θ)": "parameter",
    "I(z;y)": "model",
    "anomaly": "anomaly",
}
_TITLES = {
    "held-out": "Information in nats, held out",
    "paper": "Information in nats by the 2016 recipe, in-sample",
}

Row = Mapping[str, Any]


def show_efficiencies(snapshot: Snapshot) -> None:
    results = snapshot.sql("from efficiencies order by target, model")
    for method, title in _TITLES.items():
        if not (rows := results.filter(method=method).to_dicts()):
            continue
        cells = [
            [
                *(row[name] for name in ("target", "model", "n_sites")),
                *(_fixed(row[f"{name}_nats"], 3) for name in _NATS.values()),
            ]
            for row in rows
        ]
        show_table(["target", "model", "sites", *_NATS], cells, title)
        show_shares(rows)
        for row in rows:
            say(f"{row['model']}, {row['target']}: {row['summary']}")
            if row["warning"]:
                say(f"  Warning: {row['warning']}", "yellow")
        for note, models in grouped((row["note"], row["model"]) for row in rows if row["note"]).items():
            say(f"Note on {models}: {note}")
        say()


def show_shares(rows: Sequence[Row]) -> None:
    """Those of these rows of `efficiencies` that have a split."""
    rows = [row for row in rows if row["forcing_share"] is not None]
    if held_out := [row for row in rows if row["method"] == "held-out"]:
        cells = [
            [row["model"], row["target"], *share_cells(row), row["leading_source"] or "cannot tell"]
            for row in held_out
        ]
        title = "Where the missing information lies: the best estimate, and its bound"
        show_table(["version", "target", *SHARES, "largest source"], cells, title)
    if in_sample := [row for row in rows if row["method"] == "paper"]:
        names = [SHARES[source] for source in ("forcing", "parameters", "structure")]
        cells = [
            [row["model"], row["target"], *(_with_interval(row, name) for name in names)] for row in in_sample
        ]
        headings = ["version", "target", "forcing and observation error", "parameters", "structure"]
        show_table(headings, cells, "Shares of the missing information, in-sample [95% interval]")


def share_cells(row: Row) -> list[str]:
    return [" ".join(filter(None, share_with_bound(row, name))) for name in SHARES.values()]


def _fixed(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:z.{digits}f}"


def _with_interval(row: Row, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    interval = "" if low is None else f" [{_fixed(low, 2)}, {_fixed(high, 2)}]"
    return _fixed(row[name], 2) + interval
