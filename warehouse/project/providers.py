"""The dataset keys that gridded formats and services need."""

from .section import Section


class ProviderKeys(Section):
    pass
