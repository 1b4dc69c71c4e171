"""Faults in the wiring, on heads that depart from the sphere by which they are judged."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sixdof_data.acoustics.direct_sound import BANDS_HZ, LAGS_S, DirectSound
from sixdof_data.acoustics.wiring import Wiring, repair_channels
from sixdof_data.rig.resolved import resolve_rig
from sixdof_schemas.raw import Rig
from support import heads


def both_sides(left_m):
    return np.vstack([left_m, np.multiply(left_m, [1, -1, 1])])


RING = np.radians(np.arange(0, 360, 45))
ARRAYS = {
    "earpads": both_sides(np.column_stack([0.045 * np.cos(RING), np.full(8, 0.1), 0.045 * np.sin(RING)])),
    "glasses": np.vstack([both_sides([[0.08, 0.06, 0.03], [0.03, 0.085, 0.025]]), [0.095, 0, 0.02]]),
    "aids": both_sides([[0.0, 0.088, 0.02], [-0.01, 0.088, 0.018]]),
    "aids of three": both_sides([[0.0, 0.088, 0.02], [-0.007, 0.088, 0.02], [-0.014, 0.088, 0.016]]),
    "ears": both_sides([[0.0, 0.09, 0.0]]),
}
WINDOWS_AN_EVENT = 8
NOISE = 0.3  # in each band, over the direct sound's mean size


@cache
def heard(array, seed, events=20, roughness=2):
    """A rig, and the direct sound of events from all around it."""
    rng = np.random.default_rng(seed)
    places_m = ARRAYS[array]
    settings = {"axes": "z-up", "head": {"tracker": "head"}, "loudspeakers": {"A": {"position": [1, 0, 0]}}}
    sphere = {"microphones": places_m.tolist(), "head_radius_m": 0.09, "head_centre_m": [0, 0, 0]}
    rig = resolve_rig(Rig.model_validate(settings | sphere))

    event = np.repeat(np.arange(events), WINDOWS_AN_EVENT)
    toward = rng.normal(0, [1, 1, 0.4], (events, 3))
    toward /= np.linalg.norm(toward, axis=1, keepdims=True)
    responses = heads.lumpy_responses(seed, places_m, toward, roughness=roughness)
    delay_s = (np.arange(heads.TAPS) - heads.LEAD) / heads.RATE
    spectra = (responses @ np.exp(-2j * np.pi * np.outer(delay_s, BANDS_HZ))).swapaxes(1, 2)[event]
    noise = rng.normal(size=(2, *spectra.shape)) * NOISE * np.abs(spectra).mean() / np.sqrt(2)
    count = len(event)
    return rig, DirectSound(
        time_s=np.arange(count) * 0.1,
        event=event,
        track=np.zeros(count, int),
        source_room_m=2 * toward[event],
        poses=np.tile([0, 0, 0, 0, 0, 0, 1.0], (count, len(LAGS_S), 1)),
        spectra=(spectra + noise[0] + 1j * noise[1]).astype(np.complex64),
        hertz=np.tile(BANDS_HZ, (count, 1)),
        weight=rng.uniform(2, 15, (count, len(BANDS_HZ))),
        late_s=np.zeros(count),
        gain=np.ones(count),
    )


def findings(rig, direct):
    wiring = repair_channels(rig, direct)[1]
    return {name: list(getattr(wiring, name)) for name in Wiring.__slots__ if getattr(wiring, name)}


WRONG_LABELS = [
    np.diag([1, -1, 1]),
    np.diag([-1, 1, 1]),
    *Rotation.from_euler("zyx", [[15, 0, 0], [90, 0, 0], [0, 45, 0], [0, 0, 180]], degrees=True).as_matrix(),
]


@pytest.mark.parametrize("events", [2, 20])
@pytest.mark.parametrize("array", ARRAYS)
def test_a_good_array_is_not_accused_whatever_the_labels(array, events):
    for seed in range(3):
        rig, direct = heard(array, seed, events)
        for matrix in [np.eye(3), *WRONG_LABELS]:
            assert findings(rig, replace(direct, source_room_m=direct.source_room_m @ matrix.T)) == {}


@pytest.mark.parametrize("array", ["earpads", "glasses"])
def test_a_swapped_pair_is_named_and_put_right(array):
    rig, direct = heard(array, 0)
    count = len(ARRAYS[array])
    pairs = list(combinations(range(count), 2))
    for pair in np.random.default_rng(0).permutation(pairs)[:10]:
        order = np.arange(count)
        order[pair] = pair[::-1]
        repaired, wiring = repair_channels(rig, replace(direct, spectra=direct.spectra[..., order]))
        assert wiring.swapped == list(pair)
        assert np.array_equal(repaired.spectra, direct.spectra)


@pytest.mark.parametrize("array", ["earpads", "glasses", "aids"])
def test_shifted_channels_are_put_right(array):
    rig, direct = heard(array, 1)
    repaired, wiring = repair_channels(rig, replace(direct, spectra=np.roll(direct.spectra, 1, axis=2)))
    assert len(wiring.swapped) >= len(ARRAYS[array]) / 2
    if array != "aids":  # whose close microphones sound alike
        assert np.array_equal(repaired.spectra, direct.spectra)


@pytest.mark.parametrize("array", ARRAYS)
def test_an_inverted_channel_is_named(array):
    rig, direct = heard(array, 2)
    spectra = direct.spectra.copy()
    spectra[..., 1] *= -1
    expected = {"opposed": [0, 1]} if array == "ears" else {"inverted": [1]}
    assert findings(rig, replace(direct, spectra=spectra)) == expected

    spectra[..., 1] = 0
    assert findings(rig, replace(direct, spectra=spectra)) == {}
