"""Finding known clips in a take. The sound is made here, with none of the simulator's code."""

import dataclasses

import numpy as np
import pytest
import soundfile
from scipy import signal

from sixdof_data.acoustics.gate import gate_direct_sound
from sixdof_data.checking.arrivals import CHANCE_OF_A_SCORE
from sixdof_data.checking.timing import judge_timing
from sixdof_data.labels.labelling import label_take
from sixdof_data.takes.folders import read_lone_take
from sixdof_schemas.findings import FaultKind

SECONDS = 20
DISTANCE_M = 2
SPANS_S = [(0.5 + 1.6 * k, 0.5 + 1.6 * k + (2.1 if k % 3 == 0 else 1.2)) for k in range(12)]


def noise(rng, time_s):
    return signal.lfilter([1], [1, -0.6], rng.standard_normal(len(time_s)))


def tone(rng, time_s):
    pitch_hz = rng.uniform(200, 600)
    return sum(np.sin(2 * np.pi * k * pitch_hz * time_s) / k for k in range(1, 6))


def ticks(rng, time_s):
    return rng.standard_normal(len(time_s)) * np.exp(-(time_s % 0.25) / 0.004)


def rumble(rng, time_s):
    return signal.sosfilt(signal.butter(4, 2 * 180 * time_s[1], output="sos"), noise(rng, time_s))


def quiet(rng, time_s):
    return noise(rng, time_s)


@dataclasses.dataclass
class Scene:
    """A still listener in a reverberant room, with no microphone positions."""

    kinds: tuple = (noise,)
    rate: int = 16_000
    channels: int = 2
    snr_db: float = 10
    t60_s: float = 0.4
    seed: int = 0
    unplayed: tuple = ()
    placed: bool = False  # two microphones, beside the ears
    clock: bool = False
    moved_s: dict = dataclasses.field(default_factory=dict)

    def render(self):
        rng = np.random.default_rng(self.seed)
        clips = []
        played = np.zeros(SECONDS * self.rate)
        for number, (onset_s, offset_s) in enumerate(SPANS_S):
            kind = self.kinds[number % len(self.kinds)]
            clip = kind(rng, np.arange(round((offset_s - onset_s) * self.rate)) / self.rate)
            clips.append(clip / np.abs(clip).max() * (0.05 if kind is quiet else 0.5))
            start = round((onset_s + self.moved_s.get(number, 0) + DISTANCE_M / 343) * self.rate)
            if number not in self.unplayed:
                played[start : start + len(clip)] += clips[-1]
        time_s = np.arange(int(self.t60_s * self.rate))[:, None] / self.rate
        room = rng.normal(size=(len(time_s), self.channels)) * 10 ** (-3 * time_s / self.t60_s)
        room *= (time_s > 0.005) / np.linalg.norm(room, axis=0)
        room[0] = 1
        heard = signal.oaconvolve(played[:, None], room, axes=0)[: len(played)]
        heard += rng.normal(0, heard.std() * 10 ** (-self.snr_db / 20), heard.shape)
        return clips, heard / np.abs(heard).max() / 2

    def judge(self, folder, change=lambda audio: audio, late_s=0):
        clips, audio = self.render()
        take = folder / "take-001"
        take.mkdir()
        (folder / "session.toml").write_text(
            'format = 1\nsubject = "a"\nclasses = ["dog"]\n[rig]\naxes = "z-up"\n'
            + ("microphones = [[0, 0.09, 0], [0, -0.09, 0]]\n" if self.placed else "")
            + f'[rig.head]\ntracker = "H"\n[rig.loudspeakers.A]\nposition = [{DISTANCE_M}, 0, 1.5]\n'
        )
        (take / "take.toml").write_text('subset = "stat"\nsnr_db = 10\nt60_s = 0.4\n')
        jitter = np.random.default_rng(0).normal(0, 1e-4, (40 * SECONDS + 1, 3)) + np.array([0, 0, 1.5])
        rows = [f"{k / 40},H,{x},{y},{z},0,0,{x},1,1\n" for k, (x, y, z) in enumerate(jitter)]
        (take / "trackers.csv").write_text("time_s,tracker,x,y,z,qx,qy,qz,qw,valid\n" + "".join(rows))
        log = "onset_s,offset_s,loudspeaker,class,clip\n"
        for number, (clip, span_s) in enumerate(zip(clips, SPANS_S, strict=True)):
            soundfile.write(folder / f"{number}.wav", clip, self.rate)
            onset_s, offset_s = np.subtract(span_s, np.broadcast_to(late_s, len(SPANS_S))[number])
            log += f"{onset_s},{offset_s},A,dog,{number}.wav\n"
        (take / "playback.csv").write_text(log)
        if self.clock:
            readings = [f"{k * self.rate // 50},{k / 50 + 1e-5 * (k % 7)}\n" for k in range(50 * SECONDS)]
            (take / "clock.csv").write_text("sample,time_s\n" + "".join(readings))
        soundfile.write(take / "audio.wav", change(audio), self.rate)
        raw = read_lone_take(take)
        return judge_timing(raw, label_take(raw, 20), thorough=False)


def cut_span_s(timing):
    cuts = timing.judgement.cuts
    return min(cut.start_s for cut in cuts), max(cut.end_s for cut in cuts)


def kinds(timing):
    return [fault.kind for fault in timing.judgement.faults]


MIXED = (noise, tone, ticks, quiet, rumble)


@pytest.mark.parametrize(
    "scene",
    [
        Scene(MIXED),
        Scene(MIXED, channels=1, snr_db=0, t60_s=0.8, seed=1),
        Scene(MIXED, channels=8, seed=2),
        Scene(MIXED, rate=44_100, channels=1, seed=3),
        Scene((noise, quiet), rate=96_000, channels=1),
        Scene((tone,)),
        Scene((ticks,)),
        Scene((rumble,)),
        Scene(snr_db=200, t60_s=0.1),
    ],
)
def test_a_good_take_stays_whole(scene, tmp_path):
    judgement = scene.judge(tmp_path).judgement
    assert (judgement.faults, judgement.cuts, judgement.refuses) == ([], [], False)


def test_a_log_that_scatters_by_less_than_a_frame_stays_whole(tmp_path):
    timing = Scene().judge(tmp_path, late_s=np.random.default_rng(0).uniform(-0.02, 0.02, len(SPANS_S)))
    assert not timing.judgement.cuts


@pytest.mark.parametrize(("at_s", "lost_s"), [(6, 0.02), (9.1, 1), (4, 5), (18.6, 0.05), (1.5, 0.3)])
def test_everything_after_unseen_lost_audio_is_cut(at_s, lost_s, tmp_path):
    lost = slice(round(at_s * 16_000), round((at_s + lost_s) * 16_000))
    timing = Scene().judge(tmp_path, lambda audio: np.delete(audio, lost, axis=0))
    assert kinds(timing) == [FaultKind.MISTIMED_EVENTS]
    assert f"{lost_s * 1000:.0f} ms early" in timing.judgement.faults[0].cause
    assert cut_span_s(timing) == pytest.approx((at_s, SECONDS - lost_s), abs=0.5)
    assert not timing.judgement.refuses


@pytest.mark.parametrize("late_s", [-0.7, 0.06, 4.3])
def test_a_constant_latency_is_measured_and_refused(late_s, tmp_path):
    timing = Scene(MIXED).judge(tmp_path, late_s=late_s)
    assert kinds(timing) == [FaultKind.PLAYBACK_LATENCY]
    assert timing.late_s == pytest.approx(late_s, abs=0.001)
    assert timing.judgement.refuses


@pytest.mark.parametrize("rest", ["silence", "noise", "another take"])
def test_the_good_start_of_a_take_is_kept(rest, tmp_path):
    def change(audio):
        other = Scene(seed=9).render()[1]
        hiss = np.random.default_rng(0).normal(0, 0.01, audio.shape)
        audio[8 * 16_000 :] = {"silence": 0 * audio, "noise": hiss, "another take": other}[rest][8 * 16_000 :]
        return audio

    timing = Scene().judge(tmp_path, change)
    assert kinds(timing) == [FaultKind.UNHEARD_EVENT]
    assert cut_span_s(timing) == pytest.approx((8, SECONDS), abs=0.5)


@pytest.mark.parametrize("change", [lambda _: Scene(MIXED, seed=9).render()[1], np.zeros_like])
def test_a_take_in_which_no_clip_is_heard_is_refused(change, tmp_path):
    timing = Scene(MIXED).judge(tmp_path, change)
    assert timing.judgement.refuses
    assert kinds(timing) == [FaultKind.UNHEARD_EVENT]


@pytest.mark.parametrize("number", [0, 5, 7, 11])  # the odd ones are tones
def test_an_event_that_never_sounded_costs_only_its_own_time(number, tmp_path):
    timing = Scene((noise, tone), channels=4, unplayed=(number,)).judge(tmp_path)
    assert kinds(timing) == [FaultKind.UNHEARD_EVENT]
    assert f"line {number + 2}) never sounded" in timing.judgement.faults[0].cause
    assert cut_span_s(timing) == pytest.approx(SPANS_S[number], abs=0.02)


def test_one_late_event_is_cut_where_it_is_labelled_and_where_it_sounds(tmp_path):
    timing = Scene(moved_s={5: 0.3}).judge(tmp_path)
    assert kinds(timing) == [FaultKind.MISTIMED_EVENTS]
    assert cut_span_s(timing) == pytest.approx((SPANS_S[5][0], SPANS_S[5][1] + 0.3), abs=0.02)


TONES_AT_THE_END = (noise,) * 9 + (tone,) * 3


@pytest.mark.parametrize("lost_s", [0, 0.3])
def test_an_untimed_tail_is_cut_if_the_clock_counts_more_audio(lost_s, tmp_path):
    lost = slice(16 * 16_000, round((16 + lost_s) * 16_000))
    timing = Scene(TONES_AT_THE_END, clock=True).judge(tmp_path, lambda audio: np.delete(audio, lost, axis=0))
    if lost_s:
        start_s, end_s = cut_span_s(timing)
        assert 14 < start_s < 16.5
        assert end_s == pytest.approx(SECONDS - lost_s)
    else:
        assert not timing.judgement.cuts


def test_an_untimed_tail_is_cut_after_a_missing_event(tmp_path):
    timing = Scene(TONES_AT_THE_END, channels=4, unplayed=(10,)).judge(tmp_path)
    assert kinds(timing) == [FaultKind.UNHEARD_EVENT]
    assert cut_span_s(timing)[1] == SECONDS


def test_the_advice_on_a_late_take_gives_the_shift(tmp_path):
    (fault,) = Scene().judge(tmp_path, late_s=-0.7).judgement.faults
    assert "subtract 0.700 s from every onset_s" in fault.remedy


@pytest.mark.parametrize(("share", "hiss"), [(0, 0), (0, 0.001), (0, 0.2), (0.4, 0.03), (0.02, 0)])
def test_a_channel_is_dead_only_if_it_holds_no_clip(share, hiss, tmp_path):
    def change(audio):
        audio[:, 1] = share * audio[:, 1] + np.random.default_rng(0).normal(0, hiss, len(audio))
        return audio

    judgement = Scene(placed=True).judge(tmp_path, change).judgement
    expected = [] if share else [(FaultKind.DEAD_CHANNEL, [1])]
    assert [(fault.kind, fault.channels) for fault in judgement.faults] == expected
    assert not judgement.cuts


@pytest.mark.parametrize("channels", [1, 4])
def test_unrelated_sound_scores_no_more_than_the_stated_chance(channels):
    rng = np.random.default_rng(channels)
    sent = rng.standard_normal((4000, 512), "f")
    score = gate_direct_sound(sent, rng.standard_normal((4000, channels, 512), "f"), 12_000).score
    for level in 0, 1, 2, 3:
        assert np.mean(score > level) <= 1.15 * CHANCE_OF_A_SCORE * np.exp(-level)  # with sampling error
