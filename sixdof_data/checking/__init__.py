"""Judging what `acoustics` measures: `check`, a build's listening, `calibrate`, and the report."""
