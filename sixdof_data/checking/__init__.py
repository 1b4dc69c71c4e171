"""`check`, `calibrate`, and the report."""
