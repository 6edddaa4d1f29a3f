"""Pieces of HTML. `Markup.format` escapes every plain string, so users' names stay text."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from markupsafe import Markup

from . import words
from .figures.style import Look

Tone = Literal["good", "bad", "warning", "plain"]

_SIGNS = {"good": "✓", "bad": "!", "warning": "!", "plain": "i"}
_STATES: dict[str, tuple[Tone, str]] = {
    **dict.fromkeys(("better", "gain", "wins"), ("good", "▲")),
    **dict.fromkeys(("worse", "loss", "loses"), ("bad", "▼")),
    **dict.fromkeys(("completed", "ingested"), ("good", "")),
    **dict.fromkeys(("failed", "killed", "refused", "stale"), ("bad", "")),
    **dict.fromkeys(("interrupted", "too little data"), ("warning", "")),
    "mixed": ("warning", "◆"),
}


@cache
def asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def join(pieces: Iterable[Any], separator: str = "") -> Markup:
    return Markup(separator).join(piece for piece in pieces if piece)


def brand(project: str) -> Markup:
    return Markup('<div class="brand"><i></i><div><b>landaudit</b><span>{}</span></div></div>').format(
        project
    )


def page_heading(title: str, purpose: str, is_synthetic: bool) -> Markup:
    badge = pill("Synthetic data", "warning") if is_synthetic else ""
    return Markup('<div class="page-heading"><div><h1>{}</h1>{}</div><p>{}</p></div>').format(
        title, badge, purpose
    )


def card_heading(title: str, meaning: str) -> Markup:
    return Markup('<div class="card-heading"><h4>{}</h4>{}</div>').format(title, meaning and note(meaning))


def note(text: str) -> Markup:
    return Markup('<p class="note">{}</p>').format(text)


def code(text: str) -> Markup:
    return Markup("<code>{}</code>").format(text)


def with_code(text: str) -> Markup:
    """A description in which backticks enclose names."""
    return join(code(part) if place % 2 else part for place, part in enumerate(text.split("`")))


def strong(text: str) -> Markup:
    return Markup("<b>{}</b>").format(text)


def empty(missing: str, command: str, condition: str) -> Markup:
    return Markup('<div class="empty"><b>{}</b><p>{} fills this{}.</p></div>').format(
        missing, code(command), condition and f", {condition}"
    )


def banner(tone: Tone, headline: str, detail: str = "") -> Markup:
    return Markup('<div class="banner {}"><i>{}</i><div><b>{}</b><p>{}</p></div></div>').format(
        tone, _SIGNS[tone], headline, detail
    )


def pill(text: str, tone: Tone) -> Markup:
    return Markup('<span class="pill {}">{}</span>').format(tone, text)


def tone_of(word: str) -> Tone:
    return _STATES.get(word, ("plain", ""))[0]


def state(word: str) -> Markup:
    """A verdict, outcome or status. Its word and sign carry the meaning, and colour only repeats it."""
    tone, sign = _STATES.get(word, ("plain", ""))
    return pill(f"{sign} {words.capital(word)}".strip(), tone)


def chip(name: str, look: Look) -> Markup:
    return Markup('<span class="chip"><i style="background:{}"></i>{}</span>').format(look.colour, name)


def meter(fraction: float | None, colour: str) -> Markup:
    width = min(max(fraction or 0, 0), 1)
    return Markup('<span class="meter"><i style="width:{:.1%};background:{}"></i></span>').format(
        width, colour
    )


def score(*pieces: str, may_wrap: bool = False) -> Markup:
    """A meter and what goes with it."""
    return Markup('<div class="score{}">{}</div>').format(" wraps" * may_wrap, join(pieces))


def figures(main: str, small: str = "") -> Markup:
    """A number, which a table aligns to the right, with a lesser line below it."""
    return Markup('<span class="figures">{}{}</span>').format(main, small and lesser(small))


def lesser(text: str) -> Markup:
    return Markup("<small>{}</small>").format(text)


def estimate(row: Mapping[str, Any], name: str, digits: int | None = None, *, signed: bool = False) -> Markup:
    return figures(words.number(row[name], digits, signed=signed), words.interval(row, name, digits))


def tiles(items: Iterable[tuple[str, str, str]]) -> Markup:
    """Headline numbers, each as label, value and detail."""
    tile = Markup('<div class="tile"><span>{}</span><b>{}</b><small>{}</small></div>')
    return Markup('<div class="tiles">{}</div>').format(join(tile.format(*item) for item in items))


def entries(items: Iterable[tuple[str, str, str]]) -> Markup:
    """A list whose items each have a heading, a text and a link."""
    entry = Markup('<li><div class="entry-heading">{}{}</div><p>{}</p></li>')
    listed = join(entry.format(heading, link, text) for heading, text, link in items)
    return Markup('<ul class="entries">{}</ul>').format(listed)


def folded(summary: str, content: Markup) -> Markup:
    return Markup('<details class="folded"><summary>{}</summary>{}</details>').format(summary, content)


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], *, is_whole: bool = False) -> Markup:
    """A column's numbers get the same decimals. They, and cells made by `figures`, go to the right.

    A table that `is_whole` never scrolls: where it is too narrow, each row becomes a labelled list.
    """
    values = [list(row) for row in rows]
    sizes = (
        max((abs(v) for v in column if isinstance(v, float)), default=0)
        for column in zip(*values, strict=True)
    )
    decimals = [words.decimals_for(size) for size in sizes]
    cells = [list(map(_cell, row, decimals)) for row in values]
    sides = [
        "right" if any(row[column].startswith('<span class="figures">') for row in cells) else "left"
        for column in range(len(headings))
    ]

    labels = [Markup(' data-label="{}"').format(heading) if is_whole else "" for heading in headings]

    def line(tag: str, values: Sequence[str]) -> Markup:
        cell = Markup('<{0} class="{1}"{2}>{3}</{0}>')
        return Markup("<tr>{}</tr>").format(
            join(cell.format(tag, *parts) for parts in zip(sides, labels, values, strict=True))
        )

    return Markup(
        '<div class="table{}" tabindex="0"><table><thead>{}</thead><tbody>{}</tbody></table></div>'
    ).format(" whole" * is_whole, line("th", headings), join(line("td", row) for row in cells))


def _cell(value: Any, decimals: int) -> Markup:
    if isinstance(value, bool):
        return Markup("yes" if value else "no")
    if isinstance(value, int | float):
        return figures(words.number(value, 0 if isinstance(value, int) else decimals))
    return Markup.escape(words.MISSING if value is None else value)
