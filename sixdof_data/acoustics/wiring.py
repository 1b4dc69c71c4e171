"""Channels that are swapped or inverted, found from the phases of the direct sound.

A greedy search changes the channels' order and polarity until they fit the labelled directions. Wrong labels
or a poor model of the head could mislead it. So its result stands only if it fits far better near the labels
than the channels as they are fit from any direction at all. That is never so for a mirror image, such as two
swapped ears, which the directions show instead.

Every threshold is our choice, from trials on measured heads.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from sixdof_data.acoustics.direct_sound import DirectSound
from sixdof_data.acoustics.pair_phases import PairPhases, pair_phases
from sixdof_data.core.arrays import Floats, Ints, Mask, Spectra
from sixdof_data.rig.resolved import ResolvedRig

MIN_WINDOWS = 12
MAX_CHANNELS = 128  # the work grows with the number of pairs

# These are ratios of misfits, over the pairs that have a changed channel in them.
MAX_STEP_RATIO = 0.9  # after one step of the search, to before it
MAX_RATIO = 0.8  # after all of them, to the best that any direction gives without them
MAX_RATIO_TO_CHANCE = 0.5  # after all of them, to unrelated phases
# The model's own error can pass those too, if the sound comes from few directions. So the misfit must also
# fall by this share of that of unrelated phases, over the root of their number. Chance gave half of it.
MIN_GAIN_IN_ONE_DIRECTION = 0.15
MIN_GAIN = 0.03  # however many there are
LABEL_TOLERANCE_DEG = 20.0  # room for a lag or a tilt on top of a fault in the wiring

_MAX_WINDOWS = 160
_SWAPS_A_STEP = 10  # the likeliest are tried; that is all of them for five microphones
_INVERSIONS_A_STEP = 3


@dataclass(frozen=True, slots=True)
class Wiring:
    """Channel numbers, by what had to be changed for their phases to fit the array."""

    swapped: Sequence[int] = ()
    inverted: Sequence[int] = ()
    opposed: Sequence[int] = ()  # half of these are inverted, and nothing tells which half


@dataclass(frozen=True, slots=True, eq=False)
class _Patch:
    """For each microphone, the channel that carries it and that channel's polarity."""

    order: Ints
    signs: Floats

    @staticmethod
    def straight(count: int) -> "_Patch":
        return _Patch(np.arange(count), np.ones(count, np.float32))

    @property
    def moves(self) -> int:
        return int(np.count_nonzero(self.order != np.arange(len(self.order))))

    def apply(self, spectra: Spectra) -> Spectra:
        patched: Spectra = spectra[..., self.order] * self.signs
        return patched

    def reordered(self, places: Ints) -> "_Patch":
        return _Patch(self.order[places], self.signs[places])

    def pairs_changed_from(self, other: "_Patch") -> Mask:
        """(microphones, microphones)."""
        moved = self.order != other.order
        flipped = self.signs != other.signs
        changed: Mask = moved[:, None] | moved | (flipped[:, None] != flipped)
        return changed


def repair_channels(rig: ResolvedRig, direct: DirectSound) -> tuple[DirectSound, Wiring]:
    """The windows with each channel that is not silent in its place, and the changes that this took."""
    count = direct.spectra.shape[2]
    if len(direct) < MIN_WINDOWS or not 2 <= count <= MAX_CHANNELS:
        return direct, Wiring()
    sample = direct[np.unique(np.linspace(0, len(direct) - 1, _MAX_WINDOWS).astype(int))]
    hearing = np.flatnonzero(direct.spectra.any(axis=(0, 1)))
    patch = _Patch.straight(len(hearing))
    if len(hearing) > 1:
        phases = pair_phases(rig, sample, hearing)
        found = _without_needless_moves(phases, _search(phases))
        if _is_certain(phases, found):
            patch = found

    spectra = np.zeros_like(direct.spectra)
    spectra[..., hearing] = patch.apply(direct.spectra[..., hearing])
    return replace(direct, spectra=spectra), _describe(patch, hearing)


def _describe(patch: _Patch, hearing: Ints) -> Wiring:
    """Only polarity between channels can be heard, so the smaller group counts as inverted."""
    carriers = hearing[patch.order]
    wiring = Wiring(swapped=hearing[carriers != hearing].tolist())
    usual_sign = np.sign(patch.signs.sum())
    if not usual_sign:
        return replace(wiring, opposed=hearing.tolist())
    return replace(wiring, inverted=sorted(carriers[patch.signs != usual_sign].tolist()))


def _search(phases: PairPhases) -> _Patch:
    """Make the change that lowers the misfit at the labels most, until none lowers it clearly."""
    count = phases.observed.shape[2]
    predicted = phases.predicted_at_labels()
    patch = _Patch.straight(count)
    misfit = phases.misfit(phases.observed, predicted)
    for _ in range(count):
        steps = []
        for candidate in _candidates(patch, phases.matches(patch.apply(phases.observed), predicted)):
            changed = candidate.pairs_changed_from(patch)
            new_misfit = phases.misfit(candidate.apply(phases.observed), predicted)
            max_ratio = 1.0 if candidate.moves < patch.moves else MAX_STEP_RATIO  # simpler is likelier
            if new_misfit[changed].sum() < max_ratio * misfit[changed].sum():
                steps.append((candidate, new_misfit))
        if not steps:
            break
        patch, misfit = min(steps, key=lambda step: step[1].sum())
    return patch


def _without_needless_moves(phases: PairPhases, patch: _Patch) -> _Patch:
    """Undo each cycle of moves that does not clearly help.

    Two microphones may sound alike, as one above another does if all sound comes from ear height.
    """
    predicted = phases.predicted_at_labels()
    for cycle in _cycles(patch.order):
        places = np.arange(len(patch.order))
        places[patch.order[cycle]] = cycle
        undone = patch.reordered(places)
        changed = patch.pairs_changed_from(undone)
        with_cycle = phases.misfit(patch.apply(phases.observed), predicted)[changed].sum()
        without_cycle = phases.misfit(undone.apply(phases.observed), predicted)[changed].sum()
        if with_cycle >= MAX_STEP_RATIO * without_cycle:
            patch = undone
    return patch


def _cycles(order: Ints) -> Iterator[list[int]]:
    """Each group of places whose channels have moved among themselves."""
    unseen = set(np.flatnonzero(order != np.arange(len(order))).tolist())
    while unseen:
        cycle = [min(unseen)]
        while order[cycle[-1]] != cycle[0]:
            cycle.append(int(order[cycle[-1]]))
        unseen -= set(cycle)
        yield cycle


def _candidates(patch: _Patch, matches: Floats) -> Iterator[_Patch]:
    """The best assignment, every shift, and the likeliest swaps and inversions."""
    places = np.arange(len(matches))
    yield patch.reordered(linear_sum_assignment(matches.T, maximize=True)[1])
    for shift in places[1:]:
        yield patch.reordered(np.roll(places, shift))

    own = np.diag(matches)
    gain = matches + matches.T - own[:, None] - own
    pairs = np.column_stack(np.triu_indices(len(places), 1))
    for pair in pairs[np.argsort(-gain[pairs[:, 0], pairs[:, 1]])[:_SWAPS_A_STEP]]:
        swapped = places.copy()
        swapped[pair] = pair[::-1]
        yield patch.reordered(swapped)

    for place in np.argsort(own)[:_INVERSIONS_A_STEP]:
        yield _Patch(patch.order, np.where(places == place, -patch.signs, patch.signs))
    for place in places[2:-1:2]:  # one device's or one side's channels together
        yield _Patch(patch.order, np.where(places < place, -patch.signs, patch.signs))


def _is_certain(phases: PairPhases, patch: _Patch) -> bool:
    changed = patch.pairs_changed_from(_Patch.straight(len(patch.order)))
    if not changed.any():
        return False
    patched = patch.apply(phases.observed)
    near_labels = phases.directions_near_labels(LABEL_TOLERANCE_DEG)
    after = phases.misfit(patched, phases.predicted_at_best(patched, near_labels))[changed].sum()
    before = phases.misfit(phases.observed, phases.predicted_at_best(phases.observed))[changed].sum()
    chance = phases.chance_misfit()[changed].sum()
    min_gain = max(MIN_GAIN_IN_ONE_DIRECTION / np.sqrt(phases.distinct_directions()), MIN_GAIN)
    fits_better = after < MAX_RATIO * before and before - after > min_gain * chance
    return bool(fits_better and after < MAX_RATIO_TO_CHANCE * chance)
