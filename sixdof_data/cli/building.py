"""build-labels."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sixdof_data.cli.display import count, duration, progress_bar
from sixdof_data.cli.options import PATH, given, scheduler_option, workers_option

if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Mapping

    from sixdof_data.build.outcome import BuildReport
    from sixdof_data.core.parallel import Progress
    from sixdof_schemas.findings import Aspect

prune_option = click.option(
    "--prune", is_flag=True, help="Remove takes whose raw files are gone. Their sound is then lost."
)


@click.command("build-labels")
@click.argument("raw", type=PATH)
@click.argument("out", type=PATH)
@click.option("--fps", type=click.IntRange(1, 200), default=20, help="Label frames a second.")
@click.option("--verify/--no-verify", default=True, help="Leave out what a take's sound contradicts.")
@click.option(
    "--max-uncertainty",
    "max_uncertainty_deg",
    type=click.FloatRange(0, 180, min_open=True, max_open=True),
    metavar="DEG",
    help="Cut out stretches in which a label could be further off than this. The default is 5 degrees.",
)
@prune_option
@workers_option
@scheduler_option
def build_labels(raw: Path, out: Path, max_uncertainty_deg: float | None, **options: Any) -> None:
    """Turn raw takes into labels and shards.

    RAW is a session or a folder of sessions. A rerun builds only what changed.
    Takes whose raw files are gone stay in OUT, unless --prune is given.

    \b
    sixdof build-labels raw/ out/
    sixdof build-labels raw/s01 out-10fps/ --fps 10
    """
    from sixdof_data.build import raw_sessions

    options |= given(max_uncertainty_deg=max_uncertainty_deg)
    run_build(lambda progress: raw_sessions.build_labels(raw, out, progress=progress, **options), out)


def run_build(work: "Callable[[Progress], BuildReport]", out: Path) -> None:
    from sixdof_data.build.outcome import BuildError

    try:
        with progress_bar("Building") as progress:
            report = work(progress)
    except BuildError as error:
        report = error.report
    show_build(report, out)
    for cause, takes in _by_cause(report.failed).items():
        click.echo(f"Error: {', '.join(takes)} not built: {cause}", err=True)
    sys.exit(1 if report.failed else 0)


def _by_cause(causes: dict[str, str]) -> dict[str, list[str]]:
    takes_by_cause: dict[str, list[str]] = {}
    for take, cause in causes.items():
        takes_by_cause.setdefault(cause, []).append(take)
    return takes_by_cause


def show_verified(takes: "Collection[Mapping[Aspect, float | None]]") -> None:
    """For each aspect: in how many takes the sound confirms it, and the widest of their angles."""
    from sixdof_schemas.findings import Aspect

    if any(takes):
        click.echo(f"Confirmed by the sound, of {count(len(takes), 'take')}:")
        for aspect in Aspect:
            found = [verified[aspect] for verified in takes if aspect in verified]
            angles_deg = [angle_deg for angle_deg in found if angle_deg is not None]
            within = f", to {max(angles_deg):.1f} degrees or better" if angles_deg else ""
            click.echo(f"  {len(found):>9}  {aspect.words}{within}")


def show_build(report: "BuildReport", out: Path) -> None:
    others = {
        "unchanged": report.unchanged,
        "kept": report.kept,
        "dropped": report.dropped,
        "failed": report.failed,
    }
    rest = "".join(f", {len(takes)} {what}" for what, takes in others.items() if takes)
    click.echo(f"Built {count(len(report.built), 'take')}{rest}.")
    click.echo(f"{out} holds {count(report.recordings, 'recording')}, {duration(report.duration_s)}.")
    for cause, takes in _by_cause(report.kept).items():
        click.echo(f"These takes stay as they were built, since {cause}: {', '.join(takes)}")
    if report.dropped:
        click.echo(f"Dropped: {', '.join(report.dropped)}")
    if report.excluded_s:
        click.echo(f"Left out, and listed in {out / 'excluded.csv'}:")
    for reason, seconds in report.excluded_s.items():
        click.echo(f"  {duration(seconds):>9}  {reason}")
    show_verified(report.verified.values())
    for reason, takes in _by_cause(report.unverified).items():
        click.echo(f"{count(len(takes), 'take')} unverified: {reason}.")
    for faults, takes in _by_cause(report.faulty_channels).items():
        click.echo(f"{', '.join(takes)}: {faults}. The loader leaves a take out if those are chosen.")
    for note in report.notes:
        click.echo(f"Note: {note}.")
