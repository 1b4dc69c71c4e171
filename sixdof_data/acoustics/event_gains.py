"""How strongly each event's clip reached the microphones. A steady tone has a gain, though no direction."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.core.arrays import Floats, Ints

# Other sound can only add to a window's gain, so an event's weaker windows are its truer ones.
_GAIN_QUANTILE = 0.1


@dataclass(frozen=True, slots=True, eq=False)
class EventGains:
    """One row an event. A gain is the direct sound's amplitude over the clip's, as at 1 m."""

    event: Ints  # an index into the take's events
    gain: Floats
    clear_share: Floats  # of its windows, in which the direct sound stands out
    usual_gain: float  # the median of the take's clear windows; 0 if it has none


def measure_event_gains(direct: DirectSound) -> EventGains:
    clear = direct.clear
    events = np.unique(direct.event)
    return EventGains(
        event=events,
        gain=np.array([np.quantile(direct.gain[direct.event == one], _GAIN_QUANTILE) for one in events]),
        clear_share=np.array([clear[direct.event == one].mean() for one in events]),
        usual_gain=float(np.median(direct.gain[clear])) if clear.any() else 0.0,
    )
