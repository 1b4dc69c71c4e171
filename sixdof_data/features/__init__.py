"""Causal input features. One implementation serves whole files and live blocks."""

import lazy_loader

# __init__.pyi lists the names. Each is imported on first use, so that `sixdof --help` can list the kinds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
