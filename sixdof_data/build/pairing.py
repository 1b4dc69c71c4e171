"""Finding, by its sound, which of a dataset's takes each input take is.

Names only settle ties, as between copies of one take, and stand in where there is no sound to go by.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from sixdof_data.build.built_sound import Comparison, holds_built_sound, shares_sound
from sixdof_data.build.inputs import InputTake
from sixdof_data.build.records import TakeRecord, signature
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Workers, run_jobs, workers_for
from sixdof_data.core.take_fingerprint import SoundIndex, fingerprint_audio, same_sound
from sixdof_data.core.wav import AudioFile, open_audio

Pairs = dict[InputTake, TakeRecord]


@dataclass
class Pairing:
    """Each of the dataset's records is in one of these."""

    # The input can replace the record: it holds all of its sound, or the record has none.
    replaceable: Pairs = field(default_factory=dict)
    # It is the same take, but its audio has been changed in a way that cannot be undone.
    altered: Pairs = field(default_factory=dict)
    # It seems to be the same take, but its audio is missing or cannot be read.
    without_audio: Pairs = field(default_factory=dict)
    # Not among the inputs: still in the folder that it was built from, or not.
    elsewhere: list[TakeRecord] = field(default_factory=list)
    gone: list[TakeRecord] = field(default_factory=list)


@dataclass(frozen=True, slots=True, eq=False)
class _Sound:
    audio: AudioFile
    fingerprint: str


def pair_takes(
    dataset: Path, records: Iterable[TakeRecord], takes: Sequence[InputTake], workers: Workers | None
) -> Pairing:
    """Pair each input with one record at most. Records that are left over learn where their folder moved."""
    pairing = Pairing()
    unpaired = _Unpaired(records)
    for take in takes:
        for record in unpaired.namesakes(take):
            if record.inputs == take.inputs or (record.recordings and _is_untouched(take.audio, record)):
                pairing.replaceable[take] = unpaired.remove(record)
                break
    changed = [take for take in takes if take not in pairing.replaceable]
    if changed and any(record.recordings for record in unpaired.records.values()):
        _pair_by_sound(dataset, changed, takes, unpaired, pairing, workers)
    for take in changed:
        soundless = [record for record in unpaired.namesakes(take) if not record.recordings]
        if soundless and not any(
            take in pairs for pairs in (pairing.replaceable, pairing.altered, pairing.without_audio)
        ):
            pairing.replaceable[take] = unpaired.remove(soundless[0])
    _sort_leftovers(list(unpaired.records.values()), takes, pairing)
    return pairing


class _Unpaired:
    """The records that no input has claimed yet."""

    def __init__(self, records: Iterable[TakeRecord]) -> None:
        self.records = {record.id: record for record in records}
        self._by_key = defaultdict(list)
        self._by_log = defaultdict(list)
        for record in self.records.values():
            self._by_key[record.key].append(record)
            if record.log_digest:
                self._by_log[record.log_digest].append(record)

    def remove(self, record: TakeRecord) -> TakeRecord:
        return self.records.pop(record.id)

    def among(self, records: Iterable[TakeRecord]) -> list[TakeRecord]:
        return [record for record in records if record.id in self.records]

    def namesakes(self, take: InputTake) -> list[TakeRecord]:
        return self.among(self._by_key.get(take.key, []))

    def lookalikes(self, take: InputTake) -> list[TakeRecord]:
        """Built takes with its tracker log or its name, the likeliest first."""
        found = self.among(self._by_log.get(take.log_digest, [])) + self.namesakes(take)
        return [record for record in found if record.recordings]


def _pair_by_sound(
    dataset: Path,
    changed: Sequence[InputTake],
    takes: Sequence[InputTake],
    unpaired: _Unpaired,
    pairing: Pairing,
    workers: Workers | None,
) -> None:
    """Fingerprints propose pairs, and a comparison of every sample confirms them."""
    sounds = {take: sound for take in changed if (sound := _read_sound(take.audio))}
    claimable_ids = _claimable_ids(unpaired.records.values(), takes)
    built = SoundIndex[TakeRecord]()
    for record in unpaired.records.values():
        if record.fingerprint and record.id in claimable_ids:
            built.add(record.fingerprint, record)
    candidates = {take: _candidates(take, sound, built, unpaired) for take, sound in sounds.items()}
    differing = set()  # pairs of a take and an id whose fingerprints agree, but not their samples
    while proposed := _propose(candidates, unpaired):
        confirmed = _confirm(dataset, proposed, sounds, workers)
        for take, record in proposed.items():
            if take in confirmed:
                pairing.replaceable[take] = unpaired.remove(record)
                del candidates[take]
            else:
                differing.add((take, record.id))
                candidates[take].remove(record)
    for take in candidates:
        if original := _find_altered(dataset, take, sounds[take], differing, unpaired, claimable_ids):
            pairing.altered[take] = unpaired.remove(original)
    for take in changed:
        if take not in sounds and (lookalikes := unpaired.lookalikes(take)):
            pairing.without_audio[take] = unpaired.remove(lookalikes[0])


def _find_altered(
    dataset: Path,
    take: InputTake,
    sound: _Sound,
    differing: set[tuple[InputTake, str]],
    unpaired: _Unpaired,
    claimable_ids: set[str],
) -> TakeRecord | None:
    """The built take with this one's name or log, of which its audio is an edited version."""
    for record in unpaired.lookalikes(take):
        if record.fingerprint and (take, record.id) in differing:
            return record
        # A trimmed start or other channels change the fingerprint too, so search the sound itself.
        has_same_log = record.id in claimable_ids and record.log_digest in (take.log_digest, "")
        if has_same_log and shares_sound(Comparison(sound.audio, dataset, record)):
            return record
    return None


def _claimable_ids(records: Iterable[TakeRecord], takes: Sequence[InputTake]) -> set[str]:
    """The built takes that an input may be.

    One that still lies in a session beside those offered is not: an input with its sound is a copy, just as
    it would be if both sessions were built together.
    """
    offered = {take.audio for take in takes}
    raw_folders = {_raw_folder(audio) for audio in offered}
    ids = set()
    for record in records:
        audio = Path(record.audio_path)
        is_beside = _raw_folder(audio) in raw_folders and audio not in offered
        if not (is_beside and _is_in_place(record)):
            ids.add(record.id)
    return ids


def _candidates(
    take: InputTake, sound: _Sound, built: SoundIndex[TakeRecord], unpaired: _Unpaired
) -> list[TakeRecord]:
    """The likeliest first. Silence has no fingerprint, so a silent take goes by its log or its name."""
    silent = [record for record in unpaired.lookalikes(take) if not record.fingerprint]
    return sorted(
        built.find(sound.fingerprint) + silent,
        key=lambda record: (
            record.key != take.key,
            record.log_digest != take.log_digest,
            record.take != take.take,
        ),
    )


def _propose(candidates: dict[InputTake, list[TakeRecord]], unpaired: _Unpaired) -> Pairs:
    """One record for each take that has a candidate left. A take that kept its name chooses first."""
    remaining = {take: unpaired.among(records) for take, records in candidates.items()}
    choosing = [take for take, records in remaining.items() if records]
    proposed: Pairs = {}
    chosen_ids = set()
    for take in sorted(choosing, key=lambda take: remaining[take][0].key != take.key):
        if record := next((one for one in remaining[take] if one.id not in chosen_ids), None):
            proposed[take] = record
            chosen_ids.add(record.id)
    return proposed


def _confirm(
    dataset: Path, proposed: Pairs, sounds: dict[InputTake, _Sound], workers: Workers | None
) -> set[InputTake]:
    """The takes that hold all of their record's sound."""
    confirmed = {take for take, record in proposed.items() if _is_untouched(take.audio, record)}
    comparisons = {
        Comparison(sounds[take].audio, dataset, record): take
        for take, record in proposed.items()
        if take not in confirmed
    }
    size_bytes = sum(take.audio.stat().st_size for take in comparisons.values())
    with closing(
        run_jobs(holds_built_sound, list(comparisons), workers or workers_for(size_bytes))
    ) as results:
        return confirmed | {comparisons[comparison] for comparison, holds in results if holds}


def _sort_leftovers(records: Sequence[TakeRecord], takes: Sequence[InputTake], pairing: Pairing) -> None:
    """If the raw folder was moved or copied, a take is looked for in the new one."""
    if not records:
        return
    moved = {
        _raw_folder(Path(record.audio_path)): _raw_folder(take.audio)
        for take, record in pairing.replaceable.items()
        if record.recordings and record.audio_path != str(take.audio)
    }
    offered = {take.audio for take in takes}
    for record in records:
        audio = Path(record.audio_path)
        if new_folder := moved.get(_raw_folder(audio)):
            audio = new_folder / audio.relative_to(_raw_folder(audio))
            record.audio_path = str(audio)
        is_elsewhere = audio not in offered and _is_in_place(record)
        (pairing.elsewhere if is_elsewhere else pairing.gone).append(record)


def _raw_folder(audio: Path) -> Path:
    """The folder of sessions that holds `session/take/audio.wav`."""
    return audio.parent.parent.parent


def _is_untouched(audio: Path, record: TakeRecord) -> bool:
    return signature([audio]) == record.audio_signature


def _is_in_place(record: TakeRecord) -> bool:
    """Whether the take is still where it was last seen."""
    audio = Path(record.audio_path)
    if not record.recordings:
        return audio.parent.is_dir()
    if _is_untouched(audio, record):
        return True
    sound = _read_sound(audio)
    return sound is not None and (not record.fingerprint or same_sound(sound.fingerprint, record.fingerprint))


def _read_sound(path: Path) -> _Sound | None:
    try:
        audio = open_audio(path)
        return _Sound(audio, fingerprint_audio(audio))
    except (SixdofError, OSError):
        return None
