"""What only its publisher can say about a release. sixdof never guesses any of it."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from sixdof_data.core.errors import SixdofError


@dataclass(frozen=True, slots=True)
class StatedFacts:
    """A field is empty where the publisher gave nothing."""

    name: str
    license: str  # an SPDX identifier, or the address of the licence's text
    people: list[str]
    organizations: list[str]
    url: str
    credits: str  # Markdown

    def __post_init__(self) -> None:
        if self.url and not _is_web_address(self.url):
            raise SixdofError(
                f"--url is {self.url!r}, which is not a web address; give the dataset's page in full, "
                "beginning with https:// and with no spaces."
            )

    @property
    def creators(self) -> list[str]:
        return self.people + self.organizations

    def gaps(self) -> list[str]:
        """One note for each thing that Croissant requires and the publisher left out."""
        notes = []
        if not self.license:
            notes.append("No licence is stated; give one with --license before you publish")
        if not self.creators:
            notes.append("No creator is stated; give one with --creator or --organization before you publish")
        if not self.url:
            notes.append("No address is stated; give the dataset's page or DOI link with --url")
        return notes


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    has_spaces = len(text.split()) > 1
    return parts.scheme in ("http", "https") and bool(parts.netloc) and not has_spaces
