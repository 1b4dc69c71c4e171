"""import, of whole datasets."""

from pathlib import Path
from typing import Any

import click

from sixdof_data.cli.building import prune_option, run_build
from sixdof_data.cli.events_import import import_events
from sixdof_data.cli.options import (
    LENGTHS,
    PATH,
    Finite,
    Numbers,
    classes_option,
    given,
    workers_option,
)
from sixdof_data.cli.take_import import import_take


@click.group("import", commands=[import_take, import_events])
def import_() -> None:
    """Bring in other people's datasets and recordings."""


@import_.command("dcase")
@click.argument("source", type=PATH)
@click.argument("out", type=PATH)
@click.option("--fps", type=click.IntRange(1, 200), default=10, help="Of its labels.")
@click.option(
    "--audio", metavar="TEXT", help="Part of the audio folder's name, where there are several: mic or foa."
)
@click.option(
    "--audio-format",
    type=click.Choice(["mic", "foa"]),
    help="Microphones or Ambisonics.  [default: told from the folders' names and the sound]",
)
@click.option("--dialect", help="Of the label files, where they fit more than one.")
@classes_option
@click.option("--test-fold", "test_folds", type=int, multiple=True, help="Where no folder is named test.")
@click.option("--valid-fold", "valid_folds", type=int, multiple=True, help="Likewise. Both can be repeated.")
@prune_option
@workers_option
def import_dcase(source: Path, out: Path, **options: Any) -> None:
    """STARSS, TAU-NIGENS, SpatialScaper and the like, as a dataset with no self-motion.

    \b
    sixdof import dcase STARSS23/ starss/ --audio mic
    """
    from sixdof_data.exchange import dcase_import

    run_build(
        lambda progress: dcase_import.import_dcase(source, out, progress=progress, **given(**options)), out
    )


@import_.command("6dof")
@click.argument("source", type=PATH)
@click.argument("out", type=PATH)
@click.option("--fps", type=click.IntRange(1, 200), help="Of its labels.")
@click.option("--distance-unit", type=LENGTHS, help="Of its labels.")
@click.option("--azimuth", type=click.Choice(["left", "right"]), help="The side that is positive.")
@click.option(
    "--tracker-rate", "tracker_rate_hz", type=Finite(8, 10_000), metavar="HZ", help="Rows a second."
)
@click.option("--tracker-columns", type=Numbers(), help="Of x, y and z, from 0.")
@click.option("--tracker-axes", type=click.Choice(["openvr", "z-up", "unity"]), help="Of its trackers.")
@classes_option
@prune_option
@workers_option
def import_6dof(source: Path, out: Path, **options: Any) -> None:
    """The published 6DoF SELD Dataset. Options are needed only where its files cannot settle them.

    \b
    sixdof import 6dof 6DoFSELDDataset/ out/
    """
    from sixdof_data.exchange import published_import

    run_build(
        lambda progress: published_import.import_6dof(
            source, out, progress=progress, announce=click.echo, **given(**options)
        ),
        out,
    )
