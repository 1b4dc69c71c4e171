"""What `sixdof check` finds; `--json` prints a `Findings`."""

from collections.abc import Sequence

from pydantic import BaseModel, computed_field


class Fault(BaseModel, frozen=True, use_attribute_docstrings=True):
    kind: str
    """One of those in docs/checking.md."""
    cause: str
    remedy: str
    channels: list[int] = []

    @staticmethod
    def of_channels(kind: str, channels: Sequence[int], state: str, remedy: str) -> "Fault":
        subject = "channel {} is" if len(channels) == 1 else "channels {} are"
        cause = f"{subject.format(', '.join(map(str, channels)))} {state}"
        return Fault(kind=kind, cause=cause, remedy=remedy, channels=list(channels))

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"


class Verdict(BaseModel, frozen=True, use_attribute_docstrings=True):
    name: str
    """`session/take`, or a file of a dataset."""
    faults: list[Fault] = []
    unverified: str | None = None
    """Why the sound says nothing about the labels."""
    error_deg: float | None = None
    """The median angle between the labels and the sound."""
    snr_db: float | None = None

    def __str__(self) -> str:
        if self.faults:
            return "; ".join(fault.cause for fault in self.faults)
        if self.unverified:
            return f"no fault, but unverified: {self.unverified}"
        return (
            "ok" if self.error_deg is None else f"ok; labels and sound agree to {self.error_deg:.1f} degrees"
        )


class Findings(BaseModel, frozen=True):
    path: str
    verdicts: list[Verdict]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not any(verdict.faults for verdict in self.verdicts)
