import subprocess
import sys

import numpy as np
import pytest

import sixdof_data
from sixdof_data import SixdofError
from support.lab import Take, standing


@pytest.fixture
def take():
    places = {"A": [2, 0, 1.5], "B": [0, 1, 1.5]}
    return Take(11, head=standing(), loudspeakers=places, events=[(5, 7, "A", "rain"), (6, 8, "B", "rain")])


def test_windows(build, take):
    windows = sixdof_data.load(build(take), subset="6dof", snr_db=[20]).windows(seconds=5, channels=[1])
    assert len(windows) == len(list(windows)) == 2
    window = windows[-1]
    assert window["audio"].dtype == window["motion"].dtype == np.float32
    assert np.array_equal(window["audio"], take.audio[40_000:80_000, 1:].T / 32768)
    assert (window["start_s"], window["motion"].shape, window["pose"].shape) == (5, (100, 6), (100, 7))
    assert np.allclose(window["labels"][20], [[1, 0, 0, 0, 2], [1, 1, 90, 0, 1]], atol=1e-3)
    assert list((window["labels"][:, :, 0] >= 0).sum(axis=1)) == [1] * 20 + [2] * 20 + [1] * 20 + [0] * 40
    assert windows[0]["labels"].shape == window["labels"].shape


def test_targets(build, take):
    data = sixdof_data.load(build(take))
    target = data.windows(1, hop_s=0.5, targets="multi_accdoa")[11]["target"]
    assert not target[..., 0].any()
    assert np.allclose(target[0, :, :, 1], [[1, 0, 0], [0, 0, 0], [0, 0, 0]], atol=1e-4)
    assert np.allclose(target[10, :, :, 1], [[1, 0, 0], [0, 1, 0], [0, 0, 0]], atol=1e-4)
    active = data.recording(0, targets="adpit")["target"][[110, 130], :, 0, 1]
    assert active.tolist() == [[1, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda out: sixdof_data.load(out, snr=20), "snr_db"),
        (lambda out: sixdof_data.load(out, split="train"), "sixdof split"),
        (lambda out: sixdof_data.load(out / "shards"), "build-labels"),
        (lambda out: sixdof_data.load(out).windows(channels=[2]), "channels 0 to 1"),
        (lambda out: sixdof_data.load(out).windows(0.51), "whole number of label frames"),
        (lambda out: sixdof_data.load(out).windows(20), "at most 11 seconds"),
    ],
)
def test_mistakes_are_explained(build, take, call, said):
    with pytest.raises(SixdofError, match=said):
        call(build(take))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_in_dataloader_workers(build, start):
    torch = pytest.importorskip("torch")
    windows = sixdof_data.load(build(Take(8))).windows(1, targets="multi_accdoa")
    expected = torch.utils.data.default_collate(list(windows))
    batches = list(torch.utils.data.DataLoader(windows, 2, num_workers=2, multiprocessing_context=start))
    for key in "audio", "motion", "labels", "target":
        assert torch.equal(torch.cat([batch[key] for batch in batches]), expected[key])


def test_loading_needs_neither_torch_nor_devices(build, take):
    code = f"import sys, sixdof_data; sixdof_data.load({str(build(take))!r})[0]; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "sounddevice", "openvr", "numba"} & set(modules.split())


def test_a_list_of_channels_is_no_filter(build, take):
    out = build(take)
    assert len(sixdof_data.load(out, channels=2)) == 1
    with pytest.raises(SixdofError, match=r"windows\(channels=\[2\]\)"):
        sixdof_data.load(out, channels=[2])
