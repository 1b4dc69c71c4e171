"""Sessions of the paper's rig whose sound went through a head of `support.heads`."""

import numpy as np

import sixdof_data
from sixdof_data.programme.plan import default_lab
from sixdof_data.rig.sofa import write_sofa
from support import heads
from support.sabotage import editing

DISTANCE_M = 1.5


def write_head(path, seed, roughness=1, rows=slice(None)):
    """A SOFA file of 1,200 directions, or of those in `rows`."""
    microphones_m = np.array(default_lab().rig.microphones)
    offsets_m = microphones_m - microphones_m.mean(axis=0)
    directions = heads.even_directions(1200)[rows]
    responses = heads.lumpy_responses(seed, offsets_m, directions, roughness=roughness)
    write_sofa(path, directions, responses, heads.RATE, offsets_m, DISTANCE_M)
    return path


def simulate_unmeasured(raw, head, minutes, seed, **options):
    """One session, whose session.toml knows only the sphere."""
    (session,) = sixdof_data.simulate(raw, minutes, seed, subjects=1, response=head, **options).sessions
    with editing(session / "session.toml") as settings:
        settings["rig"] = settings["rig"] | default_lab().rig.model_dump(mode="json", exclude_unset=True)
        del settings["rig"]["response"]
    return session
