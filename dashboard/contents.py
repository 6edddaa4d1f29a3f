"""The pages that the dashboard and the report share, in the order of the menu."""

from .pages import (
    compare,
    conditionals,
    drought,
    operations,
    overview,
    patterns,
    sensitivity,
    stations,
    trends,
    uncertainty,
)

PAGES = [
    module.PAGE
    for module in (
        overview,
        patterns,
        trends,
        uncertainty,
        compare,
        drought,
        stations,
        sensitivity,
        conditionals,
        operations,
    )
]
