"""What `quantize`, `evaluate` and `analyze` have in common while they run."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ._errors import warn
from ._interrupt import interruptibly
from ._options import BackendOptions, DataOptions, pick, read_preprocessing
from ._progress import Progress

Result = TypeVar("Result")


class Job:
    """Holds the options and the figures for the result. As a context, it clears the bar."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.device = pick(BackendOptions, options)
        self.data = pick(DataOptions, options)
        self.preprocessing = read_preprocessing(options)
        self.progress = Progress(self.data.quiet)

        self.samples = self.skipped = 0
        self.preprocess: str | None = None
        self.default_preprocess = False
        self._warnings: list[str] = []
        self._started = time.monotonic()

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *exception: object) -> None:
        self.progress.hide()

    def warn(self, message: str) -> None:
        self.progress.hide()
        self._warnings.append(message)
        warn(message)

    def compute(
        self,
        activity: str,
        work: Callable[[], Result],
        fraction: Callable[[], float | None] = lambda: None,
    ) -> Result:
        """Runs a long step, which Ctrl-C can stop."""
        started = time.monotonic()
        return interruptibly(
            work,
            lambda: self.progress.show(
                f"{activity}, {time.monotonic() - started:.0f} s", fraction()
            ),
        )

    def describe(self) -> dict[str, Any]:
        """The members that each of the command's JSON results has."""
        return {
            "samples": self.samples,
            "skipped": self.skipped,
            "preprocess": self.preprocess,
            "default_preprocess": self.default_preprocess,
            "warnings": self._warnings,
            "seconds": time.monotonic() - self._started,
        }
