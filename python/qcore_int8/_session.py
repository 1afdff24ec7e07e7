"""Running a model, with the calls of ONNX Runtime's InferenceSession."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_void_p, py_object
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _c
from ._errors import DataError
from ._ffi import ErrorPointer, bind, take_exception, text
from ._interrupt import interruptibly
from ._model import ModelSource, Port, open_model
from ._options import (
    MAX_BATCH_SIZE,
    BackendOptions,
    ModelOptions,
    check_names,
    pick,
    takes,
    whole_number,
)
from ._tensors import Array, as_array

# From this size of input on, a run is long enough to pay for the thread that lets Ctrl-C stop it.
INTERRUPTIBLE_BYTES = 8 << 20

# It gives up the interpreter's lock by itself.
_session_run = bind("qc_python_session_run", py_object, c_void_p, py_object, POINTER(ErrorPointer))


def _read_input(port: Port, value: Any) -> Array:
    """The library would convert a type and add a missing axis, which here would hide a mistake."""
    array = np.array(value, port.dtype) if isinstance(value, list) else as_array(value)
    if array.dtype != port.dtype:
        raise TypeError(f"input {port.name!r} takes {port.dtype}, but is given {array.dtype}")
    if port.shape and array.ndim != len(port.shape):
        raise DataError(
            f"input {port.name!r} takes the shape {tuple(port.shape)}, but is given {array.shape}"
        )
    return np.asarray(array, order="C")


class Session:
    """A model made ready to run. Several threads may call it at once."""

    @takes(BackendOptions, ModelOptions)
    def __init__(self, model: ModelSource, *, batch_size: int = 1, **options: Any) -> None:
        """`threads` share each sample's work; 0 is one for each processor. `batch_size` is how
        many samples a GPU runs at once."""
        check_names(Session.__init__, options)
        self._device = pick(BackendOptions, options)
        self._batch_size = whole_number("batch_size", batch_size, 1, MAX_BATCH_SIZE)
        self.model = open_model(model, options)
        self._handle = _c.session_new(
            self.model._handle, self._device.backend, self._device.threads
        )
        _c.session_set_batch_size(self._handle, self._batch_size)
        self._input_names = {port.name for port in self.model.inputs}
        self._output_places = {port.name: i for i, port in enumerate(self.model.outputs)}

    @property
    def device(self) -> str:
        """What it runs on, such as "cpu (avx2)"."""
        return text(_c.session_get_device(self._handle))

    def get_inputs(self) -> list[Port]:
        return list(self.model.inputs)

    def get_outputs(self) -> list[Port]:
        return list(self.model.outputs)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Array]:
        """Returns the named outputs, or all for None. `input_feed` has an array for each input's
        name, with any number of samples on axis 0."""
        if not hasattr(input_feed, "keys") or input_feed.keys() != self._input_names:
            raise self._refuse_feed(input_feed)
        places = self._find_outputs(output_names) if output_names else None

        descriptions, size = [], 0
        for port in self.model.inputs:
            array = input_feed[port.name]
            is_plain = type(array) is np.ndarray and array.flags.c_contiguous
            if not is_plain or array.dtype is not port.dtype or array.ndim != len(port.shape):
                array = _read_input(port, array)
            descriptions.append(array.__array_struct__)
            size += array.nbytes

        error = ErrorPointer()
        if size < INTERRUPTIBLE_BYTES:
            results = _session_run(self._handle, descriptions, error)
        else:
            results = interruptibly(partial(_session_run, self._handle, descriptions, error))
        if error:
            raise take_exception(error)
        outputs = [np.asarray(SimpleNamespace(__array_struct__=result)) for result in results]
        return outputs if places is None else [outputs[place] for place in places]

    def _refuse_feed(self, feed: object) -> Exception:
        expected = [port.name for port in self.model.inputs]
        if isinstance(feed, Mapping):
            return DataError(f"the model's inputs are {expected}, but it is given {list(feed)}")
        return TypeError(
            f"input_feed is a dict with the keys {expected}, not {type(feed).__name__}"
        )

    def _find_outputs(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise TypeError(f"output_names is None or a list, such as {[names]}")
        for name in names:
            if name not in self._output_places:
                raise DataError(
                    f"the model's outputs are {list(self._output_places)}, not {name!r}"
                )
        return [self._output_places[name] for name in names]

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Session, batch_size=self._batch_size, **vars(self._device)), (self.model,)

    def __repr__(self) -> str:
        return f"<Session of {self.model.name!r} on {self.device}>"
