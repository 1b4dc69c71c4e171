"""Reading raw takes, and mapping their clocks."""
