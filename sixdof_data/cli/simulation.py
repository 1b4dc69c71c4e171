"""simulate."""

from pathlib import Path
from typing import Any

import click

from sixdof_data.cli.display import count, duration, progress_bar, quoted
from sixdof_data.cli.options import PATH, Finite, Numbers, Subset, given, scheduler_option, workers_option

_PAPER_MINUTES = 1206


@click.command()
@click.argument("raw", type=PATH)
@click.option("--minutes", type=Finite(0, min_open=True), help="In all.  [default: 10]")
@click.option("--seed", type=int, default=0, help="The same seed gives the same result.")
@click.option("--preset", type=click.Choice(["paper"]), help="The paper's design: 20.1 hours.")
@click.option(
    "--subset", type=Subset(), multiple=True, help="Repeatable, like --snr and --t60.  [default: all]"
)
@click.option("--snr", "snr_db", type=float, multiple=True, metavar="DB", help="[default: 6, 10, 20]")
@click.option(
    "--t60", "t60_s", type=float, multiple=True, metavar="SECONDS", help="[default: 0.12, 0.3, 0.41]"
)
@click.option(
    "--t60-ratio", type=float, metavar="RATIO", help="The T60 at 4 kHz over that at 500 Hz.  [default: 1]"
)
@click.option("--room", metavar="LxWxH", help="In metres, or a range: 4x3x2.5-9x7x3.5.  [default: 6x5x3]")
@click.option("--clips", type=PATH, metavar="DIR", help="One folder a class.  [default: 12 built-in classes]")
@click.option("--rig", type=PATH, metavar="FILE", help="A rig file.  [default: the paper's rig]")
@click.option("--response", type=PATH, metavar="FILE", help="The array's measured response, as SOFA.")
@click.option("--channels", type=Numbers(), help="Render only these microphones.")
@click.option("--subjects", type=int, help="[default: 3]")
@click.option("--seconds", type=float, help="The longest take.  [default: 60]")
@click.option("--loudspeakers", type=int, help="Replace the rig's with this many tracked ones.")
@click.option("--walking", type=float, metavar="SHARE", help="Of the tracked loudspeakers.  [default: 0]")
@click.option("--imu", is_flag=True, help="Write imu.csv, with a mounting, a delay, bias and noise.")
@click.option("--head-radius", "head_radius_m", type=float, metavar="METRES", help="0 is an open array.")
@click.option("--reflections", type=int, metavar="ORDER", help="Traced before the tail begins.  [default: 1]")
@click.option(
    "--trajectory", type=PATH, metavar="PATH", help="Replay a raw take's motion, or a table of poses."
)
@click.option("--tracker-rate", "rate_hz", type=float, metavar="HZ", help="[default: 40]")
@click.option("--tracker-jitter", "jitter", type=float, metavar="SHARE", help="Of that rate.  [default: 0.4]")
@click.option("--tracker-noise", "noise", type=float, help="1 is 0.5 mm and 0.03 degrees.  [default: 1]")
@click.option("--occlusions", type=float, help="Of each head tracker, a minute.  [default: 1]")
@click.option("--drift", "drift_ppm", type=float, metavar="PPM", help="Between the clocks.  [default: 50]")
@click.option("--latency", "latency_s", type=float, metavar="SECONDS", help="Of the trackers.  [default: 0]")
@click.option(
    "--mounting", "mounting_deg", type=Numbers(float), metavar="YAW,PITCH,ROLL", help="The headband's tilt."
)
@click.option(
    "--distortion", "distortion_m", type=float, metavar="METRES", help="Of tracking, 2 m from the centre."
)
@click.option("--dry-run", is_flag=True, help="Only say how much disk it needs.")
@workers_option
@scheduler_option
def simulate(raw: Path, minutes: float | None, preset: str | None, dry_run: bool, **options: Any) -> None:
    """Write simulated raw sessions. A rerun finishes what is missing.

    \b
    sixdof simulate raw/ --minutes 10 --seed 0
    sixdof simulate raw/ --subset 6DoF --snr 20 --clips my-clips/
    sixdof simulate raw/ --response my-glasses.sofa
    sixdof simulate raw/ --room 4x3x2.5-9x7x3.5 --walking 0.5 --imu
    sixdof simulate raw/ --preset paper --channels 0,4,8,12
    """
    from sixdof_data.simulation import simulate as simulation

    def announce(report: simulation.SimulationReport) -> None:
        kept = f" ({report.kept} finished already)" if report.kept else ""
        size = f"{report.needed_bytes / 1e9:.2f} GB"
        click.echo(
            f"{count(report.takes, 'take')}{kept}, {duration(report.duration_s)}: needs {size}.",
            err=not dry_run,
        )
        for note in report.notes:
            click.echo(f"Note: {note}.", err=True)

    minutes = minutes or (_PAPER_MINUTES if preset else 10)
    with progress_bar("Simulating") as progress:
        report = simulation.simulate(
            raw, minutes, progress=progress, announce=announce, dry_run=dry_run, **given(**options)
        )
    if not dry_run:
        click.echo(
            f"Wrote {', '.join(map(str, report.sessions))}.\nNext: sixdof build-labels {quoted(raw)} out/"
        )
