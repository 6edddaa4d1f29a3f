"""A row of `efficiencies` in words: first how much can be recovered, and then where."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Row = Mapping[str, Any]

_PLACES = {"forcing": "the forcing", "parameter": "the parameters", "structure": "the structure"}


def describe_unsplit(row: Row) -> str:
    if math.isnan(row["model_nats"]):
        return "There is too little data to hold any out."
    if not row["entropy_nats"] > 0:
        return "The observations all fall in one bin, so there is nothing to explain."
    return f"{_supplied(row)}; the rest is not split."


def describe_held_out(row: Row, shown: Sequence[str], probable: Sequence[str]) -> str:
    """Of the sources that are `shown` to lose information, the bounds are stated. The largest is first."""
    places = _places(row)
    guesses = [f"about {row[f'{source}_share']:.0%} in {places[source]}" for source in probable]
    guess = _lying(guesses) if guesses else ""
    if not shown:
        doubt = f"{_supplied(row)}. landaudit cannot tell that any of what it misses can be recovered"
        return f"{doubt}. Probably {guess}." if guess else f"{doubt}: it may all be sensor noise and drift."
    least = {source: math.floor(100 * row[f"{source}_share_low"]) for source in shown}
    recoverable = f"At least {sum(least.values())}% of what it misses can be recovered"
    if len(shown) == 1:
        where = f", and lies in {places[shown[0]]}"
    else:
        parts = _lying([f"at least {percent}% in {places[source]}" for source, percent in least.items()])
        where = f": {parts}"
    sentences = [f"{_supplied(row)}.", f"{recoverable}{where}."]
    if guess:
        sentences.append(f"Probably {guess}, but that is less certain.")
    if not row["leading_source"]:
        sentences.append("landaudit cannot tell which source is the largest.")
    elif len(shown) > 1 or guess:
        sentences.append(f"The largest source is {_PLACES[shown[0]]}.")
    return " ".join([*sentences, "The remainder may be sensor noise and drift."])


def describe_in_sample(row: Row, assimilates: bool) -> str:
    """For method `paper`, which cannot tell the forcing's errors from the observations'."""
    if assimilates or math.isnan(row["forcing_share"]) or not row["entropy_nats"] > 0:
        return f"{describe_unsplit(row).removesuffix('.')} (in-sample)."
    places = _places(row) | {"forcing": "forcing and observation error"}
    shares = {source: row[f"{source}_share"] for source in places if not math.isnan(row[f"{source}_share"])}
    if not row["is_structure_resolved"]:
        shares.pop("structure", None)
    where = _lying([f"{shares[s]:.0%} in {places[s]}" for s in sorted(shares, key=lambda s: -shares[s])])
    unresolved = "" if row["is_structure_resolved"] else "; structure not resolved"
    return f"{_supplied(row)}; of the rest, {where}{unresolved} (in-sample)."


def _supplied(row: Row) -> str:
    return f"The model supplies {max(row['model_nats'], 0) / row['entropy_nats']:.0%} of the information"


def _places(row: Row) -> dict[str, str]:
    is_apart = not math.isnan(row["parameter_share"])
    structure = "the structure" if is_apart else "parameters and structure together"
    return _PLACES | {"structure": f"{structure} (or a steady bias in an input)"}


def _lying(shares: Sequence[str]) -> str:
    """Join phrases like "5% in the forcing" into one clause, with the verb in the first."""
    listed = f"{', '.join(shares[:-1])} and {shares[-1]}" if len(shares) > 1 else shares[0]
    return listed.replace("% in", "% lies in", 1)
