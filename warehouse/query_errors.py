"""DuckDB's messages, where they would mislead."""

import re

from .errors import suggest
from .views import view_names

_NO_SUCH_VIEW = re.compile(r'Catalog Error: Table with name (.+) does not exist!(\nDid you mean ".*"\?)?')


def naming_a_real_view(message: str) -> str:
    """DuckDB is given only the views that a query names, so its own suggestion is one of its catalogue's."""
    return _NO_SUCH_VIEW.sub(
        lambda found: f"There is no view {found[1]!r}; {suggest(found[1], view_names())}.", message
    )
