"""Whether the same label always comes with the same sound. This needs no model of the array.

Two windows of one source, some time apart, whose labels point the same way, must have the same phases. The
mismatch of such pairs is compared with that of all pairs, which is what shuffled labels would give. In
geostatistics this is a variogram's nugget over its sill. A mirror image passes, as it is just as consistent.
"""

from dataclasses import dataclass

import numpy as np

from sixdof_data.acoustics.event_phases import EventPhases
from sixdof_data.core.arrays import Floats, Spectra
from sixdof_data.labels.labelling import LabelledTake

_ALIKE_DEG = 25.0  # a pair's weight falls from 1 to 0 as its labels part by this much
_MIN_APART_S = 1.0  # windows closer in time sound alike whatever the labels say
_MIN_ALIKE_WEIGHT = 20.0  # of all pairs and bands: with less, nothing is measured
_TINY = 1e-12  # only prevents a division by zero


@dataclass(frozen=True, slots=True, eq=False)
class Consistency:
    """For each of several lags. Stretches are in order of time."""

    swing: float  # the mean squared change in the direct sound's phasors between two windows: 0 to 2
    mismatch: Floats  # (lags, stretches): summed over the pairs whose labels are alike
    chance: Floats  # the same, if the labels were shuffled
    alike_weight: Floats  # (lags,): of those pairs

    @property
    def explained(self) -> Floats:
        """(lags,): the share of the swing that the labels explain; NaN where too few labels are alike."""
        share = 1 - self.mismatch.sum(axis=1) / np.maximum(self.chance.sum(axis=1), _TINY)
        return np.where(self.alike_weight >= _MIN_ALIKE_WEIGHT, share, np.nan)

    def explained_without_each_stretch(self, lag: int) -> Floats:
        """(stretches,), for the jackknife. A pair is counted at both its windows, so it leaves twice."""
        mismatch = self.mismatch[lag].sum() - 2 * self.mismatch[lag]
        chance = self.chance[lag].sum() - 2 * self.chance[lag]
        return np.asarray(1 - mismatch / np.maximum(chance, _TINY))


def jackknife_error(without_each: Floats) -> float:
    """The standard error of an estimate, from its values with each part of the data left out."""
    return float(np.sqrt((len(without_each) - 1) * np.var(without_each)))


def measure_consistency(labelled: LabelledTake, phases: EventPhases, directions: Floats) -> Consistency:
    """`directions` is (lags, windows, 3): unit vectors in head axes, or zero where the pose is unknown."""
    frame, _, track = labelled.active[phases.label].T
    is_apart = np.abs(frame[:, None] - frame) >= _MIN_APART_S * labelled.fps
    is_compared = is_apart & (track[:, None] == track)
    pair_weight = is_compared * (phases.weight @ phases.weight.T)
    pair_mismatch = is_compared * _pair_mismatch(phases)
    usual_mismatch = pair_mismatch.sum(axis=1) / (pair_weight.sum(axis=1) + _TINY)
    pair_chance = pair_weight * (usual_mismatch[:, None] + usual_mismatch) / 2

    least_cosine = float(np.cos(np.radians(_ALIKE_DEG)))
    by_pair = np.stack([pair_mismatch, pair_chance, pair_weight], axis=1)
    sums = np.empty((len(directions), len(frame), 3))
    for lag, toward in enumerate(directions.astype(np.float32)):
        likeness = np.maximum(toward @ toward.T - least_cosine, 0)
        sums[lag] = (by_pair @ likeness[..., None])[..., 0] / (1 - least_cosine)
    mismatch, chance, weight = np.moveaxis(sums, 2, 0)
    return Consistency(
        swing=float(pair_mismatch.sum() / (pair_weight.sum() + _TINY)),
        mismatch=mismatch @ phases.stretches,
        chance=chance @ phases.stretches,
        alike_weight=weight.sum(axis=1),
    )


def _pair_mismatch(phases: EventPhases) -> Floats:
    """(windows, windows): the weighted sum over bands of (lower_i - lower_j) . (upper_i - upper_j).

    Noise is independent in the two, so it adds nothing on average, as it would to a plain squared distance.
    """
    windows, _, pairs = phases.lower.shape

    def weighted(phasors: Spectra) -> Spectra:
        return np.asarray(phasors * phases.weight[..., None]).reshape(windows, -1)

    own = (phases.weight * phases.coherence) @ phases.weight.T
    between = (weighted(phases.lower) @ weighted(phases.upper).conj().T).real / pairs
    one_way = own - between
    return np.asarray(one_way + one_way.T)
