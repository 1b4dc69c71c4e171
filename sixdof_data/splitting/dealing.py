"""A greedy stratified deal of takes or groups into splits, by duration."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from sixdof_data.core.arrays import Floats
from sixdof_schemas.raw import SplitName

Stratum = tuple[object, ...]
_FIRST_STRATUM_WEIGHT = 3  # against 1 for each other stratum


@dataclass(frozen=True, slots=True)
class Card:
    """What is dealt whole."""

    key: str
    duration_s: float
    strata: Sequence[Stratum]  # the first must end up in every split; all are kept near the shares


def deal(
    cards: Iterable[Card], fixed: Mapping[str, SplitName], shares: Mapping[SplitName, float]
) -> dict[str, SplitName]:
    """`fixed`, with each other card given to the split that its strata lack the most."""
    splits = list(shares)
    wanted = np.array(list(shares.values()))
    held_s: dict[Stratum, Floats] = defaultdict(lambda: np.zeros(len(splits)))
    dealt = dict(fixed)

    def order(card: Card) -> tuple[object, ...]:
        # Within a condition the order is a hash, so that the test takes are not always a day's last.
        shuffled = xxhash.xxh3_64_intdigest(card.key.encode())
        return card.key not in fixed, repr(card.strata[:2]), shuffled, card.key

    for card in sorted(cards, key=order):
        if card.key not in dealt:
            held = np.array([held_s[stratum] for stratum in card.strata])  # (strata, splits)
            owed_s = wanted * (held.sum(axis=1, keepdims=True) + card.duration_s) - held
            lack_s = _FIRST_STRATUM_WEIGHT * owed_s[0] + owed_s[1:].sum(axis=0)
            empty = held[0] == 0
            neediest = empty.argmax() if empty.any() else lack_s.round(6).argmax()
            dealt[card.key] = splits[int(neediest)]
        if dealt[card.key] in shares:
            for stratum in card.strata:
                held_s[stratum][splits.index(dealt[card.key])] += card.duration_s
    return dealt
