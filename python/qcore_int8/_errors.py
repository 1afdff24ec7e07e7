"""Exceptions and warnings. Failures of the file system are Python's own `OSError`."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """The base of qcore's exceptions."""


class ModelError(Error, ValueError):
    """A model is damaged, or contradicts itself."""


class UnsupportedError(Error):
    """Valid input needs something that qcore does not have, such as an operator."""


class DataError(Error, ValueError):
    """Samples, labels or statistics cannot be used, or do not fit the model."""


class OptionError(Error, ValueError):
    """An option has a wrong value."""


class LimitError(Error):
    """Input is larger than qcore or the machine can hold."""


class QcoreWarning(UserWarning):
    """The job went on, but its result may not be what was meant."""


def warn(message: str) -> None:
    """Warns at the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, QcoreWarning, stacklevel=level)


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Starts the message of any of qcore's exceptions with the sample or file that it is about."""
    try:
        yield
    except Error as error:
        error.args = (f"{subject}: {error}",)
        raise
