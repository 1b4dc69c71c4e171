"""Reading a dataset. `build` writes one."""
