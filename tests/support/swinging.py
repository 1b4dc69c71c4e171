"""Takes without clips, whose sound comes through made-up heads, and ways to spoil their labels."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
from scipy import signal
from scipy.spatial.transform import Rotation

from sixdof_data.core.geometry import Transform
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.resolved import resolve_rig
from sixdof_schemas.raw import Rig
from tests.support import heads

FPS = 20
FRAME_S = 0.02  # of the renderer
EARS_M = np.array([[0, 0.09, 0], [0, -0.09, 0]])
HEARING_AIDS_M = np.array([[x, y, 0.02] for y in (0.085, -0.085) for x in (0.0, -0.014)])
RING_M = np.array([[x, y, z] for y in (0.1, -0.1) for x, z in ((0.045, 0), (-0.03, 0.04), (-0.03, -0.04))])
DIRECTIONS = heads.even_directions(600)


@dataclass
class Sound:
    """Stands in for an AudioFile."""

    values: np.ndarray
    sample_rate: int

    def __post_init__(self):
        self.channels, self.samples = self.values.shape
        self.samples_read = 0

    def read(self, start, stop):
        self.samples_read += stop - start
        return self.values[:, start:stop]


def lumpy_head(microphones_m, seed=0):
    """A function from (hertz,) to the (directions, microphones, hertz) response."""
    responses = heads.lumpy_responses(seed, microphones_m, DIRECTIONS, roughness=1.5)
    taps_s = np.arange(heads.TAPS) / heads.RATE
    return lambda hertz: responses @ np.exp(-2j * np.pi * np.outer(taps_s, hertz))


def ambisonics(hertz):
    return np.column_stack([np.ones(len(DIRECTIONS)), DIRECTIONS])[..., None] * np.ones(len(hertz))


def head_poses(seed, time_s, turn=1.0):
    """Sums of slow sine waves: the positions and the rotations."""
    rng = np.random.default_rng([seed, 1])

    def wander(size):
        hertz = rng.uniform(0.6, 1.4, 3) * [0.06, 0.2, 0.5]
        return np.sin(2 * np.pi * hertz * time_s[:, None] + rng.uniform(0, 7, 3)) @ [1, 0.5, 0.2] * size

    angles_deg = turn * np.column_stack([wander(100), wander(15), wander(6)])
    position_m = turn * np.column_stack([wander(0.3), wander(0.3), wander(0.02)])
    return position_m, Rotation.from_euler("ZYX", angles_deg, degrees=True)


def make_take(
    head, microphones_m, seed=0, *, seconds=40, rate=8000, turn=1.0, snr_db=20, reverberation=0.3,
    partials=0, noise_source=0.0, noise_duty=1.0, walks=False, overlap=False,
):  # fmt: skip
    """A take and its right labels. Levels are amplitudes over the direct sound's at 1 m.

    Events are noise, or with `partials` steady tones of that many harmonics.
    """
    rng = np.random.default_rng([seed, 2])
    size = round(2 * FRAME_S * rate)
    hertz = np.fft.rfftfreq(size, 1 / rate)
    response = head(hertz).astype(np.complex64)
    time_s = np.arange(round(seconds / FRAME_S) + 1) * FRAME_S
    frame_s = (np.arange(seconds * FPS) + 0.5) / FPS
    position_m, rotation = head_poses(seed, time_s, turn)
    azimuths = rng.uniform(0, 7) + np.array([0, rng.uniform(1.2, 2.4), rng.uniform(0, 7)])

    def place_m(source, at_s):
        azimuth = azimuths[source] + walks * np.sin(0.3 * at_s + source)
        return np.column_stack([1.8 * np.cos(azimuth), 1.8 * np.sin(azimuth), 0 * at_s + 0.3 * source - 0.2])

    def render(source, sound):
        def transform(values):
            return signal.stft(values, nperseg=size)[2].T.astype(np.complex64)

        def through(toward_m):
            return response[np.argmax(rotation.inv().apply(toward_m) @ DIRECTIONS.T, axis=1)]

        toward_m = place_m(source, time_s) - position_m
        heard = through(toward_m) * transform(sound)[:, None] / 1.8
        for _ in range(8):  # reverberation: noise tails, from directions that are fixed in the room
            tail_s = np.arange(rate // 4) / rate
            tail = rng.normal(size=len(tail_s)) * 10 ** (-8 * tail_s) * (tail_s > 0.005)
            ringing = signal.fftconvolve(sound, tail * reverberation / np.linalg.norm(tail) / 8**0.5)
            heard += through(rng.normal(size=3)) * transform(ringing[: len(sound)])[:, None]
        return signal.istft(heard.transpose(1, 2, 0))[1]

    sample_s = np.arange(seconds * rate) / rate
    sounds = np.zeros((2, len(sample_s)))
    active = []
    onset_s = 0.5
    track = 0
    while onset_s + 2 < seconds:
        offset_s = onset_s + rng.uniform(0.8, 1.8)
        own = (sample_s >= onset_s) & (sample_s < offset_s)
        pitch_hz = rng.uniform(300, 2000) / max(partials, 1) ** 0.7
        tone = sum(np.sin(2 * np.pi * k * pitch_hz * sample_s[own]) for k in range(1, partials + 1))
        sounds[track, own] = tone if partials else rng.normal(size=own.sum())
        active += [(frame, 0, track) for frame in np.flatnonzero((frame_s >= onset_s) & (frame_s < offset_s))]
        onset_s = offset_s + rng.uniform(-0.7 if overlap else 0.2, 0.7)
        track = 1 - track
    audio = render(0, sounds[0]) + render(1, sounds[1])
    audio += rng.normal(size=audio.shape) * audio.std() * 10 ** (-snr_db / 20)
    if noise_source:
        is_on = (rng.random(seconds) < noise_duty).repeat(rate)
        audio += render(2, noise_source * is_on * rng.normal(size=len(sample_s)))

    active = np.unique(active, axis=0)
    source_room_m = np.where(active[:, 2:] == 0, *(place_m(one, frame_s[active[:, 0]]) for one in (0, 1)))
    fields = dict.fromkeys(LabelledTake.__dataclass_fields__)
    fields.update(fps=FPS, active=active, source_room_m=source_room_m, kept=np.ones(len(frame_s), bool))
    fields["moving_room_m"] = {one: place_m(one, frame_s) for one in (0, 1) if walks}
    labelled = with_head_of(LabelledTake(**fields), seed, turn=turn)
    return with_microphones(SimpleNamespace(audio=Sound(audio, rate)), microphones_m), labelled


def with_microphones(take, microphones_m):
    settings = Rig(
        axes="z-up",
        head={"tracker": "head"},
        loudspeakers={"A": {"tracker": "a"}, "B": {"tracker": "b"}},
        microphones=None if microphones_m is None else microphones_m.tolist(),
        head_radius_m=None if microphones_m is None else 0.085,
    )
    return SimpleNamespace(audio=take.audio, session=SimpleNamespace(rig=resolve_rig(settings)))


def with_sound(take, values):
    return SimpleNamespace(audio=Sound(values, take.audio.sample_rate), session=take.session)


def with_poses(labelled, T_room_head):
    return replace(labelled, head=SimpleNamespace(T_room_head=T_room_head))


def with_head_of(labelled, seed, lag_s=0.0, turn=1.0):
    """The labels that the motion of this seed gives, from trackers that are `lag_s` late."""
    position_m, rotation = head_poses(
        seed, (np.arange(len(labelled.kept)) + 0.5) / labelled.fps - lag_s, turn
    )
    return with_poses(labelled, Transform(position_m, rotation.as_quat()))


def mirrored(labelled, axis, sources_too=True):
    """As if one axis of the trackers' readings had the wrong sign."""
    signs = np.where(np.arange(3) == axis, -1, 1)
    poses = labelled.head.T_room_head
    flipped = with_poses(labelled, Transform(poses.position_m * signs, poses.quat_xyzw * [*-signs, 1]))
    if not sources_too:
        return flipped
    moving_room_m = {track: path_m * signs for track, path_m in labelled.moving_room_m.items()}
    return replace(flipped, source_room_m=labelled.source_room_m * signs, moving_room_m=moving_room_m)


def sources_swapped(labelled):
    time_s = (labelled.active[:, 0] + 0.5) / labelled.fps
    places_m = [labelled.loudspeaker_m(track, time_s) for track in (1, 0)]
    source_room_m = np.where(labelled.active[:, 2:] == 0, *places_m)
    moving_room_m = {1 - track: path_m for track, path_m in labelled.moving_room_m.items()}
    return replace(labelled, source_room_m=source_room_m, moving_room_m=moving_room_m)


def lagging(labelled, lag_s):
    """As if every tracker were this late, where every source walks."""
    shown = (np.arange(len(labelled.kept)) - round(lag_s * labelled.fps)).clip(min=0)
    moving_room_m = {track: path_m[shown] for track, path_m in labelled.moving_room_m.items()}
    source_room_m = np.array([moving_room_m[track][frame] for frame, _, track in labelled.active])
    late = replace(labelled, source_room_m=source_room_m, moving_room_m=moving_room_m)
    return with_poses(late, labelled.head.T_room_head[shown])
