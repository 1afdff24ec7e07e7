"""From NumPy's arrays and other frameworks' tensors to libqcore's."""

from ctypes import py_object
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _c
from ._ffi import Owned, declare_failing

Array = NDArray[Any]

_tensor_new = declare_failing("qc_python_tensor_new", _c.Tensor, py_object, _c.Bool, computes=False)


def is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def as_array(value: Any) -> Array:
    """A view, unless the tensor is on a GPU or has a type that NumPy lacks."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":
            value = value.float()
    return np.asarray(value)


def to_tensor(array: Array, copy: bool) -> Owned:
    """Without `copy`, the array must be contiguous, and must outlive the tensor."""
    tensor: Owned = _tensor_new(np.asarray(array, order="C").__array_struct__, copy)
    return tensor
