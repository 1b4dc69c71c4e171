"""What the report shows of a take, in a size that does not grow with its length."""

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
AZIMUTH_BINS = np.linspace(-180, 180, 37)
ELEVATION_BINS = np.linspace(-90, 90, 19)
_STEPS_A_SECOND = 10  # of paths and of the differences that give accelerations, whatever the frame rate
_MAX_SOURCE_MARKS = 100
_EXCERPT_PEAK = 0.5  # of full scale


@dataclass(frozen=True, slots=True, eq=False)
class TakeSeries:
    """A raw or a built take through time. `pose` and `motion` are NaN in frames that are cut."""

    fps: int
    pose: Floats  # (frames, 7)
    motion: Floats  # (frames, 6): velocity and angular velocity, in head axes
    labels: NDArray[Any]
    acoustic: Floats  # (windows, 4): seconds, track, azimuth, elevation


@dataclass(frozen=True, slots=True, eq=False)
class TakeSummary:
    subset: str
    motion_counts: Ints  # by `MOTION_BINS`
    direction_counts: Ints  # (azimuths, elevations)
    class_s: dict[str, float]
    path_m: Floats  # (n, 2)
    sources_m: Floats  # (n, 2)
    labels: Floats  # (n, 4) of the first `SHOWN_S`: seconds, track, azimuth, elevation
    acoustic: Floats  # likewise
    excerpt_wav: bytes


def summarise(series: TakeSeries, subset: str, classes: Sequence[str], excerpt_wav: bytes) -> TakeSummary:
    """Histograms of the whole take, and its first `SHOWN_S` in full."""
    labels = series.labels
    step = max(series.fps // _STEPS_A_SECOND, 1)
    angles_deg = (labels["azimuth_deg"], labels["elevation_deg"])
    class_s = np.bincount(labels["class"], minlength=len(classes)) / series.fps
    source_room_m = Transform.from_array(series.pose)[labels["frame"]].apply(sources_m(labels))
    timeline = np.column_stack([(labels["frame"] + 0.5) / series.fps, labels["track"], *angles_deg])
    return TakeSummary(
        subset=subset,
        motion_counts=_motion_counts(series, step),
        direction_counts=np.histogram2d(*angles_deg, [AZIMUTH_BINS, ELEVATION_BINS])[0].astype(int),
        class_s=dict(zip(classes, class_s.tolist(), strict=False)),
        path_m=series.pose[: SHOWN_S * series.fps : step, :2],
        sources_m=_source_marks_m(source_room_m),
        labels=timeline[timeline[:, 0] < SHOWN_S],
        acoustic=series.acoustic[series.acoustic[:, 0] < SHOWN_S],
        excerpt_wav=excerpt_wav,
    )


def _source_marks_m(source_room_m: Floats) -> Floats:
    """(n, 2) places on the floor at which something sounded. A walker's are thinned evenly along its way."""
    places_m, first_row = np.unique(source_room_m[:, :2].round(1), axis=0, return_index=True)
    in_order_m = places_m[np.argsort(first_row)]
    return in_order_m[:: 1 + len(in_order_m) // _MAX_SOURCE_MARKS]


def _motion_counts(series: TakeSeries, step: int) -> Ints:
    """A histogram for each of `MOTION_BINS`. Accelerations are differences over `step` frames."""
    R_room_head = Transform(np.zeros_like(series.pose[:, :3]), series.pose[:, 3:])
    velocity_m_s = R_room_head.apply(series.motion[:, :3])
    turning_deg_s = np.degrees(R_room_head.apply(series.motion[:, 3:]))
    magnitudes = []
    for rate in velocity_m_s, turning_deg_s:
        acceleration = (rate[step:] - rate[:-step]) * series.fps / step
        magnitudes += [norm(rate), norm(acceleration)]
    counts = []
    for values, bins in zip(magnitudes, MOTION_BINS.values(), strict=True):
        capped = np.minimum(values[np.isfinite(values)], bins[-1])
        counts.append(np.histogram(capped, bins)[0])
    return np.array(counts)


def ear_channels(microphones_head_m: Floats | None, channels: int) -> list[int]:
    """The channels nearest to a left and a right ear."""
    if microphones_head_m is None:
        return [0, channels - 1]
    offsets_m = microphones_head_m - np.mean(microphones_head_m, axis=0)
    return [int(norm(offsets_m - np.array([0, side, 0])).argmin()) for side in (1, -1)]


def encode_excerpt(sound: NDArray[Any], sample_rate: int) -> bytes:
    """(2, samples) as a WAV at an easy listening level."""
    values = sound.T.astype(np.float32)
    gain = _EXCERPT_PEAK / (np.abs(values).max(initial=0) + 1e-9)
    file = io.BytesIO()
    soundfile.write(file, values * gain, sample_rate, "PCM_16", format="WAV")
    return file.getvalue()


def summarise_raw_take(take: RawTake, labelled: LabelledTake, acoustic: Floats) -> TakeSummary:
    kept = labelled.kept
    labels = labelled.labels(0, len(kept))[0]
    series = TakeSeries(
        fps=labelled.fps,
        pose=np.where(kept[:, None], labelled.head.T_room_head.as_array(), np.nan),
        motion=np.where(kept[:, None], labelled.head.motion, np.nan),
        labels=labels[kept[labels["frame"]]],
        acoustic=acoustic,
    )
    audio = take.audio
    sound = audio.read(0, min(EXCERPT_S * audio.sample_rate, audio.samples))
    ears = ear_channels(take.session.rig.microphones_head_m, audio.channels)
    excerpt_wav = encode_excerpt(sound[ears], audio.sample_rate)
    return summarise(series, take.settings.subset, take.session.settings.classes, excerpt_wav)
