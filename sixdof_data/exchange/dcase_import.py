"""A DCASE-style dataset, as recordings with no self-motion."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.build.outcome import BuildReport
from sixdof_data.build.take_outputs import TakeContent
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress
from sixdof_data.core.paths import PathLike, by_stem, files_under
from sixdof_data.core.wav import open_audio
from sixdof_data.exchange.importing import Imported, checked, class_names, import_items, whole_frames
from sixdof_data.features.ambisonics import (
    AudioFormat,
    has_ambisonic_channel_count,
    named_ambisonic,
    require_audio_format,
)
from sixdof_data.features.files import is_ambisonic_file
from sixdof_data.labels.class_order import distinct_class_names, read_class_names
from sixdof_data.labels.dcase import MAX_CLASSES, interpret
from sixdof_data.labels.dialects import (
    choose_dialects,
    require_no_stereo_header,
    require_some_dialect,
    stereo_error,
)
from sixdof_data.labels.label_array import Labels, labels_between
from sixdof_data.labels.label_files import LabelFile, class_names_in, read_label_file
from sixdof_data.tracking.motion import GRAVITY_M_S2
from sixdof_schemas.raw import SPLIT_WORDS, SplitName

_FILES_HEARD = 8  # of each audio folder, to tell whether it holds Ambisonics
_TRAIN_FOLD = 3  # as DCASE has had them since 2022
_TEST_FOLD = 4
_STILL_HEAD = {"pose": [0, 0, 0, 0, 0, 0, 1], "motion": [0] * 6, "imu": [0, 0, GRAVITY_M_S2, 0, 0, 0]}


def import_dcase(
    source: PathLike,
    out: PathLike,
    *,
    fps: int = 10,
    audio: str | None = None,
    audio_format: AudioFormat | None = None,
    dialect: str | None = None,
    classes: Sequence[str] = (),
    test_folds: Sequence[int] = (),
    valid_folds: Sequence[int] = (),
    prune: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> BuildReport:
    """Pair each WAV under `source` with the CSV of its name.

    `audio` chooses among folders, such as "mic". `audio_format` says whether the sound is microphones or
    Ambisonics; by default the folders' names and the sound tell.
    """
    require_audio_format(audio_format)
    folder = Path(source)
    sounds = _sound_files(folder, audio or "")
    tables = by_stem(files_under(folder, ".csv"), "keep one")
    stems = sorted(sounds.keys() & tables.keys())
    if not stems:
        raise SixdofError(
            f"{folder} has no WAV file with a CSV of the same name; name the dataset's top folder."
        )
    labelled = {stem: sounds[stem] for stem in stems}

    files: dict[str, LabelFile] = {}
    problems: dict[str, str] = {}
    for stem in stems:
        try:
            files[stem] = _read_labels(tables[stem], sounds[stem], dialect)
        except SixdofError as error:
            problems[stem] = str(error)
    dialects = dict(zip(files, choose_dialects(list(files.values()), dialect, "--dialect"), strict=True))
    order = distinct_class_names(classes, "--classes") or _listed_classes(folder, tables[stems[0]])
    alphabetical = [] if order else class_names_in(files.values())
    names = class_names(order or alphabetical, _class_count(files, dialects))
    splits = _planned_splits(folder, labelled, test_folds, valid_folds)
    ambisonic = _ambisonic_stems(folder, labelled, audio_format)

    items = []
    for stem, sound in labelled.items():
        facts = {
            "subject": "none",
            "subset": "stat",
            "snr_db": None,
            "t60_s": None,
            "planned_split": splits[stem],
            "classes": names,
            "ambisonic": stem in ambisonic,
        }
        labels = files.get(stem) or problems[stem]
        read = partial(_read, sound, labels, dialects.get(stem, ""), fps, facts, audio_format)
        items.append(Imported(sound.parent.name, stem, [sound, tables[stem]], read))
    folds = sorted(test_folds), sorted(valid_folds)
    settings = repr((names, folds, dialects, audio_format, sorted(ambisonic)))
    report = import_items(folder, Path(out), items, fps, settings, workers, progress, prune)

    report.notes.append(f"There are {len(names)} classes, counted up to the highest index or as listed")
    if alphabetical:
        report.notes.append("Class names were numbered alphabetically; --classes gives another order")
    report.notes.append(f"Labels were read as {' and '.join(sorted(set(dialects.values())))}, at {fps} fps")
    if ambisonic:
        report.notes.append(
            f"{len(ambisonic)} audio files are Ambisonics, which is given no features; "
            "if they are microphones, add --audio-format mic"
        )
    unlabelled = sorted(sounds.keys() - tables.keys())
    if unlabelled:
        report.notes.append(
            f"{len(unlabelled)} audio files have no labels and were left out, such as {unlabelled[0]}"
        )
    return report


def _sound_files(folder: Path, audio: str) -> dict[str, Path]:
    wanted = [
        path
        for path in files_under(folder, ".wav")
        if audio.lower() in path.parent.relative_to(folder).as_posix().lower()
    ]
    return by_stem(wanted, "choose one with --audio, such as --audio mic")


def _read_labels(path: Path, sound: Path, dialect: str | None) -> LabelFile:
    file = read_label_file(path)
    require_no_stereo_header(file)
    if dialect:
        return file
    if "stereo_dev" in sound.parts[-3:] and not any("ele" in title for title in file.header):
        raise stereo_error(path, "--dialect")
    require_some_dialect(file)
    return file


def _listed_classes(folder: Path, table: Path) -> list[str]:
    """From a classes.txt at the dataset's top, or beside its labels."""
    return read_class_names(folder) or read_class_names(table.parent)


def _class_count(files: dict[str, LabelFile], dialects: dict[str, str]) -> int:
    highest = 0
    for stem, file in files.items():
        if len(file.values) and not file.names:
            class_column = 0 if dialects[stem] == "events" else 1
            highest = max(highest, int(file.values[:, class_column].max()))
    return min(highest + 1, MAX_CLASSES)


def _planned_splits(
    folder: Path, sounds: dict[str, Path], test_folds: Sequence[int], valid_folds: Sequence[int]
) -> dict[str, SplitName | None]:
    """By the folds that the user names, then by the folders' names, then by DCASE's usual folds."""
    matches = {stem: re.match(r"(?:fold|split)(\d+)", stem) for stem in sounds}
    folds = {stem: int(match[1]) for stem, match in matches.items() if match}
    all_folds = set(folds.values())
    splits: dict[str, SplitName | None] = {}
    for stem, sound in sounds.items():
        words = re.split(r"[^a-z]+", str(sound.parent.relative_to(folder)).lower())
        named = next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), None)
        fold = folds.get(stem)
        if fold is None:
            splits[stem] = named
        elif named is None and not test_folds and not all_folds <= {_TRAIN_FOLD, _TEST_FOLD, fold}:
            raise SixdofError(
                f"{folder} has folds, but no train and test folders; name the test ones with --test-fold."
            )
        elif fold in test_folds:
            splits[stem] = "test"
        elif fold in valid_folds:
            splits[stem] = "valid"
        else:
            splits[stem] = named or ("test" if fold == _TEST_FOLD and not test_folds else "train")
    return splits


def _ambisonic_stems(folder: Path, sounds: dict[str, Path], audio_format: AudioFormat | None) -> set[str]:
    """The files of each folder that is named as Ambisonics, or half of whose first files sound so."""
    if audio_format:
        return set(sounds) if audio_format == "foa" else set()
    by_folder: dict[Path, list[Path]] = {}
    for path in sounds.values():
        by_folder.setdefault(path.parent, []).append(path)
    found: set[str] = set()
    for parent, paths in by_folder.items():
        names = [folder.resolve().name, *parent.relative_to(folder).parts]
        heard = paths[:_FILES_HEARD]
        if named_ambisonic(names) or 2 * sum(map(_is_readable_ambisonics, heard)) >= len(heard):
            found.update(path.stem for path in paths)
    return found


def _is_readable_ambisonics(path: Path) -> bool:
    with suppress(SixdofError, OSError):  # a broken file is named when its turn comes to be imported
        return is_ambisonic_file(path)
    return False


def _read(
    path: Path,
    file: LabelFile | str,
    dialect: str,
    fps: int,
    facts: dict[str, Any],
    audio_format: AudioFormat | None,
) -> TakeContent:
    """`file` is the label file, or why it could not be read."""
    if isinstance(file, str):
        raise SixdofError(file)
    audio = open_audio(path)
    frames = whole_frames(audio, fps)
    labels = interpret(file, dialect, fps, facts["classes"])
    labels = checked(labels, file.path, frames, fps, len(facts["classes"]))
    if audio_format is None and has_ambisonic_channel_count(audio.channels):
        facts = facts | {"ambisonic": facts["ambisonic"] or is_ambisonic_file(path)}
    elif audio_format is None:
        facts = facts | {"ambisonic": False}

    def both(first: int, stop: int) -> tuple[Labels, Labels]:
        span = labels_between(labels, first, stop)
        return span, span  # a still head sees what the room does

    return TakeContent(
        audio,
        facts,
        {name: np.tile(np.array(row), (frames, 1)) for name, row in _STILL_HEAD.items()},
        both,
        np.ones(frames, bool),
    )
