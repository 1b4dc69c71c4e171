"""Measuring the direct sound of known clips, and fitting to it. `checking` judges the measurements."""
