"""What a build or an import did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sixdof_data.build.records import TakeRecord
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.take_fingerprint import SoundIndex
from sixdof_data.dataset.verification import FAULTY_CHANNEL_COLUMNS, verified_aspects
from sixdof_schemas.findings import Aspect


@dataclass
class BuildReport:
    """Takes are named `session/take`. The totals describe the whole dataset after the build."""

    built: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # as an earlier build left them, and why
    dropped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # the cause and the remedy
    unverified: dict[str, str] = field(default_factory=dict)  # why the sound does not confirm the labels
    # For each take with recordings: what its sound confirms, and to what angle in degrees.
    verified: dict[str, dict[Aspect, float | None]] = field(default_factory=dict)
    faulty_channels: dict[str, str] = field(default_factory=dict)  # such as "dead channels: 3 7"
    notes: list[str] = field(default_factory=list)
    recordings: int = 0
    duration_s: float = 0.0
    excluded_s: dict[str, float] = field(default_factory=dict)  # by reason


class BuildError(SixdofError):
    """Some takes could not be built. The others were; `report` says which."""

    def __init__(self, report: BuildReport) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "\n".join(f"{take} was not built: {cause}" for take, cause in self.report.failed.items())


def add_totals(report: BuildReport, records: Iterable[TakeRecord]) -> None:
    """Describe the whole dataset."""
    records = sorted(records, key=lambda record: record.key)
    report.notes += _note_simulated(records)
    for record in records:
        report.recordings += len(record.recordings)
        report.duration_s += sum(row.duration_s for row in record.recordings)
        report.notes += [f"{record.key}: {note}" for note in record.notes]
        if record.unverified:
            report.unverified[record.key] = record.unverified
        if record.recordings:
            _add_verification(report, record)
        for row in record.excluded:
            heading = row.cause.heading
            report.excluded_s[heading] = report.excluded_s.get(heading, 0) + row.end_s - row.start_s
    if report.built:
        report.notes += _note_copies(records)


def _add_verification(report: BuildReport, record: TakeRecord) -> None:
    row = vars(record.recordings[0])
    report.verified[record.key] = verified_aspects(row)
    faulty = [
        f"{column.replace('_', ' ')}: {row[column]}" for column in FAULTY_CHANNEL_COLUMNS if row[column]
    ]
    if faulty:
        report.faulty_channels[record.key] = "; ".join(faulty)


def _note_simulated(records: Sequence[TakeRecord]) -> list[str]:
    simulated = [record.recordings[0].simulated for record in records if record.recordings]
    if all(simulated) or not any(simulated):
        return []
    return [
        f"{sum(simulated)} of {len(simulated)} takes are simulated; load(simulated=False) leaves them out"
    ]


def _note_copies(records: Sequence[TakeRecord]) -> list[str]:
    originals = SoundIndex[str]()
    copies = []
    for record in records:
        if record.fingerprint:
            if found := originals.find(record.fingerprint):
                copies.append(f"{record.key} sounds like {found[0]}")
            else:
                originals.add(record.fingerprint, record.key)
    if not copies:
        return []
    others = f", and {len(copies) - 1} more takes are copies" if len(copies) > 1 else ""
    return [f"{copies[0]}{others}; a copy is built too, and shares its original's split"]
