"""What a kind of features is, and the list of kinds. `sixdof --help` reads this, so it imports no NumPy."""

import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from sixdof_data.core.errors import SixdofError

if TYPE_CHECKING:
    from sixdof_data.core.arrays import Floats, Spectra

# Each kind's name, and its class as `module:name`. The loader, the cache and the commands follow from this.
KINDS = {
    "salsa_lite": "sixdof_data.features.salsa:SalsaLite",
    "mel_gcc": "sixdof_data.features.gcc:MelGcc",
}
VERSION = 1  # of the computation; cached features of another are not used
_PAPER_CHANNELS = (0, 4, 8, 12)  # at the front and the rear of each earpad

# Takes complex64 spectra (channels, frames, bins), and writes float32 features (planes, frames, bands)
# into its second argument. Each frame depends on its own spectrum alone.
Fill = Callable[["Spectra", "Floats"], object]


class Features(Protocol):
    """A kind of features: a frozen dataclass whose fields are numbers with defaults.

    The class's name and the fields' values name its cache.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def hop_s(self) -> float: ...

    @property
    def window_s(self) -> float: ...

    @property
    def bands(self) -> int: ...

    def __hash__(self) -> int: ...

    def planes(self, channels: int) -> int:
        """How many planes of (frames, bands) this many channels give."""

    def sizes(self, sample_rate: int) -> tuple[int, int]:
        """The window's length and the FFT's, in samples."""

    def prepare(self, sample_rate: int) -> Fill:
        """Work out once whatever all frames share, and give the function that computes them."""


def kind_named(name: str) -> type[Features]:
    if name not in KINDS:
        raise SixdofError(f"There are no features {name!r}; use one of {', '.join(KINDS)}.")
    kind: type[Features] = pkgutil.resolve_name(KINDS[name])
    return kind


def as_features(given: Features | str) -> Features:
    """A kind's name stands for its default settings."""
    return kind_named(given)() if isinstance(given, str) else given


def default_channels(channels: int) -> list[int]:
    """The paper's four where the array has them, and otherwise all."""
    return list(_PAPER_CHANNELS) if channels > max(_PAPER_CHANNELS) else list(range(channels))
