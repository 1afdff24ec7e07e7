"""Lets Ctrl-C stop a long call into the library."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from . import _c

Result = TypeVar("Result")

TICK_SECONDS = 0.1


def interruptibly(work: Callable[[], Result], tick: Callable[[], None] = lambda: None) -> Result:
    """Python handles a signal only between C calls, so `work` gets a thread of its own while this
    one waits. The library looks at that thread's current GCancellable."""
    cancellable = _c.cancellable_new()
    outcome: Future[Result] = Future()

    def run() -> None:
        _c.cancellable_push_current(cancellable)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            _c.cancellable_pop_current(cancellable)

    try:
        threading.Thread(target=run, name="qcore").start()
        while not wait([outcome], TICK_SECONDS).done:
            tick()
    finally:
        _c.cancellable_cancel(cancellable)
    return outcome.result()
