"""DCASE's SELD scores."""
