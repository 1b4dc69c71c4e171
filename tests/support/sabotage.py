"""Faults to put into a simulated session of one take. Each gives the kind and the words that must name it."""

import shutil
import tomllib
from contextlib import contextmanager

import numpy as np
import pandas as pd
import soundfile
import tomlkit
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation

POSITION = ["x", "y", "z"]
QUATERNION = ["qx", "qy", "qz", "qw"]


def copy_take(take, session):
    """A session of its own, which shares the clips."""
    shutil.copytree(take, session / "take-001")
    shutil.copyfile(take.parent / "session.toml", session / "session.toml")
    (session / "clips").symlink_to(take.parent / "clips")
    return session / "take-001"


@contextmanager
def editing(path):
    if path.suffix == ".toml":
        yield (value := tomllib.loads(path.read_text()))
        path.write_text(tomlkit.dumps(value))
    elif path.suffix == ".csv":
        yield (value := pd.read_csv(path))
        value.to_csv(path, index=False)
    else:
        value, rate = soundfile.read(path, dtype="int16")
        yield value
        soundfile.write(path, value, rate)


def swapped_head_trackers(take, rng, roles=None):
    one, other = roles or [("top", "left"), ("top", "right"), ("left", "right")][rng.integers(3)]
    with editing(take.parent / "session.toml") as session:
        head = session["rig"]["head"]
        head[one], head[other] = head[other], head[one]
    if {one, other} == {"left", "right"} and soundfile.info(take / "audio.wav").channels == 2:
        # To two ears this may sound like a mirror image, and then the fault must name both.
        return "swapped_head_trackers or mirrored", "left and right head"
    return "swapped_head_trackers", f"the {one} and {other} head"


def swapped_loudspeakers(take, rng):
    with editing(take.parent / "session.toml") as session:
        places = session["rig"]["loudspeakers"]
        places["A"], places["B"] = places["B"], places["A"]
    return "swapped_loudspeakers", "A and B"


def swapped_channels(take, rng):
    with editing(take / "audio.wav") as audio:
        pair = np.sort(rng.choice(audio.shape[1], 2, replace=False))
        audio[:, pair] = audio[:, pair[::-1]]
    if audio.shape[1] == 2:
        return "mirrored", ""
    return "swapped_channels", f"channels {pair[0]}, {pair[1]} are"


def dead_channel(take, rng):
    """Silent, hissing faintly, or hissing as loudly as the others."""
    with editing(take / "audio.wav") as audio:
        hiss = rng.normal(0, rng.choice([0, 2, audio.std()]), len(audio))
        channel = rng.integers(audio.shape[1])
        audio[:, channel] = hiss
    return "dead_channel", f"channel {channel} is"


def inverted_channel(take, rng):
    with editing(take / "audio.wav") as audio:
        channel = rng.integers(audio.shape[1])
        audio[:, channel] *= -1
    return "inverted_channel", f"channel {channel} is" if audio.shape[1] > 2 else ""


def clipping_channel(take, rng):
    with editing(take / "audio.wav") as audio:
        channel = rng.integers(audio.shape[1])
        own = audio[:, channel]
        own[:] = np.clip(own * (32_768 / np.quantile(np.abs(own), 0.998)), -32_768, 32_767)
    return "clipping_channel", f"channel {channel} is"


def lag(take, rng):
    with editing(take / "trackers.csv") as log:
        log["time_s"] += rng.uniform(0.02, 0.08)
    return "lag", "lag"


def tilt(take, rng):
    axis = Rotation.random(rng=rng).apply([rng.uniform(5, 15), 0, 0])
    with editing(take.parent / "session.toml") as session:
        session["rig"]["head"]["rotation_deg"] = axis.tolist()
    return "tilt", "tilted"


def yaw(take, rng):
    """The only tilt that loudspeakers at ear height can show."""
    with editing(take.parent / "session.toml") as session:
        session["rig"]["head"]["rotation_deg"] = [float(rng.choice([-1, 1]) * rng.uniform(5, 15)), 0, 0]
    return "tilt", "tilted"


def slipped_band(take, rng):
    """Within a second the headband turns by 10 to 25 degrees about its own upright, and keeps its shape."""
    head = tomllib.loads((take.parent / "session.toml").read_text())["rig"]["head"]
    serials = [head[role] for role in ("top", "left", "right")]
    with editing(take / "trackers.csv") as log:
        seen = log[log.valid == 1]
        rows = seen[seen.tracker.isin(serials)]
        top, left, right = (
            make_interp_spline(own.time_s, own[POSITION], k=1)(rows.time_s)
            for own in (seen[seen.tracker == serial].drop_duplicates("time_s") for serial in serials)
        )
        upright = np.cross(np.cross(left - right, top - right), left - right)
        upright /= np.linalg.norm(upright, axis=1, keepdims=True)
        start_s = np.interp(rng.uniform(0.3, 0.7), [0, 1], [log.time_s.min(), log.time_s.max()])
        angle_deg = (
            rng.choice([-1, 1]) * rng.uniform(10, 25) * np.clip(rows.time_s.to_numpy() - start_s, 0, 1)
        )
        turn = Rotation.from_rotvec(upright * angle_deg[:, None], degrees=True)
        centre = (top + left + right) / 3
        log.loc[rows.index, POSITION] = centre + turn.apply(rows[POSITION].to_numpy() - centre)
        log.loc[rows.index, QUATERNION] = (
            turn * Rotation.from_quat(rows[QUATERNION].to_numpy(copy=True))
        ).as_quat()
    return "band_slipped", ""


def unheard_event(take, rng):
    """A row for a clip that was not played."""
    events, seconds = pd.read_csv(take / "playback.csv"), soundfile.info(take / "audio.wav").duration
    ghost = events.iloc[rng.integers(len(events))].copy()
    ghost["clip"] = rng.choice(
        sorted(
            {f"clips/{path.parent.name}/{path.name}" for path in take.parent.glob("clips/*/*.wav")}
            - set(events["clip"])
        )
    )
    ghost["onset_s"] = rng.uniform(0.5, seconds - 2)
    ghost["offset_s"] = ghost.onset_s + soundfile.info(take.parent / ghost["clip"]).duration
    ghost.to_frame().T.to_csv(take / "playback.csv", mode="a", header=False, index=False)
    return "unheard_event", f"line {len(events) + 2})"


def tracking_gap(take, rng):
    with editing(take / "trackers.csv") as log:
        start_s = log.time_s.min() + rng.uniform(2, 8)
        log.loc[log.time_s.between(start_s, start_s + rng.uniform(0.5, 3)), "valid"] = 0
    return "tracking_gap", "tracking lost"


def lost_audio(take, rng):
    """The logs follow the file."""
    audio, rate = soundfile.read(take / "audio.wav", dtype="int16")
    at, lost = rng.integers(2 * rate, len(audio) - 2 * rate), 1024 * rng.integers(1, 10)
    soundfile.write(take / "audio.wav", np.delete(audio, slice(at, at + lost), axis=0), rate)
    clock = pd.read_csv(take / "clock.csv").query("not @at <= sample <= @at + @lost")
    clock.assign(sample=clock["sample"] - lost * (clock["sample"] > at)).to_csv(
        take / "clock.csv", index=False
    )
    with editing(take / "playback.csv") as events:
        for column in "onset_s", "offset_s":
            events.loc[events[column] > (at + lost) / rate, column] -= lost / rate
    return "lost_audio", "audio lost"


def wrong_snr(take, rng):
    with editing(take / "take.toml") as settings:
        settings["snr_db"] += rng.choice([-1, 1]) * rng.uniform(6, 14)
    return "wrong_snr", "SNR is"


def playback_latency(take, rng):
    with editing(take / "playback.csv") as events:
        events[["onset_s", "offset_s"]] -= rng.uniform(0.06, 0.3)
    return "playback_latency", "from their logged times"


FAULTS = [
    *(swapped_head_trackers, swapped_loudspeakers, swapped_channels, dead_channel, inverted_channel),
    *(clipping_channel, lag, tilt, unheard_event, tracking_gap, lost_audio, wrong_snr, playback_latency),
]


def is_rightly_named(verdict, kind, words):
    """That fault and no other."""
    found = {fault.kind for fault in verdict.faults}
    return (
        len(found) == 1
        and found <= set(kind.split(" or "))
        and all(words in one.cause for one in verdict.faults)
    )
