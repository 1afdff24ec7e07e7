"""Finding the layers that lose the accuracy."""

import html
import json
from collections.abc import Iterator, Mapping
from ctypes import c_double
from typing import Any

from . import _c
from ._data import Data, Samples
from ._errors import naming
from ._evaluate import with_shared_preprocessing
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
    takes,
    whole_number,
)


class Analysis(Mapping[str, Any]):
    """The members of `qcore analyze --json`. It prints as its verdict, and a notebook shows the
    whole report."""

    def __init__(self, report: Owned, members: Mapping[str, Any]) -> None:
        self._report = report
        self._members = {**members, **json.loads(text(_c.report_to_json(report)))}

    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def save(self, path: FilePath) -> None:
        """Writes the report as an .html or a .json file."""
        _c.report_check_path(as_text(path))
        _c.report_write(self._report, as_text(path))

    def to_html(self) -> str:
        """A whole page, which needs no other file."""
        return text(_c.report_to_html(self._report))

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
    folder = None if dump_dir is None else as_text(dump_dir)
    with Job(options) as job:
        original = open_model(reference, options)
        quantized = with_shared_preprocessing(open_model(model, options), original)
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
    return Analysis(report, job.describe())
