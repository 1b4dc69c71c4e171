"""Options and value types that several commands share."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sixdof_data.core.paths import require_utf8

# click's ParamType takes a type argument in its newest releases only, so only mypy is given one.
if TYPE_CHECKING:
    ValueType = click.ParamType[Any]
else:
    ValueType = click.ParamType


class TextPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        require_utf8(Path(value).absolute())
        return super().convert(value, param, ctx)


PATH = TextPath(path_type=Path)
EXISTING_PATH = TextPath(exists=True, path_type=Path)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files."
)
workers_option = click.option(
    "--workers", type=click.IntRange(1, 256), help="Processes to use.  [default: one a core, up to 8]"
)
LENGTHS = click.Choice(["m", "cm", "mm"])
classes_option = click.option(
    "--classes",
    metavar="NAME,NAME,...",
    callback=lambda _, __, text: text and [name.strip() for name in text.split(",")],
    help="In the order of their indices.",
)


class Subset(ValueType):
    name = "[stat|3DoF|6DoF]"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from sixdof_schemas.raw import SUBSETS, spell_subset

        if spell_subset(value) not in SUBSETS:
            self.fail(f"{value!r} is not one of {', '.join(SUBSETS)}.", param, ctx)
        return str(spell_subset(value))


class Finite(click.FloatRange):
    """click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a finite number.", param, ctx)
        return number


class Numbers(ValueType):
    """Several numbers with commas between them."""

    name = "N,N,..."

    def __init__(self, kind: Callable[[str], float] = int) -> None:
        self._kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[Any]:
        if isinstance(value, list):
            return value
        try:
            return [self._kind(word) for word in re.split(r"[,\s]+", value.strip())]
        except ValueError:
            self.fail(f"{value!r} is not a list of numbers such as 0,4,8.", param, ctx)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


Command = TypeVar("Command", bound=Callable[..., Any])
faulty_channels_option = click.option(
    "--keep-faulty-channels",
    is_flag=True,
    help="Use takes whose chosen channels are dead, clipping or inverted.",
)
scheme_option = click.option(
    "--scheme", metavar="NAME", help="The splits to use, such as subject.  [default: take]"
)


def filter_options(command: Command) -> Command:
    for option in (
        click.option("--t60", "t60_s", type=float, multiple=True, metavar="SECONDS", help="Only this T60."),
        click.option("--snr", "snr_db", type=float, multiple=True, metavar="DB", help="Only this SNR."),
        click.option(
            "--subset", type=Subset(), multiple=True, help="Only this subset. Filters can be repeated."
        ),
    ):
        command = option(command)
    return command
