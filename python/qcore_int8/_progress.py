"""A progress bar on one line of a terminal or a notebook. A log or a pipe gets none."""

import os
import sys
import time
from typing import TextIO

BAR_WIDTH = 24
DEFAULT_COLUMNS = 80
INTERVAL_SECONDS = 0.1


def _is_watched(stream: TextIO | None) -> bool:
    in_notebook = type(stream).__module__.startswith("ipykernel")
    on_terminal = stream is not None and hasattr(stream, "isatty") and stream.isatty()
    return in_notebook or (on_terminal and os.getenv("TERM") != "dumb")


def _count_columns(stream: TextIO) -> int:
    try:
        return os.get_terminal_size(stream.fileno()).columns or DEFAULT_COLUMNS
    except OSError:
        return DEFAULT_COLUMNS


class Progress:
    def __init__(self, quiet: bool) -> None:
        self._stream = sys.stderr if not quiet and _is_watched(sys.stderr) else None
        self._started = self._drawn = time.monotonic()
        self._width = 0

    def count(self, samples: int, fraction: float | None) -> None:
        seconds = time.monotonic() - self._started
        figures = f"{samples} samples, {samples / seconds:.1f}/s"
        if fraction:
            minutes, rest = divmod(round(seconds * max(1 - fraction, 0) / fraction), 60)
            figures += f", {minutes}:{rest:02} left"
        self.show(figures, fraction)

    def show(self, words: str, fraction: float | None = None) -> None:
        if not self._stream or time.monotonic() - self._drawn < INTERVAL_SECONDS:
            return
        if fraction is not None:
            words = f"[{'#' * round(min(fraction, 1) * BAR_WIDTH):-<{BAR_WIDTH}}] {words}"
        # A line that wraps could not be drawn over.
        line = words[: _count_columns(self._stream) - 1]
        print(f"\r{line:{self._width}}", end="", file=self._stream, flush=True)
        self._drawn, self._width = time.monotonic(), len(line)

    def hide(self) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=self._stream, flush=True)
        self._width = 0
