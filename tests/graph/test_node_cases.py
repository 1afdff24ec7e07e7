"""The tests of ONNX 1.12, from Debian's libonnx-testdata, which have the older opsets."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

FOLDER = Path("/usr/share/libonnx-testdata/data/node")
# Later releases of the package have more cases, but never fewer.
FEWEST_RIGHT = {"node": 700, "pytorch-converted": 80, "pytorch-operator": 30}
# That release's expected values for these have been corrected since.
OUTDATED = ["*maxunpool_export_with_output_shape", "*resize_downsample_scales_*_align_corners"]

pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="libonnx-testdata is not installed")


def load_tensors(case, kind):
    paths = sorted(case.glob(f"test_data_set_0/{kind}_*.pb"), key=lambda p: (len(p.name), p.name))
    return [onnx.load_tensor(path) for path in paths]


def widen(tensor):
    array = numpy_helper.to_array(tensor)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def freeze(model, tensors, first):
    """Makes constants of the inputs from `first` on."""
    weights = {tensor.name for tensor in model.graph.initializer}
    ports = [port for port in model.graph.input if port.name not in weights]
    for port, tensor in zip(ports[first:], tensors[first:], strict=False):
        tensor.name = port.name
        model.graph.initializer.append(tensor)


def is_right(tool, case):
    """Runs the case with its inputs fed, and again with them as constants, which are folded."""
    model = onnx.load(case / "model.onnx")
    if tool.call(model, "optimize", status=None).returncode == 1:
        return False
    tensors = load_tensors(case, "input")
    for is_fed in True, False:
        tool.feed(map(widen, tensors) if is_fed else [])
        result = tool.call(model, "optimize", "run", tool.folder, status=None)
        if "unsupported operators" in result.stderr:
            return False
        assert result.returncode == 0, result.stderr
        for actual, wanted in zip(
            tool.fetch(), map(widen, load_tensors(case, "output")), strict=True
        ):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
            np.testing.assert_allclose(actual, wanted, rtol=1e-3, atol=1e-5)
        freeze(model, tensors, 0)
    return True


@pytest.mark.parametrize("suite", FEWEST_RIGHT)
def test_each_case_is_right_or_refused(tool, suite):
    n_right, wrong = 0, {}
    for case in sorted((FOLDER.parent / suite).iterdir()):
        if any(map(case.match, OUTDATED)):
            continue
        try:
            n_right += is_right(tool, case)
        except AssertionError as error:
            wrong[case.name] = str(error)[:200]
    assert wrong == {}
    assert n_right >= FEWEST_RIGHT[suite]
