"""Raw sessions of the paper's size: 18 channels, 48 kHz, 16 bit, and five trackers at the recorder's rate."""

import sixdof_data


def make_raw(raw, takes, seconds):
    sixdof_data.simulate(
        raw, takes * seconds / 60, 11, seconds=seconds, subset="6DoF", subjects=1, rate_hz=120
    )
