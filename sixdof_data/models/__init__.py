"""The paper's models. This is the only package that imports torch."""

from importlib.util import find_spec

from sixdof_data.core.errors import SixdofError

if not (find_spec("torch") and find_spec("safetensors")):
    raise SixdofError('The models need PyTorch; in sixdof\'s checkout, run `pip install ".[train]"`.')
