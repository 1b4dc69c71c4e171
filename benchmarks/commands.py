"""Every command, by the command line and from Python, beside its peer and its limit. Writing is flushed.

The takes have 18 channels at 48 kHz, and five trackers at 120 Hz. Three of 2 s are added, for the splits.
"""

import os
from functools import partial

import sixdof_data
from benchmarks import peers
from benchmarks.measure import bare_fft_s, command, plain_copy_s, plain_read_s, remove, seconds, show

SIZES = (1, 1), (16, 1), (1, 60)  # takes, minutes
GEAR = {"offset_s": 1, "subset": "stat", "snr_db": 6, "t60_s": 0.3, "head": ["LHR-TOP"]}
GEAR |= {"loudspeakers": {"A": "LHR-A", "B": "LHR-B"}, "columns": {"time": "time_s"}}
GEAR |= {"units": "m", "axes": "openvr", "rotation": "quaternion"}
GEAR_OPTIONS = (
    "--offset 1 --subset stat --snr 6 --t60 0.3 --head LHR-TOP --loudspeaker A=LHR-A --loudspeaker B=LHR-B "
    "--column time=time_s --units m --axes openvr --rotation quaternion"
)


def flushed_s(call, *arguments):
    return seconds(lambda: (call(*arguments), os.sync()))


def compare(case, words, call=None, output=None, peer=None, **limits):
    """`output` is left as the command made it. A peer is a function and its source."""
    figures = {}
    if peer:
        (scratch := peer[1].with_name("peer")).mkdir()
        figures["peer_s"] = flushed_s(*peer, scratch)
        remove(scratch)
    if call:
        figures["python_s"] = flushed_s(call)
    if output:
        remove(output)
    command_s, peak_mib = command(*words, statuses=(0, 1) if words[0] == "check" else (0,))
    command_s += seconds(os.sync)
    figures |= {name: limit() for name, limit in limits.items()}
    show(case, command_s=command_s, **figures, peak_mib=peak_mib)


def run(folder):
    show("--help", command_s=min(command("--help")[0] for _ in range(5)))
    for name in sixdof_data.__all__:
        getattr(sixdof_data, name)  # Python's times leave the imports out
    for takes, minutes in SIZES:
        print(f"\n{takes} x {minutes} min")
        run_size(folder / "size", takes, minutes)
        remove(folder / "size")


def run_size(here, takes, minutes):
    raw, out, new, model, predicted = (here / name for name in ("raw", "out", "new", "run", "predicted"))

    def copy_of(source):
        return partial(plain_copy_s, source, here / "copy")

    def row(name, *words, output=None, peer=None, options=None, **limits):
        """`words` start with the paths that the function takes, and `options` says the rest in Python."""
        function = getattr(sixdof_data, "_".join(name.split(",")[0].replace("-", " ").split()))
        paths = [word for word in words if not isinstance(word, str)]
        call = partial(function, *paths, **(options or {}))
        compare(name, [*name.split(",")[0].split(), *words], call, output, peer, **limits)

    size = "--minutes", takes * minutes, "--seconds", minutes * 60
    conditions = "--subset", "6DoF", "--subjects", 1, "--tracker-rate", 120
    compare("simulate", ["simulate", raw, *size, *conditions], copy_s=copy_of(raw))
    take = next(raw.glob("*/take-001"))
    sixdof_data.simulate(raw, 0.1, seconds=2, subset="stat", subjects=1)
    row("check, raw", raw, read_s=partial(plain_read_s, raw))
    row("calibrate", take.parent, output=take.with_name("calibration.toml"))
    row("build-labels", raw, out, output=out, peer=(peers.wavs_to_hdf5, raw), copy_s=copy_of(raw))
    row("build-labels, unchanged", raw, out)
    row("split", out, output=out / "splits")
    row("info", out)
    row("check, dataset", out, peer=(peers.sha256, out), read_s=partial(plain_read_s, out))
    compare("check --report", ["check", raw, "--report", here / "report.html"])
    compare(
        "split --to",
        ["split", out, "--to", new],
        partial(sixdof_data.split, out, to=new),
        new,
        copy_s=copy_of(out),
    )
    remove(new)
    for kind, peer in ("dcase", (peers.resample_four, raw)), ("6dof", (peers.hdf5_to_wavs, out)):
        row(f"export {kind}", out, new, output=new, peer=peer, copy_s=copy_of(new))
        back = here / "back"
        row(f"import {kind}", new, back, output=back, peer=(peers.wavs_to_hdf5, new), copy_s=copy_of(new))
        remove(new), remove(back)
    row("export release", out, new, output=new, peer=(peers.tar_and_sha256, out), copy_s=copy_of(out))
    remove(new)
    (events := take.with_name("events.csv")).write_bytes((take / "playback.csv").read_bytes())
    logs = {"trackers": take / "trackers.csv", "events": events}
    words = [*(f"--{name}={path}" for name, path in logs.items()), *GEAR_OPTIONS.split()]
    row(
        "import take",
        take / "audio.wav",
        new / "t",
        *words,
        output=new,
        options=logs | GEAR,
        copy_s=copy_of(take),
    )
    remove(new)
    compare(
        "features",
        ["features", out],
        lambda: sixdof_data.load(out).cache_features(channels=peers.FOUR),
        out / "features",
        (peers.torch_features, raw),
        fft_s=partial(bare_fft_s, takes * minutes * 60 * 40 * 4, 2048),
    )
    compare("features, of a file", ["features", take / "audio.wav", here / "a.npy"])
    row("train, one epoch", out, model, "--epochs=1", output=model, options={"epochs": 1})
    row("predict", model, out, predicted, "--split=train", output=predicted, options={"split": "train"})
    row("predict, a raw take", model, take, new, "--allow-learnt", output=new, options={"allow_learnt": True})
    row("evaluate", out, out / "labels", "--split=train", options={"split": "train"})
    compare("listen, for 1 s", ["listen", model, "--take", take, "--seconds", 1])
