"""`train` learns: plane waves are made by hand, and scored on a take that it has never heard."""

import numpy as np
import torch

import sixdof_data
from support.lab import Take, standing

MICROPHONES_M = np.array([[0.03, 0, 0], [0, 0.03, 0], [-0.03, 0, 0], [0, -0.03, 0]])
DIRECTIONS = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
EVENT_S = 0.75
BANDS_HZ = {"dog": (300, 1800), "rain": (2000, 3500)}


def second_of_noise(rng, name, direction):
    """It ends in silence, so that a detection that trails it is no false alarm in the next second."""
    hertz = np.arange(4001)
    low_hz, high_hz = BANDS_HZ[name]
    spectrum = np.fft.rfft(rng.normal(0, 0.1, 8000)) * (hertz > low_hz) * (hertz < high_hz)
    lead_s = MICROPHONES_M @ direction / 343
    sound = np.fft.irfft(spectrum[:, None] * np.exp(2j * np.pi * np.outer(hertz, lead_s)), axis=0)
    sound[round(EVENT_S * 8000) :] = 0
    return sound


def held_out_scores(folder, shuffled):
    rng = np.random.default_rng(0)
    places = {f"L{at}": 2 * direction + [0, 0, 1.5] for at, direction in enumerate(DIRECTIONS)}
    for split, seconds in ("train", 40), ("valid", 8), ("test", 16):
        sounds = rng.permutation(seconds)
        played = sounds % 4
        logged = rng.permutation(played) if shuffled and split != "test" else played
        names = np.array(list(BANDS_HZ))[sounds // 4 % 2]
        audio = np.concatenate(
            [second_of_noise(rng, names[at], DIRECTIONS[played[at]]) for at in range(seconds)]
        )
        audio += rng.normal(0, 0.002, audio.shape)
        events = [(at, at + EVENT_S, f"L{logged[at]}", names[at]) for at in range(seconds)]
        take = Take(seconds, seconds, head=standing(), noise=1, loudspeakers=places, events=events)
        take.write(folder / "raw", split, split=split, audio=audio)
    sixdof_data.build_labels(folder / "raw", folder / "out", verify=False)
    sixdof_data.split(folder / "out")
    sixdof_data.train(folder / "out", folder / "run", epochs=8, seconds=1, batch=4)
    sixdof_data.predict(folder / "run", folder / "out", folder / "predicted")
    return sixdof_data.evaluate(folder / "out", folder / "predicted")


def test_train_learns_from_true_labels_and_not_from_shuffled_ones(tmp_path):
    torch.set_num_threads(1)
    learnt = held_out_scores(tmp_path / "true", shuffled=False)
    control = held_out_scores(tmp_path / "shuffled", shuffled=True)
    assert learnt["f_score"] > 0.7
    assert learnt["localization_error_deg"] < 15
    assert control["f_score"] < 0.35
    assert control["localization_error_deg"] > 45
