"""A silent sound device that reports 30 ms of latency, and gives blocks of 10 ms or less."""

import time
from itertools import cycle

import numpy as np


class ToySound:
    def run(self, audio, exchange, running):
        for samples in cycle([480, 120]):
            if not running():
                return
            time.sleep(samples / audio.sample_rate)
            heard = np.zeros((samples, audio.input_count), np.int16)
            exchange(heard, np.zeros((samples, audio.output_count), np.float32), False, 0.03)
