"""What the sound says about a take's labels and channels, and the likeliest cause where they disagree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sixdof_data.acoustics.direct_sound import Heard, listen
from sixdof_data.acoustics.fitting import LAG, OFFSET, ROTATION, fit_correction, toward_source
from sixdof_data.acoustics.mix_ups import find_mix_up
from sixdof_data.acoustics.steering import Steering, resolved_miss_deg, with_best_sphere
from sixdof_data.acoustics.wiring import repair_channels
from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import spherical
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.sphere import RigidSphere
from sixdof_data.takes.folders import RawTake
from sixdof_schemas.findings import Fault

MIN_WINDOWS = 8
_GOOD_FIT = 0.6
_MOST_WINDOWS = 4000  # in which directions are found; every event of a long take is still listened for
_CONTRADICTION_DEG, _WILD_DEG = 6.0, 12.0  # in the median; in the worst quarter
_LATE_S = 0.025  # half a label frame
_LAG_S, _TILT_DEG, _OFFSET_M = 0.008, 2.0, 0.05
_CALIBRATE = "run `sixdof calibrate` on the session"


@dataclass(frozen=True, slots=True, eq=False)
class Diagnosis:
    unverified: str | None = None  # why the sound says nothing about the labels
    contradicts: bool = False  # clearly
    faults: list[Fault] = field(default_factory=list)
    error_deg: float | None = None  # the median
    heard: Heard | None = None  # the clear windows, with the channels put right
    acoustic: Floats = field(default_factory=lambda: np.empty((0, 3)))  # unit vectors from the array's centre

    late_s: float = 0.0  # by which sounds come after their logged times

    def directions(self, take: RawTake) -> Floats:
        """(windows, 4): seconds, track, and the sound's azimuth and elevation as a label would give them."""
        if self.heard is None:
            return np.empty((0, 4))
        centre_m = np.array(take.session.rig.array.centre_m)
        distance_m = norm(self.heard.source_room_m - self.heard.head().apply(centre_m))
        angles_deg = spherical(centre_m + self.acoustic * distance_m[:, None])[:, :2]
        return np.column_stack([self.heard.time_s, self.heard.track, angles_deg])


def spot_check(take: RawTake, labelled: LabelledTake) -> Diagnosis:
    """A few seconds' worth. A contradiction is confirmed, and explained, by listening properly."""
    for windows, events in (80, 10), (400, 40):
        quick = diagnose(take, labelled, windows, events, thorough=False)
        if quick.contradicts:
            return diagnose(take, labelled, 600, 60)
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
    rig = take.session.settings.rig
    array = take.session.rig.array
    if not any(event.clip for event in take.events):
        return Diagnosis("playback.csv names no clips")
    placed = rig.microphones is not None and np.ptp(array.offsets_m, axis=0).max() > 0.01
    unplaced = None if placed else "session.toml does not place two or more microphones"
    every = listen(take, labelled, windows, events) if placed or thorough else None
    if every is None or every.clear.sum() < max(MIN_WINDOWS, 0.06 * len(every)):
        silent = list(_unheard_events(take, every)) if every is not None and thorough else []
        return Diagnosis(unplaced or "the clips' direct sound cannot be heard", faults=silent)
    heard = every[np.flatnonzero(every.clear)[:: 1 + every.clear.sum() // _MOST_WINDOWS]]
    faults = list(_unheard_events(take, every)) if thorough else []
    if abs(late_s := float(np.median(heard.late_s))) > _LATE_S:
        faults.append(
            Fault(
                kind="playback_latency",
                cause=f"sounds come {late_s * 1000:+.0f} ms from their logged times",
                remedy=_CALIBRATE,
            )
        )
    if unplaced:
        return Diagnosis(unplaced, faults=faults, late_s=late_s)

    labelled_toward = toward_source(array, heard)
    if thorough:
        array = with_best_sphere(array, heard, labelled_toward)
        heard, wiring = repair_channels(array, heard, labelled_toward, dead)
        faults += wiring
    steering = Steering(array, heard)
    acoustic, fit = steering.locate(labelled_toward)
    if (good := fit.score > _GOOD_FIT).mean() < 0.3 or good.sum() < MIN_WINDOWS:
        cause = "the sound fits no direction, so the channels are not where session.toml places them"
        faults.append(
            Fault(kind="array_mismatch", cause=cause, remedy="check rig.microphones and the channels' order")
        )
        return Diagnosis("the sound does not fit the microphones' places", faults=faults)
    miss_deg = resolved_miss_deg(labelled_toward, acoustic, fit)[good]
    heard, acoustic = heard[good], acoustic[good]
    sure_deg = miss_deg * (miss_deg > 4 * steering.noise_deg(fit)[good])
    by_track = [sure_deg[heard.track == track] for track in np.unique(heard.track)]
    worst_deg = max(float(np.median(own)) for own in [sure_deg, *by_track] if len(own) >= MIN_WINDOWS)
    wrong_way = worst_deg > _CONTRADICTION_DEG or np.quantile(sure_deg, 0.75, method="lower") > _WILD_DEG
    if thorough:
        causes = list(find_mix_up(take, labelled, array, heard)) if wrong_way else []
        if causes:  # gains were judged at the wrong distances
            faults = [fault for fault in faults if fault.kind != "unheard_event"]
        causes = causes or list(_miscalibration(array, heard, acoustic))
        if wrong_way and not causes:
            off_deg = max(worst_deg, np.quantile(miss_deg, 0.75))
            cause = f"the sound comes from {off_deg:.0f} degrees off the labels"
            causes = [
                Fault(
                    kind="wrong_directions",
                    cause=cause,
                    remedy="check the trackers' roles, axes and the loudspeakers' offsets in session.toml",
                )
            ]
        faults += causes
    contradicts = wrong_way or abs(late_s) > 2 * _LATE_S
    return Diagnosis(None, bool(contradicts), faults, float(np.median(miss_deg)), heard, acoustic, late_s)


def _unheard_events(take: RawTake, heard: Heard) -> Iterator[Fault]:
    """By the clip's gain, which a steady tone has too."""
    numbers, names = np.unique(heard.event), list(take.session.settings.rig.loudspeakers)
    gains = np.array([np.quantile(heard.gain[heard.event == number], 0.1) for number in numbers])
    clear = np.array([heard.clear[heard.event == number].mean() for number in numbers])
    if not heard.clear.any() and len(numbers) >= 5:
        yield Fault(
            kind="unheard_event",
            cause="no clip is heard at its logged time",
            remedy="check the loudspeakers and playback.csv, and repeat the take",
        )
    usual = np.median(heard.gain[heard.clear]) if heard.clear.any() else 0
    least = (
        0.45 if heard.spectra.shape[2] >= 8 else 0.15
    )  # reflections can cancel a tone at a few microphones
    for number in numbers[(gains < least * usual) & (clear < 0.5)]:
        event = take.events[number]
        class_name = take.session.settings.classes[event.class_index]
        yield Fault(
            kind="unheard_event",
            cause=f"{class_name} on {names[event.track]} at {event.onset_s:.2f} s "
            f"(playback.csv, line {event.line}) never sounded",
            remedy="check that loudspeaker, then repeat the take, or delete the row and lower "
            "`events` in take.toml",
        )


def _miscalibration(array: RigidSphere, heard: Heard, acoustic: Floats) -> Iterator[Fault]:
    found = fit_correction(array, heard, acoustic, heard.track)
    if not found.improves:
        return
    sure = found.values * (np.abs(found.values) > 4 * found.errors)
    if abs(sure[LAG]) > _LAG_S:
        yield Fault(
            kind="lag", cause=f"the trackers lag the sound by {sure[LAG] * 1000:.0f} ms", remedy=_CALIBRATE
        )
    if norm(sure[ROTATION]) > _TILT_DEG:
        angles = "yaw {:.1f}, pitch {:.1f}, roll {:.1f}".format(*found.values[ROTATION] + 0.0)
        yield Fault(
            kind="tilt",
            cause=f"the headband is tilted against the microphones ({angles} degrees)",
            remedy=_CALIBRATE,
        )
    if norm(sure[OFFSET]) > _OFFSET_M:
        yield Fault(
            kind="offset",
            cause=f"the microphones are {norm(sure[OFFSET]) * 100:.0f} cm from where the rig has them",
            remedy=_CALIBRATE,
        )
