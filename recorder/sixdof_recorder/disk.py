"""How much more the disk can record."""

import shutil
from pathlib import Path

from sixdof_data.takes.take_writer import bytes_a_second
from sixdof_schemas.lab import Audio

# Our choices. A take begins only if it will leave the reserve, and ends while its files can still be closed.
_RESERVE_BYTES = 100 * 2**20
_FULL_BYTES = 20 * 2**20


def disk_left_s(folder: Path, audio: Audio) -> float:
    return (shutil.disk_usage(folder).free - _RESERVE_BYTES) / bytes_a_second(audio)


def disk_is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < _FULL_BYTES
