"""The `sixdof` command. Each subcommand imports its own work, so that `--help` answers at once."""

import io
import sys
from typing import Any

import click

from sixdof_data.cli import (
    building,
    checking,
    dataset,
    demo,
    exporting,
    importing,
    listen,
    models,
    recording,
    scoring,
    simulation,
)
from sixdof_data.core.errors import SixdofError, describe_os_error


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SixdofError as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt as interrupt:
            for note in getattr(interrupt, "__notes__", [])[-1:]:
                click.echo(f"\n{note}", err=True, nl=False)
            raise
        except MemoryError:
            raise click.ClickException(
                "Memory ran out; close other programs or give fewer --workers, and run this again."
            ) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(
                f"{describe_os_error(error)}; put that right and run this again."
            ) from None


@click.group(
    cls=_Commands,
    commands=[
        demo.demo,
        recording.init,
        recording.devices,
        recording.record,
        simulation.simulate,
        checking.check,
        checking.calibrate,
        building.build_labels,
        dataset.split,
        dataset.info,
        scoring.features,
        models.train,
        models.predict,
        scoring.evaluate,
        listen.listen,
        models.experiments,
        importing.import_,
        exporting.export,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="sixdof")
def main() -> None:
    """Sound event localization and detection on a moving person. Start with `sixdof demo`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names in any script, on any console
