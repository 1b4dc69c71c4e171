"""Progress on stderr, and tables on stdout."""

import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import pandas as pd

_LOG_EVERY_S = 10.0


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, float], None]]:
    """A bar in a terminal; otherwise a plain line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(title, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    due_s = 0.0

    def log(done: float, total: float) -> None:
        nonlocal due_s
        if total and (done >= total or time.monotonic() > due_s):
            click.echo(f"{title}: {done / total:.0%}", err=True)
            due_s = time.monotonic() + _LOG_EVERY_S

    yield log


def duration(seconds: float) -> str:
    """In seconds, minutes or hours, whichever reads best."""
    if seconds < 120:
        return f"{seconds:.2f}".rstrip("0").rstrip(".") + " s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.2f} h"


def quoted(path: Path) -> str:
    """For a command that the user may paste."""
    text = f"./{path}" if str(path).startswith("-") else str(path)
    if os.name != "nt":
        return shlex.quote(text)
    return f'"{text}"' if re.search(r"[^\w.:/\\-]", text) else text


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def show_table(table: "pd.DataFrame") -> None:
    shown = table.assign(duration_s=table["duration_s"].map(duration)).rename(
        columns={"duration_s": "duration"}
    )
    click.echo(shown.to_string(index=False, float_format=lambda value: f"{value:g}"))
