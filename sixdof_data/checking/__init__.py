"""Judging what `acoustics` measures: `check`, the spot check of a build, `calibrate`, and the report."""
