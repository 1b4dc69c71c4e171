"""Stretches of a take whose labels cannot be trusted."""

from dataclasses import dataclass

from sixdof_schemas.cuts import CutCause


@dataclass(frozen=True, slots=True)
class Cut:
    """In seconds into the take's audio."""

    start_s: float
    end_s: float
    cause: CutCause
    subject: str = ""  # the loudspeaker, where the cause is one's
    detail: str = ""  # such as how much audio was lost
    size_deg: float | None = None  # the largest uncertainty of a label in it, if that is known

    @property
    def reason(self) -> str:
        """In words, for excluded.csv."""
        words = self.cause.words.format(self.subject)
        detail = self.detail if self.size_deg is None else f"labels could be {self.size_deg:.1f} degrees off"
        return f"{words} ({detail})" if detail else words
