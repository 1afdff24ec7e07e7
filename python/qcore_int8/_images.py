"""Samples from image files and from Pillow's images, by the library's own preprocessing."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from . import _c
from ._errors import DataError, Error, naming
from ._ffi import Owned, text
from ._job import Job
from ._model import Model
from ._options import DataOptions, as_text, optional_text
from ._sample import Sample

# Each thread holds a whole decoded photo, and more of them rarely help.
MAX_DECODING_THREADS = 8


def is_pillow_image(value: object) -> bool:
    return hasattr(value, "getbands")


def resolve_preprocessing(model: Model, job: Job) -> Owned:
    """The job's settings, completed from what the model stores and from its input."""
    if len(model.inputs) != 1:
        raise DataError(f"{model.name}: has {len(model.inputs)} inputs, and images feed only one")
    used_default = _c.Bool()
    with naming(model.name):
        description: Owned = _c.preprocess_resolve(
            job.preprocessing or _c.preprocess_new(),
            _c.model_get_preprocess(model._handle),
            _c.model_get_input(model._handle, 0),
            used_default,
        )
    job.preprocess = text(_c.preprocess_to_string(description))
    job.default_preprocess = bool(used_default)
    return description


def open_dataset(paths: Sequence[str], options: DataOptions, default_split: str) -> Owned:
    root, split = optional_text(options.root), as_text(options.split or default_split)
    dataset: Owned = _c.dataset_open_split(paths[0], root, split)
    for path in paths[1:]:
        _c.dataset_append(dataset, _c.dataset_open_split(path, root, split))
    if options.shard is not None:
        _c.dataset_shard(dataset, as_text(options.shard))
    if options.shuffle:
        _c.dataset_shuffle(dataset, options.seed)
    return dataset


def adopt_class_names(decoder: Owned, dataset: Owned | None) -> bool:
    """Gives a decoder that has no names those of the dataset, if they fit."""
    names = _c.dataset_get_class_names(dataset) if dataset else None
    if not names or _c.decoder_get_n_classes(decoder) == 0:
        return False
    has_names = _c.decoder_get_label(decoder, _c.decoder_get_first_class(decoder)) is not None
    return not has_names and bool(_c.decoder_set_labels(decoder, names, None))


class ImageReader:
    def __init__(self, model: Model, job: Job) -> None:
        self._model, self._job = model, job
        self._warned_of_bits = False
        self.description: Owned | None = None  # once an image has come

    def _start(self) -> None:
        job, stored = self._job, self._model.preprocess
        self.description = resolve_preprocessing(self._model, job)
        if job.default_preprocess:
            job.warn(
                f"the images get the default preprocessing, '{job.preprocess}'; if the model was"
                " trained with another, set preset, or mean and std"
            )
        elif stored and stored != job.preprocess and self._model.quantized:
            job.warn(
                f"{self._model.name} stores the preprocessing '{stored}', but gets"
                f" '{job.preprocess}'"
            )
        self._preprocessor = _c.preprocessor_new(self.description)

    def read_pillow(self, picture: Any, name: str) -> Sample:
        pixels = picture.convert("RGB").tobytes()
        width, height = picture.size
        with naming(name):
            image = _c.image_new("RGB", width, height, 3 * width, _c.bytes_new(pixels, len(pixels)))
        return self._prepare(image, name)

    def read_dataset(self, dataset: Owned) -> Iterator[Sample]:
        for index, decoding in enumerate(self._decode_ahead(dataset)):
            try:
                image = decoding.result()
            except (Error, OSError) as damage:
                if self._job.data.on_error == "fail":
                    raise
                self._job.skipped += 1
                self._job.warn(f"skipped {getattr(damage, 'strerror', None) or damage}")
                continue
            sample = self._prepare(image, text(_c.dataset_get_path(dataset, index)))
            label = _c.dataset_get_label(dataset, index)
            sample.label = label if label >= 0 else None
            sample.dataset, sample.index = dataset, index
            yield sample

    def _decode_ahead(self, dataset: Owned) -> Iterator[Future[Owned]]:
        processors = self._job.device.threads or len(os.sched_getaffinity(0))
        threads = min(processors, MAX_DECODING_THREADS)
        pending: deque[Future[Owned]] = deque()
        with ThreadPoolExecutor(threads, "qcore-decoder") as pool:
            for index in range(_c.dataset_get_length(dataset)):
                pending.append(pool.submit(self._decode, dataset, index))
                if len(pending) == threads:
                    yield pending.popleft()
            yield from pending

    def _decode(self, dataset: Owned, index: int) -> Owned:
        content = _c.dataset_read(dataset, index)
        with naming(text(_c.dataset_get_path(dataset, index))):
            image: Owned = _c.image_decode(content, self._job.data.autorotate)
        return image

    def _prepare(self, image: Owned, name: str) -> Sample:
        if not self.description:
            self._start()
        preprocessor, bits = self._preprocessor, _c.image_get_file_bits(image)
        if bits > 8 and not self._warned_of_bits:
            self._warned_of_bits = True
            self._job.warn(
                f"{name}: has {bits} bits in each channel, and only the top 8 are used, here and in"
                " any others like it; to keep them all, give arrays"
            )
        with naming(name):
            tensor = _c.preprocessor_run(preprocessor, image)
            size = _c.image_get_width(image), _c.image_get_height(image)
            return Sample([tensor], name, mapping=_c.image_mapping_new(preprocessor, *size))
