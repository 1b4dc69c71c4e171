"""listen."""

import json
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sixdof_data.cli.models import carry_option, mounting_option, print_warning
from sixdof_data.cli.options import PATH, Finite
from sixdof_data.cli.recording import read_lab, rig_option

if TYPE_CHECKING:
    from sixdof_data.labels.label_array import Labels
    from sixdof_data.models.online import Frames
    from sixdof_data.models.runs import Model
    from sixdof_schemas.lab import Lab

_EVENT_LINE = "{class}: azimuth {azimuth_deg:.0f}, elevation {elevation_deg:.0f}"


@click.command()
@click.argument("run", type=PATH)
@click.option(
    "--take", type=PATH, metavar="DIR", help="Replay this raw take in real time, in place of devices."
)
@rig_option
@click.option("--calibration", type=PATH, metavar="FILE", help="A calibration.toml for the live rig.")
@click.option(
    "--imu", type=PATH, metavar="SOURCE", help="Rows as in imu.csv: a file, a pipe, or - for standard input."
)
@mounting_option
@carry_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a frame.")
@click.option("--seconds", type=Finite(0), help="Stop after this long.")
def listen(
    run: Path,
    take: Path | None,
    rig: Path,
    calibration: Path | None,
    imu: Path | None,
    mounting: str | None,
    carry: bool,
    as_json: bool,
    seconds: float | None,
) -> None:
    """Run a model live on the rig's microphones, with its trackers or an IMU.

    \b
    sixdof listen runs/first --carry
    sixdof listen runs/glasses --imu - --mounting out/
    sixdof listen runs/first --take raw/s01/take-001 --json
    """
    lab = None if take else read_lab(rig)  # before the slow imports, so that a wrong file is told at once

    import torch

    from sixdof_data.models import online
    from sixdof_data.models.runs import Model
    from sixdof_recorder.console import Console

    torch.set_num_threads(1)  # a frame is too little to share out
    model = Model.load(run)
    listener = online.Listener(model, carry)
    fps = model.run.fps
    console = Console()
    if as_json:
        console.interactive = False
    if imu:
        model.require_imu_input("--imu")
    if take:
        blocks = _replayed_frames(model, take, imu, mounting)
    elif lab:
        blocks = _live_frames(model, lab, calibration, imu, mounting, console.say)

    frame = 0
    with suppress(KeyboardInterrupt), closing(blocks), console.panel() as show:
        for audio, motion in blocks:
            labels = listener.push(audio, motion)
            for _ in range(len(motion)):
                events = _events_in_frame(labels, frame, model.run.classes)
                lines = [_EVENT_LINE.format(**event) for event in events]
                show([f"{frame / fps:.1f} s", *lines])
                if as_json:
                    click.echo(json.dumps({"frame": frame, "time_s": frame / fps, "events": events}))
                elif lines and not console.interactive:
                    click.echo(f"{frame / fps:.2f} s  {'; '.join(lines)}")
                frame += 1
            if seconds is not None and frame >= seconds * fps:
                break


def _replayed_frames(
    model: "Model", folder: Path, imu: Path | None, mounting: str | None
) -> "Generator[Frames]":
    from sixdof_data.models import online
    from sixdof_data.models.motion_input import warn_of_other_imus
    from sixdof_data.models.mounting import find_mounting
    from sixdof_data.takes.folders import read_lone_take
    from sixdof_recorder.imu_listening import replayed_imu_frames

    if imu:
        warn_of_other_imus(model.folder, model.run, "--imu", ["measured"], print_warning)
        blocks = replayed_imu_frames(model, read_lone_take(folder), imu, find_mounting(mounting or folder))
        return online.in_real_time(blocks, model.run.fps)
    return online.in_real_time(online.replay(model, folder, 1, mounting, print_warning), model.run.fps)


def _live_frames(
    model: "Model",
    lab: "Lab",
    calibration: Path | None,
    imu: Path | None,
    mounting: str | None,
    say: Callable[[str], None],
) -> "Generator[Frames]":
    from sixdof_data.core.errors import SixdofError
    from sixdof_data.core.toml_files import read_toml
    from sixdof_data.models.motion_input import warn_of_other_imus
    from sixdof_data.models.mounting import GIVE_MOUNTING, find_mounting
    from sixdof_recorder.hardware import Hardware
    from sixdof_recorder.imu_listening import live_imu_frames
    from sixdof_recorder.listening import live_frames
    from sixdof_recorder.portaudio import PortAudio
    from sixdof_schemas.raw import Calibration

    corrections = read_toml(Calibration, calibration) if calibration else Calibration()
    if mounting:
        model.require_imu_input("--mounting")
    if model.run.training.motion == "trackers":
        return live_frames(model, lab, corrections, Hardware(lab.trackers), say)
    if not imu:
        raise SixdofError(f"{model.folder} takes its motion from an IMU; name its rows with --imu SOURCE.")
    if not mounting:
        raise SixdofError(f"With no trackers, the IMU's mounting cannot be learnt; {GIVE_MOUNTING}.")
    warn_of_other_imus(model.folder, model.run, "--imu", ["measured"], print_warning)
    return live_imu_frames(model, lab, corrections, PortAudio(), imu, find_mounting(mounting), say)


def _events_in_frame(labels: "Labels", frame: int, classes: list[str]) -> list[dict[str, Any]]:
    """As --json prints them."""
    return [
        {
            "class": classes[class_index],
            "azimuth_deg": round(azimuth_deg, 1),
            "elevation_deg": round(elevation_deg, 1),
        }
        for label_frame, class_index, _, azimuth_deg, elevation_deg, _ in labels.tolist()
        if label_frame == frame
    ]
