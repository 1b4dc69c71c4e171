"""Which of a dataset's recordings are Ambisonics."""

from functools import lru_cache, partial
from pathlib import Path

import pandas as pd

from sixdof_data.core.errors import SixdofError
from sixdof_data.dataset.reading import RecordingLocation, locations_of, open_shard, read_audio
from sixdof_data.features.ambisonics import has_ambisonic_channel_count, named_ambisonic, sounds_ambisonic

_RECORDINGS_HEARD = 6  # of each session; our choice: enough for a vote, and quick to read
_MARKED_SINCE_FORMAT = 2


def ambisonic_recordings(folder: Path, index: pd.DataFrame) -> set[str]:
    """Those that the index marks, and those of sessions that sound so and state no microphones.

    An import has already settled the question, unless its shard is older than the `ambisonic` column.
    """
    found = set(index.loc[index["ambisonic"], "recording"])
    is_marked = index["shard_format"] >= _MARKED_SINCE_FORMAT
    # A DCASE import has no SNR and no motion. A raw take may lack an SNR too, but not in an older shard.
    imported = index["snr_db"].isna() & ((index["imu_source"] == "none") | ~is_marked)
    settled = index["ambisonic"] | index["simulated"] | (imported & is_marked)
    possible = index["channels"].map(has_ambisonic_channel_count).astype(bool)
    for session, rows in index[possible & ~settled].groupby("session"):
        named = imported[rows.index].all() and named_ambisonic([str(session)])
        if named or _session_sounds_ambisonic(folder, rows):
            found.update(rows["recording"])
    return found


def ambisonics_error(folder: Path, recording: str, consequence: str) -> SixdofError:
    return SixdofError(
        f"{folder} holds Ambisonics, as in {recording}: {consequence}. Use the microphone recordings, as "
        "with `sixdof import dcase --audio mic`. If these are microphones after all, import them with "
        "--audio-format mic, or give `microphones` in a raw session's session.toml."
    )


def _session_sounds_ambisonic(folder: Path, rows: pd.DataFrame) -> bool:
    locations = locations_of(folder, rows.nlargest(_RECORDINGS_HEARD, "label_rows"))
    votes = sum(_recording_sounds_ambisonic(folder, location) for location in locations)
    if 2 * votes < len(locations):
        return False
    from sixdof_data.dataset.shards import read_microphones_m

    return read_microphones_m(folder / locations[0].shard, locations[0].shard_xxh128) is None


@lru_cache(4096)  # a place has its shard's checksum, so an answer is never stale
def _recording_sounds_ambisonic(folder: Path, location: RecordingLocation) -> bool:
    with open_shard(folder, location) as file:
        read = partial(read_audio, file, location, range(4))
        return sounds_ambisonic(read, location.channels, location.samples, location.sample_rate)
