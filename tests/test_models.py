import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from pandas import DataFrame, read_parquet

import sixdof_data
from sixdof_data.models.decoding import Decoder
from sixdof_data.models.losses import adpit_loss
from sixdof_data.models.muon import Muon
from sixdof_data.models.network import Network
from sixdof_data.models.online import Listener, replay
from sixdof_data.models.runs import Model, load_tensors
from sixdof_data.models.trainer import Trainer, loader_options
from sixdof_schemas.run import Carry, Training
from support import sabotage
from support.lab import Take, angle_deg, turning, vectors

pytestmark = pytest.mark.xdist_group("models")
MODELS = ["baseline", "senet", "concat", "mmtm"]
QUICK = {"epochs": 2, "seconds": 1, "batch": 8}
torch.set_num_threads(1)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """raw/, out/, and a briefly trained run of each model."""
    folder = tmp_path_factory.mktemp("lab")
    sixdof_data.simulate(folder / "raw", 0.6, seconds=4, subjects=1)
    sixdof_data.build_labels(folder / "raw", folder / "out")
    sixdof_data.split(folder / "out")
    for model in MODELS:
        sixdof_data.train(folder / "out", folder / model, model, **QUICK)
    return folder


def test_adpit_by_hand():
    x, y, nothing = [1.0, 0, 0], [0, 1.0, 0], [0.0, 0, 0]

    def loss(output, target):
        return float(
            adpit_loss(*(torch.tensor(tracks)[None, None, :, :, None] for tracks in (output, target)))
        )

    assert loss([x, x, x], [x, nothing, nothing]) == loss([y, x, y], [x, y, nothing]) == 0
    assert loss([x, nothing, nothing], [x, nothing, nothing]) == pytest.approx(2 / 9)
    assert loss([x, x, x], [x, y, nothing]) == pytest.approx(2 / 9)
    assert loss([x, nothing, nothing], [nothing] * 3) == pytest.approx(1 / 9)


@pytest.mark.parametrize("name", MODELS)
def test_streaming_equals_offline_and_the_future_changes_nothing(lab, tmp_path, name):
    model, take = Model.load(lab / name), sabotage.copy_take(next(lab.glob("raw/*/take-003")), tmp_path / "s")
    with sabotage.editing(take.parent / "session.toml") as session:
        session["rig"]["head"] = {"tracker": "LHR-TOP"}  # a fixed calibration: no mounting is learnt
    sixdof_data.build_labels(take.parent, tmp_path / "out", verify=False)
    whole = sixdof_data.load(tmp_path / "out").recording(0, model.run.channels, features=model.features)
    offline = (
        model.network(*(torch.from_numpy(whole[key])[None] for key in ("features", "motion")))[0]
        .detach()
        .numpy()
    )

    def streamed():
        listener = Listener(model)
        return np.concatenate(
            [listener.vectors(audio, np.nan_to_num(motion)) for audio, motion in replay(model, take, 1)]
        )

    before = streamed()
    assert np.abs(before[: len(offline)] - offline).max() < 1e-4
    with sabotage.editing(take / "trackers.csv") as log:
        log["x"] += 0.5 * (log.time_s - 1002.002).clip(lower=0)
    moved = streamed()
    with sabotage.editing(take / "audio.wav") as audio:
        audio[96_000:] //= 8
    changed = streamed()
    assert np.array_equal(before[:40], changed[:40])
    assert np.abs(moved - changed)[40].max() > 1e-4
    assert (np.abs(before - moved).max() > 1e-5) == (name in ("concat", "mmtm"))


def test_muon_steps_along_the_gradients_singular_vectors():
    torch.manual_seed(0)
    weights = [torch.zeros(shape) for shape in ((16, 3, 3, 3), (12, 40), (48, 14), (40, 90))]
    for one in weights:
        one.grad = torch.randn_like(one)
    Muon(weights, 1, torch.float32).step()
    for one in weights:
        left, _, right = torch.linalg.svd(one.grad.flatten(1), full_matrices=False)
        along = -left.T @ one.flatten(1) @ right.T * 3 / max(one.flatten(1).shape) ** 0.5
        assert torch.allclose(along, along.diag().diag(), atol=1e-4)
        assert 0.65 < along.diag().min() < along.diag().max() < 1.2


def test_a_killed_run_resumes_as_the_same_run(lab, tmp_path):
    def die(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sixdof_data.train(lab / "out", tmp_path, announce=die, **QUICK)
    history = sixdof_data.train(lab / "out", tmp_path, **QUICK)
    (ours, best), (theirs, _) = (
        load_tensors(folder / "weights.safetensors") for folder in (tmp_path, lab / "mmtm")
    )
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
    assert best["valid_loss"] == min(epoch.valid_loss for epoch in history)
    with pytest.raises(sixdof_data.SixdofError, match="begun with seed 0"):
        sixdof_data.train(lab / "out", tmp_path, seed=1, **QUICK)


def test_two_processes_train_on_disjoint_windows(lab, tmp_path):
    network, windows = Network("baseline", 3, 64, 2, 2), range(22)
    trainers = [Trainer(network, Training(), windows, windows, True) for _ in range(2)]
    for rank, trainer in enumerate(trainers):
        trainer._rank, trainer._processes = rank, 2
    assert len({at % 11 for trainer in trainers for at in trainer.order(0)}) == 10
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    result = subprocess.run(
        [*launch, "-m", "sixdof_data", "train", lab / "out", tmp_path, "--epochs=2"],
        capture_output=True,
        text=True,
        timeout=200,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("keeps epoch") == 1


def test_predict_evaluate_and_listen(lab, sixdof):
    take = next(lab.glob("raw/*/take-004"))
    sixdof("predict", lab / "mmtm", lab / "out", "p", "--carry")
    assert sorted(path.stem for path in Path("p").iterdir()) == list(
        sixdof_data.load(lab / "out", split="test").index.recording
    )
    assert json.loads(sixdof("evaluate", lab / "out", "p", "--json").stdout)["files"] == 3
    sixdof("predict", lab / "mmtm", take, "one", "--allow-learnt")
    assert len(list(Path("one").iterdir())) == 1
    lines = sixdof("listen", lab / "mmtm", "--take", take, "--json", "--seconds", 1).stdout.splitlines()
    assert [json.loads(line)["frame"] for line in lines] == list(range(20))


def test_another_array_and_broken_runs_are_refused(lab, sixdof):
    take = sabotage.copy_take(next(lab.glob("raw/*/take-004")), Path("s"))
    with sabotage.editing(Path("s/session.toml")) as session:
        session["rig"]["microphones"][4][0] -= 0.01
    sixdof("build-labels", "s", "other")
    sixdof("split", "other")
    for source in take, "other":
        assert "another microphone array" in sixdof("predict", lab / "mmtm", source, "p", status=1).stderr
    Path(shutil.copytree(lab / "mmtm", "run"), "weights.safetensors").write_bytes(b"\x80\x04")
    assert "damaged" in sixdof("predict", "run", lab / "out", "p", status=1).stderr


def test_a_shifted_array_is_the_same_array(lab):
    model = Model.load(lab / "mmtm")
    microphones_m = sixdof_data.load(lab / "out").microphones_m + np.array([0, 0, 0.1])
    model.require_array("It", microphones_m, 18, 48_000)
    one_moved_m = microphones_m.copy()
    one_moved_m[4, 0] += 0.0035
    for other_m in one_moved_m, microphones_m * [1, -1, 1]:
        with pytest.raises(sixdof_data.SixdofError, match="another microphone array"):
            model.require_array("It", other_m, 18, 48_000)


def raw_takes(lab, split):
    index = sixdof_data.load(lab / "out", split=split).index
    return [lab / "raw" / session / take for session, take in zip(index.session, index["take"], strict=True)]


def put_in_splits(folder, takes_by_split):
    """A dataset of these takes, renamed and saved again at 24 bit."""
    for split, takes in takes_by_split.items():
        for number, original in enumerate(takes):
            take = sabotage.copy_take(original, folder / "raw" / f"{split}{number}")
            sound, rate = soundfile.read(take / "audio.wav")
            soundfile.write(take / "audio.wav", 0.9 * sound, rate, "PCM_24")
            with sabotage.editing(take / "take.toml") as settings:
                settings["split"] = split
    sixdof_data.build_labels(folder / "raw", folder / "out", verify=False)
    sixdof_data.split(folder / "out")
    return folder / "out"


def test_learnt_takes_are_no_test_under_any_name(lab, sixdof, tmp_path):
    train, valid, test = (raw_takes(lab, split)[0] for split in ("train", "valid", "test"))
    rebuilt = put_in_splits(tmp_path, {"test": [train, valid, test]})
    assert "learnt from 2 of 3 takes" in sixdof("predict", lab / "mmtm", rebuilt, "p", status=1).stderr
    for take in train, valid:
        assert "--allow-learnt" in sixdof("predict", lab / "mmtm", take, "p", status=1).stderr
    assert not Path("p").exists()
    assert "of the test's clips" in sixdof("predict", lab / "mmtm", rebuilt, "p", "--allow-learnt").stderr
    assert "Warning" not in sixdof("predict", lab / "mmtm", test, "raw-test").stderr
    for split in "valid", "test":
        assert "Warning" not in sixdof("predict", lab / "mmtm", lab / "out", split, "--split", split).stderr


def test_train_warns_of_a_clip_at_another_gain(lab, sixdof, tmp_path):
    out = put_in_splits(tmp_path, {split: raw_takes(lab, split)[:1] for split in ("train", "valid", "test")})
    clips = read_parquet(out / "clips.parquet")
    learnt, tested = (
        tmp_path / "raw" / session / clips["clip"][clips.recording.str.contains(session)].iloc[0]
        for session in ("train0", "test0")
    )
    sound, rate = soundfile.read(learnt)
    soundfile.write(tested, sound[101:] / 2, rate)
    sixdof_data.build_labels(tmp_path / "raw", out, verify=False)
    with pytest.warns(UserWarning, match="train and test share 1 clip"):
        sixdof_data.train(out, "run", epochs=1)
    assert "Warning: train and test share 1 clip" in sixdof("train", out, "run", "--epochs", 1).stderr


@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_run_of_format_1_is_recognised_by_its_data(lab, tmp_path, rebuilt):
    run = Path(shutil.copytree(lab / "mmtm", tmp_path / "run"))
    stored = json.loads((run / "run.json").read_text()) | {"format": 1, "carry": None}
    del stored["learnt"]
    (run / "run.json").write_text(json.dumps(stored | ({"data": "of other shards"} if rebuilt else {})))
    said = []
    sixdof_data.predict(run, lab / "out", tmp_path / "a", warn=said.append)
    assert not said
    other = put_in_splits(
        tmp_path, {split: raw_takes(lab, split)[:1] for split in ("train", "valid", "test")}
    )
    sixdof_data.predict(run, other, tmp_path / "b", warn=said.append)
    assert "does not say which takes" in said[0]
    with pytest.raises(sixdof_data.SixdofError, match="other data"):
        sixdof_data.train(other, run, **QUICK)
    sixdof_data.train(lab / "out", run, **QUICK)
    assert (run / "run.json").read_text() == (lab / "mmtm/run.json").read_text()


def test_a_gpus_workers_do_not_run_the_script_again(tmp_path):
    if "fork" not in multiprocessing.get_all_start_methods():
        assert "num_workers" not in loader_options(torch.device("cuda"))
        return
    (tmp_path / "unguarded.py").write_text(
        "import multiprocessing, torch\n"
        "from sixdof_data.models.trainer import loader_options\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "loader = torch.utils.data.DataLoader(range(4), 2, **loader_options(torch.device('cuda')))\n"
        "print([batch.tolist() for batch in loader])\n"
    )
    result = subprocess.run(
        [sys.executable, tmp_path / "unguarded.py"], capture_output=True, text=True, timeout=100
    )
    assert result.stdout == "[[0, 1], [2, 3]]\n", result.stderr


def test_weights_of_release_0_1_0(lab, tmp_path):
    tensors, notes = load_tensors(lab / "mmtm/weights.safetensors")
    shutil.copyfile(lab / "mmtm/run.json", tmp_path / "run.json")
    safetensors.torch.save_file(tensors, tmp_path / "weights.safetensors", {"notes": json.dumps(notes)})
    assert torch.equal(Model.load(tmp_path).network.mean, tensors["mean"])


def test_carrying_follows_a_turn_that_the_network_blurs(build):
    rng, motion = np.random.default_rng(0), sixdof_data.load(build(Take(10)))[0]["motion"]
    position, rotation = turning()((np.arange(200) + 0.5) / 20)
    truth = rotation.inv().apply([1.6, 0.7, 1.1] - position)
    heard = np.zeros((200, 3, 3, 1))
    heard[:, :2, :, 0] = (
        truth / np.linalg.norm(truth, axis=1, keepdims=True) + rng.normal(0, 0.2, (200, 3))
    )[:, None]
    errors_deg = []
    for carry in Carry(), Carry(memory_s=0.5, half_weight_rad_s=99):
        decoder = Decoder(1, 20, carry)
        labels = np.concatenate(
            [decoder.push(heard[at : at + 40], motion[at : at + 40]) for at in range(0, 200, 40)]
        )
        assert labels["frame"].tolist() == list(range(200))
        errors_deg.append(angle_deg(vectors(DataFrame(labels)), truth).mean())
    assert errors_deg[1] < 0.45 * errors_deg[0]


def test_the_experiments_resume_and_print_the_papers_tables(lab, sixdof):
    arguments = [
        "experiments",
        lab / "out",
        "x",
        "--seeds",
        2,
        "--epochs",
        1,
        "--row",
        "A",
        "--row",
        "B/3",
        "--row",
        "H",
    ]
    tables = sixdof(*arguments).stdout
    assert all(
        words in tables for words in ("Table 2", "(A) Baseline (stat)", "+/-", "0.71 32.8 28.4 82.2", "(H)")
    )
    written_ns = Path("x/G-seed1/weights.safetensors").stat().st_mtime_ns
    assert sixdof(*arguments).stdout == tables
    assert Path("x/G-seed1/weights.safetensors").stat().st_mtime_ns == written_ns
