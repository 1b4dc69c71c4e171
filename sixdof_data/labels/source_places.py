"""Where each label's source is in the room, and how far that may be wrong."""

from dataclasses import dataclass

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, norm
from sixdof_data.rig.resolved import ResolvedRig
from sixdof_data.rig.sources import SourcePath
from sixdof_data.takes.tracker_log import TrackerLog
from sixdof_data.tracking.head import HeadTrack
from sixdof_data.tracking.loudspeakers import follow_loudspeaker, unseen_notes
from sixdof_data.tracking.moving_sources import follow_moving_source, one_tracker_noise_m

_WALKING_M_S = 1.5  # assumed where a gap hides a source's speed


@dataclass(frozen=True, slots=True, eq=False)
class SourcePlaces:
    room_m: Floats  # (labels, 3); NaN where unknown
    uncertainty_m: Floats  # (labels,); infinite where unknown
    moving_room_m: dict[int, Floats]  # as in `LabelledTake`
    notes: list[str]


def locate_sources(
    log: TrackerLog,
    rig: ResolvedRig,
    head: HeadTrack,
    active: Ints,
    centre_s: Floats,
    clock_uncertainty_s: Floats,
) -> SourcePlaces:
    """`active` has a row of frame, class and track for each label. `centre_s` is on the tracker clock.

    A source that never sounds needs no tracker.
    """
    frame, _, track = active.T
    shown_s = centre_s + rig.tracker_latency_s  # the stamps of the readings that show the frames' centres
    room_m = np.empty((len(active), 3))
    uncertainty_m = np.empty(len(active))
    moving_room_m = {}
    notes = []
    for number in np.unique(track).tolist():
        source = rig.sources[number]
        own = track == number
        sounding_s = shown_s[frame[own]]
        if source.moves:
            path = follow_moving_source(log, source, shown_s, one_tracker_noise_m(head))
            moving_room_m[number] = path.position_room_m(shown_s)
            mistimed_m = _mistiming_m(path, sounding_s, clock_uncertainty_s[frame[own]])
            if not log.count[str(source.tracker)]:
                notes.append(
                    f"tracker {source.tracker!r} (source {source.name}) has no valid reading, so the time in "
                    "which it sounds is cut; check that it was on, and its name in session.toml"
                )
        else:
            path = follow_loudspeaker(log, source)
            mistimed_m = np.zeros(len(sounding_s))
            notes += unseen_notes(source.name, path, sounding_s)
        room_m[own] = path.position_room_m(sounding_s)
        uncertainty_m[own] = np.hypot(path.uncertainty_m(sounding_s), mistimed_m)
    uncertainty_m[np.isnan(room_m[:, 0])] = np.inf
    return SourcePlaces(room_m, uncertainty_m, moving_room_m, notes)


def _mistiming_m(path: SourcePath, time_s: Floats, clock_uncertainty_s: Floats) -> Floats:
    """A clock that is off shows the source where it was a moment earlier or later."""
    earlier_m = path.position_room_m(time_s - clock_uncertainty_s)
    later_m = path.position_room_m(time_s + clock_uncertainty_s)
    moved_m = norm(later_m - earlier_m) / 2
    return np.where(np.isnan(moved_m), _WALKING_M_S * clock_uncertainty_s, moved_m)
