"""When the sound arrives in measured impulse responses, and which part of them to keep."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.fft

from sixdof_data.core.arrays import Floats, Ints

# These are our choices.
LONGEST_RESPONSE_S = 0.02  # after the peak; what comes later is the room, not the head
_LONGEST_LEAD_S = 0.003  # before the peak
_NEGLIGIBLE_SHARE = 1e-7  # of the mean response's energy, which may be dropped at either end
_TIMING_BAND_HZ = 12_000  # the band that times an arrival falls smoothly to nothing here
_RESPONSES_AT_ONCE = 2048


@dataclass(frozen=True, slots=True, eq=False)
class TimedResponses:
    """Impulse responses without the silence around them. Times are from the file's own zero."""

    taps: Floats  # (directions, microphones, taps)
    start_s: Floats  # (directions, microphones): the time of the first tap
    arrival_s: Floats  # (directions, microphones)
    sample_rate: float
    dropped_share: float  # of the energy, in the mean response

    def of_receivers(self, receivers: list[int]) -> "TimedResponses":
        return replace(
            self,
            taps=self.taps[:, receivers],
            start_s=self.start_s[:, receivers],
            arrival_s=self.arrival_s[:, receivers],
        )


def time_responses(impulse_responses: Floats, delays_s: Floats, sample_rate: float) -> TimedResponses:
    """From (directions, microphones, taps) responses, each of which comes after its delay."""
    shape = impulse_responses.shape[:2]
    rows = impulse_responses.reshape(-1, impulse_responses.shape[-1])
    blocks = np.array_split(rows, 1 + len(rows) // _RESPONSES_AT_ONCE)
    peaks = [np.abs(block).argmax(axis=1) for block in blocks]
    before = min(round(_LONGEST_LEAD_S * sample_rate), rows.shape[1])
    after = min(round(LONGEST_RESPONSE_S * sample_rate), rows.shape[1])
    offsets = np.arange(-before, after)

    share_by_offset = np.zeros(len(offsets))
    for block, peak in zip(blocks, peaks, strict=True):
        power = _around(block, peak, offsets).astype(float) ** 2
        share_by_offset += np.sum(power / np.sum(block.astype(float) ** 2, axis=1, keepdims=True), axis=0)
    share_so_far = np.cumsum(share_by_offset) / len(rows)
    first, last = np.searchsorted(share_so_far, [_NEGLIGIBLE_SHARE, share_so_far[-1] - _NEGLIGIBLE_SHARE])
    kept = offsets[first : last + 1]

    taps = [_around(block, peak, kept) for block, peak in zip(blocks, peaks, strict=True)]
    start_s = (np.concatenate(peaks) + kept[0]).reshape(shape) / sample_rate + delays_s
    after_start_s = np.concatenate([_arrival_s(block, sample_rate) for block in taps]).reshape(shape)
    return TimedResponses(
        taps=np.concatenate(taps).reshape(*shape, -1),
        start_s=start_s,
        arrival_s=start_s + after_start_s,
        sample_rate=sample_rate,
        dropped_share=float(1 - share_so_far[-1]),
    )


def _around(responses: Floats, peak: Ints, offsets: Ints) -> Floats:
    """(responses, offsets): the taps at these offsets from each one's peak, and 0 beyond its ends."""
    position = peak[:, None] + offsets
    inside = (position >= 0) & (position < responses.shape[1])
    return np.where(inside, np.take_along_axis(responses, position * inside, axis=1), 0)


def _arrival_s(responses: Floats, sample_rate: float) -> Floats:
    """The centroid of the envelope's fourth power, for each of (responses, taps).

    It stays by the main peak. Unlike a peak or a threshold it moves smoothly with direction, even behind
    the head, where the sound arrives by two ways.
    """
    margin = round(_LONGEST_LEAD_S * sample_rate)  # keeps the envelope from wrapping around
    scaled = responses / np.abs(responses).max(axis=1, keepdims=True)
    size = scipy.fft.next_fast_len(responses.shape[1] + 2 * margin)
    spectra = scipy.fft.rfft(np.pad(scaled, ((0, 0), (margin, 0))), size)
    band_share = scipy.fft.rfftfreq(size, 1 / sample_rate) / min(_TIMING_BAND_HZ, sample_rate / 2)
    spectra *= np.cos(np.pi / 2 * np.minimum(band_share, 1)) ** 2
    weight = np.abs(scipy.fft.ifft(spectra, size)) ** 4
    arrival_s: Floats = (weight @ np.arange(size) / weight.sum(axis=1) - margin) / sample_rate
    return arrival_s
