"""The sentences for what `check`, `calibrate` and a build find. Nothing is judged here."""
