"""Other gear's audio, as a take's audio.wav."""

import re
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.atomic import flush_to_disk
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.core.wav import AudioFile, open_audio, open_whole_sound
from sixdof_data.core.wav_headers import wav_header
from sixdof_schemas.names import folded

_SAMPLES_A_BLOCK = 1 << 16
_SUFFIXES = (".wav", ".bwf", ".rf64", ".bw64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".caf")


@dataclass(frozen=True, slots=True)
class ChannelSource:
    """A file, and the channels of audio.wav that it became."""

    path: Path
    channels: range


def write_audio(source: Path, destination: Path, progress: Progress | None = None) -> list[ChannelSource]:
    """A WAV is copied as it is. Other files, or a folder's in natural order, are interleaved without loss."""
    wav = _as_wav(source)
    if wav:
        shutil.copyfile(source, destination)
        sources = [ChannelSource(source, range(wav.channels))]
    else:
        paths = _files_in(source) if source.is_dir() else [source]
        try:
            sources = _interleave(paths, destination, progress)
        except ValueError as error:
            raise SixdofError(f"{source} is not readable audio ({error}); save it as WAV.") from None
    flush_to_disk(destination)
    return sources


def _as_wav(path: Path) -> AudioFile | None:
    """None unless a take could hold the file as it is. A damaged one is refused when it is decoded."""
    try:
        return open_audio(path)
    except SixdofError:
        return None


def _require_finished(path: Path, decoded_samples: int) -> None:
    """libsndfile stops where a WAV's header says, which is too early if the recorder never updated it."""
    wav = _as_wav(path)
    if wav and wav.samples > decoded_samples:
        raise SixdofError(
            f"{path} holds {wav.samples:,} samples, but its header says {decoded_samples:,}, as when a "
            "recorder loses power. Repair the header, or join the tracks in an audio editor."
        )


def _files_in(folder: Path) -> list[Path]:
    paths = [path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES and path.name[0] != "."]
    if not paths:
        raise SixdofError(f"{folder} has no {', '.join(_SUFFIXES)} file; name the folder of the tracks.")
    return sorted(paths, key=_natural_order)


def _natural_order(path: Path) -> str:
    """A key under which Track 2 comes before Track 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), folded(path.name))


def _interleave(paths: list[Path], destination: Path, progress: Progress | None) -> list[ChannelSource]:
    with ExitStack() as stack, destination.open("wb") as output:
        files = [stack.enter_context(open_whole_sound(path)) for path in paths]
        first = files[0]
        sources = []
        channels = 0
        for path, file in zip(paths, files, strict=True):
            if (file.samplerate, file.frames) != (first.samplerate, first.frames):
                raise SixdofError(
                    f"{path} has {file.frames:,} samples at {file.samplerate} Hz, and {paths[0].name} has "
                    f"{first.frames:,} at {first.samplerate} Hz; export them together, with one rate and "
                    "one length."
                )
            _require_finished(path, file.frames)
            sources.append(ChannelSource(path, range(channels, channels + file.channels)))
            channels += file.channels
        dtype = _lossless_type(files)

        def header(samples: int) -> bytes:
            data_bytes = samples * channels * dtype.itemsize
            return wav_header(
                first.samplerate, channels, 8 * dtype.itemsize, data_bytes, floats=dtype.kind == "f"
            )

        # The length of a compressed stream may be an estimate, so the header is completed afterwards.
        output.write(header(0))
        samples = 0
        while True:
            block = np.hstack([file.read(_SAMPLES_A_BLOCK, dtype.name, always_2d=True) for file in files])
            if not len(block):
                break
            output.write(block.data)
            samples += len(block)
            if progress:
                progress(samples, max(samples, first.frames))
        output.seek(0)
        output.write(header(samples))
    return sources


def _lossless_type(files: list[Any]) -> np.dtype[Any]:
    subtypes = {file.subtype for file in files}
    if subtypes == {"PCM_16"}:
        return np.dtype("int16")
    if all(subtype.startswith(("PCM", "ALAC")) for subtype in subtypes):
        return np.dtype("int32")
    return np.dtype("float32")
