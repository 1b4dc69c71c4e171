"""Writing a dataset. `dataset` reads one."""
