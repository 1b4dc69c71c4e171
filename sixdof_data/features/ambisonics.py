"""Telling Ambisonics from a microphone array, by its name or by its sound.

The first four channels of Ambisonics are the pressure W and three figure-of-eights at one point. So each of
the three is W times a real gain, the same at every frequency, and their powers add up to a fixed multiple
of W's. Microphones that stand apart differ in phase, and those that stand close all hear much the same.
Where the sound leaves any doubt, it is taken to come from microphones.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats
from sixdof_data.core.errors import SixdofError

AudioFormat = Literal["mic", "foa"]
ReadSamples = Callable[[int, int], NDArray[Any]]  # (start, samples) to (4 or more channels, samples)
NO_FEATURES = "SALSA-Lite and GCC-PHAT measure delays between microphones, which Ambisonics does not have"

# The limits below are our choice, unless a convention is named. All but the first three are ratios.
_BLOCK_S = 0.25  # short enough for one source to dominate
_MOST_BLOCKS = 40  # spread over the whole sound
_BAND_EDGES_HZ = np.array([100, 400, 800, 1200, 1700, 2300, 3000, 4000])  # below spatial aliasing
_BAND_RANGE = 1e-4  # a band 40 dB under the strongest may hold only the converter's noise
_FEWEST_BANDS = 2  # in one band alone, a delay looks like a gain

# The figure-of-eights' power over W's is 1 under SN3D, 2 under FuMa and 3 under N3D. An exact 2 proves
# nothing, since close microphones give it when one of them is dead.
_TELLING_POWER_RATIOS = np.array([1.0, 3.0])
_SN3D_POWER_RATIOS = (0.6, 1.5)  # 2 dB either way, for real encoders
_MOST_POWER_RATIO = 4.0  # N3D's 3, with room for a real encoder
_EXACT_TOLERANCE = 0.02  # what only a computed encoding reaches

_LEAST_DIRECT_SHARE = 0.2  # under this, a block is reverberation or noise and has no vote
_CLEAR_DIRECT_SHARE = 0.5  # more direct sound than anything else
_MOST_OUT_OF_PHASE = 0.15  # the same as a phase error of 21 degrees
# Close omnidirectional microphones have a common share of 1, and a tetrahedron of cardioids has 0.75.
_MOST_COMMON_SHARE = 0.6
_MOST_EVENNESS = 0.7  # equal gains are what microphones have, even if one is wired in reverse
_LEAST_SHARE_POSSIBLE = 0.7  # of the blocks that vote
_LEAST_SHARE_CERTAIN = 0.25  # of those too; only some directions rule out microphones


@dataclass(frozen=True, slots=True)
class _Block:
    """How channels 1 to 3 relate to channel 0 in a short stretch of sound."""

    power_ratio: float  # their summed power over its power
    direct_share: float  # of their power, what one real gain each explains in all bands
    out_of_phase: float  # the power of the gains' imaginary parts over that of their real parts
    common_share: float  # of all four's power in the lowest band, what their mean carries
    evenness: float  # the smallest gain over the largest, without sign

    def could_be_ambisonic(self) -> bool:
        in_range = _SN3D_POWER_RATIOS[0] < self.power_ratio < _MOST_POWER_RATIO
        return in_range and self.out_of_phase < _MOST_OUT_OF_PHASE

    def could_not_be_microphones(self) -> bool:
        if self.common_share < _MOST_COMMON_SHARE and self.power_ratio < _SN3D_POWER_RATIOS[1]:
            return True
        if self.evenness > _MOST_EVENNESS:
            return False
        if self.common_share < _MOST_COMMON_SHARE:
            return self.direct_share > _CLEAR_DIRECT_SHARE
        misfit = np.abs(self.power_ratio / _TELLING_POWER_RATIOS - 1).min()
        return bool(misfit < _EXACT_TOLERANCE and self.direct_share > 1 - _EXACT_TOLERANCE)


def require_audio_format(audio_format: str | None) -> None:
    if audio_format not in (None, "mic", "foa"):
        raise SixdofError(f"There is no audio format {audio_format!r}; use mic, or foa for Ambisonics.")


def has_ambisonic_channel_count(channels: int) -> bool:
    """Order n has (n + 1) squared channels."""
    return channels >= 4 and math.isqrt(channels) ** 2 == channels


def named_ambisonic(names: Sequence[str]) -> bool:
    """Whether the last of these folder and file names to mention a format says Ambisonics."""
    for name in reversed(names):
        words = set(re.split(r"[^a-z]+", name.lower()))
        if words & {"mic", "mics"}:
            return False
        if words & {"foa", "hoa", "ambix", "ambisonic", "ambisonics", "bformat"}:
            return True
    return False


def sounds_ambisonic(read: ReadSamples, channels: int, samples: int, sample_rate: int) -> bool:
    """Measure up to 10 s of the sound in short blocks, and let those with a direct sound vote."""
    if not has_ambisonic_channel_count(channels):
        return False
    length = max(round(_BLOCK_S * sample_rate), 1)
    starts = np.linspace(0, samples - length, min(samples // length, _MOST_BLOCKS)).astype(int)
    blocks = [_measure(read(start, length)[:4], sample_rate) for start in starts.tolist()]
    voting = [block for block in blocks if block and block.direct_share > _LEAST_DIRECT_SHARE]
    if not voting:
        return False
    possible = [block for block in voting if block.could_be_ambisonic()]
    certain = [block for block in possible if block.could_not_be_microphones()]
    enough_possible = len(possible) >= _LEAST_SHARE_POSSIBLE * len(voting)
    return enough_possible and len(certain) >= _LEAST_SHARE_CERTAIN * len(voting)


def _measure(audio: NDArray[Any], sample_rate: int) -> _Block | None:
    """Of (4, samples); None if the sound is too narrow in frequency to tell anything."""
    covariances = _band_covariances(audio, sample_rate)
    pressure_power = covariances[:, 0, 0].real
    sounding = pressure_power > _BAND_RANGE * pressure_power.max()
    if sounding.sum() < _FEWEST_BANDS:
        return None
    relative = covariances[sounding] / pressure_power[sounding, None, None]
    total_power = np.trace(relative, axis1=1, axis2=2).real
    power_ratio = total_power.mean() - 1
    band_gains = relative[:, 1:, 0]
    gains = band_gains.real.mean(axis=0)
    direct_power = np.sum(gains**2)
    if direct_power == 0 or power_ratio <= 0:
        return None
    return _Block(
        power_ratio=power_ratio,
        direct_share=direct_power / power_ratio,
        out_of_phase=np.sum(band_gains.imag**2) / np.sum(band_gains.real**2),
        common_share=relative[0].sum().real / (4 * total_power[0]),
        evenness=np.abs(gains).min() / np.abs(gains).max(),
    )


def _band_covariances(audio: NDArray[Any], sample_rate: int) -> Floats:
    """(bands, 4, 4) cross-spectra, each summed over its band."""
    samples = audio.shape[1]
    spectra = np.fft.rfft(audio * np.hanning(samples))
    edges = _BAND_EDGES_HZ * samples // sample_rate
    bands = np.split(spectra, edges, axis=1)[1:-1]
    return np.array([band @ band.conj().T for band in bands])
