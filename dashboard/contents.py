"""The pages that the dashboard and the report share, in the order of the menu."""

from .pages import (
    compare,
    conditionals,
    drought,
    operations,
    overview,
    sensitivity,
    stations,
    trends,
    uncertainty,
)

PAGES = [
    module.PAGE
    for module in (
        overview,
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
