"""Recording a sweep, from which `sixdof calibrate` measures the room's reverberation."""

from pathlib import Path

import numpy as np

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_folder
from sixdof_data.core.sound import to_full_scale
from sixdof_data.programme.clips import fade, write_wav
from sixdof_recorder.capture import LEAD_S, AudioCapture, wait_for, wait_until_started
from sixdof_recorder.devices import AudioDevice
from sixdof_recorder.preflight import loudspeaker_outputs
from sixdof_schemas.lab import Lab
from sixdof_schemas.raw import HEARD_FILE, PLAYED_FILE, SWEEPS_FOLDER

# All of these are our choices.
_SWEEP_S = 4
_DECAY_S = 3  # recorded after it; several times the T60 of the paper's rooms
_FROM_HZ = 60  # the range of a small loudspeaker
_TO_HZ = 14_000
_MAX_SHARE_OF_RATE = 0.45  # under the converters' anti-aliasing filters


def exponential_sweep(sample_rate: int) -> Floats:
    """Farina's sweep, of power 1. Its harmonics arrive ahead of the response, where they do no harm."""
    from scipy.signal import chirp  # slow to import, and a take does not need it

    time_s = np.arange(_SWEEP_S * sample_rate) / sample_rate
    to_hz = min(_TO_HZ, _MAX_SHARE_OF_RATE * sample_rate)
    sine = chirp(time_s, _FROM_HZ, _SWEEP_S, to_hz, method="logarithmic", phi=-90)
    return fade(np.sqrt(2) * sine, sample_rate)


def record_sweep(device: AudioDevice, lab: Lab, session: Path) -> Path:
    """Play it from the first loudspeaker, at the clips' level. Gives the sweep's new folder."""
    audio = lab.audio
    rate = audio.sample_rate
    played = 10 ** (lab.playback.level_db / 20) * exponential_sweep(rate)
    block = np.zeros((len(played), audio.output_count))
    block[:, loudspeaker_outputs(lab)[0]] = played
    with AudioCapture(device, audio, lab.playback.cap_db) as sound:
        wait_until_started(sound)
        start = sound.now + round(LEAD_S * rate)
        sound.play(start, block)
        stop = start + len(played) + _DECAY_S * rate
        wait_for(lambda: sound.now >= stop, sound)
        heard = to_full_scale(sound.microphones(start, stop))
    folders = (session / SWEEPS_FOLDER / f"sweep-{number:03d}" for number in range(1, 10**6))
    folder = next(candidate for candidate in folders if not candidate.exists())
    with atomic_folder(folder) as partial:
        write_wav(partial / PLAYED_FILE, played, rate)
        write_wav(partial / HEARD_FILE, heard, rate)
    return folder
