"""A DCASE-style dataset, as recordings with no self-motion."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sixdof_data.dataset.build import BuildReport
from sixdof_data.dataset.take_outputs import Content
from sixdof_data.exchange.importing import Imported, checked, class_names, import_items, whole_frames
from sixdof_data.labels.dcase import LabelFile, choose_dialects, interpret, parse, require_some_dialect
from sixdof_data.labels.table import Labels, labels_between
from sixdof_data.parallel import Progress
from sixdof_data.takes.audio import open_audio
from sixdof_data.tracking.motion import GRAVITY_M_S2
from sixdof_schemas.errors import SixdofError
from sixdof_schemas.paths import PathLike, by_stem, files_under
from sixdof_schemas.raw import SPLIT_WORDS, SplitName
from sixdof_schemas.text import read_text

CLASSES_FILE = "classes.txt"


def import_dcase(
    source: PathLike,
    out: PathLike,
    *,
    fps: int = 10,
    audio: str | None = None,
    dialect: str | None = None,
    classes: Sequence[str] = (),
    test_folds: Sequence[int] = (),
    valid_folds: Sequence[int] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> BuildReport:
    """Pair each WAV under `source` with the CSV of its name. `audio` chooses among formats, such as "mic"."""
    folder = Path(source)
    wanted = (
        path
        for path in files_under(folder, ".wav")
        if (audio or "").lower() in path.parent.relative_to(folder).as_posix().lower()
    )
    sounds = by_stem(wanted, "choose one with --audio, such as --audio mic")
    tables = by_stem(files_under(folder, ".csv"), "keep one")
    stems = sorted(sounds.keys() & tables.keys())
    if not stems:
        raise SixdofError(
            f"{folder} has no WAV file with a CSV of the same name; name the dataset's top folder."
        )
    files, problems = dict[str, LabelFile](), dict[str, str]()
    for stem in stems:
        try:
            files[stem] = parse(tables[stem]) if dialect else require_some_dialect(parse(tables[stem]))
        except SixdofError as error:
            problems[stem] = str(error)
    dialects = dict(zip(files, choose_dialects(list(files.values()), dialect, "--dialect"), strict=True))
    names = (
        list(classes)
        or read_class_names(folder)
        or sorted({name for file in files.values() for name in file.names})
    )
    indices = [file.values[:, 1].max() for file in files.values() if len(file.values) and not file.names]
    names = class_names(names, int(min(max(indices, default=0), 9999)) + 1)
    folds = {stem: int(match[1]) for stem in stems if (match := re.match(r"(?:fold|split)(\d+)", stem))}
    stated: dict[int, SplitName] = dict.fromkeys(valid_folds, "valid")
    stated |= dict.fromkeys(test_folds, "test")

    items = []
    for stem in stems:
        words = re.split(r"[^a-z]+", str(sounds[stem].parent.relative_to(folder)).lower())
        planned = next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), None)
        if (fold := folds.get(stem)) is not None:
            if planned is None and not test_folds and not set(folds.values()) <= {3, 4, fold}:
                raise SixdofError(
                    f"{folder} has folds, but no train and test folders; name the test ones with --test-fold."
                )
            planned = stated.get(fold) or planned or ("test" if fold == 4 and not test_folds else "train")
        facts = {
            "subject": "none",
            "subset": "stat",
            "snr_db": None,
            "t60_s": None,
            "planned_split": planned,
            "classes": names,
        }
        read = partial(
            _read, sounds[stem], files.get(stem) or problems[stem], dialects.get(stem, ""), fps, facts
        )
        items.append(Imported(sounds[stem].parent.name, stem, [sounds[stem], tables[stem]], read))
    report = import_items(folder, Path(out), items, fps, repr((names, stated, dialects)), workers, progress)
    report.notes.append(f"There are {len(names)} classes, counted up to the highest index or as listed")
    report.notes.append(f"Labels were read as {' and '.join(sorted(set(dialects.values())))}, at {fps} fps")
    if unlabelled := sorted(sounds.keys() - tables.keys()):
        report.notes.append(
            f"{len(unlabelled)} audio files have no labels and were left out, such as {unlabelled[0]}"
        )
    return report


def read_class_names(folder: Path) -> list[str]:
    """Those that sixdof's own exports list."""
    path = folder / CLASSES_FILE
    return [line.strip() for line in read_text(path).splitlines() if line.strip()] if path.is_file() else []


def _read(path: Path, file: LabelFile | str, dialect: str, fps: int, facts: dict[str, Any]) -> Content:
    if isinstance(file, str):
        raise SixdofError(file)
    audio = open_audio(path)
    frames = whole_frames(audio, fps)
    labels = checked(
        interpret(file, dialect, fps, facts["classes"]), file.path, frames, fps, len(facts["classes"])
    )
    still = {"pose": [0, 0, 0, 0, 0, 0, 1], "motion": [0] * 6, "imu": [0, 0, GRAVITY_M_S2, 0, 0, 0]}

    def both(first: int, stop: int) -> tuple[Labels, Labels]:
        return (labels_between(labels, first, stop),) * 2

    return Content(
        audio,
        facts,
        {name: np.tile(np.array(row), (frames, 1)) for name, row in still.items()},
        both,
        np.ones(frames, bool),
    )
