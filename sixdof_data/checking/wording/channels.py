"""The sentences for faulty channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sixdof_schemas.findings import Fault, FaultKind

if TYPE_CHECKING:  # checking a dataset needs none of these, and they are slow to import
    from sixdof_data.acoustics.wiring import Wiring

_CHECK_MICROPHONE = "check the microphone and its cable, and repeat the take"


def miswired_channels(wiring: Wiring) -> Iterator[Fault]:
    if wiring.swapped:
        remedy = "correct inputs in rig.toml, or the order of rig.microphones"
        yield _of_channels(FaultKind.SWAPPED_CHANNELS, wiring.swapped, "swapped", remedy)
    if wiring.inverted:
        remedy = "reverse the polarity, and repeat the take"
        yield _of_channels(FaultKind.INVERTED_CHANNEL, wiring.inverted, "inverted", remedy)
    if wiring.opposed:
        remedy = "find and reverse the inverted ones, and repeat the take"
        yield _of_channels(FaultKind.INVERTED_CHANNEL, wiring.opposed, "of opposite polarities", remedy)


def deaf_channels(channels: Sequence[int]) -> Fault:
    return _of_channels(FaultKind.DEAD_CHANNEL, channels, "dead: no clip is heard there", _CHECK_MICROPHONE)


def dead_channels(channels: Sequence[int]) -> Fault:
    return _of_channels(FaultKind.DEAD_CHANNEL, channels, "dead", _CHECK_MICROPHONE)


def clipping_channels(channels: Sequence[int]) -> Fault:
    remedy = "lower the gain, and repeat the take"
    return _of_channels(FaultKind.CLIPPING_CHANNEL, channels, "clipping", remedy)


def _of_channels(kind: FaultKind, channels: Sequence[int], state: str, remedy: str) -> Fault:
    numbers = ", ".join(map(str, channels))
    subject = f"channel {numbers} is" if len(channels) == 1 else f"channels {numbers} are"
    return Fault(kind=kind, cause=f"{subject} {state}", remedy=remedy, channels=list(channels))
