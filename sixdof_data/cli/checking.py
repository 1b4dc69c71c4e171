"""check and calibrate."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sixdof_data.cli.display import progress_bar
from sixdof_data.cli.options import PATH, scheduler_option, workers_option
from sixdof_data.core.errors import SixdofError

if TYPE_CHECKING:
    from sixdof_data.checking.calibration import CalibrationReport

_SHOWN_UNITS = {"s": (1000, "ms"), "m": (1000, "mm"), "deg": (1, "deg")}


@click.command()
@click.argument("path", type=PATH)
@click.option("--report", type=PATH, metavar="FILE.html", help="Also write a page with plots and excerpts.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON object.")
@workers_option
@scheduler_option
def check(path: Path, report: Path | None, as_json: bool, **pool: Any) -> None:
    """Test the labels against the recorded sound, and say which takes to repeat.

    PATH is a take, a session or a folder of sessions; or a dataset, whose checksums and tables are verified.

    \b
    sixdof check raw/s01
    sixdof check out/ --report report.html
    """
    from sixdof_data.checking.check import check as run

    with progress_bar("Checking") as progress:
        findings = run(path, report=report, progress=progress, **pool)
    if as_json:
        click.echo(findings.model_dump_json(indent=1, ensure_ascii=True))
    else:
        for verdict in findings.verdicts:
            click.echo(f"{verdict.name}: " + ("FAULT" if verdict.faults else str(verdict)))
            for fault in verdict.faults:
                click.echo(f"  {fault}.")
        faulty = list(dict.fromkeys(verdict.name for verdict in findings.verdicts if verdict.faults))
        click.echo(f"Put right, or repeat: {', '.join(faulty)}" if faulty else "Nothing to repeat.")
    if report:
        click.echo(f"Wrote {report}", err=as_json)
    sys.exit(0 if findings.ok else 1)


@click.command()
@click.argument("session", type=PATH)
@click.option(
    "--survey",
    type=PATH,
    metavar="FILE.csv",
    help="Points to fit distortion from: x,y,z,true_x,true_y,true_z.",
)
@workers_option
def calibrate(session: Path, survey: Path | None, workers: int | None) -> None:
    """Fit the rig's lag, tilt and offset from a session's own takes.

    It writes calibration.toml, which the next build applies.

    \b
    sixdof calibrate raw/s01
    sixdof calibrate raw/s01 --survey points.csv
    """
    from sixdof_data.checking import calibration
    from sixdof_data.takes.folders import find_sessions

    failed = False
    for folder in find_sessions(session):
        try:
            with progress_bar("Listening") as progress:
                _show(calibration.calibrate(folder, survey=survey, workers=workers, progress=progress))
        except SixdofError as error:
            click.echo(f"Error: {error}", err=True)
            failed = True
    sys.exit(int(failed))


def _show(report: "CalibrationReport") -> None:
    for one in report.estimates:
        scale, unit = _SHOWN_UNITS[one.unit]
        if one.error is None:
            click.echo(
                f"{one.name:17}{one.value * scale:8.2f} {unit:3}  left alone: the data cannot determine it"
            )
        else:
            state = "fitted" if one.changed else "left alone: no change improves held-out events"
            click.echo(
                f"{one.name:17}{one.value * scale:8.2f} {unit:3}  +/- {one.error * scale:.2f}, {state}"
            )
    if report.error_deg:
        click.echo(
            "Median angle from labels to sound: {:.1f} degrees before, {:.1f} after.".format(
                *report.error_deg
            )
        )
    if field := report.calibration.distortion:
        click.echo(
            f"Distortion at left-out points: {field.error_before_m * 1000:.1f} mm before, "
            f"{field.error_after_m * 1000:.1f} after."
        )
    for room in report.calibration.rooms:
        octaves = ", ".join(
            f"{hertz} Hz {t60_s:.2f} s" for hertz, t60_s in zip(room.octaves_hz, room.t60_s, strict=False)
        )
        click.echo(f"T60 of {room.sweep}: {octaves}")
    for note in report.notes:
        click.echo(f"Note: {note}.")
    click.echo(f"Wrote {report.path}; the next build applies it." if report.path else "Nothing to change.")
