"""The names and folders of the published 6DoF SELD Dataset (Yasuda et al., doi 10.5281/zenodo.10473531)."""

import re

from sixdof_schemas.raw import SUBSETS

ROOM_T60_S = {1: 0.12, 2: 0.30, 3: 0.41}
UNKNOWN_ROOM = 0  # our addition, for a take that states no T60; one that states no SNR has "snrnan"
ACTIONS = dict(enumerate(SUBSETS, 1))
NAME = re.compile(
    r"room(?P<room>\d+)_action(?P<action>[123])_snr(?P<snr_db>-?(?:\d+\.?\d*|\.\d+)|nan)(?:dB)?"
    r"_s\d+_sbj(?P<subject>[A-Za-z0-9-]+)_recid\w+",
    re.IGNORECASE,
)
AUDIO = "audio"
TRACKERS = "head_tracker"
RELATIVE = "metadata/metadata_rel"  # labels as seen from the head
ABSOLUTE = "metadata/metadata_abs"  # labels as seen from the room's centre
CORNERS = "TLR"  # the last letter of each tracker's file: top, left, right
INFO_FILE = "recinfo.csv"
LABEL_HEADER = b"timeframe,class,track,azimuth,elevation,distance\n"
