"""check and calibrate."""

import sys
from pathlib import Path

import click

from sixdof_data.cli.display import progress_bar
from sixdof_data.cli.options import PATH, scheduler_option, workers_option
from sixdof_data.core.errors import SixdofError


@click.command()
@click.argument("path", type=PATH)
@click.option("--report", type=PATH, metavar="FILE.html", help="Also write a page with plots and excerpts.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON object.")
@workers_option
@scheduler_option
def check(path: Path, report: Path | None, as_json: bool, workers: int | None, scheduler: str | None) -> None:
    """Test the labels against the recorded sound, and say which takes to repeat.

    PATH is a take, a session or a folder of sessions; or a dataset, whose checksums and tables are verified.

    \b
    sixdof check raw/s01
    sixdof check out/ --report report.html
    """
    from sixdof_data.checking.check import check as run
    from sixdof_data.checking.wording import verdicts as wording

    with progress_bar("Checking") as progress:
        findings = run(path, report=report, workers=workers, scheduler=scheduler, progress=progress)
    if as_json:
        click.echo(findings.model_dump_json(indent=1, ensure_ascii=True))
    else:
        for line in wording.findings_lines(findings):
            click.echo(line)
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
@click.option(
    "--save-response",
    type=PATH,
    metavar="FILE.sofa",
    help="Also write the array's response, as the session's own sound shows it.",
)
@workers_option
def calibrate(session: Path, survey: Path | None, save_response: Path | None, workers: int | None) -> None:
    """Fit the rig's lag, tilt and offset from a session's own takes.

    It writes calibration.toml, which the next build applies.

    \b
    sixdof calibrate raw/s01
    sixdof calibrate raw/s01 --survey points.csv
    sixdof calibrate raw/s01 --save-response head.sofa
    """
    from sixdof_data.checking import calibration
    from sixdof_data.checking.wording import calibration as wording
    from sixdof_data.takes.folders import find_sessions

    folders = find_sessions(session)
    if save_response and len(folders) > 1:
        raise SixdofError(
            f"{session} holds {len(folders)} sessions, and a response belongs to one; "
            f"name one with --save-response, such as {folders[0]}."
        )
    failed = False
    for folder in folders:
        try:
            with progress_bar("Listening") as progress:
                report = calibration.calibrate(
                    folder, survey=survey, save_response=save_response, workers=workers, progress=progress
                )
        except SixdofError as error:  # the other sessions are still calibrated
            click.echo(f"Error: {error}", err=True)
            failed = True
        else:
            for line in wording.calibration_lines(report):
                click.echo(line)
    sys.exit(1 if failed else 0)
