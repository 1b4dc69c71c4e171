"""Dealing takes, subjects or sessions into train, valid and test. Earlier deals always stand."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from sixdof_schemas.arrays import Floats
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.raw import SPLIT_SHARES, SplitName
from sixdof_schemas.splits import Scheme
from sixdof_schemas.text import folded

_WITHOUT_TEST: dict[SplitName, float] = {"train": 0.70 / 0.85, "valid": 0.15 / 0.85}
_WITHOUT_VALID: dict[SplitName, float] = {"train": 0.85, "test": 0.15}
Stratum = tuple[object, ...]


@dataclass(frozen=True, slots=True)
class TakeFacts:
    key: str
    session: str
    subject: str
    subset: str
    snr_db: float
    t60_s: float
    duration_s: float
    planned: SplitName | None


@dataclass(frozen=True, slots=True)
class _Card:
    key: str
    duration_s: float
    strata: Sequence[Stratum]  # the first must end up in every split; all are kept near the shares


def assign(scheme: Scheme, takes: Sequence[TakeFacts]) -> Scheme:
    """`scheme`, extended to all of `takes`."""
    if scheme.by == "take":
        fixed = scheme.takes | {take.key: take.planned for take in takes if take.planned}
        return scheme.model_copy(update={"takes": _deal(map(_take_card, takes), fixed, SPLIT_SHARES)})
    members: dict[str, list[TakeFacts]] = defaultdict(list)
    for take in takes:
        members[folded(getattr(take, scheme.by))].append(take)  # Ann and ann are one person
    scheme = scheme.model_copy(
        update={"groups": {folded(name): split for name, split in scheme.groups.items()}}
    )
    groups: dict[str, SplitName]
    if scheme.hold_out:
        groups = {name: "test" if name in map(folded, scheme.hold_out) else "train" for name in members}
    else:
        cards = [_Card(name, sum(take.duration_s for take in own), [()]) for name, own in members.items()]
        groups = _deal(
            cards, scheme.groups, SPLIT_SHARES if len(members) > 2 and _has_valid(scheme) else _WITHOUT_VALID
        )
    groups = scheme.groups | groups
    split_of = {take.key: groups[name] for name, own in members.items() for take in own}
    if "valid" not in groups.values():  # too few to spare a whole one, so validate on training groups' takes
        training = [take for take in takes if split_of[take.key] == "train"]
        fixed = {key: split for key, split in scheme.takes.items() if split != "test"}
        dealt = _deal(map(_take_card, training), fixed, _WITHOUT_TEST)
        split_of |= {take.key: dealt[take.key] for take in training}
    return scheme.model_copy(update={"groups": groups, "takes": scheme.takes | split_of})


def _has_valid(scheme: Scheme) -> bool:
    """Whether validation is by whole groups. That is settled at the first deal, as no take may move."""
    return not scheme.groups or "valid" in scheme.groups.values()


def require_groups(scheme: Scheme, names: set[str]) -> None:
    """Refuse to hold out what is not there, or everything."""
    names, held = set(map(folded, names)), set(map(folded, scheme.hold_out))
    if absent := sorted(held - names):
        raise SixdofError(
            f"There is no {scheme.by} {absent[0]!r} to hold out; there are {', '.join(sorted(names))}."
        )
    if len(names) < 2 or names <= held:
        raise SixdofError(
            f"Holding out by {scheme.by} would leave nothing to train on, as there is only "
            f"{', '.join(sorted(names)) or 'an empty dataset'}; add another {scheme.by}, or split by take."
        )


def _take_card(take: TakeFacts) -> _Card:
    subset, snr, t60 = ("subset", take.subset), ("snr", take.snr_db), ("t60", take.t60_s)
    strata = [
        subset,
        (subset, snr, t60),
        (subset, snr),
        (subset, t60),
        snr,
        t60,
        ("subject", take.subject),
        (),
    ]
    return _Card(take.key, take.duration_s, strata)


def _deal(
    cards: Iterable[_Card], fixed: Mapping[str, SplitName], shares: Mapping[SplitName, float]
) -> dict[str, SplitName]:
    """Give each new card to the split that its strata lack the most."""
    splits, wanted = list(shares), np.array(list(shares.values()))
    held_s: dict[Stratum, Floats] = defaultdict(lambda: np.zeros(len(splits)))
    dealt = dict(fixed)

    def order(card: _Card) -> tuple[object, ...]:
        # Within a condition the order is a hash, so that the test takes are not always a day's last.
        return (
            card.key not in fixed,
            repr(card.strata[:2]),
            xxhash.xxh3_64_intdigest(card.key.encode()),
            card.key,
        )

    for card in sorted(cards, key=order):
        if card.key not in dealt:
            held = np.array([held_s[stratum] for stratum in card.strata])
            owed_s = wanted * (held.sum(axis=1, keepdims=True) + card.duration_s) - held
            lack_s = owed_s.sum(axis=0) + 2 * owed_s[0]
            empty = held[0] == 0
            dealt[card.key] = splits[int(empty.argmax() if empty.any() else lack_s.round(6).argmax())]
        if dealt[card.key] in shares:
            for stratum in card.strata:
                held_s[stratum][splits.index(dealt[card.key])] += card.duration_s
    return dict(sorted(dealt.items()))
