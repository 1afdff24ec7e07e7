"""The installed onnx package's node tests, through `qcore run` from .npy files, and the manual's
lists of operators and of refused cases."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from support import ROOT, ort_session, qcore

MANUAL = (ROOT / "docs" / "operators.md").read_text()
FEWEST_RIGHT = 1069
# ONNX's expected values count the part of a last window that overhangs the padding. ONNX Runtime
# and PyTorch do not, and neither does qcore.
AS_ONNX_RUNTIME = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def as_array(value):
    """None for what no .npy file holds: text, sequences and number types that NumPy lacks."""
    if isinstance(value, onnx.TensorProto):
        value = numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        return None
    is_number = value.dtype.kind in "fiub" and value.dtype.type.__module__ == "numpy"
    return np.array(value, order="C") if is_number else None


def compare(actual, wanted, is_half):
    wanted = np.atleast_1d(wanted.astype(np.float32) if wanted.dtype == np.float16 else wanted)
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
    tolerances = {"rtol": 1e-2, "atol": 1e-2} if is_half else {"rtol": 1e-3, "atol": 1e-5}
    np.testing.assert_allclose(actual, wanted, **tolerances)


def judge(case, folder):
    """A verdict ("right", "wrong", "refused" or "no file"), and the message that goes with it."""
    inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
    if not inputs or any(array is None for array in inputs + outputs):
        return "no file", ""
    if any(array.shape[:1] == (0,) for array in inputs):
        return "no file", ""
    if case.name in AS_ONNX_RUNTIME:
        feed = {port.name: x for port, x in zip(case.model.graph.input, inputs, strict=True)}
        outputs = ort_session(case.model).run(None, feed)
    folder.mkdir()
    onnx.save(case.model, folder / "model.onnx")
    for i, array in enumerate(inputs):
        np.save(folder / f"{i}.npy", array)

    files = [f"{i}.npy" for i in range(len(inputs))]
    result = qcore("run", "model.onnx", *files, "-o", "out", cwd=folder, status=None)
    if result.returncode != 0:
        return "refused" if result.returncode == 1 else "wrong", result.stderr
    is_half = any(array.dtype == np.float16 for array in inputs + outputs)
    try:
        for i, wanted in enumerate(outputs):
            compare(np.load(folder / "out" / f"output_{i}.npy"), wanted, is_half)
    except AssertionError as error:
        return "wrong", str(error)[:300]
    return "right", ""


def test_each_node_case_is_right_or_refused(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases(None) if "_expanded" not in case.name]
    # ONNX's whole-model cases join the list if they happen to have been imported.
    cases = [case for case in cases if not case.name.startswith("test_gradient_")]
    with ThreadPoolExecutor(2) as pool:
        folders = [tmp_path / str(i) for i in range(len(cases))]
        verdicts = list(pool.map(judge, cases, folders))

    by_verdict = {"right": {}, "wrong": {}, "refused": {}, "no file": {}}
    for case, (verdict, message) in zip(cases, verdicts, strict=True):
        by_verdict[verdict][case.name.removeprefix("test_")] = message
    assert by_verdict["wrong"] == {}
    assert len(by_verdict["right"]) >= FEWEST_RIGHT

    rows = [line.split("|")[1] for line in table_rows("## Conformance")]
    patterns = [pattern for row in rows for pattern in re.findall("`(.+?)`", row)]
    refused = by_verdict["refused"]
    assert {
        name: text for name, text in refused.items() if not any(fnmatch(name, p) for p in patterns)
    } == {}
    assert [p for p in patterns if not any(fnmatch(name, p) for name in refused)] == []


def table_rows(heading):
    section = MANUAL.split(heading)[1].split("\n## ")[0]
    return [line for line in section.splitlines() if line.startswith("| ")][1:]


def test_the_manual_lists_exactly_the_operators(tool):
    listed = []
    for row in table_rows("# Operators"):
        _, family, names, _ = row.split("|")
        domain = "com.microsoft." if "com.microsoft" in family else ""
        listed += [domain + name.strip() for name in names.split(",")]
    assert sorted(listed) == tool.operators()
