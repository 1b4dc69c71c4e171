"""A long take on a JACK server that does not wait for its clients, with one core busy and a stalling disk.

An independent client counts the server's periods into channel 17. Beside sixdof, on the same server,
runs sounddevice's usual recipe: a callback puts blocks in a queue, and the main thread writes them.
Both have the same stalls, and a 100 ms hold of the interpreter lock with each, as a garbage collection has.
"""

import ctypes
import os
import queue
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile

MINUTES = float(os.environ.get("SIXDOF_BENCHMARK_MINUTES", 45))
PERIOD = int(os.environ.get("SIXDOF_BENCHMARK_PERIOD", 4096))
STALL_S = 2
STALL_EVERY_S = 20
HOLD_S = 0.1


def stalling(write):
    due_s = time.monotonic() + STALL_EVERY_S

    def stalled(*arguments):
        nonlocal due_s
        if time.monotonic() > due_s:
            time.sleep(STALL_S)
            ctypes.PyDLL(None).usleep(int(HOLD_S * 1e6))
            due_s = time.monotonic() + STALL_EVERY_S
        write(*arguments)

    return stalled


def record_with_sixdof():
    from sixdof_data.cli import main
    from sixdof_data.takes.take_writer import TakeWriter
    from sixdof_recorder import recording_day
    from sixdof_recorder.hardware import TRACKER_DEVICES

    TRACKER_DEVICES["steamvr"] = "support.fake_steamvr:FakeSteamVR"
    TakeWriter.add_audio = stalling(TakeWriter.add_audio)
    preflight = recording_day.preflight  # the server makes one connection a period, so wait for the wiring
    recording_day.preflight = lambda *arguments: time.sleep(8) or preflight(*arguments)
    main(["record", "--session", "s01", "--takes", "1", "--seconds", str(MINUTES * 60)])


def record_with_the_recipe():
    import sounddevice

    blocks = queue.Queue()
    with (
        soundfile.SoundFile("recipe.wav", "w", 48_000, 18, "PCM_16", format="RF64") as file,
        sounddevice.InputStream(
            48_000, 0, "system", 18, "int16", callback=lambda block, *_: blocks.put(block.copy())
        ),
    ):
        write = stalling(file.write)
        while file.frames < MINUTES * 60 * 48_000:
            write(blocks.get())


def read_counter(path):
    return np.concatenate([block[:, 17].copy() for block in soundfile.blocks(path, 1 << 20, dtype="int16")])


def run(folder):
    from benchmarks.measure import show
    from support.jack_lab import count_lost, jack_server, write_rig

    write_rig(folder)
    root = Path(__file__).parents[1]
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        with jack_server(PERIOD, sync=False, wiring="count") as (_, env):
            env["PYTHONPATH"] = os.pathsep.join([str(root), str(root / "tests"), env.get("PYTHONPATH", "")])

            def start(name):
                return psutil.Popen(
                    [sys.executable, __file__, name], cwd=folder, env=env, stdin=subprocess.DEVNULL
                )

            ours = start("record_with_sixdof")
            while not (folder / "raw/s01/take-001").exists() and ours.poll() is None:
                time.sleep(0.5)
            peer = start("record_with_the_recipe")
            family = [ours, *ours.children()]
            samples = []
            for _ in range(int(MINUTES * 6) - 1):
                time.sleep(10)
                cpu_s, mib = np.sum(
                    [(sum(one.cpu_times()[:2]), one.memory_full_info().pss / 2**20) for one in family], 0
                )
                samples.append((time.monotonic(), cpu_s, mib))
            ours.wait()
            peer.wait()
    finally:
        busy.kill()
    at_s, cpu_s, mib = np.array(samples)[2:].T
    counter = read_counter(folder / "raw/s01/take-001/audio.wav")
    figures = {"core_share": np.ptp(cpu_s) / np.ptp(at_s), "mib_at_30_s": mib[0], "mib_at_end": mib[-1]}
    show("sixdof", minutes=len(counter) / 48_000 / 60, lost=count_lost(counter, PERIOD), **figures)
    counter = read_counter(folder / "recipe.wav")[60 * 4096 :]  # once it has been wired
    show("callback and queue", minutes=len(counter) / 48_000 / 60, lost=count_lost(counter, PERIOD))


if __name__ == "__main__":
    sys.path.remove(str(Path(__file__).parent))  # its modules' names are not meant for the top level
    globals()[sys.argv[1]]()
