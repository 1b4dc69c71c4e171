"""split and info."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from sixdof_data.cli.building import show_verified
from sixdof_data.cli.display import count, progress_bar, show_table
from sixdof_data.cli.options import PATH, filter_options, given

if TYPE_CHECKING:
    from sixdof_data.splitting.splits import SplitReport
    from sixdof_data.viewing.summary import UncertaintySpread


@click.command()
@click.argument("dataset", type=PATH, default="out")
@filter_options
@click.option(
    "--by",
    type=click.Choice(["take", "subject", "session"], case_sensitive=False),
    default="take",
    help="What never straddles train and test. Subject and session make a scheme of that name.",
)
@click.option(
    "--hold-out", multiple=True, metavar="NAME", help="With --by: the subject or session to test on."
)
@click.option("--to", type=PATH, metavar="DIR", help="Also copy the selection into this new dataset.")
def split(
    dataset: Path,
    by: Literal["take", "subject", "session"],
    hold_out: tuple[str, ...],
    to: Path | None,
    **filters: Any,
) -> None:
    """Divide the takes into train, valid and test.

    A take keeps its split under every filter and every name, and when more data arrives.

    \b
    sixdof split out/ --subset 6DoF
    sixdof split out/ --by subject --hold-out c
    sixdof split out/ --snr 20 --to quiet/
    """
    from sixdof_data.splitting import splits

    if hold_out and by == "take":
        raise click.UsageError("--hold-out needs --by subject or --by session.")
    with progress_bar("Copying") as progress:
        report = splits.split(dataset, by=by, hold_out=hold_out, to=to, progress=progress, **given(**filters))
    show_split(report)
    if to:
        click.echo(f"Copied the selection to {to}.")


def show_split(report: "SplitReport") -> None:
    from sixdof_data.dataset.shared_clips import shared_clip_warnings
    from sixdof_data.viewing.summary import tally

    table = tally(report.recordings, ["split"])
    show_table(table)
    if report.scheme == "take":
        click.echo(f"Wrote {report.path}")
    else:
        click.echo(f"Wrote {report.path}; load it with scheme={report.scheme!r}")
    empty = [name for name in ("train", "valid", "test") if name not in set(table["split"])]
    if empty:
        click.echo(f"Note: no take of this selection is in {' or '.join(empty)}.")
    for warning in [*report.warnings, *shared_clip_warnings(report.shared_clips)]:
        click.echo(f"Warning: {warning}")
    if not report.clips_known:
        click.echo("Note: some events name no clip, so their overlap between splits is unknown.")
    elif not report.shared_clips:
        click.echo("No clip is shared between splits.")


@click.command()
@click.argument("dataset", type=PATH, default="out")
def info(dataset: Path) -> None:
    """Show what a dataset holds, and what was left out.

    \b
    sixdof info out/
    """
    from sixdof_data.viewing import summary

    found = summary.info(dataset)
    takes = found.conditions["takes"].sum()
    recordings = found.conditions["recordings"].sum()
    hours = found.conditions["duration_s"].sum() / 3600
    click.echo(
        f"{dataset}: {hours:.3f} hours in {count(recordings, 'recording')} from "
        f"{count(takes, 'take')}, "
        f"labelled at {found.fps} fps. Subjects: {', '.join(found.subjects) or 'none'}."
    )
    click.echo(f"Labels unverified against the sound: {count(found.unverified_takes, 'take')}.")
    show_verified(found.verified)
    if found.takes_with_faulty_channels:
        click.echo(
            f"With a dead, clipping or inverted channel: {count(found.takes_with_faulty_channels, 'take')}."
        )
    click.echo(_describe_uncertainty(found.uncertainty))
    for title, table, if_empty in (
        ("Conditions", found.conditions, "none"),
        ("Classes", found.classes, "none"),
        ("Splits", found.splits, "none yet; run `sixdof split`"),
        ("Excluded", found.excluded, "nothing"),
    ):
        if table.empty:
            click.echo(f"\n{title}: {if_empty}")
        else:
            click.echo(f"\n{title}")
            show_table(table)
    for warning in found.split_warnings:
        click.echo(f"Warning: {warning}")


def _describe_uncertainty(spread: "UncertaintySpread") -> str:
    unknown = f"unknown for {count(spread.unknown_labels, 'label')}"
    if not spread.known_labels:
        return f"Label uncertainty: {unknown}."
    return (
        f"Label uncertainty in degrees: median {spread.median_deg:.2f}, "
        f"95th percentile {spread.percentile_95_deg:.2f}, worst {spread.worst_deg:.2f}; {unknown}."
    )
