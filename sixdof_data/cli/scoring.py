"""features and evaluate."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import click

from sixdof_data.cli.display import count, progress_bar
from sixdof_data.cli.options import (
    EXISTING_PATH,
    PATH,
    Numbers,
    filter_options,
    given,
    scheduler_option,
    scheme_option,
    workers_option,
)
from sixdof_data.core.errors import SixdofError
from sixdof_data.features.kinds import KINDS, default_channels, kind_named

_BREAKDOWNS = ["class", "subset", "snr", "t60", "subject", "speed"]


@click.command()
@click.argument("source", type=EXISTING_PATH)
@click.argument("destination", type=PATH, required=False)
@click.option(
    "--kind",
    type=click.Choice(list(KINDS)),
    default="salsa_lite",
    help="salsa_lite is the paper's, and mel_gcc is DCASE's.",
)
@click.option("--channels", type=Numbers(), help="[default: 0,4,8,12 of 13 or more; otherwise all]")
@click.option("--spatial-hz", type=float, help="SALSA-Lite's upper frequency.")
@click.option(
    "--audio-format",
    type=click.Choice(["mic", "foa"]),
    help="Of an audio file. Ambisonics (foa) is refused.  [default: told from its name and sound]",
)
@click.option("--mirror", is_flag=True, help="Cache the mirror images too.")
@workers_option
@scheduler_option
def features(
    source: Path,
    destination: Path | None,
    kind: str,
    channels: list[int] | None,
    spatial_hz: float | None,
    audio_format: Literal["mic", "foa"] | None,
    mirror: bool,
    **pool: Any,
) -> None:
    """Cache a dataset's features beside its shards, or save an audio file's.

    \b
    sixdof features out/
    sixdof features mics.wav mics.npy --kind mel_gcc
    """
    from sixdof_data.features.files import write_features

    settings_type = kind_named(kind)
    changes = given(spatial_hz=spatial_hz)
    unknown_settings = changes.keys() - {field.name for field in fields(settings_type)}
    if source.is_dir() == bool(destination) or unknown_settings:
        raise click.UsageError(
            "Give a dataset alone, or an audio file and a .npy file; --spatial-hz is for salsa_lite."
        )
    if audio_format and not destination:
        raise click.UsageError("--audio-format is for a file; give a dataset's to `sixdof import dcase`.")
    settings = settings_type(**changes)
    if destination:
        shape = write_features(source, destination, settings, channels, audio_format)
        click.echo(f"Wrote {destination}: float32 {shape}.")
        return
    from sixdof_data.dataset.loader import load

    data = load(source)
    channels = channels or default_channels(min(data.index["channels"], default=1))
    with progress_bar("Caching") as progress:
        made = data.cache_features(settings, channels, mirror=mirror, progress=progress, **pool)
    click.echo(
        f"Cached {count(made, 'file')}; read them with windows(channels={channels}, features={settings}, "
        "cache=True)."
    )


def _count_or_names(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> int | list[str] | None:
    if text is None:
        return None
    if text.strip().lstrip("+-").replace(".", "").isdecimal():
        return int(click.IntRange(1)(text, parameter, context))
    return [name.strip() for name in text.split(",")]


@click.command()
@click.argument("reference", type=PATH)
@click.argument("predictions", type=PATH, nargs=-1, required=True)
@click.option(
    "--metrics",
    type=click.Choice(["dcase2023", "dcase2024"], case_sensitive=False),
    default="dcase2023",
    help="The paper uses 2023's.",
)
@click.option("--fps", type=click.IntRange(1, 1000), help="Of the labels.  [default: the dataset's, or 10]")
@click.option(
    "--classes",
    metavar="N|NAME,NAME,...",
    callback=_count_or_names,
    help="How many, or their names in the order of their indices.  "
    "[default: the dataset's, or those in classes.txt; 13 with --as-official]",
)
@click.option("--as-official", is_flag=True, help="Reproduce the official scorers, faults included.")
@click.option("--intervals", is_flag=True, help="Add 95% jackknife intervals.")
@click.option(
    "--by",
    type=click.Choice(_BREAKDOWNS),
    multiple=True,
    help="Add rows to the table, and choose the plot's.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one object with every breakdown.")
@click.option("--plot", type=PATH, metavar="FILE.png", help="Also draw the scores.")
@click.option("--split", type=click.Choice(["train", "valid", "test"]), default="test", help="Of a dataset.")
@scheme_option
@filter_options
@click.option("--dialect", help="Of the predictions, where they fit more than one.")
@click.option("--reference-dialect", help="Likewise, of the reference.")
def evaluate(
    reference: Path,
    predictions: tuple[Path, ...],
    by: tuple[str, ...],
    as_json: bool,
    plot: Path | None,
    **options: Any,
) -> None:
    """Score predictions against a dataset's test split, or a folder of CSV files.

    Several folders of predictions give a mean and a standard error.

    \b
    sixdof evaluate out/ predicted/ --by subset --by speed
    sixdof evaluate metadata/ predicted/ --metrics dcase2024 --as-official --json
    sixdof evaluate out/ seed0/ seed1/ seed2/ --plot scores.png
    """
    from sixdof_data.scores import evaluation, presentation

    result = evaluation.evaluate(reference, predictions, **given(**options))
    absent = [kind for kind in by if f"by_{kind}" not in result]
    if absent:
        raise SixdofError(
            f"{reference} does not say each file's {absent[0]}; score against a built dataset that does."
        )
    if plot:
        presentation.plot(result, by or [kind for kind in _BREAKDOWNS if f"by_{kind}" in result], plot)
    for note in result["notes"]:
        click.echo(f"Note: {note}.", err=True)
    click.echo(json.dumps(result, indent=1) if as_json else presentation.table(result, by))
