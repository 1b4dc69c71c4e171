"""The trackers' lag: the shift in time that makes the sound a consistent function of direction."""

import numpy as np

from sixdof_data.acoustics.consistency import fit_values, mean_misfit
from sixdof_data.acoustics.direct_sound import LAGS_S, DirectSound
from sixdof_data.acoustics.learnt_response import Observations
from sixdof_data.core.arrays import Floats, Ints, norm
from sixdof_data.core.geometry import unit
from sixdof_data.rig.response import ArrayResponse

LIKELY_LAG_S = 0.1
MIN_WINDOWS = 12
MIN_EVENTS = 3  # the error is judged from the scatter between events
MIN_SPEED_DEG_S = 8.0  # RMS; slower, the trackers' own noise passes for motion
LOUDSPEAKER_BIAS_RAD = np.radians(1)  # by which reflections may turn one loudspeaker throughout a take
_SPEED_SPAN_S = 0.1
_UNKNOWN = (0.0, float("inf"))


def labelled_directions(direct: DirectSound, response: ArrayResponse, lag_s: float = 0.0) -> Floats:
    """(windows, 3) unit vectors from the array's centre to the sources, if the trackers lag by `lag_s`."""
    return unit(direct.head(lag_s).inverse().apply(direct.source_room_m) - response.centre_head_m)


def head_moves(direct: DirectSound, response: ArrayResponse) -> bool:
    """Whether the sources swing round the head fast enough to show a lag."""
    earlier = labelled_directions(direct, response, -_SPEED_SPAN_S / 2)
    later = labelled_directions(direct, response, _SPEED_SPAN_S / 2)
    speed_deg_s = np.degrees(norm(later - earlier)) / _SPEED_SPAN_S
    return bool(np.sqrt(np.mean(speed_deg_s**2)) > MIN_SPEED_DEG_S)


def fit_lag(direct: DirectSound, response: ArrayResponse, placement: Ints) -> tuple[float, float]:
    """How much later the trackers are than the labels assume, and its standard error, both in seconds.

    `direct` holds clear windows of one take, or of several whose events have distinct numbers. `placement`
    is the same where one loudspeaker stands in one take. The `response` need only be a rough prior. The
    result is 0 with an infinite error where the sound cannot tell.
    """
    is_enough = len(direct) >= MIN_WINDOWS and len(np.unique(direct.event)) >= MIN_EVENTS
    if not is_enough or not head_moves(direct, response):
        return _UNKNOWN

    def directions_at(values: Floats) -> Floats:
        return labelled_directions(direct, response, LIKELY_LAG_S * values[0])

    observations = Observations.of(direct, response)
    values, problem = fit_values(observations, directions_at, np.zeros(1))
    covariance = problem.covariance(direct.event, (placement, LOUDSPEAKER_BIAS_RAD))
    lag_s = LIKELY_LAG_S * float(values[0])
    error_s = LIKELY_LAG_S * float(np.sqrt(covariance[0, 0]))
    if abs(lag_s) >= LAGS_S[-1]:
        return _UNKNOWN
    if abs(lag_s) > 3 * error_s:
        # Under a prior that is mirrored, the steps lead away from the truth.
        before = mean_misfit(observations, directions_at(np.zeros(1)))
        if mean_misfit(observations, directions_at(values)) > before:
            return _UNKNOWN
    return lag_s, error_s
