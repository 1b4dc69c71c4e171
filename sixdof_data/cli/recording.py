"""init, devices and record."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sixdof_data.cli.display import quoted
from sixdof_data.cli.options import PATH, Finite
from sixdof_data.core.errors import SixdofError

if TYPE_CHECKING:
    from sixdof_schemas.lab import Lab

_REHEARSAL_TAKES = 3
_REHEARSAL_S = 10

rig_option = click.option("--rig", type=PATH, default="rig.toml", metavar="FILE", help="The rig file.")


def read_lab(path: Path) -> "Lab":
    """A rig file that fits its tracker device."""
    from sixdof_data.core.toml_files import read_toml
    from sixdof_data.rig.response_copy import with_absolute_response
    from sixdof_recorder.hardware import require_fitting_trackers
    from sixdof_schemas.lab import Lab

    if not path.exists():
        raise SixdofError(
            f"{path} is missing; write one with `sixdof init`, or try `sixdof record --rehearse`."
        )
    lab = read_toml(Lab, path)
    require_fitting_trackers(lab, path)
    if not lab.plays:
        lab = lab.without_playback()  # a noise output or a loopback cable has no use
    return lab.model_copy(update={"rig": with_absolute_response(lab.rig, path.parent)})


@click.command()
@rig_option
def init(rig: Path) -> None:
    """Write a commented rig file with the paper's rig and plan.

    \b
    sixdof init
    """
    from sixdof_data.core.atomic import write_text
    from sixdof_data.programme.plan import TEMPLATE

    if rig.exists():
        raise SixdofError(f"{rig} exists already; edit it, or move it away first.")
    write_text(rig, TEMPLATE.read_text("utf-8"))
    click.echo(
        f"Wrote {rig}. Edit it to match your wiring, put clips in {rig.parent / 'clips'}/<class>/, "
        "then run `sixdof devices --assign`."
    )


@click.command()
@rig_option
@click.option(
    "--assign", is_flag=True, help="Wave one tracker at a time, to write their roles into the rig file."
)
@click.option(
    "--centre",
    metavar="TRACKER",
    help="Write the place of this tracker (a serial or a role) into the rig file, as the room's centre.",
)
@click.option(
    "--height", type=Finite(-10, 10), metavar="M", help="Of the centre above that tracker.  [default: 0]"
)
@click.option("--seconds", type=Finite(0.1, 3600), default=2, help="How long to meter the channels.")
def devices(rig: Path, assign: bool, centre: str | None, height: float | None, seconds: float) -> None:
    """List sound devices and trackers, and meter the rig's channels.

    \b
    sixdof devices
    sixdof devices --seconds 60    # tap each microphone in turn
    sixdof devices --assign
    sixdof devices --centre A --height 1.2    # loudspeaker A's tracker lies on the floor
    """
    from sixdof_recorder import setting_up
    from sixdof_recorder.capture import TrackerCapture
    from sixdof_recorder.console import Console
    from sixdof_recorder.hardware import Hardware
    from sixdof_recorder.room_centre import set_room_centre

    if height is not None and not centre:
        raise click.UsageError("--height needs --centre.")
    if assign and centre:
        raise click.UsageError("Give --assign first, and --centre in a second command.")
    console = Console()
    lab = read_lab(rig) if assign or centre or rig.exists() else None
    hardware = Hardware(lab.trackers if lab else None)
    if assign:
        with TrackerCapture(hardware.trackers) as trackers:
            setting_up.assign_roles(trackers, rig, console)
        click.echo(f"Wrote the trackers' roles into {rig}.")
        return
    if centre:
        with TrackerCapture(hardware.trackers) as trackers:
            centre_m = set_room_centre(trackers, rig, centre, height or 0.0)
        click.echo(f"Wrote room_centre = {centre_m} into {rig}; it holds for new sessions.")
        return
    failed = False
    for title, lines in (
        ("Sound devices", setting_up.sound_device_lines),
        ("Trackers", lambda: setting_up.tracker_lines(hardware.trackers, lab)),
        ("Peak levels", lambda: setting_up.meter_lines(hardware.sound, lab, seconds, console)),
    ):
        try:
            click.echo("\n  ".join([f"{title}:", *(lines() or ["none"])]))
        except SixdofError as error:
            click.echo(f"Error: {error}", err=True)
            failed = True
    sys.exit(int(failed))


@click.command()
@click.option(
    "--session", required=True, metavar="NAME", help="The folder in raw/ to begin or to go on with."
)
@click.option("--subject", metavar="NAME", help="Who wears the rig.  [default: ask, or the session's name]")
@click.option(
    "--takes", type=click.IntRange(1), help="Stop after this many.  [default: the rest of the plan]"
)
@click.option("--seconds", type=Finite(1, 4 * 3600), help="Of each take.  [default: the plan's]")
@click.option("--rehearse", is_flag=True, help="Use simulated devices; by default, for three takes of 10 s.")
@click.option("--no-playback", is_flag=True, help="Play nothing, and record the sounds that people make.")
@click.option("--sweep", is_flag=True, help="Record only a sweep, from which `calibrate` measures the T60.")
@click.option("--no-calibrate", is_flag=True, help="Leave the session's calibration.toml alone.")
@click.option("--raw", type=PATH, default="raw", metavar="DIR", help="The folder of sessions.")
@rig_option
def record(
    session: str,
    subject: str | None,
    takes: int | None,
    seconds: float | None,
    rehearse: bool,
    no_playback: bool,
    sweep: bool,
    no_calibrate: bool,
    raw: Path,
    rig: Path,
) -> None:
    """Record the plan's next takes.

    \b
    sixdof record --session s01 --subject a
    sixdof record --session try --rehearse --takes 1 --seconds 5
    sixdof record --session talk --no-playback

    During a take, space starts or ends an event, and x cuts a spoilt moment.
    """
    from sixdof_data.programme.clips import Library, open_library
    from sixdof_data.programme.plan import default_lab
    from sixdof_recorder.console import Console
    from sixdof_recorder.hardware import Hardware
    from sixdof_recorder.recording_day import Recorder
    from sixdof_recorder.review import Review

    if not session.strip() or session.startswith(".") or set(session) & set('/\\:*?"<>|'):
        raise click.BadParameter("give a plain folder name, such as s01.", param_hint="--session")
    if sweep and no_playback:
        raise click.UsageError("A sweep has to be played; leave out --no-playback.")
    lab = default_lab() if rehearse and not rig.exists() else read_lab(rig)
    if no_playback:
        lab = lab.without_playback()
    elif not lab.plays and (lab.rig.loudspeakers or sweep):
        raise SixdofError(
            f"{rig}: audio.outputs is missing, so nothing can be played; give each loudspeaker one output, "
            "or record takes with --no-playback."
        )
    hardware: Hardware
    if rehearse:
        from sixdof_recorder.rehearsal import Rehearsal, rehearsed

        lab = rehearsed(lab)
        takes = takes or _REHEARSAL_TAKES
        seconds = seconds or _REHEARSAL_S
        hardware = Rehearsal(lab)
    else:
        hardware = Hardware(lab.trackers)
    if not lab.plays and not lab.classes:
        raise SixdofError(
            f"{rig}: classes is missing, and with no playback there are no clips to name them; "
            'write classes = ["speech", "footsteps"] at the top, above [audio].'
        )
    clips = rig.parent / lab.playback.clips
    if not lab.plays:
        library = Library(classes=[], clips=[])
    elif rehearse and not (rig.exists() and clips.exists()):
        from sixdof_data.simulation.sounds import built_in_library

        library = built_in_library()
    else:
        library = open_library(clips, raw)
    console = Console()
    # Calibration finds known clips in the sound, which tells no direction without the microphones' places.
    can_calibrate = lab.plays and lab.rig.microphones is not None
    review = Review(raw / session, console, calibrating=can_calibrate and not no_calibrate)
    recorder = Recorder(lab, raw / session, library, hardware, console, review)
    if sweep:
        click.echo(
            f"Recorded {recorder.sweep(subject)}; `sixdof calibrate {quoted(raw / session)}` measures it."
        )
    elif not recorder.run(subject, takes, seconds):
        raise SixdofError(
            f"Some takes have faults, and were kept; `sixdof check {quoted(raw / session)}` lists them."
        )
