"""Measuring a model at its task, with labels or against a reference."""

from __future__ import annotations

import json
from collections import deque
from ctypes import c_int, c_void_p
from typing import Any

from . import _c
from ._data import Data, Samples
from ._errors import DataError, OptionError, UnsupportedError, naming
from ._ffi import GPtrArray, Owned, pointers, text, texts
from ._images import adopt_class_names
from ._job import Job
from ._model import Model, ModelSource, open_model
from ._options import (
    MAX_INT,
    PREPROCESSING,
    BackendOptions,
    DataOptions,
    ModelOptions,
    check_names,
    takes,
    whole_number,
)
from ._sample import Sample
from ._session import Session
from ._tensors import as_array, to_tensor

DECODER_KEY = "qcore.decoder"


@takes(PREPROCESSING, ModelOptions, DataOptions, BackendOptions)
def evaluate(
    model: ModelSource,
    data: Data,
    *,
    reference: ModelSource | None = None,
    label_offset: int = 0,
    batch_size: int = 1,
    **options: Any,
) -> dict[str, Any]:
    """Returns what `qcore eval --json` does: `top1`, `map` or `miou` where `data` has labels, and
    `flips`, `agreement` or `cosine` against a `reference`.

    `data` is as for `quantize`. The labels of a batch follow its inputs in a tuple, or have the key
    "labels" in a dict: classes for a classifier, and maps of classes for a segmenter.

    The options are those of `qcore eval --help`, with underscores; None is an option's default.
    """
    check_names(evaluate, options)
    label_offset = whole_number("label_offset", label_offset, -MAX_INT)
    with Job(options) as job:
        models = [open_model(model, options)]
        if reference is not None:
            # An export may take its images with the channels last, or as integers.
            original = open_model(reference, options)
            models.append(Model(_c.model_with_ports_of(original._handle, models[0]._handle)))
        evaluation = _Evaluation(models, label_offset, batch_size, job)
        consumer = with_shared_preprocessing(models[0], models[-1])
        has_plain_labels = evaluation.task in (_c.TASK_CLASSIFY, _c.TASK_SEGMENT)
        samples = Samples(data, consumer, job, "val", wants_labels=has_plain_labels)
        summary = evaluation.run(samples)
        samples.describe_preprocessing()
    # Without labels, a classifier's measures are None rather than absent.
    absent = ["top1", "top5", "reference_top1", "reference_top5"] if "flips" in summary else []
    return job.describe() | {"device": evaluation.device} | dict.fromkeys(absent) | summary


def with_shared_preprocessing(model: Model, reference: Model) -> Model:
    """A model from another tool stores no preprocessing; its reference may."""
    leader = model if model.preprocess else reference
    return Model(_c.model_with_preprocess(model._handle, _c.model_get_preprocess(leader._handle)))


def _make_decoder(model: Model, other: Model) -> Owned:
    """Often only one of the two files says what the outputs mean."""
    handle = model._handle
    if _c.model_get_metadata(other._handle, DECODER_KEY) and not _c.model_get_metadata(
        handle, DECODER_KEY
    ):
        handle = _c.model_with_decoder(handle, _c.decoder_new(other._handle, None))
    decoder: Owned = _c.decoder_new(handle, None)
    return decoder


class _Evaluation:
    """Of the first of `models`, against the second if there is one."""

    def __init__(self, models: list[Model], label_offset: int, batch_size: int, job: Job) -> None:
        self._model, self._label_offset, self._job = models[0], label_offset, job
        self._decoder = _make_decoder(models[0], models[-1])
        self._reference_decoder = _make_decoder(models[1], models[0]) if models[1:] else None
        self.task = _c.decoder_get_task(self._decoder)
        self._n_classes = _c.decoder_get_n_classes(self._decoder)
        self._check_task(models[-1])

        sessions = [Session(m, batch_size=batch_size, **vars(job.device)) for m in models]
        self.device = sessions[0].device
        self._batchers = [_c.batcher_new(session._handle, True) for session in sessions]
        self._waiting: deque[Sample] = deque()

    def _check_task(self, reference: Model) -> None:
        name = self._model.name
        if self._reference_decoder:
            theirs = _c.decoder_get_n_classes(self._reference_decoder)
            if self._n_classes and theirs and self._n_classes != theirs:
                raise DataError(
                    f"{name} has {self._n_classes} classes, but {reference.name} has {theirs}"
                )
        elif self.task in (_c.TASK_NONE, _c.TASK_EMBED):
            raise UnsupportedError(
                f"{name}: gives no scores of classes, boxes or masks that labels could measure;"
                " name its decoder, or give a reference"
            )
        if self._label_offset and self.task != _c.TASK_CLASSIFY:
            raise OptionError(f"label_offset is for classifiers, and {name} is none")

    def run(self, samples: Samples) -> dict[str, Any]:
        adopt_class_names(self._decoder, samples.dataset)
        evaluator = _c.evaluator_new(self._decoder, self._reference_decoder)
        for batcher in self._batchers:
            batcher.borrowed = samples
        for sample in samples:
            self._waiting.append(sample)
            for batcher in self._batchers:
                _c.batcher_push(batcher, *pointers(sample.tensors), None, None)
            self._take_results(evaluator, drain=False)
        self._take_results(evaluator, drain=True)

        summary: dict[str, Any] = json.loads(text(_c.evaluator_describe(evaluator)))
        if not self._reference_decoder and summary["labelled"] == 0:
            raise DataError(
                f"the data has no labels for {self._model.name}; give batches of (inputs, labels),"
                " a path with labels, or a reference"
            )
        for message in texts(_c.evaluator_list_warnings(evaluator)):
            self._job.warn(message)
        return summary

    def _take_results(self, evaluator: Owned, drain: bool) -> None:
        while _c.batcher_has_result(self._batchers[0], drain):
            sample = self._waiting.popleft()
            with naming(sample.name):
                outputs = [_pop(batcher) for batcher in self._batchers]
                mapping = sample.mapping or _c.image_mapping_new_for_tensor(
                    _c.model_get_input(self._model._handle, 0), sample.tensors[0]
                )
                expected = _items(outputs[1]) if outputs[1:] else (None, 0)
                truth = self._find_truth(sample, mapping)
                _c.evaluator_add(evaluator, *_items(outputs[0]), *expected, mapping, truth)

    def _find_truth(self, sample: Sample, mapping: Owned) -> Owned | None:
        width, height = c_int(), c_int()
        _c.image_mapping_get_image_size(mapping, width, height)
        if self.task == _c.TASK_CLASSIFY and sample.label is not None:
            class_id = self._read_class(sample.label)
            if class_id is None:
                return None
            truth: Owned = _c.results_new(width, height)
            _c.results_add(truth, class_id, 1)
        elif self.task == _c.TASK_SEGMENT and sample.label is not None and not sample.dataset:
            truth = _c.results_new(width, height)
            _c.result_set_mask(_c.results_add(truth, _c.NO_CLASS, 1), _read_mask(sample.label))
        elif self.task != _c.TASK_CLASSIFY and sample.dataset:
            truth = _c.Results()
            _c.dataset_load_truth(sample.dataset, sample.index, self.task, width, height, truth)
        else:
            return None
        return truth

    def _read_class(self, label: Any) -> int | None:
        """A negative label marks a sample that has none."""
        array = as_array(label)
        if array.size != 1 or array.dtype.kind not in "iub":
            raise DataError(f"a class is one integer, not {array.dtype} of shape {array.shape}")
        if array.item() < 0:
            return None
        class_id = int(array.item()) + self._label_offset
        last = self._n_classes - 1 if self._n_classes else MAX_INT
        if not 0 <= class_id <= last:
            raise DataError(
                f"its class is {class_id}, but {self._model.name} has classes 0 to {last}; see"
                " label_offset"
            )
        return class_id


def _read_mask(label: Any) -> Owned:
    mask = as_array(label).squeeze()
    if mask.ndim != 2 or mask.dtype.kind not in "iub":
        raise DataError(f"a mask is HxW integers, not {mask.dtype} of shape {mask.shape}")
    # The library's class for an unlabelled pixel is 255, and PyTorch's is often negative.
    mask = mask.astype("int64")
    mask[(mask < 0) | (mask > _c.MASK_VOID)] = _c.MASK_VOID
    return to_tensor(mask.astype("uint8"), copy=True)


def _pop(batcher: Owned) -> Owned:
    """The oldest sample's outputs. The reference may have to be waited for."""
    if not _c.batcher_has_result(batcher, False):
        _c.batcher_has_result(batcher, True)
    outputs: Owned = _c.batcher_pop(batcher, c_void_p())
    return outputs


def _items(tensors: Owned) -> tuple[Any, int]:
    items = GPtrArray.from_address(tensors.value or 0)
    return items.pdata, items.len
