"""From whatever the caller gives as data to a stream of single samples."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from numpy.typing import ArrayLike

from . import _c
from ._batches import Batch, is_one_batch, split_labels, unpack
from ._errors import DataError, OptionError, UnsupportedError
from ._ffi import Owned
from ._images import ImageReader, is_pillow_image, open_dataset, resolve_preprocessing
from ._job import Job
from ._model import Model
from ._options import DataOptions, FilePath, as_text
from ._sample import Sample
from ._tensors import to_tensor

Data = FilePath | ArrayLike | Mapping[str, Any] | Iterable[Any]

# The options that need the whole list of files at the start.
DATASET_OPTIONS = "root", "split", "shard", "shuffle", "seed"


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _list_paths(data: object) -> list[str]:
    """Empty unless `data` is the command's DATA."""
    parts = data if isinstance(data, tuple | list) else [data]
    return [as_text(part) for part in parts] if all(map(_is_path, parts)) else []


def _find_kind(paths: list[str]) -> int:
    kinds = {_c.data_kind_detect(path): path for path in paths}
    is_uri = "://" in paths[0] and not os.path.exists(paths[0])
    if is_uri or _c.DATA_VIDEO in kinds:
        raise UnsupportedError(
            f"{kinds.get(_c.DATA_VIDEO, paths[0])}: is not an image, a list or a .npy file. For a"
            " video, give its frames as Pillow images, or use the command with the system's"
            " GStreamer"
        )
    if len(kinds) > 1:
        raise DataError(f"{' and '.join(kinds.values())} cannot be read together")
    return int(next(iter(kinds)))


class Samples:
    """Reads `data` once, lazily. Labels are looked at only if they are wanted.

    A sample may point into `data`, so whatever it is pushed into must keep this object.
    """

    def __init__(self, data: Any, model: Model, job: Job, split: str, wants_labels: bool) -> None:
        if not model.inputs:
            raise DataError(f"{model.name}: has no inputs to feed")
        self._model, self._job, self._wants_labels = model, job, wants_labels
        self._images = ImageReader(model, job)
        self._fraction = 0.0  # of the data that has been read; 0 where its length is not known
        self._data, self._paths = data, _list_paths(data)
        self._shared: Batch | None = None
        self.dataset: Owned | None = None

        if self._paths and _find_kind(self._paths) == _c.DATA_IMAGES:
            self.dataset = open_dataset(self._paths, job.data, split)
        for name in () if self.dataset else DATASET_OPTIONS:
            if getattr(job.data, name) != getattr(DataOptions(), name):
                raise OptionError(f"{name} applies only to paths of images")

    def __iter__(self) -> Iterator[Sample]:
        job, limit = self._job, self._job.data.num_buffers
        for sample in islice(self._read(), limit if limit >= 0 else None):
            yield sample
            job.samples += 1
            of_limit = job.samples / limit if limit > 0 else 0
            job.progress.count(job.samples, max(self._fraction, of_limit) or None)
        if job.samples == 0 and job.skipped > 0:
            raise DataError(f"none of the {job.skipped} images could be read")
        if job.samples == 0:
            raise DataError(
                "the data is empty, and at least one sample is needed; a generator can be read only"
                " once"
            )

    def describe_preprocessing(self) -> Owned | None:
        """At the end: how the samples were made from images, if that is known."""
        if self._images.description or not self._job.preprocessing:
            return self._images.description
        self._job.warn("arrays are fed as they are; the preprocessing is recorded, not applied")
        return resolve_preprocessing(self._model, self._job)

    def _read(self) -> Iterator[Sample]:
        if self.dataset:
            return self._read_dataset(self.dataset)
        if self._paths:
            return self._read_npy_files(self._paths)
        if is_one_batch(self._data, self._model.inputs):
            return self._read_whole(self._data)
        return self._read_iterable([self._data] if is_pillow_image(self._data) else self._data)

    def _read_dataset(self, dataset: Owned) -> Iterator[Sample]:
        for sample in self._images.read_dataset(dataset):
            self._fraction = (sample.index + 1) / _c.dataset_get_length(dataset)
            yield sample

    def _read_npy_files(self, paths: list[str]) -> Iterator[Sample]:
        names = [port.name for port in self._model.inputs]
        if len(paths) != len(names):
            raise DataError(
                f"{self._model.name}: takes one .npy file for each of its inputs {names}, but got"
                f" {len(paths)}"
            )
        readers = [_c.npy_reader_open(path) for path in paths]
        for index, reader in enumerate(readers):
            _c.npy_reader_fit(reader, _c.model_get_input(self._model._handle, index))
        counts = [_c.npy_reader_get_n_samples(reader) for reader in readers]
        if len(set(counts)) > 1:
            raise DataError(f"{paths} need equal numbers of samples, but have {counts}")
        for index in range(counts[0]):
            self._fraction = (index + 1) / counts[0]
            tensors = [_c.npy_reader_read(reader, index) for reader in readers]
            yield Sample(tensors, f"{paths[0]}[{index}]")

    def _read_whole(self, data: Any) -> Iterator[Sample]:
        values, labels = unpack(data, self._model.inputs, "the data")
        self._shared = Batch(self._model, values, "the data")
        for index, sample in enumerate(self._cut(self._shared, labels, "the data", shares=True)):
            self._fraction = (index + 1) / len(self._shared)
            yield sample

    def _read_iterable(self, data: Any) -> Iterator[Sample]:
        # ONNX Runtime's CalibrationDataReader
        if hasattr(data, "get_next"):
            data = iter(data.get_next, None)
        if isinstance(data, bytes) or not (
            isinstance(data, Iterable) or hasattr(data, "__getitem__")
        ):
            raise TypeError(
                f"data is a path, an array, or an iterable of batches, not {type(data).__name__}"
            )
        length = _find_length(data)
        for index, item in enumerate(data):
            self._fraction = (index + 1) / length if length else 0
            yield from self._read_item(item, f"item {index}")

    def _read_item(self, item: Any, name: str) -> Iterator[Sample]:
        values, labels = unpack(item, self._model.inputs, name)
        if is_pillow_image(values[0]):
            pictures: Iterable[Sample] = [self._images.read_pillow(values[0], name)]
        elif _is_path(values[0]):
            pictures = self._images.read_dataset(
                _c.dataset_open_split(as_text(values[0]), None, None)
            )
        else:
            yield from self._cut(Batch(self._model, values, name), labels, name, shares=False)
            return
        for sample in pictures:
            yield sample if labels is None else dataclasses.replace(sample, label=labels)

    def _cut(self, batch: Batch, labels: Any, name: str, shares: bool) -> Iterator[Sample]:
        """Samples wait in a queue while a loader may refill its buffer, so only an array that the
        caller gave whole is shared."""
        labels = split_labels(labels if self._wants_labels else None, len(batch), name)
        for index, (arrays, label) in enumerate(zip(batch, labels, strict=True)):
            tensors = [to_tensor(a, copy=not (shares and batch.holds(a))) for a in arrays]
            yield Sample(tensors, f"sample {index} of {name}", label)


def _find_length(data: Any) -> int:
    """0 if it is not known. A DataLoader has `__len__` even where its dataset has none."""
    with suppress(TypeError, NotImplementedError):
        return len(data)
    return 0
