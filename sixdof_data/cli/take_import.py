"""import take."""

from pathlib import Path
from typing import Any

import click

from sixdof_data.cli.display import count, duration, progress_bar
from sixdof_data.cli.options import (
    EXISTING_PATH,
    LENGTHS,
    PATH,
    Numbers,
    Subset,
    classes_option,
    given,
)


def _pairs(_context: Any, _option: Any, texts: tuple[str, ...]) -> dict[str, str] | None:
    if any("=" not in text for text in texts):
        raise click.BadParameter("write each as NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)} or None


@click.command("take")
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
