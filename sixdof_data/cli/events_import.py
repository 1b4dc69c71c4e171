"""import events."""

from pathlib import Path
from typing import Any

import click

from sixdof_data.cli.display import count
from sixdof_data.cli.options import PATH, given
from sixdof_data.cli.take_import import annotation_options


@click.command("events")
@click.argument("file", type=PATH)
@click.argument("take", type=PATH)
@click.option("--source", metavar="NAME", help="The source of the annotations that name none.")
@annotation_options
@click.option("--add", is_flag=True, help="Keep the events that the take has already.")
@click.option("--replace", is_flag=True, help="Move the events that the take has already to a numbered copy.")
def import_events(file: Path, take: Path, **options: Any) -> None:
    """Annotations from Audacity, Raven, Praat or ELAN, as a take's events.csv.

    A label is a class, or `source: class`. A tier may name the source instead.

    \b
    sixdof import events labels.txt raw/s01/take-001 --class voice --source A
    """
    from sixdof_data.exchange import events_import

    made = events_import.import_events(file, take, **given(**options))
    click.echo(f"Wrote {made.path}: {count(made.counts.total(), 'event')}.")
    for (source, class_name), events in sorted(made.counts.items()):
        click.echo(f"  {source}: {events} of {class_name}")
    for label, times in sorted(made.ignored.items()):
        click.echo(f"Passed over {count(times, 'label')} {label!r}.")
    if made.earlier_copy:
        click.echo(f"The earlier file is kept as {made.earlier_copy}.")
