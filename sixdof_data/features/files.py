"""Features of an audio file of any length, in flat memory."""

import io
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.sound import to_full_scale
from sixdof_data.core.wav import open_whole_sound
from sixdof_data.features import ambisonics
from sixdof_data.features.kinds import Features, default_channels
from sixdof_data.features.stream import Stream

_BLOCK_S = 10
_METADATA_BYTES = 1 << 16  # iXML stands before or after the samples
_IXML_AMBISONIC_CHANNEL = b"<FUNCTION>ACN0"


@lru_cache(1024)
def npy_header(shape: tuple[int, ...]) -> bytes:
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
        frames = int(
            np.sum(
                stream.ends(np.arange(sound.frames / sound.samplerate / features.hop_s + 1)) <= sound.frames
            )
        )
        shape, done = (features.planes(len(chosen)), frames, features.bands), 0
        file.write(npy_header(shape))
        start, short = file.tell(), sound.subtype == "PCM_16"  # libsndfile converts these slowly
        while len(
            block := sound.read(_BLOCK_S * sound.samplerate, "int16" if short else "float32", always_2d=True)
        ):
            planes = stream.push(to_full_scale(block.T[chosen]))
            for plane, values in enumerate(planes):
                file.seek(start + (plane * frames + done) * features.bands * 4)
                file.write(values.tobytes())
            done += planes.shape[1]
        if done != frames:
            raise SixdofError(f"{source} ends early; copy it again.")
    return shape
