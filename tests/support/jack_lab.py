"""A lab with no hardware: a JACK server whose wiring carries the loudspeakers to the microphones."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import soundfile
import tomlkit

from sixdof_data.programme.plan import TEMPLATE


def write_rig(folder, loopback=True, **audio):
    rig = tomlkit.parse(TEMPLATE.read_text())
    del rig["rig"]["microphones"]  # wires have no geometry
    rig["audio"].update({"device": "system", **audio})
    rig["playback"]["gap_s"] = [0.2, 0.5]
    if loopback:
        rig["audio"]["loopback"] = {"output": 3, "input": 19}
    (folder / "rig.toml").write_text(tomlkit.dumps(rig))
    for number in range(6):
        path = folder / "clips" / ["hiss", "rustle"][number % 2] / f"{number}.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, np.random.default_rng(number).normal(0, 0.05, (30_000, 2)), 44_100)


@contextmanager
def jack_server(period=1024, sync=True, wiring="wire", outputs=3):
    """Yields the server's process, and the environment of its clients."""
    name = f"sixdof-{os.getpid()}-{uuid.uuid4().hex[:4]}"
    env = os.environ | {
        "JACK_DEFAULT_SERVER": name,
        "JACK_NO_AUDIO_RESERVATION": "1",
        "JACK_NO_START_SERVER": "1",
    }
    options = ["--sync"] * sync + f"-d dummy -r 48000 -p {period} -C 19 -P {outputs}".split()
    quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "preexec_fn": hurry}
    server = subprocess.Popen(["jackd", "-n", name, "--no-realtime", *options], **quiet)
    client = None
    try:
        subprocess.run(["jack_wait", "-w", "-t", "10"], check=True, **quiet)
        client = subprocess.Popen([sys.executable, __file__, wiring], **quiet)
        yield server, env
    finally:
        for process in filter(None, [client, server]):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(8)
            process.kill()


def hurry():
    """The server and its wiring stand in for hardware, which a busy processor does not slow."""
    with suppress(PermissionError):
        os.nice(-19)
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(10))


def start_sixdof(folder, env, *arguments, **options):
    command = [sys.executable, Path(__file__).with_name("fake_steamvr.py"), *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL} | options
    return subprocess.Popen(command, cwd=folder, env=env, text=True, start_new_session=True, **options)


def count_lost(counter, period):
    """The samples missing from a recording of the counter, which rises by 16 a period."""
    steps = np.diff(np.rint(counter[period // 2 :: period] / 16).astype(int))
    return int(np.sum((steps - 1) % 64)) * period


def _wire(wiring):
    """Connect each new PortAudio stream. Under `count`, input 18 hears the server's own count of periods.

    Under `noise`, every input of a stream with no outputs hears noise.
    """
    import jack

    client = jack.Client("room", no_start_server=True)
    counter = client.outports.register("counter")
    rng = np.random.default_rng(0)

    def count(frames):
        counter.get_array()[:] = client.last_frame_time // frames % 64 * 16 / 32768 * (wiring == "count")
        if wiring == "noise":
            counter.get_array()[:] = rng.normal(0, 0.01, frames)

    if wiring != "wire":
        client.set_process_callback(count)
    with client:
        while True:
            inputs, outputs = (client.get_ports(f"PortAudio:{side}_") for side in ("in", "out"))
            with suppress(jack.JackError):
                for port in client.get_ports("PortAudio-.*:in_17"):  # a second recorder
                    if not client.get_all_connections(port).count(counter):
                        client.connect(counter, port)
                for port in inputs if wiring == "noise" and not outputs else []:
                    if counter not in client.get_all_connections(port):
                        client.connect(counter, port)
                for number, port in enumerate(inputs if len(outputs) > 1 else []):
                    sources = outputs[2:] if number == 18 else outputs[:2]
                    if number == 17 and wiring != "wire":
                        sources = [counter]
                    for source in sources:
                        if source not in client.get_all_connections(port):
                            client.connect(source, port)
            time.sleep(0.2)


if __name__ == "__main__":
    _wire(sys.argv[1])
