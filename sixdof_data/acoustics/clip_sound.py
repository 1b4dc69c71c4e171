"""A clip's samples at a low rate, which is all that listening for it needs."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import soxr

from sixdof_data.core.arrays import Floats
from sixdof_data.core.sound import open_sound

_MIN_RATE_HZ = 11_000  # holds the highest band, which ends at 5 kHz
_PIECE_S = 10  # a long clip is read in pieces, so that memory does not grow with it
_MARGIN_S = 1  # each side of a piece: over half of any excerpt, and a run-up for an MP3 decoder
_CACHED_PIECES = 256  # under 200 MB


def decimation(sample_rate: int) -> int:
    """The power of two by which a take's rate is divided to give the rate of its clips' excerpts."""
    return 1 << max((sample_rate // _MIN_RATE_HZ).bit_length() - 1, 0)


def read_excerpts(path: Path, centres_s: Floats, size: int, rate_hz: float) -> Floats:
    """(excerpts, size) mono samples around these times of the clip, with silence outside it."""
    status = path.stat()
    version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    excerpts = np.empty((len(centres_s), size), np.float32)
    for row, centre_s in enumerate(centres_s.tolist()):
        number = int(centre_s // _PIECE_S)
        piece = _read_piece(path, version, number, rate_hz)
        start = round((centre_s - number * _PIECE_S + _MARGIN_S) * rate_hz) - size // 2
        excerpts[row] = piece[start : start + size]
    return excerpts


@lru_cache(maxsize=_CACHED_PIECES)
def _read_piece(path: Path, _version: object, number: int, rate_hz: float) -> Floats:
    """One piece with its margins. A process reads and resamples it once for each version of the file."""
    start_s = number * _PIECE_S - _MARGIN_S
    stop_s = (number + 1) * _PIECE_S + _MARGIN_S
    with open_sound(path) as file:
        first = file.seek(min(max(start_s, 0) * file.samplerate, file.frames))
        channels = file.read(stop_s * file.samplerate - first, "float32", always_2d=True)
        sound = np.nan_to_num(channels[:, 0] if file.channels == 1 else channels.mean(axis=1))
        sound = soxr.resample(sound, file.samplerate, rate_hz, "MQ")
    before = round(max(-start_s, 0) * rate_hz)
    return np.pad(sound, (before, round(_MARGIN_S * rate_hz)))
