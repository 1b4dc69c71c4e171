"""The one model of a rig that labels, checks, simulations and live use all go by.

Its frames are:

- room: where the trackers and the sources are, in x front, y left, z up;
- body: the triangle of the three head trackers, or the one rigid body;
- head: the body, turned and shifted as session.toml and then calibration.toml say. Labels are seen from it.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats, norm
from sixdof_data.core.geometry import Transform
from sixdof_data.rig.axes import AXES, Axes
from sixdof_data.rig.distortion import undistort
from sixdof_data.rig.response import ArrayResponse, StatedResponse
from sixdof_data.rig.sources import Source
from sixdof_data.rig.sphere import RigidSphere
from sixdof_schemas.raw import Calibration, Distortion, Rig

_ORIGIN = (0.0, 0.0, 0.0)


@dataclass(frozen=True, slots=True, eq=False)
class ResolvedRig:
    """Make it with `resolve_rig`."""

    axes: Axes  # of the trackers' readings
    distortion: Distortion | None
    room_centre_m: Floats
    head_roles: dict[str, str]  # by tracker: top, left and right in that order, or head
    T_body_head: Transform
    microphones_head_m: Floats | None  # (channels, 3)
    array: RigidSphere  # a rough prior; one microphone at the origin if the rig places none
    stated_response: StatedResponse | None
    sources: tuple[Source, ...]  # by DCASE track
    tracker_latency_s: float  # a reading stamped t shows the pose at t minus this
    playback_latency_s: float  # sound leaves a loudspeaker this much later than playback.csv says

    @property
    def response(self) -> ArrayResponse:
        """The measured response if the rig names one, or else the sphere. The file is read on first use."""
        if self.stated_response is None:
            return self.array
        from sixdof_data.rig.response_file import open_response  # slow to import

        return open_response(self.stated_response)

    @property
    def response_path(self) -> Path | None:
        return self.stated_response.path if self.stated_response else None

    @property
    def head_trackers(self) -> list[str]:
        return list(self.head_roles)

    @property
    def source_trackers(self) -> list[str]:
        """Each once: a stand may carry two loudspeakers on one tracker."""
        return list(dict.fromkeys(source.tracker for source in self.sources if source.tracker))

    @property
    def source_names(self) -> list[str]:
        return [source.name for source in self.sources]

    @property
    def microphones_mean_m(self) -> Floats:
        """In the head frame: where a sound's time of flight ends."""
        placed_m = self.microphones_head_m
        return np.zeros(3) if placed_m is None else np.asarray(placed_m.mean(axis=0))

    def room_poses(self, raw_pose: Floats) -> Floats:
        """(n, 7) poses as a tracker reports them, in the room frame and with its distortion undone."""
        pose = self.axes.built_poses(raw_pose)
        if self.distortion:
            pose[:, :3] = undistort(pose[:, :3], self.distortion)
        return pose


def resolve_rig(settings: Rig, calibration: Calibration | None = None, folder: Path = Path()) -> ResolvedRig:
    """From the `[rig]` table of a session.toml or a rig.toml that is in `folder`."""
    calibration = calibration or Calibration()
    axes = AXES[settings.axes]
    head = settings.head
    # One body's offset is in its tracker's axes; the triangle's is already front, left and up.
    offset_body_m = axes.built_vectors(head.offset) if head.tracker else np.array(head.offset, float)
    T_body_stated = Transform.from_euler(offset_body_m, head.rotation_deg)
    T_stated_head = Transform.from_euler(calibration.offset_m, calibration.rotation_deg)

    measured_m = np.array(settings.microphones or [_ORIGIN], float)
    measured_centre_m = np.array(settings.head_centre_m or measured_m.mean(axis=0), float)
    origin_head_m = _ruler_origin_head_m(settings, T_body_stated, measured_centre_m)
    microphones_head_m = measured_m + origin_head_m
    centre_head_m = measured_centre_m + origin_head_m
    stated_response = None
    if settings.response:
        stated_response = StatedResponse(
            path=folder / settings.response.replace("\\", "/"),  # it may have been typed on Windows
            azimuth=settings.response_azimuth,
            channels=tuple(settings.response_channels) if settings.response_channels else None,
            microphones_head_m=tuple(map(tuple, microphones_head_m.tolist())),
            centre_head_m=tuple(centre_head_m.tolist()) if settings.head_centre_m else None,
        )
    loudspeakers = tuple(
        Source(
            name=name,
            tracker=loudspeaker.tracker,
            offset_tracker_m=axes.built_vectors(loudspeaker.offset),
            position_room_m=axes.built_vectors(loudspeaker.position) if loudspeaker.position else None,
        )
        for name, loudspeaker in settings.loudspeakers.items()
    )
    moving_sources = tuple(
        Source(name, source.tracker, axes.built_vectors(source.offset), position_room_m=None, moves=True)
        for name, source in settings.sources.items()
    )
    return ResolvedRig(
        axes=axes,
        distortion=calibration.distortion,
        room_centre_m=axes.built_vectors(settings.room_centre),
        head_roles=head.roles,
        T_body_head=T_body_stated @ T_stated_head,
        microphones_head_m=microphones_head_m if settings.microphones else None,
        array=RigidSphere.around(centre_head_m, microphones_head_m, settings.head_radius_m or 0.0),
        stated_response=stated_response,
        sources=loudspeakers + moving_sources,
        tracker_latency_s=calibration.tracker_latency_s,
        playback_latency_s=calibration.playback_latency_s,
    )


def _ruler_origin_head_m(settings: Rig, T_body_head: Transform, measured_centre_m: Floats) -> Floats:
    """The point that the microphones were measured from: the head's origin, or the body's.

    The two differ by the head's `offset`. If the file does not say, a headband's microphones were measured
    from whichever puts them around the head's origin, since that offset is there to reach the ears.
    """
    body_head_m = T_body_head.inverse().position_m
    origin = settings.microphones_from
    if origin is None and settings.microphones and not settings.head.tracker:
        origin = "trackers" if norm(measured_centre_m + body_head_m) < norm(measured_centre_m) else "head"
    return body_head_m if origin == "trackers" else np.zeros(3)
