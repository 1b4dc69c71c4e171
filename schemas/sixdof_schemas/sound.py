"""Sound files of any kind that libsndfile reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from sixdof_schemas.errors import SixdofError
from sixdof_schemas.paths import require_utf8

FULL_SCALE = {"int16": np.float32(2**15), "int32": np.float32(2**31), "float32": np.float32(1)}


def to_full_scale(stored: NDArray[Any]) -> NDArray[np.float32]:
    sound = stored.astype(np.float32)
    sound *= 1 / FULL_SCALE[stored.dtype.name]
    return sound


class _Sequential(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile would seek after each read, and a seek leaves a hole in an MP3's sound."""
        return False


@contextmanager
def open_sound(path: Path) -> Iterator[Any]:
    """A `SoundFile` whose reads need a length."""
    require_utf8(path)
    try:
        with _Sequential(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise SixdofError(
            f"{path} is not readable audio ({error.error_string}); restore it from a copy, or save it as WAV."
        ) from None
