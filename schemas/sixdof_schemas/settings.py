"""The base of every TOML file that people type."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from sixdof_schemas.names import suggest


class Settings(BaseModel):
    """Keys are read in any letter case. An unknown key is refused, as a misspelt offset would be lost."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        folded = {key.strip().lower(): value for key, value in given.items()}
        if len(folded) < len(given):
            raise ValueError("a key is given twice in different letter case; keep one")
        unknown = [key for key in folded if key not in cls.model_fields]
        if unknown:
            raise ValueError(" ".join(f"unknown key {k!r}; {suggest(k, cls.model_fields)}" for k in unknown))
        return folded
