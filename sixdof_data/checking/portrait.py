"""What the report shows of a take or a recording, in a size that does not grow with its length."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from sixdof_data.core.arrays import Floats, Ints, norm
from sixdof_data.core.geometry import Transform
from sixdof_data.labels.label_array import sources_m
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.takes.folders import RawTake

SHOWN_S = 60
EXCERPT_S = 4
# The paper's Fig. 2f, and the turning speed that makes labels move.
MOTION_BINS = {
    "Speed (m/s)": np.linspace(0, 1.5, 46),
    "Acceleration (m/s²)": np.linspace(0, 6, 46),
    "Turning speed (°/s)": np.linspace(0, 450, 46),
    "Angular acceleration (°/s²)": np.linspace(0, 2250, 46),
}
AZIMUTH_BINS, ELEVATION_BINS = np.linspace(-180, 180, 37), np.linspace(-90, 90, 19)


@dataclass(frozen=True, slots=True, eq=False)
class Portrait:
    name: str
    subset: str
    motion_counts: Ints  # by `MOTION_BINS`
    direction_counts: Ints  # (azimuths, elevations)
    class_s: dict[str, float]
    path_m: Floats  # (n, 2)
    sources_m: Floats  # (n, 2)
    labels: Floats  # (n, 4) of the first `SHOWN_S`: seconds, track, azimuth, elevation
    acoustic: Floats  # likewise
    excerpt_wav: bytes


def portray(
    name: str,
    subset: str,
    classes: Sequence[str],
    fps: int,
    pose: Floats,
    motion: Floats,
    labels: NDArray[Any],
    acoustic: Floats,
    excerpt_wav: bytes,
) -> Portrait:
    """`pose` and `motion` have a row a frame, which is NaN where the frame is cut."""
    T_room_head = Transform.from_array(pose)
    turned = Transform(0 * pose[:, :3], pose[:, 3:])
    room_axes = [turned.apply(motion[:, :3]), np.degrees(turned.apply(motion[:, 3:]))]
    step = max(fps // 10, 1)  # differences over 0.1 s, whatever the rate
    series = [norm(part) for rate in room_axes for part in (rate, (rate[step:] - rate[:-step]) * fps / step)]
    counts = [
        np.histogram(np.minimum(values[np.isfinite(values)], bins[-1]), bins)[0]
        for values, bins in zip(series, MOTION_BINS.values(), strict=True)
    ]
    azimuth_deg, elevation_deg = labels["azimuth_deg"], labels["elevation_deg"]
    source_m = T_room_head[labels["frame"]].apply(sources_m(labels))
    shown = np.column_stack([(labels["frame"] + 0.5) / fps, labels["track"], azimuth_deg, elevation_deg])
    return Portrait(
        name,
        subset,
        np.array(counts),
        np.histogram2d(azimuth_deg, elevation_deg, [AZIMUTH_BINS, ELEVATION_BINS])[0].astype(int),
        dict(
            zip(classes, (np.bincount(labels["class"], minlength=len(classes)) / fps).tolist(), strict=False)
        ),
        pose[: SHOWN_S * fps : step, :2],
        np.unique(source_m[:, :2].round(1), axis=0)[:100],
        shown[shown[:, 0] < SHOWN_S],
        acoustic[acoustic[:, 0] < SHOWN_S],
        excerpt_wav,
    )


def ear_channels(microphones_m: Any, channels: int) -> list[int]:
    """The channels nearest to a left and a right ear."""
    if microphones_m is None:
        return [0, channels - 1]
    offsets_m = np.subtract(microphones_m, np.mean(microphones_m, axis=0))
    return [int(norm(offsets_m - np.array([0, side, 0])).argmin()) for side in (1, -1)]


def encode_excerpt(sound: NDArray[Any], sample_rate: int) -> bytes:
    """(2, samples) as a WAV at an easy listening level."""
    file, values = io.BytesIO(), sound.T.astype(np.float32)
    soundfile.write(
        file, values * (0.5 / (np.abs(values).max(initial=0) + 1e-9)), sample_rate, "PCM_16", format="WAV"
    )
    return file.getvalue()


def portray_take(name: str, take: RawTake, labelled: LabelledTake, acoustic: Floats) -> Portrait:
    kept, audio, settings = labelled.kept, take.audio, take.session.settings
    labels = labelled.labels(0, len(kept))[0]
    pose, motion = (
        np.where(kept[:, None], rows, np.nan)
        for rows in (labelled.head.T_room_head.as_array(), labelled.head.motion)
    )
    sound = audio.read(0, min(EXCERPT_S * audio.sample_rate, audio.samples))
    excerpt = encode_excerpt(sound[ear_channels(settings.rig.microphones, audio.channels)], audio.sample_rate)
    return portray(
        name,
        take.settings.subset,
        settings.classes,
        labelled.fps,
        pose,
        motion,
        labels[kept[labels["frame"]]],
        acoustic,
        excerpt,
    )
