"""Batches as loaders give them: finding the inputs and the labels, and cutting out the samples."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _c
from ._errors import DataError
from ._model import Model, Port
from ._tensors import Array, as_array, is_array

LABEL_KEYS = "labels", "label"


def unpack(batch: Any, ports: Sequence[Port], name: str) -> tuple[list[Any], Any]:
    """A value for each input, and the labels or None."""
    names = [port.name for port in ports]
    if isinstance(batch, Mapping):
        if not all(key in batch for key in names):
            raise DataError(
                f"the model's inputs are {names}, but {name} has the keys {list(batch)}"
            )
        labels = (batch[key] for key in LABEL_KEYS if key in batch and key not in names)
        return [batch[key] for key in names], next(labels, None)

    parts = list(batch) if isinstance(batch, tuple | list) else [batch]
    # The inputs may come together ahead of the labels, as in ((left, right), labels).
    if parts and isinstance(parts[0], (Mapping, tuple, list) if len(ports) > 1 else Mapping):
        inputs, rest = unpack(parts[0], ports, name)[0], parts[1:]
    else:
        inputs, rest = parts[: len(ports)], parts[len(ports) :]
    if len(inputs) < len(ports):
        raise DataError(
            f"the model's inputs are {names}, but {name} has {len(inputs)} of them; give a tuple in"
            " that order, or a dict"
        )
    return inputs, next(iter(rest), None)


def is_one_batch(data: object, ports: Sequence[Port]) -> bool:
    """As against an iterable of batches. A list of arrays is one if the arrays cannot each be a
    batch: where the model has several inputs, or the second holds labels."""
    if is_array(data) or isinstance(data, Mapping):
        return True
    if not isinstance(data, tuple | list) or len(data) < 2 or not is_array(data[0]):
        return False
    if len(ports) > 1:
        return True
    first, second = as_array(data[0]), as_array(data[1])
    return len(data) == 2 and second.dtype.kind in "iu" and second.dtype != first.dtype


def _read_input(port: Port, value: Any, name: str) -> Array:
    """Another width is converted later. Integers for a float input are most likely pixels that
    were never normalised."""
    is_list = isinstance(value, tuple | list) and value and is_array(value[0])
    array = np.stack([as_array(row) for row in value]) if is_list else as_array(value)
    kind = port.dtype.kind if port.dtype else ""
    if array.dtype.kind not in ("iu" if kind in "iu" else kind):
        given = array.dtype if is_array(value) else type(value).__name__
        hint = ""
        if array.dtype == np.uint8:
            hint = "; normalise the pixels, or give paths or Pillow images with a preset"
        raise TypeError(f"input {port.name!r} takes {port.dtype}, but {name} is {given}{hint}")
    if array.ndim > _c.MAX_RANK or array.size == 0:
        raise DataError(
            f"input {port.name!r} takes the shape {tuple(port.shape)}, but {name} has {array.shape}"
        )
    return array


def _as_rows(array: Array, info: int) -> Array:
    """A view whose axis 0 counts the samples."""
    whole, sample = _c.Shape(array.ndim, array.shape), _c.Shape()
    count = _c.count_samples(info, whole, sample)
    return array.reshape(count, *sample.dims[: sample.rank])


class Batch:
    def __init__(self, model: Model, values: Sequence[Any], name: str) -> None:
        self._ports = model.inputs
        self._rows = [
            _as_rows(_read_input(port, value, name), _c.model_get_input(model._handle, index))
            for index, (port, value) in enumerate(zip(model.inputs, values, strict=True))
        ]
        counts = {port.name: len(rows) for port, rows in zip(model.inputs, self._rows, strict=True)}
        if len(set(counts.values())) > 1:
            raise DataError(f"the inputs need equal numbers of samples, but {name} has {counts}")

    def __len__(self) -> int:
        return len(self._rows[0])

    def holds(self, array: Array) -> bool:
        """Whether a sample's array can be passed on as it lies in this batch's memory."""
        return array.flags.c_contiguous and any(np.may_share_memory(array, r) for r in self._rows)

    def __iter__(self) -> Iterator[list[Array]]:
        """Each sample's arrays, in the types of the inputs."""
        for index in range(len(self)):
            yield [
                rows[index, ...].astype(port.dtype, copy=False)
                for port, rows in zip(self._ports, self._rows, strict=True)
            ]


def split_labels(labels: Any, count: int, name: str) -> Sequence[Any]:
    """One for each of `count` samples. That of a single sample may come without a batch axis."""
    if labels is None:
        return [None] * count
    rows = as_array(labels) if is_array(labels) else labels
    has_axis = isinstance(rows, tuple | list) or np.ndim(rows) > 0
    if has_axis and len(rows) == count:
        return list(rows)
    if count == 1:
        return [rows]
    raise DataError(
        f"{name} has {count} samples, and needs as many labels, but has {np.shape(rows)}"
    )
