"""import and export."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sixdof_data.cli.dataset import run_build
from sixdof_data.cli.display import count, duration, progress_bar
from sixdof_data.cli.options import (
    EXISTING_PATH,
    PATH,
    Finite,
    Numbers,
    Subset,
    filter_options,
    given,
    scheme_option,
    workers_option,
)

LENGTHS = click.Choice(["m", "cm", "mm"])
classes_option = click.option(
    "--classes",
    metavar="NAME,NAME,...",
    callback=lambda _, __, text: text and [name.strip() for name in text.split(",")],
    help="In the order of their indices.",
)


def _pairs(_context: Any, _option: Any, texts: tuple[str, ...]) -> dict[str, str] | None:
    if any("=" not in text for text in texts):
        raise click.BadParameter("write each as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)} or None


@click.group("import")
def import_() -> None:
    """Bring in other people's datasets and recordings."""


@import_.command("dcase")
@click.argument("source", type=PATH)
@click.argument("out", type=PATH)
@click.option("--fps", type=click.IntRange(1, 200), default=10, help="Of its labels.")
@click.option(
    "--audio", metavar="TEXT", help="Part of the audio folder's name, where there are several: mic or foa."
)
@click.option("--dialect", help="Of the label files, where they fit more than one.")
@classes_option
@click.option("--test-fold", "test_folds", type=int, multiple=True, help="Where no folder is named test.")
@click.option("--valid-fold", "valid_folds", type=int, multiple=True, help="Likewise. Both can be repeated.")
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


@import_.command("take")
@click.argument("audio", type=EXISTING_PATH)
@click.argument("take", type=PATH)
@click.option("--trackers", type=PATH, required=True, metavar="FILE", help="The tracker log.")
@click.option("--events", type=PATH, required=True, metavar="FILE", help="A table, or Audacity labels.")
@click.option(
    "--offset",
    "offset_s",
    type=float,
    required=True,
    metavar="SECONDS",
    help="From the log's first reading to the audio's start.",
)
@click.option("--subset", type=Subset(), required=True, help="How the wearer moved.")
@click.option("--snr", "snr_db", type=float, required=True, metavar="DB", help="Nominal.")
@click.option("--t60", "t60_s", type=float, required=True, metavar="SECONDS", help="Of the room.")
@click.option("--subject", metavar="NAME", help="This and the next five describe a new session.")
@click.option("--head", metavar="NAME", multiple=True, help="One body; or, thrice, top, left and right.")
@click.option("--head-front", type=Numbers(float), metavar="X,Y,Z", help="In the one body's axes.")
@click.option("--head-up", type=Numbers(float), metavar="X,Y,Z", help="Likewise.")
@click.option(
    "--loudspeaker",
    multiple=True,
    callback=_pairs,
    metavar="NAME=PLACE",
    help="A tracker, or X,Y,Z in metres.",
)
@classes_option
@click.option(
    "--format",
    "kind",
    type=click.Choice(["tum", "motive", "aria", "unity", "table"]),
    help="[default: by its first line]",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_pairs,
    metavar="OURS=THEIRS",
    help="time, tracker, x, qw, rx, valid...",
)
@click.option("--units", type=LENGTHS, help="Of the log's positions.")
@click.option(
    "--time-unit",
    type=click.Choice(["s", "ms", "us", "ns"]),
    help="Of the log.  [default: the format's, or s]",
)
@click.option("--axes", help="openvr, z-up, unity, or the log's front, left and up: -z,-x,+y.")
@click.option("--rotation", help="quaternion, rotvec, none, euler:ZYX (moving axes) or euler:zxy (fixed).")
@click.option("--angle-unit", type=click.Choice(["deg", "rad"]), help="Of the log's rotations.")
def import_take(audio: Path, take: Path, loudspeaker: dict[str, str] | None, **options: Any) -> None:
    """A recording from other gear, as a raw take. AUDIO is one file, or a folder of one file a channel.

    \b
    sixdof import take mics.wav raw/s04/take-001 --trackers motive.csv --units cm \\
        --head Hat --loudspeaker A=Stand --events labels.txt --offset 1.25 \\
        --subset 6DoF --snr 20 --t60 0.3
    """
    from sixdof_data.exchange import take_import

    places = {
        name: Numbers(float).convert(place, None, None) if place.count(",") == 2 else place
        for name, place in (loudspeaker or {}).items()
    }
    with progress_bar("Importing") as progress:
        made = take_import.import_take(
            audio, take, loudspeakers=places, progress=progress, **given(**options)
        )
    click.echo(f"Wrote {take}: {duration(made.duration_s)}, {count(made.events, 'event')}.")
    for name, share in made.valid_share.items():
        click.echo(f"  {name}: {share:.0%} of its readings are usable")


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
    def declare(function: Callable[..., None]) -> click.Command:
        function = click.argument("destination", type=PATH)(filter_options(workers_option(function)))
        return export.command(name)(click.argument("dataset", type=PATH)(function))

    return declare


@_export_command("dcase")
@scheme_option
@click.option("--channels", type=Numbers(), help="Four.  [default: 0,4,8,12]")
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
@click.option("--credits", type=PATH, metavar="FILE", help="Markdown that credits the clips, for the card.")
@click.option("--without-subject", multiple=True, metavar="NAME", help="Leave out one who withdrew.")
@click.option("--max-gb", type=Finite(0, 1000, min_open=True), default=4, help="Of each archive.")
def export_release(dataset: Path, destination: Path, **options: Any) -> None:
    """Archives, checksums, a card and Croissant metadata, for Zenodo or Hugging Face. It uploads nothing.

    \b
    sixdof export release out/ release/ --license CC-BY-4.0 --without-subject c
    """
    from sixdof_data.exchange import release

    _export(release.export_release, dataset, destination, options)
