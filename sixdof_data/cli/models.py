"""train, predict, listen and experiments."""

import json
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sixdof_data.cli.display import count, progress_bar, quoted
from sixdof_data.cli.options import PATH, Command, Finite, Numbers, filter_options, given, scheme_option
from sixdof_data.cli.recording import read_lab, rig_option
from sixdof_data.core.toml_files import read_toml

if TYPE_CHECKING:
    from sixdof_data.models.trainer import Epoch

carry_option = click.option("--carry", is_flag=True, help="Carry estimates through the head's motion.")


def _warn(text: str) -> None:
    click.echo(f"Warning: {text}", err=True)


def training_options(command: Command) -> Command:
    for option in (
        scheme_option,
        click.option("--cache/--no-cache", default=True, help="Keep the features beside the shards."),
        click.option("--spatial-hz", type=float, help="SALSA-Lite's upper frequency."),
        click.option("--channels", type=Numbers(), help="[default: 0,4,8,12 of 13 or more; otherwise all]"),
        click.option("--seconds", type=float, help="Of a window.  [default: 2.5]"),
        click.option("--learning-rate", type=float, help="[default: 0.003]"),
        click.option("--batch", type=int, help="[default: 16]"),
        click.option("--epochs", type=int, help="[default: 40]"),
        click.option(
            "--preset",
            type=click.Choice(["paper"]),
            help="100 epochs at a fixed rate of 0.01, with no mirroring.",
        ),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("dataset", type=PATH)
@click.argument("run", type=PATH)
@click.option(
    "--model",
    type=click.Choice(["baseline", "senet", "concat", "mmtm"], case_sensitive=False),
    default="mmtm",
    help="How motion joins the sound.",
)
@click.option("--seed", type=int, default=0, help="The same seed gives the same result.")
@filter_options
@training_options
def train(dataset: Path, run: Path, **options: Any) -> None:
    """Train one of the paper's models. The same command resumes.

    \b
    sixdof train out/ runs/first --model mmtm
    torchrun --nproc-per-node 2 -m sixdof_data train out/ runs/big --preset paper
    """
    from sixdof_data.models import training

    def announce(epoch: "Epoch") -> None:
        click.echo(
            f"Epoch {epoch.epoch}: train loss {epoch.train_loss:.5f}, valid loss {epoch.valid_loss:.5f}",
            err=True,
        )

    with progress_bar("Training") as progress:
        history = training.train(
            dataset, run, progress=progress, announce=announce, warn=_warn, **given(**options)
        )
    if history:
        best = min(history, key=lambda epoch: epoch.valid_loss)
        click.echo(
            f"{run} keeps epoch {best.epoch}, with a validation loss of {best.valid_loss:.5f}; "
            f"see {run / 'curves.png'}."
        )
        click.echo(f"Next: sixdof predict {quoted(run)} {quoted(dataset)} predicted/")


@click.command()
@click.argument("run", type=PATH)
@click.argument("source", type=PATH)
@click.argument("destination", type=PATH)
@carry_option
@click.option("--split", type=click.Choice(["train", "valid", "test"]), default="test", help="Of a dataset.")
@click.option("--allow-learnt", is_flag=True, help="Also predict test takes that the run learnt from.")
@filter_options
def predict(run: Path, source: Path, destination: Path, **options: Any) -> None:
    """Write DCASE CSV files for a dataset's test split, or for a raw take.

    \b
    sixdof predict runs/first out/ predicted/ --carry
    sixdof predict runs/first raw/s09/take-001 one/
    """
    from sixdof_data.models import prediction

    with progress_bar("Predicting") as progress:
        files = prediction.predict(
            run, source, destination, progress=progress, warn=_warn, **given(**options)
        )
    click.echo(f"Wrote {count(files, 'file')} to {destination}.")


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


@click.command()
@click.argument("dataset", type=PATH)
@click.argument("destination", type=PATH)
@click.option("--seeds", type=click.IntRange(1, 100), default=3, help="Runs of each row.")
@click.option(
    "--row", "rows", multiple=True, metavar="NAME", help="A, B/3, B, C, D, E, F, G or H.  [default: all]"
)
@click.option(
    "--upright-channels", type=Numbers(), help="Above and below the ears, for G and H.  [default: 2,6,10,14]"
)
@training_options
def experiments(dataset: Path, destination: Path, **options: Any) -> None:
    """Rerun the paper's experiments, and print its Tables 2 and 3. The same command resumes.

    \b
    sixdof experiments out/ runs/paper --preset paper
    """
    from sixdof_data.models.experiments import run_experiments, tables

    with progress_bar("Training") as progress:
        results = run_experiments(
            dataset,
            destination,
            progress=progress,
            say=lambda text: click.echo(text, err=True),
            warn=_warn,
            **given(**options),
        )
    click.echo(tables(results))
