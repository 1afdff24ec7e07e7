"""Models, from files or from memory."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_size_t
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Union

import numpy as np

from . import _c
from ._errors import Error
from ._export import Export
from ._ffi import Owned, text
from ._options import FilePath, ModelOptions, as_text, check_names, optional_text, pick, takes

# What messages call a model that came from memory.
IN_MEMORY = "<model>"


class ModelProto(Protocol):
    """`onnx.ModelProto`, without a dependency on ONNX."""

    def SerializeToString(self) -> bytes: ...


ModelSource = Union["Model", FilePath, bytes, bytearray, memoryview, io.BytesIO, ModelProto]


@dataclass(frozen=True)
class Port:
    """An input or an output. A size that is free is None."""

    name: str
    shape: list[int | None]
    dtype: np.dtype[Any] | None

    @property
    def type(self) -> str:
        """As ONNX Runtime spells it."""
        name = str(self.dtype)
        return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


def _read_port(info: int) -> Port:
    rank = c_size_t()
    sizes = _c.tensor_info_get_dims(info, rank)[: rank.value]
    dtype = text(_c.dtype_name(_c.tensor_info_get_dtype(info)))
    return Port(
        text(_c.tensor_info_get_name(info)),
        [size if size >= 0 else None for size in sizes],
        None if dtype == "unknown" else np.dtype(dtype),
    )


@contextmanager
def _temporary_path() -> Iterator[Path]:
    """The library reads and writes models only as files."""
    # This loads the system's compression libraries, which nothing else here needs.
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "model.onnx")


class Model:
    """A network, float or quantized, from `load` or `quantize`. It never changes.

    `summary` is empty, except that `quantize` puts there what the command's `--json` gives,
    without the files' names and sizes.
    """

    def __init__(self, handle: Owned, format: str | None = None) -> None:
        if not isinstance(handle, Owned):
            raise TypeError("a Model comes from load() or quantize()")
        self._handle = handle
        self._format = format
        n_inputs, n_outputs = _c.model_get_n_inputs(handle), _c.model_get_n_outputs(handle)
        self.name = text(_c.model_get_name(handle))
        self.inputs = [_read_port(_c.model_get_input(handle, i)) for i in range(n_inputs)]
        self.outputs = [_read_port(_c.model_get_output(handle, i)) for i in range(n_outputs)]
        self.summary: dict[str, Any] = {}

    @property
    def quantized(self) -> bool:
        return bool(_c.model_is_quantized(self._handle))

    @property
    def preprocess(self) -> str | None:
        """How images become the model's input, if it stores that."""
        stored = _c.model_get_preprocess(self._handle)
        return text(_c.preprocess_to_string(stored)) if stored else None

    def describe(self) -> dict[str, Any]:
        """What `qcore inspect --json` gives."""
        return dict(json.loads(text(_c.model_describe(self._handle))))

    def save(
        self,
        path: FilePath,
        format: str | None = None,
        *,
        config_location: FilePath | None = None,
        **options: object,
    ) -> None:
        """Writes the file whole or not at all. Without `format`, that is the one which was named
        to `quantize`, or else the one of the path's ending. `options` are the format's own."""
        Export(as_text(path), format or self._format, config_location, options).write(self._handle)

    def to_bytes(self) -> bytes:
        """As an ONNX file, for `onnx.load_from_string` or ONNX Runtime."""
        with _temporary_path() as path:
            self.save(path, "onnx")
            return path.read_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(),), {"summary": self.summary}

    def __repr__(self) -> str:
        parts = [repr(self.name), "quantized" if self.quantized else "float"]
        layers, check = self.summary.get("layers"), self.summary.get("check")
        if layers:
            parts.append(f"{layers['int8']} layers in int8 and {layers['float']} in float")
        if check and check["verdict"]:
            parts.append(f"check {check['verdict']}")
        return f"<Model {', '.join(parts)}>"


def _shape_text(shapes: Any) -> str:
    """From (1, 3, 48, 192), from a list of those, or from a dict of them by name."""
    if isinstance(shapes, Mapping):
        return ",".join(f"{name}:{_shape_text(shape)}" for name, shape in shapes.items())
    if isinstance(shapes, str) or not isinstance(shapes, Sequence):
        return str(shapes)
    nested = any(isinstance(part, Sequence) for part in shapes)
    return ("," if nested else "x").join(map(_shape_text, shapes))


def _adapt(model: Owned, options: ModelOptions) -> Owned:
    if options.outputs is not None:
        model = _c.model_with_outputs(model, as_text(options.outputs))
    if options.input_shape is not None:
        model = _c.model_with_input_shape(model, _shape_text(options.input_shape))
    if options.decoder is not None or options.labels_file is not None:
        decoder = _c.decoder_new(model, optional_text(options.decoder))
        if options.labels_file is not None:
            _c.decoder_load_labels(decoder, as_text(options.labels_file))
        model = _c.model_with_decoder(model, decoder)
    return model


def _load_bytes(content: bytes | bytearray | memoryview, options: ModelOptions) -> Owned:
    with _temporary_path() as path:
        path.write_bytes(content)
        try:
            model = _adapt(_c.model_load(str(path)), options)
        except Error as error:
            error.args = (str(error).replace(str(path), IN_MEMORY),)
            raise
    renamed: Owned = _c.model_with_name(model, IN_MEMORY)
    return renamed


def open_model(source: ModelSource, options: Mapping[str, Any]) -> Model:
    """`options` may hold others than the model's."""
    own = pick(ModelOptions, options)
    if isinstance(source, Model):
        return source if own == ModelOptions() else Model(_adapt(source._handle, own))
    if isinstance(source, str | os.PathLike):
        return Model(_adapt(_c.model_load(as_text(source)), own))
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_load_bytes(source, own))
    if isinstance(source, io.BytesIO):
        return Model(_load_bytes(source.getvalue(), own))
    if hasattr(source, "SerializeToString"):
        return Model(_load_bytes(source.SerializeToString(), own))
    hint = "; export it with torch.onnx.export" if hasattr(source, "state_dict") else ""
    raise TypeError(
        "a model is a path, the bytes of an ONNX file, an onnx.ModelProto or a Model,"
        f" not {type(source).__name__}{hint}"
    )


@takes(ModelOptions)
def load(model: ModelSource, **options: Any) -> Model:
    """Reads a model from a path, from the bytes of an ONNX file, or from an `onnx.ModelProto`."""
    check_names(load, options)
    return open_model(model, options)
