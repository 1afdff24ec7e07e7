"""Calibration and quantization."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ctypes import c_char_p, c_float
from os import fsencode
from typing import Any

from . import _c
from ._data import Data, Samples
from ._errors import DataError, Error
from ._export import Export
from ._ffi import Owned, pointers, text, texts
from ._images import adopt_class_names, resolve_preprocessing
from ._job import Job
from ._model import Model, ModelSource, open_model
from ._options import (
    PREPROCESSING,
    QUANTIZER,
    BackendOptions,
    DataOptions,
    FilePath,
    ModelOptions,
    as_text,
    check_names,
    flag,
    set_property,
    takes,
    whole_number,
)


@takes(QUANTIZER, PREPROCESSING, ModelOptions, DataOptions, BackendOptions)
def quantize(
    model: ModelSource,
    data: Data | None = None,
    *,
    calibration: FilePath | Sequence[FilePath] | None = None,
    output: FilePath | None = None,
    format: str | None = None,
    config_location: FilePath | None = None,
    options: Mapping[str, object] | None = None,
    check: bool = True,
    keep_samples: int = 0,
    **keywords: Any,
) -> Model:
    """Calibrates a float model on `data`, and returns it in int8.

    `data` is a path as the command takes it, an array with samples along axis 0, or an iterable of
    arrays, tuples, dicts, image paths or Pillow images, such as a DataLoader. It is read once.
    `calibration` names .qcal files in its place.

    With `output`, the model is saved too, and `options` are its format's own. A format that is
    named here, or by that path's ending, chooses the platform and what is calibrated.

    The keywords are the options of `qcore quantize --help`; None is an option's default.
    """
    check_names(quantize, keywords)
    check, keep_samples = flag("check", check), whole_number("keep_samples", keep_samples, 0)
    if output is None and (config_location or options):
        raise TypeError("quantize() takes config_location and options only with output")
    export = Export(output, format, config_location, options or {})
    settings = QUANTIZER.pick({"platform": export.platform or None}) | QUANTIZER.pick(keywords)
    quantizer = _make_quantizer(settings)
    if data is not None and calibration is not None:
        raise TypeError("quantize() takes data or calibration, but not both")
    if data is None and calibration is None and settings.get("weights-only", "none") == "none":
        raise TypeError("quantize() needs data to calibrate on, or calibration, or weights_only")

    with Job(keywords) as job:
        original = open_model(model, keywords)
        _c.quantizer_check(quantizer, original._handle)
        if output is not None:
            export.check(original._handle)
        if data is None:
            calibrated = _load_calibration(original, calibration, job)
        else:
            needs = (
                _c.quantizer_get_needs(quantizer) | export.needs | (_c.NEEDS_CHECK if check else 0)
            )
            calibrated = _calibrate(original, data, needs, keep_samples, job)
        quantized = job.compute("quantizing", lambda: _c.quantizer_run(quantizer, calibrated))
        for message in texts(_c.model_get_warnings(quantized)):
            job.warn(message)
        findings = {"check": _check(quantized, calibrated, job)} if check else {}

    if output is not None:
        export.write(quantized)
    result = Model(quantized, format)
    job.samples, job.preprocess = _c.model_get_n_samples(quantized), result.preprocess
    result.summary = job.describe() | _describe(result, calibrated) | findings
    return result


def _make_quantizer(settings: Mapping[str, str]) -> Owned:
    quantizer: Owned = _c.quantizer_new()
    for key, value in settings.items():
        set_property(quantizer, key, value)
    return quantizer


def _describe(model: Model, calibrated: Owned) -> dict[str, Any]:
    description = json.loads(text(_c.model_summarize(model._handle)))
    statistics, least, most = _c.model_get_statistics(calibrated), c_float(), c_float()
    ranges = [
        {"name": port.name, "min": least.value, "max": most.value}
        for port in model.inputs
        if statistics and _c.statistics_get_range(statistics, port.name, least, most)
    ]
    return {"input_ranges": ranges} | {key: description[key] for key in ("platform", "layers")}


def _calibrate(model: Model, data: Data, needs: int, keep_samples: int, job: Job) -> Owned:
    samples = Samples(data, model, job, "train", wants_labels=False)
    calibrator = _c.calibrator_new(model._handle, job.device.backend, job.device.threads, needs)
    calibrator.borrowed = samples
    if keep_samples:
        _c.calibrator_keep_samples(calibrator, keep_samples)
    for sample in samples:
        _c.calibrator_push(calibrator, *pointers(sample.tensors), sample.name)
    calibrated: Owned = _c.calibrator_snapshot(calibrator, samples.describe_preprocessing())

    # A model whose outputs have no known meaning needs no names.
    with suppress(Error):
        decoder = _c.decoder_new(model._handle, None) if samples.dataset else None
        if decoder and adopt_class_names(decoder, samples.dataset):
            calibrated = _c.model_with_decoder(calibrated, decoder)
    return calibrated


def _load_calibration(model: Model, files: FilePath | Sequence[FilePath] | None, job: Job) -> Owned:
    """The model with saved statistics, if any are named, and with the job's preprocessing."""
    handle, recorded = model._handle, None
    if files is not None:
        patterns = [
            fsencode(as_text(f)) for f in (files if isinstance(files, list | tuple) else [files])
        ]
        statistics = _c.statistics_load((c_char_p * (len(patterns) + 1))(*patterns))
        handle = _c.model_with_statistics(handle, statistics)
        recorded = Model(handle).preprocess if _c.statistics_get_preprocess(statistics) else None
    if job.preprocessing:
        handle = _c.model_with_preprocess(handle, resolve_preprocessing(Model(handle), job))
        if recorded and recorded != job.preprocess:
            raise DataError(
                f"{as_text(files)}: was calibrated with the preprocessing '{recorded}', not"
                f" '{job.preprocess}'; calibrate again"
            )
    return handle


def _check(quantized: Owned, calibrated: Owned, job: Job) -> dict[str, Any]:
    threads = job.device.threads
    check = job.compute(
        "checking",
        lambda: _c.check_run(quantized, calibrated, threads, _c.cancellable_get_current()),
    )
    grade, remark = _c.check_get_verdict(check), text(_c.check_get_remark(check))
    verdict = text(_c.grade_name(grade)) if grade else None
    if verdict == "poor":
        job.warn(f"the check's verdict is poor: {remark}")
    return {
        "samples": _c.check_get_n_samples(check),
        "measure": text(_c.check_get_measure(check)) or None,
        "value": _c.check_get_value(check) if grade else None,
        "verdict": verdict,
        "remark": remark or None,
    }
