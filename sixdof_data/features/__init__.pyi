from .gcc import MelGcc as MelGcc
from .kinds import KINDS as KINDS
from .kinds import Features as Features
from .salsa import SalsaLite as SalsaLite
from .stream import Stream as Stream
from .stream import extract as extract
from .stream import mel_gcc as mel_gcc
from .stream import salsa_lite as salsa_lite
