"""The sentences for lag, and for changes over time."""
