"""Finding channels that hold none of the clips, however loudly they hiss or hum.

Where the array hears a clip, a working channel has more power in the gate than just ahead of it. That holds
for an ear in the head's shadow too, only less so. Each channel is compared with itself, so its gain does not
matter, and neither labels nor a model of the head are needed.
"""

import numpy as np

from sixdof_data.acoustics.gate import Gated
from sixdof_data.core.arrays import Mask

# These are means of ln(1 + contrast). In trials on measured heads, noise gave 0.7 to 0.9, and a shadowed ear
# at an SNR of 6 dB gave 1.3 or more.
MAX_DEAF_CONTRAST = 1.0
MIN_BEST_CONTRAST = 1.5  # if even the best channel has less, the clips are too faint to accuse any
MIN_WINDOWS = 5


def deaf_channels(gated: Gated, heard: Mask) -> Mask:
    """(channels,), going by the windows in which a clip is `heard`."""
    weight = gated.weight[heard]
    if np.count_nonzero(weight.any(axis=1)) < MIN_WINDOWS:
        return np.zeros(gated.contrast.shape[2], bool)
    contrast = np.tensordot(weight, np.log1p(gated.contrast[heard]), 2) / weight.sum()
    deaf: Mask = (contrast < MAX_DEAF_CONTRAST) & (contrast.max() > MIN_BEST_CONTRAST)
    return deaf
