"""Headers of WAV files that sixdof writes itself."""

import struct

RIFF_LIMIT_BYTES = 0xFFFFFFFF


def wav_header(sample_rate: int, channels: int, bits: int, data_bytes: int, *, floats: bool = False) -> bytes:
    """80 bytes: WAV with room for RF64's sizes, and RF64 once it needs them (EBU Tech 3306).

    libsndfile has no public way to keep a growing file's header true.
    """
    row_bytes = channels * bits // 8
    riff_bytes = 72 + data_bytes
    if riff_bytes < RIFF_LIMIT_BYTES:
        start = struct.pack("<4sI4s4sI28x", b"RIFF", riff_bytes, b"WAVE", b"JUNK", 28)
    else:
        sizes = riff_bytes, data_bytes, data_bytes // row_bytes
        start = struct.pack("<4sI4s4sI3Q4x", b"RF64", 0xFFFFFFFF, b"WAVE", b"ds64", 28, *sizes)
        data_bytes = 0xFFFFFFFF
    form = 16, 3 if floats else 1, channels, sample_rate, sample_rate * row_bytes, row_bytes, bits
    return start + struct.pack("<4sIHHIIHH4sI", b"fmt ", *form, b"data", data_bytes)


def plain_wav_header(
    sample_rate: int, channels: int, bits: int, data_bytes: int, *, floats: bool = False
) -> bytes:
    """The 44 bytes that the simplest readers expect, for a file that will not grow."""
    form = wav_header(sample_rate, channels, bits, data_bytes, floats=floats)[48:]
    return struct.pack("<4sI4s", b"RIFF", 36 + data_bytes, b"WAVE") + form
