"""The takes of a plan, in order, each with its split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from sixdof_data.core.toml_files import read_toml
from sixdof_schemas.lab import RIG_FILE, Lab, Plan
from sixdof_schemas.raw import SplitName, SubsetName, Take

TEMPLATE = Path(__file__).with_name(RIG_FILE)
# A subset's first three takes cover all splits. Seven is prime, so no condition falls into step with it.
SPLIT_CYCLE: tuple[SplitName, ...] = ("train", "test", "valid", "train", "train", "train", "train")


def default_lab() -> Lab:
    """The paper's rig and plan."""
    return read_toml(Lab, TEMPLATE)


@dataclass(frozen=True, slots=True)
class Step:
    """One planned take. Its `repr` seeds a simulated take, so its fields must stay as they are."""

    subject: str
    subset: SubsetName
    snr_db: float
    t60_s: float
    split: SplitName

    def settings(self) -> Take:
        return Take(subset=self.subset, snr_db=self.snr_db, t60_s=self.t60_s, split=self.split)

    def __str__(self) -> str:
        return f"{self.subset}, SNR {self.snr_db:g} dB, T60 {self.t60_s:g} s, {self.split}"


@dataclass(frozen=True, slots=True)
class UnplayedStep:
    """One planned take with no playback, and so with no SNR or T60."""

    subject: str
    subset: SubsetName
    split: SplitName

    def settings(self) -> Take:
        return Take(subset=self.subset, split=self.split)

    def __str__(self) -> str:
        return f"{self.subset}, no playback, {self.split}"


def endless_steps(plan: Plan, subjects: Sequence[str]) -> Iterator[Step]:
    """Latin squares over the conditions, so that a plan stopped anywhere is nearly balanced."""
    snrs = len(plan.snr_db)
    rooms = len(plan.t60_s)
    for turn in count():
        # The turn as a number of three digits; the SNR's changes fastest.
        snr = turn % snrs
        snr_rounds = turn // snrs
        room_rounds = snr_rounds // rooms
        room = snr + snr_rounds
        subject = snr + 2 * (snr_rounds % rooms) + room_rounds
        for shift, subset in enumerate(plan.subsets):
            yield Step(
                subject=subjects[(subject + shift) % len(subjects)],
                subset=subset,
                snr_db=plan.snr_db[(snr + shift) % snrs],
                t60_s=plan.t60_s[(room + 2 * shift) % rooms],
                split=SPLIT_CYCLE[turn % len(SPLIT_CYCLE)],
            )


def remaining_steps(plan: Plan, subject: str, done: Sequence[Take]) -> list[Step]:
    """What a session still lacks, one room at a time, since changing the room is slow."""
    total = plan.takes * len(plan.subsets) * len(plan.snr_db) * len(plan.t60_s)
    steps = sorted(
        islice(endless_steps(plan, [subject]), total), key=lambda step: plan.t60_s.index(step.t60_s)
    )
    have = Counter((take.subset, take.snr_db, take.t60_s) for take in done)
    turns: Counter[str] = Counter()
    remaining = []
    for step in steps:
        split = SPLIT_CYCLE[turns[step.subset] % len(SPLIT_CYCLE)]
        turns[step.subset] += 1
        condition = (step.subset, step.snr_db, step.t60_s)
        if have[condition]:
            have[condition] -= 1
        else:
            remaining.append(Step(subject, *condition, split))
    return remaining


def remaining_unplayed_steps(plan: Plan, subject: str, done: Sequence[Take]) -> list[UnplayedStep]:
    """What a session still lacks of `plan.takes` takes a subset with no playback. The subsets take turns."""
    have = Counter(take.subset for take in done if take.latency_s is None)  # only playback has a round trip
    return [
        UnplayedStep(subject, subset, SPLIT_CYCLE[turn % len(SPLIT_CYCLE)])
        for turn in range(plan.takes)
        for subset in plan.subsets
        if turn >= have[subset]
    ]
