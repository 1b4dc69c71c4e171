"""The base of every TOML file that people type, and its reader and writer."""

import difflib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import tomlkit
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from sixdof_schemas.atomic import write_text
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.text import read_text


def suggest(word: str, choices: Iterable[str]) -> str:
    """The part of a message that offers the nearest of `choices`, or lists them."""
    known = list(choices)
    near = difflib.get_close_matches(word, known, n=1)
    if near:
        return f"did you mean {near[0]!r}?"
    return f"use one of {', '.join(known[:20])}{', ...' if len(known) > 20 else '.'}"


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

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise SixdofError(f"{path} is missing; docs/formats.md shows what to write in it.")
        try:
            return cls.model_validate(tomllib.loads(read_text(path, limit_mib=1)))
        except tomllib.TOMLDecodeError as error:
            raise SixdofError(
                f"{path}: {error}. Write each setting as key = value, with text in straight quotes "
                "and a point in decimals."
            ) from None
        except ValidationError as error:
            raise SixdofError(f"{path}: {explain(error)}") from None

    def write(self, path: Path) -> None:
        write_text(path, tomlkit.dumps(self.model_dump(mode="json", exclude_unset=True, exclude_none=True)))


def explain(error: ValidationError) -> str:
    """Every problem that pydantic found, as one line with dotted keys."""
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            cause = "missing; add it"
        elif problem["type"] != "value_error":
            cause += f", but it is {repr(problem['input'])[:60]}"
        problems.append(f"{key}: {cause}" if key else cause)
    return "; ".join(problems)
