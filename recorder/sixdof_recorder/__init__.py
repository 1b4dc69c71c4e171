"""Recording raw sessions: devices, the plan, playback, and the take writer."""
