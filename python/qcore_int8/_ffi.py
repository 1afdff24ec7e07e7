"""Loads libqcore, and turns C's conventions into Python's: ownership, text and `GError`."""

import ctypes
import errno
import os
from collections.abc import Callable, Sequence
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_uint, c_uint32, c_void_p
from typing import Any, ClassVar

from . import _errors, _layout

# It links libqcore and GLib, whose functions are found through it.
_FILE = _layout.locate("libqcore-python.so")

# A call through the first releases the interpreter's lock, and one through the second keeps it.
_library = ctypes.CDLL(_FILE)
_library_with_lock = ctypes.PyDLL(_FILE)

Function = Callable[..., Any]


def bind(name: str, result: Any, *parameters: Any, computes: bool = False) -> Function:
    """A C function, as it is. One that `computes` lets other threads run meanwhile; for the
    others, getting the lock back could take far longer than the call."""
    prefix = _layout.SYMBOL_PREFIX if _layout.IS_SELF_CONTAINED else ""
    function = (_library if computes else _library_with_lock)[prefix + name]
    function.restype, function.argtypes = result, parameters
    return function


class Owned(c_void_p):
    """A pointer that is released with its Python object. Each subclass says how."""

    release: ClassVar[Function]
    # Whatever the C object points into. It is dropped only after the release.
    borrowed: object = None

    def __del__(self) -> None:
        if self:
            type(self).release(self)


def owned(release: str, waits: bool = False) -> type[Owned]:
    return type(release, (Owned,), {"release": bind(release, None, c_void_p, computes=waits)})


Object = owned("g_object_unref", waits=True)
Memory = owned("g_free")
Strings = owned("g_strfreev")


class GError(Structure):
    _fields_ = [("domain", c_uint32), ("code", c_int), ("message", c_char_p)]


ErrorPointer = POINTER(GError)

_free_error = bind("g_error_free", None, ErrorPointer)
_QC_ERROR = bind("qc_error_quark", c_uint32)()
_FILE_ERROR = bind("g_file_error_quark", c_uint32)()
_file_error_from_errno = bind("g_file_error_from_errno", c_int, c_int)

# In the order of QcError.
_EXCEPTIONS = (
    _errors.ModelError,
    _errors.UnsupportedError,
    _errors.DataError,
    _errors.OptionError,
    _errors.DataError,
    _errors.LimitError,
    _errors.Error,
)


def _file_exception(code: int, message: str) -> Exception:
    """The subclass of OSError for a GFileError."""
    other_failure = _file_error_from_errno(errno.EDOM)
    numbers = (number for number in errno.errorcode if _file_error_from_errno(number) == code)
    number = None if code == other_failure else next(numbers, None)
    if number == errno.ENOMEM:
        return MemoryError(message)
    return OSError(number, message) if number else OSError(message)


def take_exception(pointer: Any) -> Exception:
    """Frees a GError, and returns the exception for it."""
    domain, code = pointer.contents.domain, pointer.contents.code
    message = pointer.contents.message.decode(errors="replace")
    _free_error(pointer)
    if domain == _FILE_ERROR:
        return _file_exception(code, message)
    return _EXCEPTIONS[code](message) if domain == _QC_ERROR else _errors.Error(message)


def _encode(argument: object) -> object:
    if not isinstance(argument, str):
        return argument
    if "\0" in argument:
        raise _errors.OptionError(f"{argument!r} holds a null character")
    return os.fsencode(argument)


def declare(name: str, result: Any, *parameters: Any, computes: bool = False) -> Function:
    """A C function that takes `str` for its text."""
    function = bind(name, result, *parameters, computes=computes)
    return lambda *arguments: function(*map(_encode, arguments))


def declare_failing(name: str, result: Any, *parameters: Any, computes: bool = True) -> Function:
    """A C function with a last parameter `GError **`, whose error is raised."""
    function = bind(name, result, *parameters, POINTER(ErrorPointer), computes=computes)

    def call(*arguments: object) -> Any:
        error = ErrorPointer()
        outcome = function(*map(_encode, arguments), byref(error))
        if error:
            raise take_exception(error)
        return outcome

    return call


def text(string: bytes | c_void_p | None) -> str:
    """A C string; empty for NULL."""
    raw = ctypes.cast(string, c_char_p).value if isinstance(string, c_void_p) else string
    return os.fsdecode(raw or b"")


def texts(strings: int | c_void_p) -> list[str]:
    """An array of C strings that ends in NULL."""
    found: list[str] = []
    array = ctypes.cast(strings, POINTER(c_char_p))
    while array and array[len(found)] is not None:
        found.append(text(array[len(found)]))
    return found


def pointers(items: Sequence[c_void_p]) -> tuple[Any, int]:
    """The two arguments by which C takes a list."""
    return (c_void_p * len(items))(*items), len(items)


class GPtrArray(Structure):
    _fields_ = [("pdata", POINTER(c_void_p)), ("len", c_uint)]


_connect = bind(
    "g_signal_connect_data", ctypes.c_ulong, c_void_p, c_char_p, c_void_p, c_void_p, c_void_p, c_int
)


def connect(instance: Owned, signal: str, kind: Any, handle: Callable[[Any], object]) -> None:
    """Has `handle` called with the one value of a signal, whose C type is `kind`."""
    prototype = ctypes.CFUNCTYPE(None, c_void_p, kind, c_void_p)
    instance.borrowed = callback = prototype(lambda _instance, value, _data: handle(value))
    _connect(instance, signal.encode(), callback, None, None, 0)


def _read_bundled_loaders() -> None:
    """gdk-pixbuf reads its list once. The variable must not reach any other copy of it."""
    before = os.environ.get(_layout.LOADERS_VARIABLE)
    os.environ[_layout.LOADERS_VARIABLE] = _layout.LOADERS_FILE
    bind("g_slist_free", None, c_void_p)(bind("gdk_pixbuf_get_formats", c_void_p)())
    if before is None:
        del os.environ[_layout.LOADERS_VARIABLE]
    else:
        os.environ[_layout.LOADERS_VARIABLE] = before


if _layout.IS_SELF_CONTAINED:
    _read_bundled_loaders()
