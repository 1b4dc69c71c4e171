"""Why a stretch of a take is left out of a dataset."""

from enum import StrEnum, auto


class CutCause(StrEnum):
    """The `cause` column of excluded.csv. docs/labels.md explains each."""

    AUDIO_LOST = auto()
    NO_CLOCK = auto()
    CLOCK_UNSTEADY = auto()
    CLOCK_UNCERTAIN = auto()
    TRACKING_NOISY = auto()
    TRACKING_LOST = auto()
    TRACKING_FROZE = auto()
    TRACKING_JUMPED = auto()
    TRACKERS_DISAGREE = auto()
    LONE_TRACKER_FAULTY = auto()
    HEADBAND_SLIPPED = auto()
    LOUDSPEAKER_MOVED = auto()
    SOURCE_LOST = auto()
    SOUND_UNHEARD = auto()
    SOUND_MISTIMED = auto()
    BAND_SLIPPED = auto()
    SOUND_ELSEWHERE = auto()
    IMU_LOST = auto()
    EXCLUDED = auto()
    TOO_SHORT = auto()
    REJECTED = auto()
    STOPPED_AT_ONCE = auto()
    NOT_BUILT = auto()
    OTHER = auto()

    @property
    def words(self) -> str:
        """How the `reason` column begins. `{}` stands for a source's name."""
        return _WORDS[self]

    @property
    def heading(self) -> str:
        """For totals."""
        return self.words.replace("loudspeaker {}", "a loudspeaker").replace("source {}", "a source")

    @property
    def is_of_the_audio(self) -> bool:
        return self in (
            CutCause.AUDIO_LOST,
            CutCause.NO_CLOCK,
            CutCause.CLOCK_UNSTEADY,
            CutCause.CLOCK_UNCERTAIN,
        )


_WORDS = {
    CutCause.AUDIO_LOST: "audio lost",
    CutCause.NO_CLOCK: "no clock readings",
    CutCause.CLOCK_UNSTEADY: "clock readings are unsteady",
    CutCause.CLOCK_UNCERTAIN: "the clock is too uncertain for this motion",
    CutCause.TRACKING_NOISY: "head tracking is too noisy",
    CutCause.TRACKING_LOST: "head tracking lost",
    CutCause.TRACKING_FROZE: "head tracking froze",
    CutCause.TRACKING_JUMPED: "the head's tracking jumped",
    CutCause.TRACKERS_DISAGREE: "the head trackers disagree",
    CutCause.LONE_TRACKER_FAULTY: "the only head tracker in view was faulty",
    CutCause.HEADBAND_SLIPPED: "the headband slipped on itself",
    CutCause.LOUDSPEAKER_MOVED: "loudspeaker {} was moved, or its tracker strayed",
    CutCause.SOURCE_LOST: "source {} was not tracked well enough",
    CutCause.SOUND_UNHEARD: "the logged clips are not heard",
    CutCause.SOUND_MISTIMED: "the clips are heard at other times than the log gives",
    CutCause.BAND_SLIPPED: "the headband slipped against the microphones",
    CutCause.SOUND_ELSEWHERE: "the sound comes from elsewhere than the labels say",
    CutCause.IMU_LOST: "no IMU readings",
    CutCause.EXCLUDED: "excluded in take.toml",
    CutCause.TOO_SHORT: "too short to use, beside a cut",
    CutCause.REJECTED: "rejected in take.toml",
    CutCause.STOPPED_AT_ONCE: "stopped as it began",
    CutCause.NOT_BUILT: "not built",
    CutCause.OTHER: "left out",
}
