"""Causal input features. One implementation serves whole files and live blocks."""

from sixdof_data.features.kinds import KINDS, Features, MelGcc, SalsaLite
from sixdof_data.features.stream import Stream, extract, mel_gcc, salsa_lite

__all__ = ["KINDS", "Features", "MelGcc", "SalsaLite", "Stream", "extract", "mel_gcc", "salsa_lite"]
