"""What every section of the project file shares."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from ..errors import suggest


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, keys: Any) -> Any:
        if isinstance(keys, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in keys:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}; {suggest(key, known)}")
        return keys
