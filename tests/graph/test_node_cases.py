"""ONNX's own node tests, from Debian's libonnx-testdata, for every operator that qcore has."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import ROOT

FOLDER = Path("/usr/share/libonnx-testdata/data/node")
MANUAL = (ROOT / "docs" / "operators.md").read_text()
# The manual's table is the one list: each row has patterns in backticks, then the reason.
EXCLUDED = [
    pattern
    for row in MANUAL.split("## Conformance")[1].splitlines()
    if row.startswith("| `")
    for pattern in re.findall("`(.+?)`", row.split("|")[1])
]

pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="libonnx-testdata is not installed")


def load_tensors(case, kind):
    paths = sorted(case.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda p: (len(p.name), p.name))
    return [onnx.load_tensor(path) for path in paths]


def widen(array):
    return array.astype(np.float32) if array.dtype == np.float16 else array


def freeze(model, tensors, first):
    """Makes constants of the inputs from `first` on, and returns the others."""
    for port, tensor in zip(model.graph.input[first:], tensors[first:], strict=True):
        if port.name not in {constant.name for constant in model.graph.initializer}:
            tensor.name = port.name
            model.graph.initializer.append(tensor)
    return [widen(numpy_helper.to_array(tensor)) for tensor in tensors[:first]]


def run_case(tool, case, model):
    """Runs it with ever more of the inputs constant, since sizes may not depend on fed ones."""
    tensors = load_tensors(case, "input")
    expected = [widen(numpy_helper.to_array(tensor)) for tensor in load_tensors(case, "output")]
    # These operators have had one meaning since before the oldest opset that qcore reads.
    model.opset_import[0].version = max(model.opset_import[0].version, 7)
    for first in sorted({len(tensors), min(len(tensors), 1), 0}, reverse=True):
        tool.feed(freeze(model, tensors, first))
        result = tool.call(model, "optimize", "run", tool.folder, status=None)
        if result.returncode == 1 and first > 0 and "depends on the data" in result.stderr:
            continue
        assert result.returncode == 0, result.stderr
        for actual, wanted in zip(tool.fetch(), expected, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(actual, wanted, rtol=1e-3, atol=1e-6)


def test_node_cases(tool):
    operators = set(tool.operators())
    passed, failures = [], {}
    for case in sorted(FOLDER.iterdir()):
        model = onnx.load(case / "model.onnx")
        ops = {node.op_type for node in model.graph.node}
        if not ops <= operators:
            continue
        name = case.name.removeprefix("test_")
        try:
            run_case(tool, case, model)
            passed.append(name)
        except Exception as error:
            failures[name] = str(error)[:300]

    def is_excluded(name):
        return any(Path(name).match(pattern) for pattern in EXCLUDED)

    assert {name: text for name, text in failures.items() if not is_excluded(name)} == {}
    assert [name for name in passed if is_excluded(name)] == []
    # Later releases of the package have more cases, but never fewer.
    assert len(passed) >= int(re.search(r"(\d+) pass", MANUAL)[1])


def test_manual_lists_every_operator(tool):
    listed = set(re.findall(r"\w+", MANUAL.split("## The normal form")[0]))
    assert {name.split(".")[-1] for name in tool.operators()} - listed == set()
