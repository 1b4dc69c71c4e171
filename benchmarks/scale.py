"""The whole chain on the paper's number of recordings, on ten times that, and on as many hours as fit.

The hours take at most three quarters of the free disk. Everything is deleted afterwards.
"""

import shutil

import sixdof_data
from benchmarks.measure import command, remove, seconds, show

SHORT = "--seconds", 2, "--channels", "0,8", "--t60", 0.12, "--reflections", 0
CHAIN_BYTES_A_MINUTE = 260e6


def chain(here, *simulated):
    raw, out, model, predicted = (here / name for name in ("raw", "out", "run", "predicted"))
    steps = {
        "simulate": ["simulate", raw, *simulated],
        "check, raw": ["check", raw],
        "build-labels": ["build-labels", raw, out],
        "split": ["split", out],
        "build-labels, unchanged": ["build-labels", raw, out],
        "split, a filter": ["split", out, "--subset", "6DoF", "--snr", 20],
        "info": ["info", out],
        "check, dataset": ["check", out],
        "features": ["features", out, "--mirror"],
        "train, one epoch": ["train", out, model, "--epochs", 1],
        "predict": ["predict", model, out, predicted],
        "evaluate": ["evaluate", out, predicted],
        "export 6dof, a filter": ["export", "6dof", out, here / "some", "--subset", "6DoF", "--snr", 20],
    }
    for case, words in steps.items():
        command_s, peak_mib = command(*words, statuses=(0, 1) if case == "check, raw" else (0,))
        show(case, command_s=command_s, peak_mib=peak_mib)
    show(
        "load",
        recordings=len(sixdof_data.load(out)),
        all_s=seconds(sixdof_data.load, out, repeats=3),
        first_window_of_a_filter_s=seconds(
            lambda: sixdof_data.load(out, split="train", subset="6DoF").windows(1)[0], repeats=3
        ),
        gb_on_disk=sum(path.stat().st_size for path in here.rglob("*")) / 1e9,
    )
    remove(here)


def run(folder):
    for takes in 1200, 12_000:
        print(f"\n{takes} takes of 2 s")
        chain(folder / "short", "--minutes", takes / 30, *SHORT)
    minutes = min(int(0.75 * shutil.disk_usage(folder).free / CHAIN_BYTES_A_MINUTE), 1206)
    print(f"\n{minutes} takes of 1 min")
    chain(folder / "full", "--minutes", minutes)
