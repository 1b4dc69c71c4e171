"""train, predict and experiments."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sixdof_data.cli.display import count, progress_bar, quoted
from sixdof_data.cli.options import (
    PATH,
    Command,
    Numbers,
    faulty_channels_option,
    filter_options,
    given,
    scheme_option,
)

if TYPE_CHECKING:
    from sixdof_data.models.trainer import Epoch

carry_option = click.option("--carry", is_flag=True, help="Carry estimates through the head's motion.")
mounting_option = click.option(
    "--mounting",
    metavar="DIR|QX,QY,QZ,QW[,DELAY_S]",
    help="How the IMU sits on the head: as in this raw take or dataset, or as these numbers say.",
)
imu_source_option = click.option(
    "--imu-source",
    type=click.Choice(["measured", "computed", "none"], case_sensitive=False),
    multiple=True,
    help="Only recordings with this kind of IMU.",
)


def print_warning(text: str) -> None:
    click.echo(f"Warning: {text}", err=True)


def training_options(command: Command) -> Command:
    for option in (
        scheme_option,
        faulty_channels_option,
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
@click.option(
    "--motion",
    type=click.Choice(["trackers", "imu"], case_sensitive=False),
    default="trackers",
    help="Where the head's motion comes from. With imu, the model runs with no trackers.",
)
@click.option("--seed", type=int, default=0, help="The same seed gives the same result.")
@filter_options
@imu_source_option
@training_options
def train(dataset: Path, run: Path, **options: Any) -> None:
    """Train one of the paper's models. The same command resumes.

    \b
    sixdof train out/ runs/first --model mmtm
    sixdof train out/ runs/glasses --motion imu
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
            dataset, run, progress=progress, announce=announce, warn=print_warning, **given(**options)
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
@mounting_option
@filter_options
@imu_source_option
def predict(run: Path, source: Path, destination: Path, **options: Any) -> None:
    """Write DCASE CSV files for a dataset's test split, or for a raw take.

    \b
    sixdof predict runs/first out/ predicted/ --carry
    sixdof predict runs/first raw/s01/take-001 one/
    """
    from sixdof_data.models import prediction

    with progress_bar("Predicting") as progress:
        files = prediction.predict(
            run, source, destination, progress=progress, warn=print_warning, **given(**options)
        )
    click.echo(f"Wrote {count(files, 'file')} to {destination}.")


@click.command()
@click.argument("dataset", type=PATH)
@click.argument("destination", type=PATH)
@click.option("--seeds", type=click.IntRange(1, 100), default=3, help="Runs of each row.")
@click.option(
    "--row", "rows", multiple=True, metavar="NAME", help="A, B/3, B, C, D, E, F, G, H or I.  [default: all]"
)
@click.option(
    "--upright-channels", type=Numbers(), help="Above and below the ears, for G and H.  [default: 2,6,10,14]"
)
@training_options
def experiments(
    dataset: Path,
    destination: Path,
    seeds: int,
    rows: tuple[str, ...],
    upright_channels: list[int] | None,
    cache: bool,
    keep_faulty_channels: bool,
    preset: str | None,
    **changes: Any,
) -> None:
    """Rerun the paper's experiments, and print its Tables 2 and 3. The same command resumes.

    \b
    sixdof experiments out/ runs/paper --preset paper
    """
    from sixdof_data.models.experiments import run_experiments, tables
    from sixdof_data.models.training import revise_settings
    from sixdof_schemas.run import Training

    with progress_bar("Training") as progress:
        results = run_experiments(
            dataset,
            destination,
            progress=progress,
            say=lambda text: click.echo(text, err=True),
            warn=print_warning,
            seeds=seeds,
            cache=cache,
            keep_faulty_channels=keep_faulty_channels,
            settings=revise_settings(Training(), preset, **changes),
            **given(rows=rows, upright_channels=upright_channels),
        )
    click.echo(tables(results))
