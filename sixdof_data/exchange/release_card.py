"""A release's dataset card, which is card.md filled in."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import h5py
import jinja2
import pandas as pd

from sixdof_data.dataset.identity import take_ids
from sixdof_data.dataset.shared_clips import shared_clips
from sixdof_data.exchange.release_statement import StatedFacts
from sixdof_data.exchange.release_tables import Configuration
from sixdof_data.viewing import summary

_SPDX_IDENTIFIER = re.compile(r"[A-Za-z0-9.+-]+")


@dataclass(frozen=True, slots=True)
class _Array:
    channels: int
    ambisonic: bool
    microphones_m: tuple[tuple[float, ...], ...]  # (channels, 3) in the head frame; empty if not stated
    head_radius_m: float | None


def dataset_card(
    dataset: Path,
    release: Path,
    index: pd.DataFrame,
    statement: StatedFacts,
    configurations: list[Configuration],
) -> str:
    """Markdown under Hugging Face's YAML header. The shards in `index` must have been verified."""
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    environment.filters["text"] = _as_plain_text
    template = environment.from_string(Path(__file__).with_name("card.md").read_text("utf-8"))
    takes = index.groupby(take_ids(index).rename("take_id")).first()
    shared_by_splits, _ = shared_clips(release, index)
    return template.render(
        statement=statement,
        license_tag=_license_tag(statement.license),
        configurations=configurations,
        info=summary.info(release),
        index=index,
        takes=takes,
        arrays=_count_arrays(dataset, takes).most_common(),
        shared=shared_by_splits.get(("train", "test"), []),
    )


def _as_plain_text(value: object) -> str:
    """Escape whatever Markdown or HTML might act on."""
    return "".join(
        character if character.isalnum() or character in " .,-" else f"&#{ord(character)};"
        for character in str(value)
    )


def _license_tag(license: str) -> str:
    """Hugging Face takes an SPDX identifier in lower case, `other` or `unknown`."""
    if not license:
        return "unknown"
    return license.lower() if _SPDX_IDENTIFIER.fullmatch(license) else "other"


def _count_arrays(dataset: Path, takes: pd.DataFrame) -> Counter[_Array]:
    """How many takes were recorded with each array, as their shards state it."""
    arrays: Counter[_Array] = Counter()
    for take in takes.to_dict("records"):
        with (dataset / take["shard"]).open("rb") as file, h5py.File(file, "r") as shard:
            microphones_m = tuple(tuple(place) for place in shard.attrs.get("microphones_m", ()))
            head_radius_m = shard.attrs.get("head_radius_m")
        arrays[_Array(take["channels"], take["ambisonic"], microphones_m, head_radius_m)] += 1
    return arrays
