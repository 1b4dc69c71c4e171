"""The sentences for sound that does not swing against the head's turns."""
