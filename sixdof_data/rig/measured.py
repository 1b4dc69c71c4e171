"""An array's response as it was measured, interpolated between the measured directions.

Each response is split into its time of arrival and the rest. The two are interpolated apart and joined
again, since the mean of two responses that arrive at different times has notches that neither has.
"""

from functools import cached_property

import numpy as np

from sixdof_data.core.arrays import Floats, Ints, Mask, Spectra
from sixdof_data.rig.arrivals import TimedResponses
from sixdof_data.rig.direction_mesh import DirectionMesh, even_directions

# These are our choices.
_LEVEL_BAND_HZ = np.linspace(200, 1500, 14)  # a head changes the mean power little here
_FIELD_DIRECTIONS = 1000  # that stand for a diffuse field
_BINS_AT_ONCE = 128


class MeasuredResponse:
    """An `ArrayResponse`; `open_response` makes one from a SOFA file.

    A file has an arbitrary delay and gain, so one of each is taken off all its responses. The median arrival
    is then at time 0, and the mean power at low frequencies is 1.
    """

    is_measured = True

    def __init__(
        self,
        directions: Floats,
        responses: TimedResponses,
        centre_head_m: Floats,
        notes: list[str],
        *,
        is_clockwise: bool = False,
        is_learnt: bool = False,
    ) -> None:
        self.directions = directions  # (measurements, 3)
        self.centre_head_m = centre_head_m
        self.notes = notes  # what was corrected or left out, for the user
        self.is_clockwise = is_clockwise  # the file's azimuth was; `directions` are put right
        self.is_learnt = is_learnt  # from a session's labels, so it holds their fixed tilt
        self.sample_rate = responses.sample_rate
        self.mesh = DirectionMesh(directions)
        zero_s = np.median(responses.arrival_s)
        self.arrival_s = responses.arrival_s - zero_s  # (measurements, microphones)
        self._start_s = responses.start_s - zero_s
        self._taps = responses.taps
        level_spectra = self._transform(_LEVEL_BAND_HZ, np.arange(len(directions))).astype(complex)
        self._taps = responses.taps / np.float32(np.sqrt(np.mean(np.abs(level_spectra) ** 2)))

    @property
    def microphones(self) -> int:
        return int(self._taps.shape[1])

    @cached_property
    def span_s(self) -> tuple[float, float]:
        """The times of the first and the last tap that any response has."""
        nonzero = self._taps != 0
        first_s = self._start_s + nonzero.argmax(axis=-1) / self.sample_rate
        last_tap = self._taps.shape[-1] - 1 - nonzero[..., ::-1].argmax(axis=-1)
        return float(first_s.min()), float(np.max(self._start_s + last_tap / self.sample_rate))

    def covers(self, directions: Floats) -> Mask:
        return self.mesh.covers(directions)

    def spectra(self, hertz: Floats, directions: Floats, distance_m: float) -> Spectra:
        """It is the same at every distance. A direction that is not covered gets the nearest that is."""
        corners, weights = self.mesh.locate(directions)
        used, row_of = np.unique(corners, return_inverse=True)
        row_of = row_of.reshape(corners.shape)
        aligned = self.aligned_spectra(hertz, used)
        mixed = sum(weights[:, corner, None, None] * aligned[row_of[:, corner]] for corner in range(3))
        arrival_s = np.einsum("dc,dcm->dm", weights, self.arrival_s[corners])
        return np.asarray(mixed * delay_spectra(hertz, arrival_s), complex)

    def aligned_spectra(self, hertz: Floats, measurements: Ints) -> Spectra:
        """(measurements, microphones, hertz), each with its `arrival_s` taken out."""
        early_s = self._start_s[measurements] - self.arrival_s[measurements]
        return self._transform(hertz, measurements) * delay_spectra(hertz, early_s)

    def diffuse_covariance(self, hertz: Floats) -> Spectra:
        """The mean over the measurements, each weighted by the share of the sphere that it stands for."""
        corners, weights = self.mesh.locate(even_directions(_FIELD_DIRECTIONS))
        nearest = np.take_along_axis(corners, weights.argmax(axis=1, keepdims=True), axis=1)
        share = np.bincount(nearest.ravel()) / _FIELD_DIRECTIONS
        used = np.flatnonzero(share)
        amplitude = np.sqrt(share[used], dtype=np.float32)[:, None, None]
        covariances = []
        for band_hz in np.array_split(hertz, 1 + len(hertz) // _BINS_AT_ONCE):
            spectra = amplitude * self._transform(band_hz, used) * delay_spectra(band_hz, self._start_s[used])
            by_bin = np.ascontiguousarray(spectra.transpose(2, 1, 0))
            covariances.append(by_bin @ by_bin.conj().swapaxes(1, 2))
        return np.concatenate(covariances).astype(complex)

    def _transform(self, hertz: Floats, measurements: Ints) -> Spectra:
        """The Fourier transform of the taps at any frequencies; 0 above the file's Nyquist frequency."""
        taps = self._taps[measurements]
        kernel = delay_spectra(hertz, np.arange(taps.shape[-1]) / self.sample_rate)
        kernel *= hertz <= self.sample_rate / 2
        parts = taps.reshape(-1, taps.shape[-1]) @ kernel.view(np.float32)  # real and imaginary, in turn
        spectra: Spectra = parts.view(np.complex64).reshape(*taps.shape[:2], len(hertz))
        return spectra


def delay_spectra(hertz: Floats, delay_s: Floats) -> Spectra:
    """(..., hertz), in single precision, whose sines NumPy computes many at a time."""
    phase_rad = np.multiply.outer(delay_s.astype(np.float32), np.asarray(-2 * np.pi * hertz, np.float32))
    spectra = np.empty(phase_rad.shape, np.complex64)
    spectra.real = np.cos(phase_rad)
    spectra.imag = np.sin(phase_rad)
    return spectra
