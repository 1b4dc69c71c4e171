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
    detail: str = ""  # such as its size

    @property
    def reason(self) -> str:
        """In words, for excluded.csv."""
        words = self.cause.words.format(self.subject)
        return f"{words} ({self.detail})" if self.detail else words
