"""listen."""

import json
from contextlib import closing, suppress
from pathlib import Path

import click

from sixdof_data.cli.models import carry_option
from sixdof_data.cli.options import PATH, Finite
from sixdof_data.cli.recording import read_lab, rig_option
from sixdof_data.core.toml_files import read_toml


@click.command()
@click.argument("run", type=PATH)
@click.option(
    "--take", type=PATH, metavar="DIR", help="Replay this raw take in real time, in place of devices."
)
@rig_option
@click.option("--calibration", type=PATH, metavar="FILE", help="A calibration.toml for the live rig.")
@carry_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a frame.")
@click.option("--seconds", type=Finite(0), help="Stop after this long.")
def listen(
    run: Path,
    take: Path | None,
    rig: Path,
    calibration: Path | None,
    carry: bool,
    as_json: bool,
    seconds: float | None,
) -> None:
    """Run a model live on the rig's microphones and trackers.

    \b
    sixdof listen runs/first --carry
    sixdof listen runs/first --take raw/s01/take-001 --json
    """
    import torch

    from sixdof_data.models import online
    from sixdof_data.models.runs import Model
    from sixdof_recorder.console import Console
    from sixdof_recorder.recording_day import Hardware
    from sixdof_schemas.raw import Calibration

    torch.set_num_threads(1)  # a frame is too little to share out
    model, console, frames = Model.load(run), Console(), 0
    listener, fps = online.Listener(model, carry), model.run.fps
    if take:
        blocks = online.in_real_time(online.replay(model, take, 1), fps)
    else:
        blocks = online.live(
            model,
            read_lab(rig),
            read_toml(Calibration, calibration) if calibration else Calibration(),
            Hardware(),
            console.say,
        )
    console.interactive &= not as_json
    with suppress(KeyboardInterrupt), closing(blocks), console.panel() as show:
        for audio, motion in blocks:
            labels, first, frames = listener.push(audio, motion).tolist(), frames, frames + len(motion)
            for frame in range(first, frames):
                events = [
                    {
                        "class": model.run.classes[index],
                        "azimuth_deg": round(azimuth_deg, 1),
                        "elevation_deg": round(elevation_deg, 1),
                    }
                    for at, index, _, azimuth_deg, elevation_deg, _ in labels
                    if at == frame
                ]
                lines = [
                    "{class}: azimuth {azimuth_deg:.0f}, elevation {elevation_deg:.0f}".format(**one)
                    for one in events
                ]
                show([f"{frame / fps:.1f} s", *lines])
                if as_json:
                    click.echo(json.dumps({"frame": frame, "time_s": frame / fps, "events": events}))
                elif lines and not console.interactive:
                    click.echo(f"{frame / fps:.2f} s  {'; '.join(lines)}")
            if seconds is not None and frames >= seconds * fps:
                break
