"""Print the benchmarks that each version fails to beat, the leading inputs, and `paper`'s control."""

import polars as pl

from ..dashboard.words import count
from ..warehouse import Snapshot
from .terminal import grouped, say

_MOST_NAMES = 2
_SHORT_NAMES = ("climatology", "1-variable linear", "2-variable linear", "3-variable clustered")


def show_attribution(snapshot: Snapshot) -> None:
    _show_section("Against the simple benchmarks, held out", _ladder_lines(snapshot))
    _show_section("Inputs that add most, held out, in nats", _input_lines(snapshot))
    _show_section("How much of the 2016 recipe's result is memory", _memory_lines(snapshot))


def _show_section(title: str, lines: list[tuple[str, str, str]]) -> None:
    """Lines of (target, model, text). Versions of which the same is said share a line."""
    if not lines:
        return
    say(title, "bold")
    for (target, text), models in grouped(((target, text), model) for target, model, text in lines).items():
        say(f"{target} ({models}): {text}.")
    say()


def _ladder_lines(snapshot: Snapshot) -> list[tuple[str, str, str]]:
    rows = snapshot.sql("from ladder order by target, model, rung")
    lines = []
    for (target, model), its in rows.group_by("target", "model", maintain_order=True):
        failures = [
            f"{verb} {', '.join(_SHORT_NAMES[rung] for rung in rungs)}"
            for outcome, verb in (("loses", "loses to"), ("ties", "does not clearly beat"))
            if (rungs := its.filter(outcome=outcome)["rung"].to_list())
        ]
        everything = f"beats all {len(its)}" if len(its) > 1 else f"beats {_SHORT_NAMES[its['rung'][0]]}"
        lines.append((target, model, "; ".join(failures) or everything))
    return lines


def _input_lines(snapshot: Snapshot) -> list[tuple[str, str, str]]:
    rows = snapshot.sql("from input_information order by target, model, added_nats desc, name")
    return [
        (target, model, "; ".join(filter(None, (_leaders(its, "forcing"), _leaders(its, "parameter")))))
        for (target, model), its in rows.group_by("target", "model", maintain_order=True)
    ]


def _leaders(rows: pl.DataFrame, kind: str) -> str | None:
    if (rows := rows.filter(kind=kind)).is_empty():
        return None
    clear = rows.filter(pl.col("added_nats_low") > 0).select("name", "added_nats").head(_MOST_NAMES)
    return (
        ", ".join(f"{name} {nats:.2f}" for name, nats in clear.iter_rows()) or f"no {kind} clearly adds any"
    )


def _memory_lines(snapshot: Snapshot) -> list[tuple[str, str, str]]:
    rows = snapshot.sql(
        """select target, model, meaningless_efficiency, real_efficiency, len(control_sites) from paper_checks
        where meaningless_efficiency is not null order by all"""
    )
    return [
        (
            target,
            model,
            f"meaningless weather scores {meaningless:.2f} H(z) and the real weather {real:.2f} H(z), "
            f"at {count(n_sites, 'station')}",
        )
        for target, model, meaningless, real, n_sites in rows.iter_rows()
    ]
