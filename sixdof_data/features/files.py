"""Features of an audio file of any length, in flat memory."""

import io
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import to_full_scale
from sixdof_data.core.wav import open_whole_sound
from sixdof_data.features import ambisonics
from sixdof_data.features.kinds import Features, default_channels
from sixdof_data.features.stream import Stream

_BLOCK_S = 10  # read at once
_FLOAT32_BYTES = 4
_METADATA_BYTES = 1 << 16  # iXML stands before or after the samples
_IXML_AMBISONIC_CHANNEL = b"<FUNCTION>ACN0"


@lru_cache(1024)
def npy_header(shape: tuple[int, ...]) -> bytes:
    """What a .npy file of float32 values in this shape starts with."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue()


def is_ambisonic_file(path: Path) -> bool:
    """By its header, where that says so, and otherwise by its sound."""
    with open_whole_sound(path) as sound:

        def read(start: int, samples: int) -> Any:
            sound.seek(start)
            return sound.read(samples, "float32", always_2d=True, fill_value=0).T

        if "(Ambisonic B)" in sound.extra_info:  # libsndfile's words for the subformat of a .amb file
            return True
        if _ixml_names_ambisonic_channels(path):
            return True
        return ambisonics.sounds_ambisonic(read, sound.channels, sound.frames, sound.samplerate)


def _ixml_names_ambisonic_channels(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_METADATA_BYTES)
        file.seek(max(path.stat().st_size - _METADATA_BYTES, 0))
        return _IXML_AMBISONIC_CHANNEL in start + file.read()


def _require_microphones(source: Path, channels: int, audio_format: ambisonics.AudioFormat | None) -> None:
    if audio_format == "mic":
        return
    named = ambisonics.has_ambisonic_channel_count(channels) and ambisonics.named_ambisonic(source.parts[-3:])
    if audio_format == "foa" or named or is_ambisonic_file(source):
        raise SixdofError(
            f"{source} is Ambisonics, by its name or its sound: {ambisonics.NO_FEATURES}. "
            "Use the microphone recording or, if this is one, add --audio-format mic."
        )


def write_features(
    source: Path,
    destination: Path,
    features: Features,
    channels: Sequence[int] | None,
    audio_format: ambisonics.AudioFormat | None = None,
) -> tuple[int, ...]:
    """Save them as a .npy file, and give their shape."""
    if destination.suffix != ".npy":
        raise SixdofError(f"Features are saved in NumPy's format; end the name {destination} in .npy.")
    with (
        open_whole_sound(source) as sound,
        atomic_output(destination) as partial,
        partial.open("wb") as file,
    ):
        _require_microphones(source, sound.channels, audio_format)
        chosen = list(channels or default_channels(sound.channels))
        if not 0 <= min(chosen) <= max(chosen) < sound.channels:
            raise SixdofError(f"{source} has channels 0 to {sound.channels - 1}; choose from those.")
        stream = Stream(features, sound.samplerate, len(chosen))
        begun_frames = np.arange(sound.frames / sound.samplerate / features.hop_s + 1)
        frames = int(np.sum(stream.ends(begun_frames) <= sound.frames))
        shape = (features.planes(len(chosen)), frames, features.bands)
        header = npy_header(shape)
        file.write(header)
        frames_done = 0
        for audio in _blocks(sound, chosen):
            planes = stream.push(audio)
            for plane, values in enumerate(planes):  # each plane is contiguous in the file
                file.seek(len(header) + (plane * frames + frames_done) * features.bands * _FLOAT32_BYTES)
                file.write(values.tobytes())
            frames_done += planes.shape[1]
        if frames_done != frames:
            raise SixdofError(f"{source} ends early; copy it again.")
    return shape


def _blocks(sound: Any, channels: list[int]) -> Iterator[Floats]:
    """An open sound file's audio from here on, as (channels, samples) at full scale 1."""
    dtype = "int16" if sound.subtype == "PCM_16" else "float32"  # libsndfile converts 16 bits slowly
    while True:
        block = sound.read(_BLOCK_S * sound.samplerate, dtype, always_2d=True)
        if not len(block):
            return
        yield to_full_scale(block.T[channels])
