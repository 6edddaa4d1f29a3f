"""Which station a table's rows are from."""

import re

import polars as pl

from ....warehouse.errors import InputError
from ..base import Context
from .cells import check_filled, runs_of, words
from .headers import plain_name
from .tabular import require

_SITE_HEADING = re.compile(r"(site|station|stn|gauge|gage|basin|plot|location|tower)_?(id|no|name|code)?|id")
_EASILY_MET = re.compile(r"\d{1,3}|(19|20)\d\d")  # a month, a version or a year may spell these


def site_column(cells: pl.DataFrame, context: Context) -> pl.Series:
    """Identifiers as the sites table spells them."""
    require(cells, "site")
    typed = cells["site"] if cells["site"].dtype == pl.Categorical else words(cells["site"])
    check_filled(typed)
    sites = typed.cast(pl.Categorical)
    distinct, which, lengths = runs_of(sites)
    names = [site and context.known_site(site) for site in words(distinct)]
    if names != distinct.to_list():
        sites = pl.Series("site", names, pl.Categorical).gather(which.repeat(lengths))
        check_filled(sites)
    return sites


def site_by_pattern(file_name: str, pattern: str, context: Context) -> str:
    before, after = (re.escape(part).replace(r"\*", ".*") for part in pattern.split("{site}"))
    for name in (file_name, file_name.rpartition(".")[0]):
        # A site's own name may hold the separator, so a known one is looked for first.
        for site in ("|".join(map(re.escape, sorted(context.details, key=len, reverse=True))), ".+?"):
            if site and (match := re.fullmatch(f"{before}({site}){after}", name, re.IGNORECASE)):
                return context.known_site(match[1])
    raise InputError(f"its name does not fit site_in_name = {pattern!r}")


def site_in_name(file_name: str, headings: list[str], context: Context) -> str:
    """The one known site that stands as a word in the file's name."""
    for heading in headings:
        if _SITE_HEADING.fullmatch(plain_name(heading)):
            raise InputError(
                f"it has no column 'site'. If {heading!r} holds the sites, set columns = {{ site = "
                f'"{heading}" }}; if not, set `site` or `site_in_name`'
            )
    stem = file_name.rpartition(".")[0] or file_name
    if (whole := context.known_site(stem)) in context.details:
        return whole
    words_in_name = _as_words(stem)
    named = [s for s in context.details if _as_words(s) in words_in_name and not _EASILY_MET.fullmatch(s)]
    named = [s for s in named if not any(s != other and _as_words(s) in _as_words(other) for other in named)]
    if len(named) != 1:
        found = f"the sites {', '.join(named[:5])}" if named else "no known site"
        raise InputError(
            f"it has no column 'site', and its name holds {found}. Name the column in `columns`, set `site`, "
            'or say where the name has the site, as in site_in_name = "{site}_*.csv"'
        )
    return named[0]


def _as_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", f" {name.casefold()} ")
