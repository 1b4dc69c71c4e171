"""A session's own copy of the SOFA file that its rig names, so that the session can be moved."""

import shutil
from pathlib import Path

import xxhash

from sixdof_data.core.atomic import atomic_output
from sixdof_data.core.errors import SixdofError
from sixdof_data.rig.resolved import resolve_rig
from sixdof_schemas.raw import Rig

_NAME_DIGITS = 8
_BYTES_AT_ONCE = 2**20


def with_absolute_response(rig: Rig, folder: Path) -> Rig:
    """The rig of a file in `folder`, in a form that finds its response from anywhere."""
    path = resolve_rig(rig, folder=folder).response_path
    return rig.model_copy(update={"response": str(path.absolute())}) if path else rig


def try_response(rig: Rig) -> None:
    """Read the rig's response now, so that a file that does not fit is refused before any take is made."""
    _ = resolve_rig(rig).response


def naming_its_copy(rig: Rig) -> Rig:
    """The rig as session.toml states it. The name has a checksum, so another response is another rig."""
    return rig.model_copy(update={"response": _name_of_copy(Path(rig.response))}) if rig.response else rig


def copy_response(rig: Rig, session: Path) -> None:
    """Put the file where `naming_its_copy` says."""
    if not rig.response:
        return
    source = Path(rig.response)
    copy = session / _name_of_copy(source)
    if not copy.exists():
        with atomic_output(copy) as partial:
            shutil.copyfile(source, partial)


def _name_of_copy(source: Path) -> str:
    if not source.is_file():
        raise SixdofError(f"{source} is not a file; give the path of the array's SOFA file as `response`.")
    checksum = xxhash.xxh3_64()
    with source.open("rb") as file:
        while block := file.read(_BYTES_AT_ONCE):
            checksum.update(block)
    return f"response-{checksum.hexdigest()[:_NAME_DIGITS]}.sofa"
