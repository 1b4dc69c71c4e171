"""import take."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sixdof_data.cli.display import count, duration, progress_bar
from sixdof_data.cli.options import EXISTING_PATH, LENGTHS, PATH, Numbers, Subset, classes_option, given
from sixdof_data.exchange.gear.formats import FORMAT_NAMES
from sixdof_data.exchange.gear.log_format import TIME_UNITS_S

if TYPE_CHECKING:
    from sixdof_data.exchange.take_import import ImportedTake


def _pairs(_context: Any, _option: Any, texts: tuple[str, ...]) -> dict[str, str] | None:
    pairs = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.BadParameter("write each as NAME=VALUE.")
        pairs[name.strip()] = value.strip()
    return pairs or None


def annotation_options(command: Callable[..., None]) -> Callable[..., None]:
    """How to read an annotation file."""
    options = [
        click.option(
            "--class", "class_name", metavar="NAME", help="The class of every annotation, as of a transcript."
        ),
        click.option(
            "--tier",
            "tiers",
            multiple=True,
            metavar="NAME",
            help="Read only this Praat or ELAN tier. Repeat it for each.",
        ),
        click.option(
            "--ignore",
            multiple=True,
            metavar="LABEL",
            help="Pass over this label, which is no sound. Repeat it for each.",
        ),
        click.option(
            "--event-column",
            "event_columns",
            multiple=True,
            callback=_pairs,
            metavar="OURS=THEIRS",
            help="The event table's title for onset_s, offset_s, class, source or clip.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command("take")
@click.argument("audio", type=EXISTING_PATH)
@click.argument("take", type=PATH)
@click.option("--trackers", type=PATH, required=True, metavar="FILE", help="The tracker log.")
@click.option(
    "--events",
    type=PATH,
    metavar="FILE",
    help="A table of events, or an Audacity, Raven, Praat or ELAN file.",
)
@click.option(
    "--offset",
    "offset_s",
    type=float,
    required=True,
    metavar="SECONDS",
    help="The time from the log's first reading to the audio's start; negative if the audio began first.",
)
@click.option("--subset", type=Subset(), required=True, help="How the wearer moved.")
@click.option(
    "--snr", "snr_db", type=float, metavar="DB", help="The nominal signal-to-noise ratio, if known."
)
@click.option(
    "--t60", "t60_s", type=float, metavar="SECONDS", help="The room's reverberation time, if known."
)
@click.option("--subject", metavar="NAME", help="The wearer.  [default: the session folder's name]")
@click.option(
    "--head",
    metavar="NAME",
    multiple=True,
    help="The log's body on the head; or, given three times, the trackers at its top, left and right.",
)
@click.option(
    "--head-front",
    type=Numbers(float),
    metavar="X,Y,Z",
    help="The way the wearer faces, in the head body's own axes. Motive, TUM and Aria logs need it.",
)
@click.option(
    "--head-up",
    type=Numbers(float),
    metavar="X,Y,Z",
    help="The wearer's up, in the head body's own axes. TUM and Aria logs need it.",
)
@click.option(
    "--head-position",
    "head_position_m",
    type=Numbers(float),
    metavar="X,Y,Z",
    help="Where the head stayed, in metres, if the log has only rotations.  [default: the room's centre]",
)
@click.option(
    "--loudspeaker",
    multiple=True,
    callback=_pairs,
    metavar="NAME=PLACE",
    help="A still source, and its tracker or its X,Y,Z in metres in the log's axes. Repeat it for each.",
)
@click.option(
    "--source",
    "sources",
    multiple=True,
    callback=_pairs,
    metavar="NAME=TRACKER",
    help="A source that may move while it sounds, such as a person, and its tracker. Repeat it for each.",
)
@classes_option
@annotation_options
@click.option(
    "--format",
    "kind",
    type=click.Choice(FORMAT_NAMES),
    help="The log's format.  [default: recognised from its first lines]",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_pairs,
    metavar="OURS=THEIRS",
    help="The log's title for time, tracker, x, y, z, qx to qw, rx to rz, r11 to r33, or valid.",
)
@click.option("--units", type=LENGTHS, help="The unit of the log's positions.")
@click.option(
    "--time-unit",
    type=click.Choice(list(TIME_UNITS_S)),
    help="The unit of the log's times.  [default: the one that it states, or s]",
)
@click.option(
    "--rate",
    "rate_hz",
    type=float,
    metavar="HZ",
    help="Frames a second, if the log's times are frame numbers.",
)
@click.option(
    "--axes", help="The log's axes: openvr, z-up, unity, or its front, left and up, as in -z,-x,+y."
)
@click.option(
    "--rotation",
    help="The form of the log's rotations: quaternion, matrix, rotvec, none, euler:ZYX (moving axes) "
    "or euler:zxy (fixed axes).",
)
@click.option("--angle-unit", type=click.Choice(["deg", "rad"]), help="The unit of the log's angles.")
@click.option(
    "--partial-log", is_flag=True, help="Accept a log that misses much of the audio, which a build cuts out."
)
def import_take(audio: Path, take: Path, loudspeaker: dict[str, str] | None, **options: Any) -> None:
    """A recording from other gear, as a raw take. AUDIO is one file, or a folder of one file a channel.

    --subject, --classes, --loudspeaker, --source and the --head options describe a session, so only its
    first take needs them.

    \b
    sixdof import take mics.wav raw/s04/take-001 --trackers motive.csv \\
        --head Hat --head-front 0,0,1 --loudspeaker A=Stand --events labels.txt \\
        --offset 1.25 --subset 6DoF --snr 20 --t60 0.3
    """
    from sixdof_data.exchange import take_import

    places = {name: _tracker_or_metres(place) for name, place in (loudspeaker or {}).items()}
    with progress_bar("Importing") as progress:
        made = take_import.import_take(
            audio, take, loudspeakers=places, progress=progress, **given(**options)
        )
    _report(made)


def _tracker_or_metres(place: str) -> str | list[float]:
    return Numbers(float).convert(place, None, None) if place.count(",") == 2 else place


def _report(made: "ImportedTake") -> None:
    click.echo(f"Wrote {made.folder}: {duration(made.duration_s)}, {count(made.events, 'event')}.")
    for source in made.channel_sources:
        first = source.channels[0]
        last = source.channels[-1]
        channels = f"channel {first}" if first == last else f"channels {first} to {last}"
        click.echo(f"  {channels}: {source.path.name}")
    timing = made.timing
    click.echo(
        f"The log has {timing.rate_hz:.0f} readings a second, "
        f"from {timing.first_s:z.1f} to {timing.last_s:z.1f} s of the audio."
    )
    for name, share in made.valid_share.items():
        click.echo(f"  {name}: {share:.0%} of its readings are usable")
    click.echo(made.facing)
    if made.fixed_head_m is not None:
        place = ",".join(f"{part:g}" for part in made.fixed_head_m)
        click.echo(
            f"The log has no positions, so the head is taken to stay at {place} m, "
            "in the axes of the loudspeakers' places (--head-position)."
        )
