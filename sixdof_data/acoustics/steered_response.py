"""How well the phases that were heard fit a direction: the steered response of each window.

Only phases count, so the microphones' gains need not match. The loudspeaker's own phase in each band is
unknown, so only differences between microphones count. A misfit is 1 less the steered response. While it is
small, it is the mean square of the phases' errors in radians.
"""

from dataclasses import dataclass, replace

import numpy as np

from sixdof_data.acoustics.direct_sound import BANDS_HZ, DirectSound
from sixdof_data.acoustics.phase_table import NODES, SEARCH_NODES, PhaseTable
from sixdof_data.core.arrays import Floats, Ints, Spectra
from sixdof_data.core.geometry import unit

# These are our choices.
_FULL_TRUST_WEIGHT = 25  # summed over bands; a window that stands out more is trusted no further
_SYSTEMATIC_PENALTY = 8  # unlike noise, a model's error does not average out over windows
_CLIMB_STEPS = 3
_CLIMB_DAMPING = 0.05  # of the stiffness; a direction that the array cannot resolve stays where it began
_MAX_CLIMB_RAD = 0.3
_SEARCH_BELOW_HZ = 3000  # higher bands have peaks too narrow for the search's grid
_SAME_DIRECTION_COSINE = np.cos(np.radians(15))  # windows this close together share a model's error
_MAX_PAIRED_WINDOWS = 1000  # bounds the work, which grows with the square of this
_MIN_SHARED_WEIGHT = 0.15  # if less of the weight has partners, all misfit counts as systematic


@dataclass(frozen=True, slots=True, eq=False)
class Match:
    """At one direction a window. A small move d lowers the misfit by 2 d·pull - d·stiffness·d."""

    toward: Floats  # (windows, 3) unit vectors
    misfit: Floats  # (windows,): 0 for a perfect match, and at most 1
    pull: Floats  # (windows, 3)
    stiffness: Floats  # (windows, 3, 3)
    residual: Floats  # (windows, bands, microphones); a band's sum of squares is its misfit


@dataclass(frozen=True, slots=True, eq=False)
class SteeredResponse:
    """A take's windows, as heard through one model of the array. Make it with `of`."""

    table: PhaseTable
    phase_rad: Floats  # (windows, bands, microphones)
    share: Floats  # (windows, bands, microphones): each microphone's part of the band's amplitude
    hertz: Floats  # (windows, bands)
    clarity: Floats  # (windows, bands): the inverse of a band's expected misfit, but for a factor
    event: Ints

    @staticmethod
    def of(table: PhaseTable, direct: DirectSound) -> "SteeredResponse":
        amplitude = np.abs(direct.spectra)
        share = amplitude / (amplitude.sum(axis=2, keepdims=True) + 1e-30)
        phase_rad = np.angle(direct.spectra).astype(np.float32)
        clarity = direct.weight + 1e-3
        return SteeredResponse(
            table, phase_rad, share.astype(np.float32), direct.hertz, clarity, direct.event
        )

    def __getitem__(self, rows: slice | Ints) -> "SteeredResponse":
        return SteeredResponse(
            self.table,
            self.phase_rad[rows],
            self.share[rows],
            self.hertz[rows],
            self.clarity[rows],
            self.event[rows],
        )

    @property
    def band_weight(self) -> Floats:
        """(windows, bands), summing to 1 in each window."""
        weight: Floats = (self.clarity / self.clarity.sum(axis=1, keepdims=True)).astype(np.float32)
        return weight

    @property
    def trust(self) -> Floats:
        """(windows,), from 0 to 1."""
        trust: Floats = np.minimum(self.clarity.sum(axis=1) / _FULL_TRUST_WEIGHT, 1)
        return trust

    def below(self, highest_hz: float) -> "SteeredResponse":
        """With the low bands alone, whose peaks are wide."""
        return replace(self, clarity=self.clarity * (highest_hz >= BANDS_HZ))

    def allowing_for(self, systematic: Floats) -> "SteeredResponse":
        """With less weight on the bands that the model fits badly. `systematic` is each band's misfit."""
        return replace(self, clarity=self.clarity / (1 + _SYSTEMATIC_PENALTY * systematic * self.clarity))

    def match(self, toward: Floats) -> Match:
        """Compare each window with one of the (windows, 3) unit vectors."""
        predicted = self.table.look_up(toward, self.hertz)
        error_rad = self.phase_rad - predicted.phase_rad
        cosine = np.cos(error_rad)
        sine = np.sin(error_rad)
        real = np.einsum("wbm,wbm->wb", self.share, cosine)
        imaginary = np.einsum("wbm,wbm->wb", self.share, sine)
        weight = self.band_weight
        misfit = 1 - np.sum(weight * (real**2 + imaginary**2), axis=1)

        # The sine of each microphone's error against the band's common phase, times the band's amplitude.
        against_common = sine * real[..., None] - cosine * imaginary[..., None]
        residual = against_common * np.sqrt(self.share) / (np.hypot(real, imaginary)[..., None] + 1e-9)

        common_slope = np.einsum("wabm,wbm->wab", predicted.slopes, self.share)
        slopes = (predicted.slopes - common_slope[..., None]).reshape(len(toward), 2, -1)
        weighted = slopes * (weight[..., None] * self.share).reshape(len(toward), 1, -1)
        pull = np.einsum("wak,wk->wa", weighted, against_common.reshape(len(toward), -1))
        stiffness = np.einsum("wak,wck->wac", weighted, slopes)
        axes = predicted.axes
        return Match(
            toward=toward,
            misfit=np.maximum(misfit, 0),
            pull=np.einsum("wa,wai->wi", pull, axes),
            stiffness=axes.swapaxes(1, 2) @ stiffness @ axes,
            residual=residual,
        )

    def climb(self, toward: Floats) -> Match:
        """From each direction to the nearest peak, by damped Gauss-Newton steps."""
        for _ in range(_CLIMB_STEPS):
            match = self.match(toward)
            damping = _CLIMB_DAMPING * np.trace(match.stiffness, axis1=1, axis2=2) + 1e-6
            damped = match.stiffness + damping[:, None, None] * np.eye(3)
            step = np.linalg.solve(damped, match.pull[..., None])[..., 0]
            toward = unit(toward + step.clip(-_MAX_CLIMB_RAD, _MAX_CLIMB_RAD))
        return self.match(toward)

    def search(self) -> Floats:
        """(windows, 3): the direction of a coarse grid that fits each window best."""
        bands = np.flatnonzero(BANDS_HZ <= _SEARCH_BELOW_HZ)
        heard = _phasors(self.phase_rad) * self.share * np.sqrt(self.band_weight)[..., None]
        beams = _phasors(-self.table.phase_rad[SEARCH_NODES])
        power = np.zeros((len(heard), len(SEARCH_NODES)), np.float32)
        for band in bands:
            steered = heard[:, band] @ beams[:, band].T
            power += steered.real**2 + steered.imag**2
        best: Floats = NODES[SEARCH_NODES[power.argmax(axis=1)]]
        return best

    def systematic_misfit(self, match: Match, window_weight: Floats) -> Floats:
        """(bands,): the part of the misfit that repeats with direction, which is the model's own error.

        It is the covariance of each window's residual with those of other events from about the same
        direction. Noise is not shared between events, so it drops out.
        """
        some = slice(None, None, 1 + len(self.event) // _MAX_PAIRED_WINDOWS)
        toward = match.toward[some]
        event = self.event[some]
        residual = match.residual[some]
        is_pair = (toward @ toward.T > _SAME_DIRECTION_COSINE) & (event[:, None] != event)
        pairs = is_pair.astype(np.float32)

        weight = (self.band_weight[some] * window_weight[some, None] + 1e-12).astype(np.float32)
        weighted = residual * weight[..., None]
        others = (pairs @ weighted.reshape(len(pairs), -1)).reshape(weighted.shape)
        shared = np.sum(weighted * others, axis=2)
        # A band that others hardly heard counts for little, and a crowded direction no more than its windows.
        others_weight = pairs @ weight
        pair_scale = 1 / (others_weight + weight)
        shared_weight = np.sum(weight * others_weight * pair_scale, axis=0)
        repeated = np.sum(shared * pair_scale, axis=0) / (shared_weight + 1e-30)

        whole = np.sum(weighted * residual, axis=(0, 2)) / weight.sum(axis=0)
        can_tell = shared_weight > _MIN_SHARED_WEIGHT * weight.sum(axis=0)
        return np.asarray(np.where(can_tell, repeated.clip(0, whole), whole))


def _phasors(phase_rad: Floats) -> Spectra:
    return np.asarray(np.cos(phase_rad) + 1j * np.sin(phase_rad))
