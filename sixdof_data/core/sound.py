"""Sound files of any kind that libsndfile reads, and BW64."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import require_utf8

FULL_SCALE = {"int16": np.float32(2**15), "int32": np.float32(2**31), "float32": np.float32(1)}


def to_full_scale(stored: NDArray[Any]) -> NDArray[np.float32]:
    sound = stored.astype(np.float32)
    sound *= 1 / FULL_SCALE[stored.dtype.name]
    return sound


class _Sequential(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile would seek after each read, and a seek leaves a hole in an MP3's sound."""
        return False


class _Renamed(io.FileIO):
    """A file whose first four bytes read as `signature`."""

    def __init__(self, path: Path, signature: bytes) -> None:
        super().__init__(path)
        self._signature = signature

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        replaced = self._signature[start : start + count]
        buffer[: len(replaced)] = replaced
        return count


def _signature_for_bw64(path: Path) -> bytes | None:
    """BW64 (ITU-R BS.2088) is RF64 under a name that libsndfile does not know. None for any other file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(16)
    if not start.startswith(b"BW64"):
        return None
    return b"RF64" if start.endswith(b"ds64") else b"RIFF"


@contextmanager
def open_sound(path: Path) -> Iterator[Any]:
    """A `SoundFile` whose reads need a length."""
    require_utf8(path)
    try:
        with ExitStack() as stack:
            signature = _signature_for_bw64(path)
            source = stack.enter_context(_Renamed(path, signature)) if signature else path
            yield stack.enter_context(_Sequential(source))
    except soundfile.LibsndfileError as error:
        raise SixdofError(
            f"{path} is not readable audio ({error.error_string}); restore it from a copy, or save it as WAV."
        ) from None
