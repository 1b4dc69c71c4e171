"""Reading and writing the TOML files that people type."""

import tomllib
from pathlib import Path
from typing import TypeVar

import tomlkit
from pydantic import ValidationError

from sixdof_data.core.atomic import write_text
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.text import read_text
from sixdof_schemas.settings import Settings

Model = TypeVar("Model", bound=Settings)


def read_toml(model: type[Model], path: Path) -> Model:
    if not path.is_file():
        raise SixdofError(f"{path} is missing; docs/formats.md shows what to write in it.")
    try:
        return model.model_validate(tomllib.loads(read_text(path, limit_mib=1)))
    except tomllib.TOMLDecodeError as error:
        raise SixdofError(
            f"{path}: {error}. Write each setting as key = value, with text in straight quotes "
            "and a point in decimals."
        ) from None
    except ValidationError as error:
        raise SixdofError(f"{path}: {explain(error)}") from None


def write_toml(settings: Settings, path: Path) -> None:
    """Only the keys that were set."""
    write_text(path, tomlkit.dumps(settings.model_dump(mode="json", exclude_unset=True, exclude_none=True)))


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
