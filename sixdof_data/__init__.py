"""Sound event localization and detection on a moving person."""

import lazy_loader

# __init__.pyi lists the functions. Each is imported on first use, so that `sixdof --help` and DataLoader
# workers start quickly.
__getattr__, _, _functions = lazy_loader.attach_stub(__name__, __file__)

# `import *` and `help` fetch every listed name, and must work without PyTorch.
_NEED_TORCH = ("predict", "train")
__all__ = [name for name in _functions if name not in _NEED_TORCH]


def __dir__() -> list[str]:
    return __all__
