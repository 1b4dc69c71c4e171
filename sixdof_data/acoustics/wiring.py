"""Channels that are swapped, inverted or deaf, found from their phases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.steering import Steering
from sixdof_data.core.arrays import Floats, Ints, Mask
from sixdof_data.rig.sphere import RigidSphere


@dataclass(frozen=True, slots=True)
class Wiring:
    """Channel numbers, by what had to be changed for their phases to fit the array."""

    swapped: Sequence[int] = ()
    inverted: Sequence[int] = ()
    deaf: Sequence[int] = ()  # their phases are no microphone's


def repair_channels(
    array: RigidSphere, direct: DirectSound, labelled: Floats, dead: Sequence[int]
) -> tuple[DirectSound, Wiring]:
    """The windows with each channel where it fits best, and the changes that this took."""
    alive = ~np.isin(np.arange(len(array.offsets_m)), dead)
    direct = replace(direct, spectra=direct.spectra * alive)
    steering = Steering(array, direct)
    acoustic, fit = steering.locate(labelled)
    best = direct
    wiring = Wiring()
    least_misfit = 0.85 * float(np.median(1 - fit.score))
    for toward in labelled, acoustic:  # the labels may be wrong; a small array's own estimate may be misled
        order, signs, deaf = _match_channels(steering, toward, alive)
        if (order == np.arange(len(order))).all() and (signs > 0).all() and not deaf.any():
            continue
        repaired = replace(
            direct, spectra=(direct.spectra * (signs * ~deaf).astype(np.float32))[..., np.argsort(order)]
        )
        misfit = float(np.median(1 - Steering(array, repaired).locate(labelled)[1].score))
        if misfit < least_misfit:
            best = repaired
            least_misfit = misfit
            wiring = Wiring(
                swapped=np.flatnonzero(order != np.arange(len(order))).tolist(),
                inverted=np.flatnonzero((signs < 0) & ~deaf).tolist(),
                deaf=np.flatnonzero(deaf).tolist(),
            )
    return best, wiring


def _match_channels(steering: Steering, toward: Floats, alive: Mask) -> tuple[Ints, Floats, Mask]:
    """For each channel: the microphone whose phases it has, their sign, and whether it has none's."""
    observed, predicted = np.exp(1j * steering.observed) * alive, np.exp(1j * steering.predicted(toward)[0])
    common = np.exp(
        1j * np.angle(np.sum(observed * predicted.conj() * steering.share, axis=2, keepdims=True))
    )
    weight = (steering.weight * steering.trust[:, None])[..., None] * steering.share
    count = len(alive)
    match = ((observed * weight).reshape(-1, count).T @ (predicted * common).conj().reshape(-1, count)).real
    match /= weight.sum(axis=(0, 1))[:, None] + 1e-30
    own = np.diag(match)
    signs, usual = np.where(own < -0.5, -1.0, 1.0), np.median(1 - np.abs(own[alive]))
    cost = 1 - match * signs[:, None]
    settled = ~alive | (np.diag(cost) < min(2 * usual, 0.3))
    cost = np.where(
        np.eye(count, dtype=bool), cost, 2 * cost + 1e3 * (settled[:, None] & settled)
    )  # a swap must halve it
    cost[~alive] = 1e3 * ~np.eye(count, dtype=bool)[~alive]
    order = linear_sum_assignment(cost)[1]
    if (signs < 0).any():  # a microphone half a wave away looks inverted too
        plain = linear_sum_assignment(np.where(alive[:, None], 1 - match, cost))[1]
        if np.sum(1 - match[np.arange(count), plain]) < np.sum(1 - signs * match[np.arange(count), order]):
            order, signs = plain, np.ones(count)
    return order, signs, alive & (np.abs(match[np.arange(count), order]) < 0.25) & (usual < 0.3)
