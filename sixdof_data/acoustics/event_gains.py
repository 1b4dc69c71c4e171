"""Whether a clip's energy is in a window, which can be told even of a steady tone."""

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask

_MIN_WINDOWS_A_LOUDSPEAKER = 8  # the median of fewer is too easily moved


def relative_gains(gain: Floats, track: Ints, heard: Mask) -> Floats:
    """(windows,) each gain over the usual one, which is the median of the windows in which a clip is heard.

    A loudspeaker that is heard often enough has a usual gain of its own, if that is lower. Other sound can
    only add to a gain, so a low one shows that the clip is absent, and a high one shows nothing.
    All are NaN if nothing is heard.
    """
    measured = heard & np.isfinite(gain)
    if not measured.any():
        return np.full(len(gain), np.nan)
    take_gain = float(np.median(gain[measured]))
    usual_gain = np.full(len(gain), take_gain)
    for one in np.unique(track):
        own = gain[measured & (track == one)]
        if len(own) >= _MIN_WINDOWS_A_LOUDSPEAKER:
            usual_gain[track == one] = min(float(np.median(own)), take_gain)
    return gain / usual_gain
