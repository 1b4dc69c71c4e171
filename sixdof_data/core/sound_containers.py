"""Whether a sound file holds all the audio that its container promises.

libsndfile silently accepts most files that were cut short. It also believes a WAV's header, and so hides
what follows a stale or overflowed size.
"""

import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import open_sound

_WAV_SIGNATURES = (b"RIFF", b"RF64", b"BW64")
_UNKNOWN_SIZE = 0xFFFFFFFF  # what a writer that cannot seek leaves in a 32-bit field
_UNKNOWN_LONG_SIZE = 1 << 62  # and at least this in a 64-bit one
_WAV_SIZE_WRAP_BYTES = 1 << 32  # a plain WAV's size wraps at 4 GiB
_W64_HEADER_BYTES = 24  # of a chunk: a 16-byte name and a 64-bit size
_CAF_HEADER_BYTES = 12  # of a chunk: a 4-byte name and a 64-bit size
_OGG_HEADER_BYTES = 27  # of a page, before its table of segments
_ID3_HEADER_BYTES = 10
_OGG_END_OF_STREAM = 0x04
_XING_HAS_FRAMES = 0x01
_XING_HAS_BYTES = 0x02
_REMEDY = "Copy it again, or save what remains as a new WAV with an audio editor."


def require_whole(path: Path) -> None:
    """Refuse a file that was cut short. One that states no length, such as a bare MP3 stream, passes."""
    if not path.is_file():
        return  # opening it gives the better message
    with path.open("rb") as file:
        signature = file.read(4)
        if signature in _WAV_SIGNATURES:
            locate_wav_data(path, file)
            return
        present_bytes = file.seek(0, 2)
        file.seek(0)
        promised_bytes = _PROMISED_BYTES.get(signature, _mp3_bytes)(file)
    if promised_bytes > present_bytes:
        raise SixdofError(
            f"{path} is cut short: it has {present_bytes:,} bytes, and its headers promise at least "
            f"{promised_bytes:,}. {_REMEDY}"
        )
    if signature == b"fLaC":
        _require_last_sample(path)


def locate_wav_data(path: Path, file: BinaryIO) -> tuple[int, int]:
    """The offset and the size in bytes of the samples in a WAV, RF64 or BW64 file."""
    file_bytes = file.seek(0, 2)
    file.seek(0)
    if file.read(12)[:4] not in _WAV_SIGNATURES:
        raise SixdofError(f"{path} is not a WAV or RF64 file inside; convert it to one.")
    long_size = None
    while True:
        header = file.read(8)
        if len(header) < 8:
            raise SixdofError(f"{path} is cut short before its data chunk; restore it from a copy.")
        name, size = struct.unpack("<4sI", header)
        offset = file.tell()
        if name == b"data":
            break
        if name == b"ds64":
            long_size = int.from_bytes(file.read(16)[8:], "little")
        file.seek(offset + size + size % 2)
    present = file_bytes - offset
    if size == _UNKNOWN_SIZE:
        size = present if long_size is None or long_size >= _UNKNOWN_LONG_SIZE else long_size
    if size > present:
        raise SixdofError(
            f"{path} is cut short: it has {present:,} of the {size:,} bytes of audio that its header "
            f"promises. {_REMEDY}"
        )
    for declared in range(size, present + 1, _WAV_SIZE_WRAP_BYTES):
        for end in (declared + declared % 2, declared):  # some recorders leave out the pad byte
            file.seek(offset + end)
            if _is_end_or_chunk(file.read(8), present - end):
                return offset, declared
    return offset, present  # the recorder stopped before it could update the header


def _is_end_or_chunk(header: bytes, remaining_bytes: int) -> bool:
    """Whether these 8 bytes are what may follow the samples: nothing, an ID3 tag or another chunk."""
    if len(header) < 8 or header.startswith((b"ID3\x03", b"ID3\x04")):
        return True
    named = all(32 <= byte < 127 for byte in header[:4])
    return named and int.from_bytes(header[4:], "little") <= remaining_bytes


def _require_last_sample(path: Path) -> None:
    """FLAC states its samples and not its bytes, so decode the last one."""
    with open_sound(path) as sound:
        if not 0 < sound.frames < _UNKNOWN_LONG_SIZE:
            return
        try:
            sound.seek(sound.frames - 1)
            is_whole = len(sound.read(1)) == 1
        except RuntimeError:  # libsndfile's errors
            is_whole = False
        if not is_whole:
            raise SixdofError(
                f"{path} is cut short: it ends before the {sound.frames:,} samples that its header "
                f"promises. {_REMEDY}"
            )


def _iff_bytes(file: BinaryIO) -> int:
    """AIFF and big-endian WAV: where the chunk of samples ends."""
    file.seek(12)
    while len(header := file.read(8)) == 8:
        name, size = struct.unpack(">4sI", header)
        if name in (b"SSND", b"data"):
            return 0 if size == _UNKNOWN_SIZE else file.tell() + int(size)
        file.seek(size + size % 2, 1)
    return 0


def _w64_bytes(file: BinaryIO) -> int:
    """Wave64's chunks have 16-byte names, count their own 24-byte headers, and start at multiples of 8."""
    start = file.seek(40)
    while len(header := file.read(_W64_HEADER_BYTES)) == _W64_HEADER_BYTES:
        size = int.from_bytes(header[16:], "little")
        if not _W64_HEADER_BYTES <= size < _UNKNOWN_LONG_SIZE:
            break
        if header.startswith(b"data"):
            return start + size
        start = file.seek(start + size + -size % 8)
    return 0


def _caf_bytes(file: BinaryIO) -> int:
    """Where the chunk of samples ends. Its size is -1 in a file that was left open."""
    file.seek(8)
    while len(header := file.read(_CAF_HEADER_BYTES)) == _CAF_HEADER_BYTES:
        size = int.from_bytes(header[4:], "big")
        if size >= _UNKNOWN_LONG_SIZE:
            break
        if header.startswith(b"data"):
            return file.tell() + size
        file.seek(size, 1)
    return 0


def _au_bytes(file: BinaryIO) -> int:
    """Sun's AU states the offset and the size of its samples."""
    header = file.read(12)
    offset = int.from_bytes(header[4:8], "big")
    size = int.from_bytes(header[8:], "big")
    return 0 if size == _UNKNOWN_SIZE else offset + size


def _ogg_bytes(file: BinaryIO) -> int:
    """Where the pages end, with one more page header if the last does not close its stream (RFC 3533)."""
    end = 0
    is_closed = False
    while len(header := file.read(_OGG_HEADER_BYTES)) == _OGG_HEADER_BYTES and header.startswith(b"OggS"):
        segments = header[26]
        end = file.seek(end + _OGG_HEADER_BYTES + segments + sum(file.read(segments)))
        is_closed = bool(header[5] & _OGG_END_OF_STREAM)
    return end if is_closed else end + _OGG_HEADER_BYTES


def _mp3_bytes(file: BinaryIO) -> int:
    """The length in the Xing or Info header, which most encoders put in the first frame."""
    tag = file.read(_ID3_HEADER_BYTES)
    tag_bytes = 0
    if tag.startswith(b"ID3"):
        # ID3 writes its size with seven bits to a byte.
        body_bytes = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
        tag_bytes = _ID3_HEADER_BYTES + body_bytes
    file.seek(tag_bytes)
    xing = re.match(rb"(?s)\xff.{12,37}?(?:Xing|Info)\0\0\0(.)(.{4})(.{4})", file.read(64))
    if not xing or not xing[1][0] & _XING_HAS_BYTES:
        return 0
    stream_bytes = int.from_bytes(xing[3] if xing[1][0] & _XING_HAS_FRAMES else xing[2], "big")
    counts_the_tag = stream_bytes == file.seek(0, 2)  # as some encoders do
    return stream_bytes if counts_the_tag else tag_bytes + stream_bytes


# By a file's first four bytes. Each gives the least size of the whole file, or 0 if that is not stated.
_PROMISED_BYTES: dict[bytes, Callable[[BinaryIO], int]] = {
    b"FORM": _iff_bytes,
    b"RIFX": _iff_bytes,
    b"riff": _w64_bytes,
    b"caff": _caf_bytes,
    b".snd": _au_bytes,
    b"OggS": _ogg_bytes,
}
