"""Giving each sound a split, which it keeps under any name.

Takes with the same sound are one `_Sound`, and only sounds get splits, so no copy is put on another side.
A sound that the scheme has seen keeps its split. A new one follows its plan, or its subject or session, or
is dealt. Where claims on a sound are equal, the most held-out wins: test, then valid, then train.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.take_fingerprint import SoundIndex
from sixdof_data.splitting.dealing import Card, deal
from sixdof_schemas.names import folded
from sixdof_schemas.raw import SPLIT_SHARES, SPLITS, SplitName
from sixdof_schemas.splits import Assignment, Scheme

_WITHOUT_TEST: dict[SplitName, float] = {"train": 0.70 / 0.85, "valid": 0.15 / 0.85}
_WITHOUT_VALID: dict[SplitName, float] = {"train": 0.85, "test": 0.15}
Splits = dict[str, SplitName]


@dataclass(frozen=True, slots=True)
class TakeFacts:
    take_id: str
    fingerprint: str  # empty for silence
    session: str
    subject: str
    subset: str
    snr_db: float | None
    t60_s: float | None
    planned: SplitName | None
    duration_s: float


@dataclass(slots=True)
class _Sound:
    """A take and its copies."""

    key: str  # a fingerprint, so that names do not sway the deal; for silence, the take's id
    takes: list[TakeFacts] = field(default_factory=list)
    earlier: list[Assignment] = field(default_factory=list)  # under any name
    unrenamed: dict[str, Assignment] = field(default_factory=dict)  # those of `earlier` that kept their id


def assign(scheme: Scheme, takes: Sequence[TakeFacts]) -> Scheme:
    """`scheme`, extended to all of `takes`."""
    if _is_up_to_date(scheme, takes):
        return scheme
    sounds, departed = _recognise(scheme, takes)
    splits = {
        sound.key: _most_held_out(one.split for one in sound.earlier) for sound in sounds if sound.earlier
    }
    planned = _planned_splits(sounds) if scheme.by == "take" else {}
    if scheme.by == "take":
        splits = deal(map(_sound_card, sounds), splits | planned, SPLIT_SHARES)
    else:
        scheme = scheme.model_copy(update={"groups": _group_sides(scheme, sounds, splits)})
        splits = _follow_groups(scheme, sounds, splits)

    assignments = {take_id: one for take_id, one in scheme.takes.items() if not one.fingerprint}
    for sound in sounds:
        own = dict.fromkeys((take.take_id for take in sound.takes), splits[sound.key])
        if sound.key not in planned:
            own |= _stored_splits(sound)
        divided = len(set(own.values())) > 1
        # After a rename, a take cannot be told from its copies, so a split that they all lost is its move.
        lost = min({one.split for one in sound.earlier} - set(own.values()), default=None)
        for take in sound.takes:
            before = sound.unrenamed.get(take.take_id)
            moved_from = before.moved_from if before else lost
            if before and sound.key in planned and before.split != own[take.take_id]:
                moved_from = before.split
            assignments[take.take_id] = Assignment(
                split=own[take.take_id],
                fingerprint=take.fingerprint,
                group=_group_of(scheme, take),
                planned=_plan_of(scheme, take),
                moved_from=moved_from,
                divided=divided,
            )
    return scheme.model_copy(update={"takes": dict(sorted(assignments.items())), "departed": departed})


def _stored_splits(sound: _Sound) -> Splits:
    """By take id. They differ only where format 1 put copies apart, and there too each take stays put."""
    by_fingerprint = defaultdict(set)
    for one in sound.earlier:
        by_fingerprint[one.fingerprint].add(one.split)
    splits = {}
    for take in sound.takes:
        identical = by_fingerprint[take.fingerprint]
        before = sound.unrenamed.get(take.take_id)
        if before and (not identical or not before.fingerprint or before.split in identical):
            splits[take.take_id] = before.split
        elif identical:
            splits[take.take_id] = _most_held_out(identical)
    return splits


def _plan_of(scheme: Scheme, take: TakeFacts) -> SplitName | None:
    return take.planned if scheme.by == "take" else None


def _is_up_to_date(scheme: Scheme, takes: Sequence[TakeFacts]) -> bool:
    stored = {take_id: (one.fingerprint, one.group, one.planned) for take_id, one in scheme.takes.items()}
    for take in takes:
        if stored.pop(take.take_id, None) != (
            take.fingerprint,
            _group_of(scheme, take),
            _plan_of(scheme, take),
        ):
            return False
    return not any(fingerprint for fingerprint, _, _ in stored.values())


def _recognise(scheme: Scheme, takes: Sequence[TakeFacts]) -> tuple[list[_Sound], list[Assignment]]:
    """The takes' sounds, each with its earlier assignments; and the assignments of sounds that are gone."""
    stored = [*scheme.takes.values(), *scheme.departed]
    key_of = _sound_keys([take.fingerprint for take in takes] + [one.fingerprint or "" for one in stored])
    sounds: dict[str, _Sound] = {}
    for take in takes:
        key = key_of.get(take.fingerprint, take.take_id)
        sound = sounds.setdefault(key, _Sound(key))
        sound.takes.append(take)
        namesake = scheme.takes.get(take.take_id)
        if namesake and namesake.fingerprint and key_of[namesake.fingerprint] == key:
            sound.unrenamed[take.take_id] = namesake
        elif namesake and not namesake.fingerprint:  # only its name is known
            sound.unrenamed[take.take_id] = namesake
            sound.earlier.append(namesake)
    departed = []
    for one in stored:
        if one.fingerprint and key_of[one.fingerprint] in sounds:
            sounds[key_of[one.fingerprint]].earlier.append(one)
        elif one.fingerprint:
            departed.append(one)
    return list(sounds.values()), departed


def _sound_keys(fingerprints: Iterable[str]) -> dict[str, str]:
    """For each fingerprint but silence, the least of those with the same sound."""
    distinct = sorted(set(fingerprints) - {""})
    seen: SoundIndex[str] = SoundIndex()
    alike = []
    for fingerprint in distinct:
        alike.append([fingerprint, *seen.find(fingerprint)])
        seen.add(fingerprint, fingerprint)
    return {member: cluster[0] for cluster in _clusters(alike) for member in cluster}


def _clusters(links: Iterable[Sequence[str]]) -> list[list[str]]:
    """The connected components, each sorted, when the members of each link are joined."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and an unchanged build needs none

    joined = DisjointSet()
    for link in links:
        for member in link:
            joined.add(member)
            joined.merge(link[0], member)
    return [sorted(subset) for subset in joined.subsets()]


def _most_held_out(splits: Iterable[SplitName]) -> SplitName:
    return max(splits, key=SPLITS.index)


def _planned_splits(sounds: Iterable[_Sound]) -> Splits:
    """A plan places a new sound. It moves a known one only if it was edited in place, and no copy objects."""
    splits = {}
    for sound in sounds:
        plans = {take.planned for take in sound.takes if take.planned}
        edited = any(
            take.planned not in (None, before.planned, before.split)
            for take in sound.takes
            if (before := sound.unrenamed.get(take.take_id))
        )
        if (plans and not sound.earlier) or (edited and len(plans) == 1):
            splits[sound.key] = _most_held_out(plans)
    return splits


def _sound_card(sound: _Sound) -> Card:
    take = max(sound.takes, key=lambda one: (one.duration_s, repr((one.subset, one.snr_db, one.t60_s))))
    subset = ("subset", take.subset)
    snr = ("snr", take.snr_db)
    t60 = ("t60", take.t60_s)
    subject = ("subject", folded(take.subject))
    strata = [subset, (subset, snr, t60), (subset, snr), (subset, t60), snr, t60, subject, ()]
    return Card(sound.key, take.duration_s, strata)


def _group_of(scheme: Scheme, take: TakeFacts) -> str:
    """Ann and ann are one person."""
    return "" if scheme.by == "take" else folded(getattr(take, scheme.by))


def _groups_of(scheme: Scheme, sound: _Sound) -> list[str]:
    return sorted({_group_of(scheme, take) for take in sound.takes})


def sides_by_split(scheme: Scheme) -> dict[SplitName, SplitName]:
    """The side of a group with a take in each split. If no group validates, takes of training groups do."""
    groups_validate = "valid" in scheme.groups.values()
    return {"train": "train", "valid": "valid" if groups_validate else "train", "test": "test"}


def _group_sides(scheme: Scheme, sounds: list[_Sound], known: Splits) -> Splits:
    """Where each group's new takes go: where its known sounds are, whatever it was called before."""
    members: dict[str, list[_Sound]] = defaultdict(list)
    for sound in sounds:
        for group in _groups_of(scheme, sound):
            members[group].append(sound)

    # A name whose sounds now have another is free. One whose sounds have only left keeps its side.
    vacated = {one.group for sound in sounds for one in sound.earlier}
    sides = {group: side for group, side in scheme.groups.items() if group not in vacated}
    if not scheme.groups:
        sides = dict.fromkeys(map(folded, scheme.hold_out), "test")
    side_of = sides_by_split(scheme)
    for group, own in members.items():
        found = {side_of[known[sound.key]] for sound in own if sound.key in known}
        if scheme.groups.get(group) in found:  # a stray copy does not turn a group
            sides[group] = scheme.groups[group]
        elif found:
            sides[group] = _most_held_out(found)

    if scheme.hold_out:
        sides |= _sides_beside_held_out(members, sides)
    else:
        sides |= _deal_groups(scheme, sounds, members, sides)
    return dict(sorted(sides.items()))


def _sides_beside_held_out(members: dict[str, list[_Sound]], sides: Splits) -> Splits:
    """A new group trains, unless it is mostly a copy of what is held out."""
    held = {sound.key for group, own in members.items() if sides.get(group) == "test" for sound in own}
    new: Splits = {}
    for group in members.keys() - sides.keys():
        copied = sum(sound.key in held for sound in members[group])
        new[group] = "test" if copied > len(members[group]) / 2 else "train"
    return new


def _deal_groups(
    scheme: Scheme, sounds: list[_Sound], members: dict[str, list[_Sound]], sides: Splits
) -> Splits:
    """A side for each new group. Groups that share a sound are dealt as one."""
    cards = []
    fixed = {}
    card_of = {}
    for cluster in _clusters(_groups_of(scheme, sound) for sound in sounds):
        durations_s = {
            sound.key: _sound_card(sound).duration_s for group in cluster for sound in members[group]
        }
        card = Card(min(durations_s), sum(sorted(durations_s.values())), [()])
        cards.append(card)
        card_of.update(dict.fromkeys(cluster, card.key))
        if settled := [sides[group] for group in cluster if group in sides]:
            fixed[card.key] = _most_held_out(settled)
    # Whether whole groups validate is settled at the first deal, as no take may move.
    groups_validate = "valid" in scheme.groups.values() if scheme.groups else len(cards) >= len(SPLITS)
    dealt = deal(cards, fixed, SPLIT_SHARES if groups_validate else _WITHOUT_VALID)
    return {group: dealt[key] for group, key in card_of.items() if group not in sides}


def _follow_groups(scheme: Scheme, sounds: list[_Sound], known: Splits) -> Splits:
    """`known`, with each new sound on its group's side."""
    splits = dict(known)
    for sound in sounds:
        if sound.key not in known:
            splits[sound.key] = _most_held_out(scheme.groups[group] for group in _groups_of(scheme, sound))
    if "valid" in scheme.groups.values():
        return splits
    training = [sound for sound in sounds if splits[sound.key] != "test"]
    return splits | deal(map(_sound_card, training), known, _WITHOUT_TEST)


def held_out_now(scheme: Scheme) -> set[str]:
    """The latest names, folded, of the groups that the user held out."""
    chosen = set(map(folded, scheme.hold_out))
    tested = {group for group, side in scheme.groups.items() if side == "test"}
    return chosen if chosen <= tested else tested


def require_groups(scheme: Scheme, names: set[str]) -> None:
    """Refuse to hold out what is not there, or everything."""
    names = set(map(folded, names))
    held = set(map(folded, scheme.hold_out))
    if absent := sorted(held - names):
        raise SixdofError(
            f"There is no {scheme.by} {absent[0]!r} to hold out; there are {', '.join(sorted(names))}."
        )
    if len(names) < 2 or names <= held:
        raise SixdofError(
            f"Holding out by {scheme.by} would leave nothing to train on, as there is only "
            f"{', '.join(sorted(names)) or 'an empty dataset'}; add another {scheme.by}, or split by take."
        )
