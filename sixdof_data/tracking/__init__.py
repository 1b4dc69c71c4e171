"""From tracker readings to the head's pose and motion, and the loudspeakers' positions."""
