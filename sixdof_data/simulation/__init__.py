"""A simulated wearer, room and devices."""
