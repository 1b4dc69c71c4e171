"""export."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sixdof_data.cli.display import count, duration, progress_bar
from sixdof_data.cli.options import (
    PATH,
    Finite,
    Numbers,
    faulty_channels_option,
    filter_options,
    given,
    scheme_option,
    workers_option,
)


@click.group()
def export() -> None:
    """Write a dataset in other people's formats, into a new folder."""


def _export(work: Callable[..., Any], dataset: Path, destination: Path, options: dict[str, Any]) -> None:
    with progress_bar("Exporting") as progress:
        report = work(dataset, destination, progress=progress, **given(**options))
    click.echo(
        f"Wrote {count(report.recordings, 'recording')}, {duration(report.duration_s)}, to {destination}."
    )
    for note in report.notes:
        click.echo(f"Note: {note}.")


def _export_command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """A decorator for a subcommand with the arguments and options that every export has."""

    def declare(function: Callable[..., None]) -> click.Command:
        # Decorators apply from the last option to the first argument.
        function = workers_option(function)
        function = filter_options(function)
        function = click.argument("destination", type=PATH)(function)
        function = click.argument("dataset", type=PATH)(function)
        return export.command(name)(function)

    return declare


@_export_command("dcase")
@scheme_option
@click.option("--channels", type=Numbers(), help="Four.  [default: 0,4,8,12]")
@faulty_channels_option
@click.option("--valid-fold", type=int, default=5, help="3 trains on it too.")
@click.option("--test-fold", type=int, default=4, help="From 4 to 9.")
def export_dcase(dataset: Path, destination: Path, **options: Any) -> None:
    """For the DCASE 2023 and 2024 baselines.

    \b
    sixdof export dcase out/ for-dcase/
    """
    from sixdof_data.exchange import dcase_export

    _export(dcase_export.export_dcase, dataset, destination, options)


@_export_command("6dof")
@scheme_option
def export_6dof(dataset: Path, destination: Path, **options: Any) -> None:
    """In the published 6DoF SELD Dataset's layout.

    \b
    sixdof export 6dof out/ like-the-paper/
    """
    from sixdof_data.exchange import published_export

    _export(published_export.export_6dof, dataset, destination, options)


@_export_command("release")
@click.option("--name", help="The dataset's title.")
@click.option("--license", metavar="SPDX", help="Such as CC-BY-4.0.")
@click.option("--creator", multiple=True, metavar="NAME", help="A person who made it. Can be repeated.")
@click.option("--organization", multiple=True, metavar="NAME", help="An institution that made it.")
@click.option("--url", metavar="ADDRESS", help="The dataset's page, or its DOI as a link.")
@click.option("--credits", type=PATH, metavar="FILE", help="Markdown that credits the clips, for the card.")
@click.option("--without-subject", multiple=True, metavar="NAME", help="Leave out one who withdrew.")
@click.option("--max-gb", type=Finite(0, 1000, min_open=True), default=4, help="Of each archive.")
def export_release(dataset: Path, destination: Path, **options: Any) -> None:
    """Archives, checksums, a card and Croissant metadata, for Zenodo or Hugging Face. It uploads nothing.

    \b
    sixdof export release out/ release/ --license CC-BY-4.0 --creator "Your Name" --without-subject c
    """
    from sixdof_data.exchange import release

    _export(release.export_release, dataset, destination, options)
