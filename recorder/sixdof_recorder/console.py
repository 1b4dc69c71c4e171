"""The operator's screen. Without a terminal it logs plain lines and asks nothing."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import blessed
import click
import rich.console
from rich.live import Live
from rich.text import Text

from sixdof_data.core.arrays import Floats
from sixdof_recorder.monitor import CLIPPING

_BAR_CELLS = 20
_BAR_RANGE_DB = 60  # below full scale
_CHANNELS_A_LINE = 2


class Console:
    def __init__(self) -> None:
        self.interactive = sys.stdin.isatty() and sys.stderr.isatty()
        self._screen = rich.console.Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

    def say(self, text: str) -> None:
        self._screen.print(text)

    def alert(self, text: str) -> None:
        self._screen.print(f"Alert: {text}", style="bold red")
        self._screen.bell()

    def wait(self, request: str) -> None:
        if self.interactive:
            click.prompt(f"{request} Then press Enter", "", show_default=False, prompt_suffix=". ", err=True)
        else:
            self.say(request)

    def ask(self, question: str, default: str) -> str:
        if not self.interactive:
            return default
        return str(click.prompt(question, default, prompt_suffix=" ", err=True))

    @contextmanager
    def panel(self) -> Iterator[Callable[[Sequence[str]], None]]:
        """Lines that are redrawn in place; nothing without a terminal."""
        if not self.interactive:
            yield lambda lines: None
            return
        with Live(console=self._screen, auto_refresh=False, transient=True) as live:
            yield lambda lines: live.update(Text("\n".join(lines)), refresh=True)

    @contextmanager
    def keyboard(self) -> Iterator[Callable[[float], str]]:
        """Gives a function that waits up to so many seconds for a key, which needs no Enter.

        It returns the character, a name such as KEY_UP, or "" if no key was pressed.
        """
        if not self.interactive:
            yield _no_key
            return
        # Only its keyboard is used, which it finds by the true stderr; a panel replaces `sys.stderr`.
        terminal = blessed.Terminal(stream=sys.__stderr__, force_styling=None)

        def next_key(timeout_s: float) -> str:
            key = terminal.inkey(timeout_s)
            return str(key.name or "") if key.is_sequence else str(key)

        with terminal.cbreak():
            terminal.flushinp()  # keys that were meant for an earlier question
            yield next_key
            terminal.flushinp()  # nor should a late one answer the next


def _no_key(timeout_s: float) -> str:
    time.sleep(timeout_s)
    return ""


def level_lines(peak_db: Floats) -> list[str]:
    """A bar a channel."""
    bars = []
    for channel, level_db in enumerate(peak_db):
        cells = round(_BAR_CELLS * max(1 + level_db / _BAR_RANGE_DB, 0))
        bar = ("#" * cells).ljust(_BAR_CELLS, ".")
        warning = "CLIP" if 10 ** (level_db / 20) >= CLIPPING else ""
        bars.append(f"{channel:3} {bar} {level_db:4.0f} dB {warning:4}")
    return [
        "".join(bars[at : at + _CHANNELS_A_LINE]).rstrip() for at in range(0, len(bars), _CHANNELS_A_LINE)
    ]
