"""Judging a take's labels and channels by its sound, and finding the likeliest cause of a disagreement.

Every threshold here is our choice. `python -m benchmarks faults` counts the faults that they miss, and the
clean takes that they refuse.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sixdof_data.acoustics.direct_sound import DirectSound, find_direct_sound
from sixdof_data.acoustics.directions import Directions, as_labels, measure_directions
from sixdof_data.acoustics.event_gains import measure_event_gains
from sixdof_data.acoustics.fitting import LAG, OFFSET, ROTATION, fit_correction, toward_source
from sixdof_data.acoustics.mix_ups import fit_mix_up
from sixdof_data.acoustics.steering import with_best_sphere
from sixdof_data.acoustics.wiring import repair_channels
from sixdof_data.checking import wording
from sixdof_data.core.arrays import Floats, Ints, Mask, norm
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.rig.sphere import RigidSphere
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Fault, FaultKind, UnverifiedReason

# Is there enough evidence?
MIN_APERTURE_M = 0.01  # microphones closer together than this tell no direction
MIN_WINDOWS = 8  # the median of fewer is too easily moved by a reflection
MIN_CLEAR_SHARE = 0.06  # of the windows; unrelated sound makes about 0.01 of them look clear
MIN_FIT_SCORE = 0.6  # of a window's steered response, where 1 is a perfect match
MIN_FITTING_SHARE = 0.3  # of the clear windows; with fewer, the array is not as the rig describes it
MAX_LOCATED_WINDOWS = 4000  # bounds the work on a long take, whose every event is still listened for

# Does the sound contradict the labels?
MIN_STANDARD_ERRORS = 4  # a smaller miss or correction may be noise, and counts as none
MAX_MEDIAN_MISS_DEG = 6.0  # of the take, and of each source: well above what reflections cause
MAX_UPPER_QUARTILE_MISS_DEG = 12.0  # catches labels that are wrong only at times, as in turns
MAX_LATE_S = 0.025  # half a label frame at 20 frames a second
CONTRADICTING_LATE_S = 0.05  # a whole frame

# What is the cause?
MAX_MIX_UP_MISFIT = 0.25  # over the labels' misfit: a mix-up must explain most of what they do not
WIDE_PEAKS_BELOW_HZ = 1500  # low bands still fit when some lag or tilt comes on top of a mix-up
MAX_LAG_S = 0.008  # 2 degrees in a brisk turn of 250 degrees a second
MAX_TILT_DEG = 2.0  # about the median miss of a clean take
MAX_OFFSET_M = 0.05  # 2 degrees for a source at 1.5 m

# Did an event sound?
MIN_GAIN_RATIO = 0.45  # to the take's usual gain: 7 dB under it
MIN_GAIN_RATIO_SMALL_ARRAY = 0.15  # reflections can cancel a tone at all of a few microphones
LARGE_ARRAY_CHANNELS = 8
SOUNDED_CLEAR_SHARE = 0.5  # an event with this share of clear windows sounded, however weakly
MIN_EVENTS_ALL_UNHEARD = 5  # fewer might all be steady tones, which are never clear

# The spot check's numbers of windows, and of events that they are spread over.
_SPOT_CHECK_SIZES = ((80, 10), (400, 40))
_CONFIRMATION_SIZE = (600, 60)


@dataclass(frozen=True, slots=True, eq=False)
class Diagnosis:
    unverified: UnverifiedReason | None = None
    contradicts: bool = False  # so clearly that a build refuses the take
    faults: list[Fault] = field(default_factory=list)
    error_deg: float | None = None  # the median angle between the labels and the sound
    direct: DirectSound | None = None  # the windows that fit a direction, with the channels put right
    acoustic: Floats = field(default_factory=lambda: np.empty((0, 3)))  # those directions, as unit vectors
    late_s: float = 0.0  # by which sounds come after their logged times

    def directions(self, take: RawTake) -> Floats:
        """(windows, 4): seconds, track, and the sound's azimuth and elevation as a label would give them."""
        if self.direct is None:
            return np.empty((0, 4))
        return as_labels(take.session.rig.array, self.direct, self.acoustic)


def spot_check(take: RawTake, labelled: LabelledTake) -> Diagnosis:
    """Test a few seconds, and more if they tell nothing. A contradiction is confirmed and explained."""
    for windows, events in _SPOT_CHECK_SIZES:
        quick = diagnose(take, labelled, windows, events, thorough=False)
        if quick.contradicts:
            return diagnose(take, labelled, *_CONFIRMATION_SIZE)
        if not quick.unverified:
            break
    return quick


def diagnose(
    take: RawTake,
    labelled: LabelledTake,
    windows: int,
    events: int | None = None,
    *,
    dead: Sequence[int] = (),
    thorough: bool = True,
) -> Diagnosis:
    """Judge about `windows` windows of direct sound, from all events or from `events` of them.

    `dead` channels are not matched to microphones. Unless it is `thorough`, this only asks whether the sound
    contradicts the labels, and looks for no cause.
    """
    if not any(event.clip for event in take.events):
        return Diagnosis(UnverifiedReason.NO_CLIPS)
    unplaced = None if _has_aperture(take.session.rig) else UnverifiedReason.NO_MICROPHONE_POSITIONS
    if unplaced and not thorough:
        return Diagnosis(unplaced)

    every_window = find_direct_sound(take, labelled, windows, events)
    faults: list[Fault] = []
    if every_window is not None and thorough:
        faults += _unheard_events(take, every_window)
    direct = _clear_windows(every_window)
    if direct is None:
        return Diagnosis(unplaced or UnverifiedReason.NO_DIRECT_SOUND, faults=faults)

    late_s = float(np.median(direct.late_s))
    if abs(late_s) > MAX_LATE_S:
        faults.append(wording.playback_latency(late_s))
    if unplaced:
        return Diagnosis(unplaced, faults=faults, late_s=late_s)
    return _judge_directions(take, labelled, direct, faults, late_s, dead=dead, thorough=thorough)


def _has_aperture(rig: ResolvedRig) -> bool:
    if rig.microphones_head_m is None:
        return False
    return bool(np.ptp(rig.microphones_head_m, axis=0).max() > MIN_APERTURE_M)


def _clear_windows(direct: DirectSound | None) -> DirectSound | None:
    """Those in which the direct sound stands out, thinned evenly; None if chance could explain them."""
    if direct is None:
        return None
    rows = np.flatnonzero(direct.clear)
    if len(rows) < max(MIN_WINDOWS, MIN_CLEAR_SHARE * len(direct)):
        return None
    step = 1 + len(rows) // MAX_LOCATED_WINDOWS
    return direct[rows[::step]]


def _judge_directions(
    take: RawTake,
    labelled: LabelledTake,
    direct: DirectSound,
    earlier_faults: list[Fault],
    late_s: float,
    *,
    dead: Sequence[int],
    thorough: bool,
) -> Diagnosis:
    """Put the channels right, locate each clear window, and compare it with its label."""
    faults = list(earlier_faults)
    rig = take.session.rig
    array = rig.array
    labelled_toward = toward_source(array, direct)
    if thorough:
        array = with_best_sphere(array, direct, labelled_toward)
        direct, wiring = repair_channels(array, direct, labelled_toward, dead)
        faults += wording.miswired_channels(wiring)

    found = measure_directions(array, direct, labelled_toward)
    fitting = found.score > MIN_FIT_SCORE
    if fitting.mean() < MIN_FITTING_SHARE or fitting.sum() < MIN_WINDOWS:
        return Diagnosis(UnverifiedReason.ARRAY_MISMATCH, faults=[*faults, wording.array_mismatch()])
    wrong_by_deg = _contradicting_miss_deg(found, fitting, direct.track)
    direct = direct[fitting]
    acoustic = found.acoustic[fitting]

    if thorough:
        mix_up = None if wrong_by_deg is None else _mix_up(rig, labelled, array, direct)
        if mix_up:
            # The events' gains were judged at the wrong distances.
            faults = [fault for fault in faults if fault.kind is not FaultKind.UNHEARD_EVENT]
            faults.append(mix_up)
        else:
            causes = list(_miscalibration(array, direct, acoustic))
            if wrong_by_deg is not None and not causes:
                causes = [wording.wrong_directions(wrong_by_deg)]
            faults += causes
    return Diagnosis(
        contradicts=wrong_by_deg is not None or abs(late_s) > CONTRADICTING_LATE_S,
        faults=faults,
        error_deg=float(np.median(found.miss_deg[fitting])),
        direct=direct,
        acoustic=acoustic,
        late_s=late_s,
    )


def _contradicting_miss_deg(found: Directions, fitting: Mask, track: Ints) -> float | None:
    """How far off the labels are in the `fitting` windows; None if that is within the limits."""
    miss_deg = found.miss_deg[fitting]
    track = track[fitting]
    beyond_noise = miss_deg > MIN_STANDARD_ERRORS * found.noise_deg[fitting]
    significant_deg = np.where(beyond_noise, miss_deg, 0)

    groups = [significant_deg, *(significant_deg[track == one] for one in np.unique(track))]
    worst_median_deg = max(float(np.median(group)) for group in groups if len(group) >= MIN_WINDOWS)
    upper_quartile_deg = np.quantile(significant_deg, 0.75, method="lower")
    if worst_median_deg > MAX_MEDIAN_MISS_DEG or upper_quartile_deg > MAX_UPPER_QUARTILE_MISS_DEG:
        return max(worst_median_deg, float(np.quantile(miss_deg, 0.75)))
    return None


def _unheard_events(take: RawTake, direct: DirectSound) -> Iterator[Fault]:
    """Events that are much weaker than the take's others, and seldom clear."""
    gains = measure_event_gains(direct)
    if not gains.clear_share.any() and len(gains.event) >= MIN_EVENTS_ALL_UNHEARD:
        yield wording.no_event_heard()
    is_large = take.audio.channels >= LARGE_ARRAY_CHANNELS
    min_ratio = MIN_GAIN_RATIO if is_large else MIN_GAIN_RATIO_SMALL_ARRAY
    unheard = (gains.gain < min_ratio * gains.usual_gain) & (gains.clear_share < SOUNDED_CLEAR_SHARE)
    for number in gains.event[unheard]:
        event = take.events[number]
        class_name = take.session.settings.classes[event.class_index]
        yield wording.unheard_event(event, class_name, take.session.rig.source_names[event.track])


def _mix_up(
    rig: ResolvedRig, labelled: LabelledTake, array: RigidSphere, direct: DirectSound
) -> Fault | None:
    """The one swap or mirror image that explains the sound, if any does."""
    for highest_hz in np.inf, WIDE_PEAKS_BELOW_HZ:
        fit = fit_mix_up(rig, labelled, array, direct, highest_hz)
        if fit.misfit < MAX_MIX_UP_MISFIT * fit.labels_misfit:
            return wording.mix_up(fit.mix_up, rig)
    return None


def _miscalibration(array: RigidSphere, direct: DirectSound, acoustic: Floats) -> Iterator[Fault]:
    """Fit the lag, tilt and offset, and name those that are both certain and large."""
    correction = fit_correction(array, direct, acoustic, direct.track)
    if not correction.improves:
        return
    beyond_noise = np.abs(correction.values) > MIN_STANDARD_ERRORS * correction.errors
    significant = np.where(beyond_noise, correction.values, 0)
    if abs(significant[LAG]) > MAX_LAG_S:
        yield wording.lag(float(significant[LAG]))
    if norm(significant[ROTATION]) > MAX_TILT_DEG:
        yield wording.tilt(correction.values[ROTATION])
    offset_m = float(norm(significant[OFFSET]))
    if offset_m > MAX_OFFSET_M:
        yield wording.offset(offset_m)
