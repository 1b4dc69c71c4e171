"""Recording a sweep, from which `sixdof calibrate` measures the room's reverberation."""

from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_folder
from sixdof_data.core.sound import to_full_scale
from sixdof_data.programme.clips import fade, write_wav
from sixdof_recorder.capture import AudioCapture, wait_for
from sixdof_recorder.devices import AudioDevice
from sixdof_recorder.preflight import LEAD_S
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import HEARD_FILE, PLAYED_FILE, SWEEPS_FOLDER

_SWEEP_S, _DECAY_S = 4, 3
_FROM_HZ, _TO_HZ = 60, 14_000


def exponential_sweep(sample_rate: int) -> Floats:
    """Of power 1. Its harmonics arrive ahead of the response, where they do no harm."""
    growth = np.log(min(_TO_HZ, 0.45 * sample_rate) / _FROM_HZ) / _SWEEP_S
    turns = _FROM_HZ / growth * np.expm1(growth * np.arange(_SWEEP_S * sample_rate) / sample_rate)
    return fade(2**0.5 * np.sin(2 * np.pi * turns), sample_rate)


def record_sweep(device: AudioDevice, lab: Lab, session: Path) -> Path:
    """Play it from the first loudspeaker, at the clips' level. Gives the sweep's new folder."""
    audio, rate = lab.audio, lab.audio.sample_rate
    played = 10 ** (lab.playback.level_db / 20) * exponential_sweep(rate)
    block = np.zeros((len(played), audio.output_count))
    block[:, audio.outputs[next(iter(lab.rig.loudspeakers))] - 1] = played
    with AudioCapture(device, audio, lab.playback.cap_db) as sound:
        wait_for(lambda: True, sound)
        start = sound.now + round(LEAD_S * rate)
        sound.play(start, block)
        stop = start + len(played) + _DECAY_S * rate
        wait_for(lambda: sound.now >= stop, sound)
        heard = to_full_scale(sound.microphones(start, stop))
    folders = (session / SWEEPS_FOLDER / f"sweep-{number:03d}" for number in range(1, 10**6))
    with atomic_folder(folder := next(one for one in folders if not one.exists())) as partial:
        write_wav(partial / PLAYED_FILE, played, rate)
        write_wav(partial / HEARD_FILE, heard, rate)
    return folder
