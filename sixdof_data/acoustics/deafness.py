"""Finding channels that hold none of the clips, however loudly they hiss or hum.

Where the array hears a clip, a working channel has more power in the gate than just ahead of it. That holds
for an ear in the head's shadow too, only less so. Each channel is compared with itself, so its gain does not
matter, and neither labels nor a model of the head are needed. A channel whose level rises and falls with the
others' is working all the same, and may only be drowned in reflections.
"""

import numpy as np

from sixdof_data.acoustics.gate import Gated
from sixdof_data.core.arrays import Floats, Mask
from sixdof_data.core.wav import AudioFile

# These are of ln(1 + contrast). In trials on measured heads, the mean of noise was 0.6 to 0.86, and that of a
# shadowed ear at an SNR of 6 dB was 1.0 or more.
MAX_DEAF_CONTRAST = 0.9
MIN_BEST_CONTRAST = 1.3  # if even the best channel has less, the clips are too faint to accuse any
MIN_TELLING_CONTRAST = 1.0  # of the other channels, in a band that counts
MIN_WINDOWS = 5

MIN_LEVEL_CORRELATION = 0.4  # steady hiss stays under 0.2, which is three standard errors of this many probes
_PROBES = 250
_PROBE_S = 0.04


def deaf_channels(audio: AudioFile, gated: Gated, heard: Mask) -> Mask:
    """(channels,): those that show neither the direct sound nor the changes of the sound's level."""
    deaf = _lacks_direct_sound(gated, heard)
    if deaf.any() and not deaf.all():
        deaf &= _level_correlation(audio, ~deaf) < MIN_LEVEL_CORRELATION
    return deaf


def _level_correlation(audio: AudioFile, working: Mask) -> Floats:
    """(channels,): of each one's level in decibels with the mean of the `working` ones, over the take."""
    size = round(_PROBE_S * audio.sample_rate)
    starts = np.linspace(0, audio.samples - size, _PROBES).astype(int).tolist()
    # Differences weigh the low frequencies down, where the room's noise is.
    power = [np.diff(audio.read(start, start + size).astype(float)).var(axis=1) for start in starts]
    level = np.log(np.array(power) + 1e-20)
    level -= level.mean(axis=0)
    common = level[:, working].mean(axis=1)
    return np.asarray(common @ level / (np.linalg.norm(common) * np.linalg.norm(level, axis=0) + 1e-9))


def _lacks_direct_sound(gated: Gated, heard: Mask) -> Mask:
    """(channels,), going by the windows in which a clip is `heard`.

    A channel's bands are weighted by the other channels alone, or its own chance peaks would count most.
    """
    contrast = np.log1p(gated.contrast[heard])
    count = contrast.shape[2]
    if len(contrast) < MIN_WINDOWS or count < 2:
        return np.zeros(count, bool)
    of_others = (contrast.sum(axis=2, keepdims=True) - contrast) / (count - 1)
    weight = np.maximum(of_others - MIN_TELLING_CONTRAST, 0)
    is_judged = np.count_nonzero(weight.any(axis=1), axis=0) >= MIN_WINDOWS
    mean = np.sum(weight * contrast, axis=(0, 1)) / np.where(is_judged, weight.sum(axis=(0, 1)), np.inf)

    array_weight = gated.weight[heard]
    is_clear = np.tensordot(array_weight, contrast, 2).max() > MIN_BEST_CONTRAST * array_weight.sum()
    deaf: Mask = is_clear & is_judged & (mean < MAX_DEAF_CONTRAST)
    return deaf
