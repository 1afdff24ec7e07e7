"""Finding the layers that lose the accuracy."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Mapping
from ctypes import c_double
from typing import Any

from . import _c
from ._data import Data, Samples
from ._errors import naming
from ._evaluate import with_shared_preprocessing
from ._export import protect_inputs
from ._ffi import Owned, connect, pointers, text
from ._job import Job
from ._model import ModelSource, open_model
from ._options import (
    PREPROCESSING,
    BackendOptions,
    DataOptions,
    FilePath,
    ModelOptions,
    as_text,
    check_names,
    optional_text,
    takes,
    whole_number,
)


class Analysis(dict[str, Any]):
    """The members of `qcore analyze --json`. It prints as its verdict, and a notebook shows the
    whole report."""

    def __init__(self, report: Owned, members: Mapping[str, Any]) -> None:
        self._json, self._html = text(_c.report_to_json(report)), text(_c.report_to_html(report))
        super().__init__({**members, **json.loads(self._json)})

    def save(self, path: FilePath) -> None:
        """Writes the report as an .html or a .json file."""
        location = as_text(path)
        _c.report_check_path(location)
        content = os.fsencode(self._json if location.lower().endswith(".json") else self._html)
        _c.file_write(location, content, len(content))

    def to_html(self) -> str:
        """A whole page, which needs no other file."""
        return self._html

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles stay out of the notebook."""
        style = "width: 100%; height: 720px; border: 0"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'

    def __repr__(self) -> str:
        lines = [f"{self['headline']}. {self['summary']}"]
        for rank, layer in enumerate(self["worst"], 1):
            lines.append(f"  {rank}. {layer['name']} ({layer['share']:.0f}%): {layer['title']}")
            lines += (f"     Try {option}" for option in layer["options"][:1])
        return "\n".join(lines)


@takes(PREPROCESSING, ModelOptions, DataOptions, BackendOptions)
def analyze(
    reference: ModelSource,
    model: ModelSource,
    data: Data,
    *,
    output: FilePath | None = None,
    effect_samples: int = 16,
    dump_dir: FilePath | None = None,
    **options: Any,
) -> Analysis:
    """Runs the float `reference` and the quantized `model` side by side on `data`, which is as for
    `quantize`, and measures what each layer loses.

    The options are those of `qcore analyze --help`, with underscores; None is an option's default.
    """
    check_names(analyze, options)
    effect_samples = whole_number("effect_samples", effect_samples, 1)
    folder = optional_text(dump_dir)
    with Job(options) as job:
        original = open_model(reference, options)
        quantized = with_shared_preprocessing(open_model(model, options), original)
        if output is not None:
            _c.report_check_path(as_text(output))
            protect_inputs(as_text(output), [original._handle, quantized._handle])
        samples = Samples(data, quantized, job, "val", wants_labels=False)
        analyzer = _c.analyzer_new(
            original._handle,
            quantized._handle,
            job.device.backend,
            job.device.threads,
            effect_samples,
        )
        for sample in samples:
            with naming(sample.name):
                _c.analyzer_push_named(analyzer, *pointers(sample.tensors), sample.name)
        samples.describe_preprocessing()

        fractions = [0.0]
        connect(analyzer, "progress", c_double, fractions.append)
        report = job.compute(
            "measuring each layer",
            lambda: _c.analyzer_finish(analyzer, folder, _c.cancellable_get_current()),
            lambda: fractions[-1],
        )
    analysis = Analysis(report, job.describe())
    if output is not None:
        analysis.save(output)
    return analysis
