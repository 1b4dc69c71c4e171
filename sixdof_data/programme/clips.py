"""The clips that may be played, their pools, and their form as played."""

import hashlib
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr
import xxhash
from pydantic import ValidationError

from sixdof_data.core.arrays import Floats
from sixdof_data.core.atomic import atomic_output, write_text
from sixdof_data.core.audibility import audible_samples
from sixdof_data.core.clip_fingerprint import fingerprint_sound_file, group_clips
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import plain_name
from sixdof_data.core.sound import open_sound
from sixdof_schemas.lab import POOLS_FILE, Playback, Pools
from sixdof_schemas.raw import SPLIT_SHARES, SPLIT_WORDS, SPLITS, SplitName

FADE_S = 0.005
MAX_CLIPS = 1_000_000
_SEARCH_S = 600  # how much of a long file is read
_NOISE_HEADROOM_DB = 3  # a clip's peak stays this far under the cap, to leave room for the noise
_DECAY_KEPT_S = 0.05  # after a clip's last audible sample
_READABLE = {
    f".{name}"
    for name in [
        "wav",
        "wave",
        "flac",
        "ogg",
        "oga",
        "opus",
        "mp3",
        "aif",
        "aiff",
        "aifc",
        "au",
        "caf",
        "w64",
        "rf64",
    ]
}
_UNREADABLE = {".m4a", ".aac", ".wma", ".mp4", ".webm"}


@dataclass(frozen=True, slots=True)
class Clip:
    class_name: str
    name: str  # for messages and file names
    identity: str
    sound: Callable[[int], Floats]  # mono, at the given rate
    pool: SplitName | None = None


@dataclass(frozen=True, slots=True)
class Library:
    classes: list[str]
    clips: list[Clip]
    fingerprints: dict[str, str] = field(default_factory=dict)  # by identity

    def pool(self, split: SplitName) -> list[list[Clip]]:
        """The clips of each class that has any in this pool."""
        by_class: dict[str, list[Clip]] = {}
        for clip in self.clips:
            if clip.pool == split:
                by_class.setdefault(clip.class_name, []).append(clip)
        return list(by_class.values())

    def playable(self, split: SplitName) -> SplitName:
        """`split`, unless its pool is empty: a take is then planned for the pool that it does play."""
        pools = {clip.pool for clip in self.clips}
        return next(name for name in (split, *SPLITS) if name in pools)

    def keep_pools(self, session: Path) -> None:
        """Store them with the session, for later ones to follow."""
        stored = _read_pools(session / POOLS_FILE)
        kept = Pools(
            pools=stored.pools | {clip.identity: clip.pool for clip in self.clips if clip.pool},
            fingerprints=stored.fingerprints | self.fingerprints,
        )
        if kept != stored:
            write_text(session / POOLS_FILE, kept.model_dump_json(indent=1, exclude_defaults=True))

    def notes(self) -> Iterator[str]:
        for split in SPLITS:
            present = {clips[0].class_name for clips in self.pool(split)}
            if absent := [name for name in self.classes if name not in present]:
                yield f"no clip of {', '.join(absent[:8])} is left for {split}; a class needs three or more"


def open_library(folder: Path, raw: Path) -> Library:
    """The clips under `folder`. Each keeps the pool that it has in any session in `raw`."""
    clips = [clip for path, pool in _class_folders(folder) for clip in _find_clips(path, pool)]
    if not clips:
        raise SixdofError(
            f"{folder} has no clips in class folders; put them there as {folder / 'dog' / 'bark.wav'}, "
            "or name another folder."
        )
    if len(clips) > MAX_CLIPS:
        raise SixdofError(f"{folder} has over {MAX_CLIPS:,} clips; choose fewer.")
    stored = _stored_pools(raw)
    fingerprints = {
        clip.identity: stored.fingerprints.get(clip.identity) or _fingerprint(clip) for clip in clips
    }
    pools = _deal(clips, stored.pools, _sounds(stored.fingerprints | fingerprints, raw), raw)
    names = list(dict.fromkeys(clip.class_name for clip in clips))
    return Library(names, [replace(clip, pool=pools[clip.identity]) for clip in clips], fingerprints)


def _fingerprint(clip: Clip) -> str:
    with open_sound(Path(clip.name)) as file:
        return fingerprint_sound_file(file)


def _sounds(fingerprints: dict[str, str], raw: Path) -> dict[str, str]:
    """For each identity, the lowest identity of the same clip at any gain, rate or trim."""
    identities = sorted(fingerprints)
    try:
        firsts = group_clips([fingerprints[identity] for identity in identities])
    except ValueError:
        raise SixdofError(f"A session in {raw} has a damaged {POOLS_FILE}; restore it from a copy.") from None
    return {identity: identities[first] for identity, first in zip(identities, firsts, strict=True)}


def _stored_pools(raw: Path) -> Pools:
    merged = Pools()
    for path in sorted(raw.glob(f"*/{POOLS_FILE}")):
        stored = _read_pools(path)
        merged.fingerprints.update(stored.fingerprints)
        for identity, pool in stored.pools.items():
            if merged.pools.setdefault(identity, pool) != pool:
                raise SixdofError(
                    f"{path} has a clip in {pool} that another session has in {merged.pools[identity]}; "
                    "keep sessions with different pools in different folders."
                )
    return merged


def _read_pools(path: Path) -> Pools:
    try:
        return Pools.model_validate_json(path.read_bytes()) if path.exists() else Pools()
    except ValidationError:
        raise SixdofError(
            f"{path} is damaged; restore it from a copy, or test clips may be trained on."
        ) from None


def _visible(paths: Iterator[Path]) -> Iterator[Path]:
    return (path for path in paths if not path.name.startswith((".", "__MACOSX")))


def _class_folders(folder: Path) -> list[tuple[Path, SplitName | None]]:
    """In order of name, each with its pool if the folders above them are train, valid and test."""
    found = [path for path in _visible(folder.iterdir()) if path.is_dir()] if folder.is_dir() else []
    pools = [SPLIT_WORDS.get(path.name.lower()) for path in found]
    classes: list[tuple[Path, SplitName | None]] = [(path, None) for path in found]
    if len(found) > 1 and all(pools):  # one alone may be the sound of a train
        classes = [
            (path, pool)
            for top, pool in zip(found, pools, strict=True)
            for path in _visible(top.iterdir())
            if path.is_dir()
        ]
    return sorted(classes, key=lambda entry: (entry[0].name.casefold(), entry[0]))


def _find_clips(folder: Path, pool: SplitName | None) -> Iterator[Clip]:
    for path in sorted(_visible(folder.rglob("*"))):
        if path.suffix.lower() in _UNREADABLE:
            raise SixdofError(f"{path} cannot be decoded; convert it to WAV, FLAC, Ogg or MP3.")
        if path.suffix.lower() in _READABLE and path.is_file():
            with open_sound(path), path.open("rb") as file:
                identity = hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
            chosen = pool or SPLIT_WORDS.get(path.relative_to(folder).parts[0].lower())
            yield Clip(folder.name.strip(), str(path), identity, partial(_read, path), chosen)


def _read(path: Path, sample_rate: int) -> Floats:
    with open_sound(path) as file:
        sound = file.read(min(file.frames, _SEARCH_S * file.samplerate), "float32", always_2d=True)
        mono = np.nan_to_num(sound.mean(axis=1), posinf=0, neginf=0)
        result: Floats = soxr.resample(mono, file.samplerate, sample_rate)
        return result


def _deal(
    clips: Sequence[Clip], stored: dict[str, SplitName], sounds: dict[str, str], raw: Path
) -> dict[str, SplitName]:
    """Each identity's pool. All versions of one sound get the same, unless sessions have stored others.

    Sounds are dealt in the order of their checksums, so that two labs with the same clips get the same pools.
    """
    pool_of_sound = {sounds.get(identity, identity): pool for identity, pool in sorted(stored.items())}
    for clip in clips:
        if clip.pool:
            earlier = stored.get(clip.identity) or pool_of_sound.setdefault(sounds[clip.identity], clip.pool)
            if earlier != clip.pool:
                raise SixdofError(
                    f"{clip.name} is in a {clip.pool} folder, but the same sound is a {earlier} clip "
                    f"(here or in a session in {raw}); move it there, or remove it."
                )
    held: Counter[tuple[str, SplitName]] = Counter()
    entries = dict.fromkeys((clip.class_name, sounds[clip.identity]) for clip in clips)
    # Sounds that have a pool are counted first, so that the others fill what those leave short.
    for class_name, sound in sorted(entries, key=lambda entry: (entry[1] not in pool_of_sound, entry[1])):
        if sound not in pool_of_sound:
            pool_of_sound[sound] = _neediest_pool([held[class_name, split] for split in SPLIT_SHARES])
        held[class_name, pool_of_sound[sound]] += 1
    return {clip.identity: pool_of_sound[sounds[clip.identity]] for clip in clips} | stored


def _neediest_pool(counts: list[int]) -> SplitName:
    """An empty pool, or else the one furthest below its share. `counts` follow `SPLIT_SHARES`."""
    have = np.array(counts)
    lack = np.array(list(SPLIT_SHARES.values())) * (have.sum() + 1) - have
    if not have.all():
        lack[have > 0] = -np.inf
    return list(SPLIT_SHARES)[int(lack.argmax())]


def fade(sound: Floats, sample_rate: int) -> Floats:
    """In and out, by a raised cosine of `FADE_S`, so that it does not click."""
    length = min(round(FADE_S * sample_rate), len(sound) // 2)
    ramp = np.sin(np.linspace(0, np.pi / 2, length, dtype=np.float32)) ** 2
    result: Floats = sound * np.concatenate([ramp, np.ones(len(sound) - 2 * length, np.float32), ramp[::-1]])
    return result


def write_wav(path: Path, sound: Floats, sample_rate: int) -> None:
    encoded = io.BytesIO()  # so that a full disk is an OSError
    soundfile.write(encoded, sound, sample_rate, "PCM_24", format="WAV")
    path.write_bytes(encoded.getvalue())


def stage(clip: Clip, session: Path, playback: Playback, sample_rate: int) -> tuple[str, int]:
    """Keep the clip in the session as it will be played. Gives its path there, and its samples."""
    recipe = repr((clip.identity, sample_rate, playback.level_db, playback.cap_db, playback.max_clip_s))
    stem = f"{plain_name(Path(clip.name).stem)}-{xxhash.xxh3_64_hexdigest(recipe.encode())}"
    name = f"clips/{plain_name(clip.class_name)}/{stem}.wav"
    if not (session / name).exists():
        sound = _prepare(clip, playback, sample_rate)
        with atomic_output(session / name, contested=True) as partial_path:
            write_wav(partial_path, sound, sample_rate)
    with open_sound(session / name) as file:
        return name, file.frames


def _prepare(clip: Clip, playback: Playback, sample_rate: int) -> Floats:
    """The clip trimmed to what is audible, faded, and brought to the playback level or its peak's cap."""
    sound = clip.sound(sample_rate)
    audible = np.flatnonzero(audible_samples(sound, sample_rate))
    if not len(audible):
        raise SixdofError(f"{clip.name} is silent; replace or remove it.")
    start = max(audible[0] - round(FADE_S * sample_rate), 0)
    stop = min(
        audible[-1] + int(_DECAY_KEPT_S * sample_rate), start + round(playback.max_clip_s * sample_rate)
    )
    sound = fade(sound[start:stop] - sound[start:stop].mean(), sample_rate)
    power = np.mean(sound**2, where=audible_samples(sound, sample_rate))
    gain_for_level = 10 ** (playback.level_db / 20) / np.sqrt(power)
    gain_for_cap = 10 ** ((playback.cap_db - _NOISE_HEADROOM_DB) / 20) / np.abs(sound).max()
    result: Floats = sound * min(gain_for_level, gain_for_cap)
    return result
