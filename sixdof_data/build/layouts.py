"""The label rate and the class list, which all of a dataset's takes must share."""

from collections.abc import Iterable
from pathlib import Path

from sixdof_data.build.inputs import InputTake
from sixdof_data.build.records import TakeRecord
from sixdof_schemas.names import folded

Layout = tuple[int, tuple[str, ...]]  # the label rate and the classes


def classes_agree(classes: Iterable[str], others: Iterable[str]) -> bool:
    """Whether each class index means the same in both; one list may go on longer."""
    return all(folded(one) == folded(other) for one, other in zip(classes, others, strict=False))


def by_layout(records: Iterable[TakeRecord]) -> dict[Layout, TakeRecord]:
    """An example of each."""
    return {(record.fps, tuple(record.classes)): record for record in records if record.recordings}


def layouts_agree(one: Layout, other: Layout) -> bool:
    return one[0] == other[0] and classes_agree(one[1], other[1])


def describe_other_classes(take: InputTake, classes: list[str], other: TakeRecord) -> str:
    return (
        f"{take.root}: classes are {classes}, but the dataset keeps {other.key} with "
        f"{other.classes}, and a class index must mean one thing. Start this list with the dataset's, "
        "or name a new folder."
    )


def describe_other_rate(dataset: Path, record: TakeRecord) -> str:
    return (
        f"{dataset} holds {record.key} at {record.fps} fps, which this command cannot build "
        f"again, and a dataset has one rate; use --fps {record.fps}, build all its takes together, "
        "or name a new folder."
    )
