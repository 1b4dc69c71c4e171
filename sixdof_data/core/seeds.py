"""Random numbers that are the same in every run and every process."""

import numpy as np
import xxhash


def seeded(*parts: object) -> np.random.Generator:
    """Random numbers that depend on these values alone."""
    return np.random.default_rng(xxhash.xxh3_128_intdigest(repr(parts).encode()))
