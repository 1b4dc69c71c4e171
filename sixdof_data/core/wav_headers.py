"""Headers of WAV files that sixdof writes itself."""

import struct

RIFF_LIMIT_BYTES = 0xFFFFFFFF
_SIZE_IS_IN_DS64 = 0xFFFFFFFF  # what RF64 writes in place of a 32-bit size
_DS64_BYTES = 28  # three 64-bit sizes, and the length of an empty table
_PCM_FORMAT = 1
_FLOAT_FORMAT = 3
# RIFF's size counts all but the file's first 8 bytes.
_COUNTED_HEADER_BYTES = 80 - 8
_COUNTED_PLAIN_HEADER_BYTES = 44 - 8


def wav_header(sample_rate: int, channels: int, bits: int, data_bytes: int, *, floats: bool = False) -> bytes:
    """80 bytes: WAV with room for RF64's sizes, and RF64 once it needs them (EBU Tech 3306).

    libsndfile has no public way to keep a growing file's header true.
    """
    riff_bytes = _COUNTED_HEADER_BYTES + data_bytes
    format_chunk = _format_chunk(sample_rate, channels, bits, floats)
    if riff_bytes < RIFF_LIMIT_BYTES:
        room_for_sizes = _chunk_start(b"JUNK", _DS64_BYTES) + bytes(_DS64_BYTES)
        start = _chunk_start(b"RIFF", riff_bytes) + b"WAVE" + room_for_sizes
        return start + format_chunk + _chunk_start(b"data", data_bytes)
    samples = data_bytes // (channels * bits // 8)
    sizes = _chunk_start(b"ds64", _DS64_BYTES) + struct.pack("<3Q4x", riff_bytes, data_bytes, samples)
    start = _chunk_start(b"RF64", _SIZE_IS_IN_DS64) + b"WAVE" + sizes
    return start + format_chunk + _chunk_start(b"data", _SIZE_IS_IN_DS64)


def plain_wav_header(
    sample_rate: int, channels: int, bits: int, data_bytes: int, *, floats: bool = False
) -> bytes:
    """The 44 bytes that the simplest readers expect, for a file that will not grow."""
    start = _chunk_start(b"RIFF", _COUNTED_PLAIN_HEADER_BYTES + data_bytes) + b"WAVE"
    return start + _format_chunk(sample_rate, channels, bits, floats) + _chunk_start(b"data", data_bytes)


def _chunk_start(name: bytes, size_bytes: int) -> bytes:
    return struct.pack("<4sI", name, size_bytes)


def _format_chunk(sample_rate: int, channels: int, bits: int, floats: bool) -> bytes:
    encoding = _FLOAT_FORMAT if floats else _PCM_FORMAT
    row_bytes = channels * bits // 8
    bytes_a_second = sample_rate * row_bytes
    body = struct.pack("<HHIIHH", encoding, channels, sample_rate, bytes_a_second, row_bytes, bits)
    return _chunk_start(b"fmt ", len(body)) + body
