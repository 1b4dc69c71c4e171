"""ELAN's .eaf files, read with pympi."""

from collections.abc import Sequence
from pathlib import Path

from pympi import Eaf

from sixdof_data.core.errors import SixdofError
from sixdof_data.exchange.gear.annotations import Annotation, choose_tiers, speaker_in

_SAVE_AGAIN = "open it in ELAN, and save it again"
_MS_A_SECOND = 1000


def read_eaf(path: Path, tiers: Sequence[str]) -> list[Annotation]:
    """Every annotation of the tiers. One with no times of its own has those of the one that it refers to."""
    try:
        document = Eaf(str(path.absolute()), suppress_version_warning=True)
    except OSError:
        raise
    except Exception:  # pympi raises this very class for faulty XML
        raise SixdofError(f"{path} is not a whole ELAN file; copy it again, or {_SAVE_AGAIN}.") from None
    origin_ms = _audio_origin_ms(path, document)

    annotations = []
    for name in choose_tiers(path, list(document.tiers), tiers):
        aligned, referring, _, _ = document.tiers[name]
        speakers = _speakers(document, name)
        labels = {key: label for key, (_, _, label, _) in aligned.items()}
        labels |= {key: label for key, (_, label, _, _) in referring.items()}
        for key, label in labels.items():
            span_ms = _span_ms(document, key)
            if span_ms is None:
                raise SixdofError(
                    f"{path}, tier {name!r}: {label!r} is not aligned in time; align it in ELAN, "
                    "or choose other tiers with --tier."
                )
            onset_s, offset_s = ((time_ms + origin_ms) / _MS_A_SECOND for time_ms in span_ms)
            place = f"tier {name!r} at {onset_s:g} s"
            if origin_ms:
                place += f" of the audio ({span_ms[0] / _MS_A_SECOND:g} s in ELAN)"
            annotations.append(
                Annotation(onset_s, offset_s, label.strip(), place, tier=name, speakers=speakers)
            )
    return annotations


def _speakers(document: Eaf, tier: str) -> tuple[str, ...]:
    """What a tier and then its ancestors say of who sounds, up to the first that has a participant."""
    speakers = []
    for _ in document.tiers:  # each step goes up one tier
        _, _, attributes, _ = document.tiers[tier]
        participant = (attributes.get("PARTICIPANT") or "").strip()
        # Beside a participant, the A of `utt@A` is that person's code, and not loudspeaker A.
        speakers += [tier, participant or speaker_in(tier)]
        tier = attributes.get("PARENT_REF")
        if participant or tier not in document.tiers:
            break
    return tuple(speakers)


def _span_ms(document: Eaf, key: str) -> tuple[int, int] | None:
    """Follow an annotation's references to one that is aligned. None if that leads to no times."""
    for _ in document.tiers:  # each step goes up one tier
        if key not in document.annotations:
            return None
        aligned, referring, _, _ = document.tiers[document.annotations[key]]
        if key in aligned:
            start_ms, end_ms = (document.timeslots.get(slot) for slot in aligned[key][:2])
            return None if start_ms is None or end_ms is None else (start_ms, end_ms)
        if key not in referring:
            return None
        key = referring[key][0]
    return None


def _audio_origin_ms(path: Path, document: Eaf) -> int:
    """The time in the linked audio at which ELAN's own time is 0. Synchronising it with a video sets this."""
    origins = {
        media.get("TIME_ORIGIN", "0")
        for media in document.media_descriptors
        if media.get("MIME_TYPE", "").startswith("audio")
    }
    if len(origins) > 1:
        raise SixdofError(
            f"{path} links audio files with different offsets; in ELAN, unlink all but the take's audio."
        )
    try:
        return int(next(iter(origins), "0"))
    except ValueError:
        raise SixdofError(f"{path}: the audio's TIME_ORIGIN is not a number; {_SAVE_AGAIN}.") from None
