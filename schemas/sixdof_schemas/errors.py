"""The one exception family for problems that a user can put right."""


class SixdofError(Exception):
    """A problem in data or a device. The message gives the place, the cause and the remedy."""


def describe_os_error(error: OSError) -> str:
    """Say what the operating system refused, without Python's own notation."""
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}"
