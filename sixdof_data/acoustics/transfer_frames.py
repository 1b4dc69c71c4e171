"""Cross-spectra between known clips and every microphone, in short frames that cover the clips' whole length.

A check listens to a few windows in a few bands. Measuring a response takes all the sound that there is, up to
8 kHz. Each frame is compared with the moment of the clip that the tracked distance says it holds, so the
frames of one block add up in phase, and reflections and noise do not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from sixdof_data.acoustics.clip_sound import decimation, read_excerpts
from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.learnt_response import phasors, prior_delays
from sixdof_data.acoustics.windows import window_size
from sixdof_data.core.arrays import Floats, Ints, Spectra, norm
from sixdof_data.core.geometry import SOUND_M_S, Transform, unit
from sixdof_data.labels.labelling import LabelledTake
from sixdof_data.rig.readings import Readings
from sixdof_data.takes.folders import RawTake
from sixdof_data.tracking.resampling import pose_at

# These are our choices, from trials on measured glasses and dummy heads.
FINE_BANDS_HZ = np.arange(200.0, 8401, 200)
BAND_WIDTH_HZ = 150.0  # of a Gaussian, which is a gate of about 1 ms each side of the direct sound
BLOCK_S = 1.0  # within which the clocks and the loudspeaker's phase are taken as steady
_FRAMES_A_WINDOW = 2  # so a frame lasts about 21 ms
_TIMING_WINDOWS = 7  # the nearest so many give a block's time of arrival
_HIGHEST_BIN_SHARE = 0.45  # of the rate; above it, converters and resamplers roll off
_POWER_FLOOR = 1e-6  # of the mean, so that an empty bin is not amplified


@dataclass(frozen=True, slots=True, eq=False)
class TransferFrames:
    """One row a frame. The sum of `cross` over that of `information` is a least-squares transfer function."""

    directions: Floats  # (frames, 3) unit vectors from the array's centre
    block: Ints  # frames of one block share the loudspeaker's unknown gain and phase
    cross: Spectra  # (frames, bands, microphones) over the power that was heard, less the prior's delays
    information: Floats  # (frames, bands): the clip's power over the power that was heard

    @staticmethod
    def join(parts: Sequence["TransferFrames"]) -> "TransferFrames":
        """Each part is one block."""
        joined = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(TransferFrames)
        }
        joined["block"] = np.repeat(np.arange(len(parts)), [len(part.block) for part in parts])
        return TransferFrames(**joined)


def hear_blocks(
    take: RawTake, labelled: LabelledTake, direct: DirectSound, max_blocks: int
) -> Iterator[TransferFrames]:
    """The blocks in which `direct` has a window, or an even choice of them, less the frames that are cut."""
    kept = np.flatnonzero(labelled.kept)
    head = Readings((kept + 0.5) / labelled.fps, labelled.head.T_room_head[kept].as_array())
    rate = take.audio.sample_rate
    size = window_size(rate) // _FRAMES_A_WINDOW
    onset_s = np.array([event.onset_s for event in take.events])
    block_in_event = np.maximum((direct.time_s - onset_s[direct.event]) // BLOCK_S, 0).astype(int)
    blocks = np.unique(np.column_stack([direct.event, block_in_event]), axis=0)

    for number, block in blocks[:: 1 + len(blocks) // max_blocks].tolist():
        event = take.events[number]
        start_s = event.onset_s + block * BLOCK_S
        stop_s = min(start_s + BLOCK_S, event.offset_s)
        stop = min(round(stop_s * rate), take.audio.samples - size)
        starts = np.arange(max(round(start_s * rate), 0), stop, size // 2)
        time_s = (starts + size / 2) / rate
        label_frame = np.minimum((time_s * labelled.fps).astype(int), len(labelled.kept) - 1)
        poses = pose_at(head, time_s)
        source_room_m = labelled.loudspeaker_m(event.track, time_s)
        usable = labelled.kept[label_frame] & np.isfinite(np.column_stack([poses, source_room_m])).all(axis=1)
        if not usable.any():
            continue

        own = np.flatnonzero(direct.event == number)
        nearest = own[np.argsort(np.abs(direct.time_s[own] - time_s.mean()))[:_TIMING_WINDOWS]]
        late_s = np.median(direct.late_s[nearest]) + take.session.rig.playback_latency_s
        source_head_m = Transform.from_array(poses[usable]).inverse().apply(source_room_m[usable])
        flight_s = norm(source_head_m - take.session.rig.microphones_mean_m) / SOUND_M_S
        clip_s = time_s[usable] - flight_s - late_s - event.onset_s
        directions = unit(source_head_m - take.session.rig.array.centre_head_m)
        yield _compare(take, str(event.clip), starts[usable], size, clip_s, directions)


def _compare(
    take: RawTake, clip: str, starts: Ints, size: int, clip_s: Floats, directions: Floats
) -> TransferFrames:
    """Frames of `size` samples from `starts`, whose centres hold the moments `clip_s` of the clip."""
    audio = take.audio
    every_hz = scipy.fft.rfftfreq(size, 1 / audio.sample_rate)
    highest_hz = min(FINE_BANDS_HZ[-1] + 3 * BAND_WIDTH_HZ, _HIGHEST_BIN_SHARE * audio.sample_rate)
    hertz = every_hz[every_hz < highest_hz]

    received = np.empty((len(starts), audio.channels, size), audio.dtype)
    for row, start in enumerate(starts.tolist()):
        audio.read(start, start + size, received[row])
    heard = _spectra(received, len(hertz)).swapaxes(1, 2)
    prior_s = prior_delays(take.session.rig.array).at(directions)
    prior_s -= prior_s.mean(axis=1, keepdims=True)
    heard = heard * phasors(2 * np.pi * hertz[:, None] * prior_s[:, None])

    step = max(decimation(audio.sample_rate) // 2, 1)  # twice the rate at which a check reads clips
    clip_rate_hz = audio.sample_rate / step
    on_sample_s = np.rint(np.maximum(clip_s, 0) * clip_rate_hz) / clip_rate_hz
    excerpts = read_excerpts(take.session.folder / clip, on_sample_s, size // step, clip_rate_hz)
    sent = _spectra(excerpts, len(hertz)) * phasors(2 * np.pi * np.outer(clip_s - on_sample_s, hertz))
    sent[clip_s < 0] = 0

    heard_power = uniform_filter1d(np.mean(np.abs(heard) ** 2, axis=2, dtype=float), 3, axis=1)
    heard_power += _POWER_FLOOR * heard_power.mean() + 1e-30
    kernels = np.exp(-0.5 * ((FINE_BANDS_HZ[:, None] - hertz) / BAND_WIDTH_HZ) ** 2)
    kernels[hertz[-1] < FINE_BANDS_HZ] = 0
    cross = kernels @ (heard * (sent.conj() / heard_power)[..., None])
    information = (np.abs(sent) ** 2 / heard_power) @ kernels.T
    # The units of the clip and of the recording cancel within a block, and this keeps them in range.
    scale = information.mean() + 1e-60
    return TransferFrames(
        directions,
        np.zeros(len(starts), int),
        (cross / np.sqrt(scale)).astype(np.complex64),
        (information / scale).astype(np.float32),
    )


def _spectra(frames: Floats, bins: int) -> Spectra:
    """Under a sine window, so that frames which overlap by half weigh every sample alike."""
    size = frames.shape[-1]
    taper = np.sin(np.pi * np.arange(size) / size)
    result: Spectra = scipy.fft.rfft(frames * taper)[..., :bins]
    return result
