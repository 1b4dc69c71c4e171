"""File names made from users' text."""

import re


def plain_name(text: str) -> str:
    """ASCII letters, digits and hyphens only: safe on every file system, and for DCASE's tools."""
    return re.sub(r"[^A-Za-z0-9-]+", "-", text).strip("-")[:40] or "x"
