"""demo."""

from pathlib import Path

import click

from sixdof_data.cli.building import show_build
from sixdof_data.cli.dataset import show_split
from sixdof_data.cli.display import quoted
from sixdof_data.cli.options import PATH
from sixdof_data.core.errors import SixdofError

_MARK = ".sixdof-demo"


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default="sixdof-demo")
def demo(folder: Path) -> None:
    """Run the whole pipeline on a small simulated session.

    \b
    sixdof demo
    sixdof demo my-first-dataset/
    """
    import sixdof_data
    from sixdof_data.viewing.picture import draw_overview

    raw = folder / "raw"
    out = folder / "out"
    picture = folder / "overview.png"
    if any(path.exists() for path in (raw, out, picture)) and not (folder / _MARK).exists():
        raise SixdofError(f"{folder} holds data that the demo did not write; name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    sixdof_data.simulate(raw, minutes=1.5, subjects=1)
    click.echo(f"Simulated a wearer who sits, turns and walks: {raw}")
    show_build(sixdof_data.build_labels(raw, out), out)
    show_split(sixdof_data.split(out))
    draw_overview(sixdof_data.load(out), picture)
    click.echo(
        f"\nLook at {picture}, then try:\n"
        f"  sixdof info {quoted(out)}\n"
        f"and in Python:\n"
        f"  sixdof_data.load({out.as_posix()!r}, split='train').windows(seconds=5)[0]"
    )
