"""Whether a clip's energy is in a window, which can be told even of a steady tone."""

import numpy as np

from sixdof_data.acoustics.gate import DELAYS_S, Gated
from sixdof_data.core.arrays import Floats, Ints, Mask

_MIN_WINDOWS_A_LOUDSPEAKER = 8  # the median of fewer is too easily moved
_USUAL_DELAYS = (0.05, 0.95)  # quantiles
_DELAY_MARGIN_S = 5e-4


def relative_gains(gated: Gated, track: Ints, heard: Mask) -> Floats:
    """(windows,) each gain over the usual one, which is the median of the windows in which a clip is heard.

    A loudspeaker that is heard often enough has a usual gain of its own, if that is lower. Other sound can
    only add to a gain, so a low one shows that the clip is absent, and a high one shows nothing.
    All are NaN if nothing is heard.
    """
    gain = gated.gain
    measured = heard & np.isfinite(gain)
    if not measured.any():
        return np.full(len(gain), np.nan)
    take_gain = float(np.median(gain[measured]))
    usual_gain = np.full(len(gain), take_gain)
    for one in np.unique(track):
        own = gain[measured & (track == one)]
        if len(own) >= _MIN_WINDOWS_A_LOUDSPEAKER:
            usual_gain[track == one] = min(float(np.median(own)), take_gain)
    result: Floats = gain * _share_at_usual_delays(gated, measured) / usual_gain
    return result


def _share_at_usual_delays(gated: Gated, heard: Mask) -> Floats:
    """(windows,) how much of the peak is at the delays at which clips are heard. Noise peaks anywhere."""
    if heard.sum() < _MIN_WINDOWS_A_LOUDSPEAKER:
        return np.ones(len(heard))
    earliest_s, latest_s = np.quantile(gated.delay_s[heard], _USUAL_DELAYS)
    usual = slice(*np.searchsorted(DELAYS_S, [earliest_s - _DELAY_MARGIN_S, latest_s + _DELAY_MARGIN_S]))
    result: Floats = gated.profile[:, usual].max(axis=1)
    return result
