"""What every Python test needs: the product's programs, real data, and ONNX Runtime."""

import ctypes
import importlib
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.getenv("QCORE_BUILD", ROOT / "build")).resolve()
DATA = ROOT.parent / "shared" / "data"


def data(name):
    """A path under ../shared/data; skips the test where it is absent."""
    path = DATA / name
    if not DATA.exists():
        pytest.skip("../shared/data is absent")
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def call(*words, status=0, env=None, cwd=None, timeout=300):
    """Runs a program, and checks its exit status unless that is None."""
    result = subprocess.run(
        [str(word) for word in words],
        capture_output=True,
        text=True,
        timeout=timeout,
        cwd=cwd,
        env=os.environ | (env or {}),
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def qcore(*words, **options):
    return call("qcore", *words, **options)


def qcore_json(*words, **options):
    return json.loads(qcore(*words, "--json", **options).stdout)


def launch(pipeline, **options):
    return call("gst-launch-1.0", *pipeline.split(), **options)


def bindings():
    """The QCore namespace of the build tree."""
    gi = pytest.importorskip("gi", reason="PyGObject is not installed")
    ctypes.CDLL(str(BUILD / "libqcore" / "libqcore-1.0.so"), ctypes.RTLD_GLOBAL)
    gi.require_version("QCore", "1.0")
    return importlib.import_module("gi.repository.QCore")


def save_model(path, nodes, inputs, outputs, constants=None, opset=13):
    """Writes a float model. `inputs` maps names to shapes; `constants` maps names to arrays."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (constants or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def ort_session(model, threads=2, optimized_path=None):
    """ONNX Runtime with exact integer sums: without VNNI its default kernels saturate."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    if optimized_path:
        options.optimized_model_filepath = str(optimized_path)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def ort_run(model, *inputs):
    """Runs sample by sample, and joins each output along axis 0 as `qcore run` does."""
    session = ort_session(model)
    names = [port.name for port in session.get_inputs()]
    runs = [
        session.run(None, {name: x[i : i + 1] for name, x in zip(names, inputs, strict=True)})
        for i in range(len(inputs[0]))
    ]
    return [np.concatenate(parts) for parts in zip(*runs, strict=True)]


def relative_error(actual, expected):
    """The largest difference, relative to the largest expected value."""
    assert actual.shape == expected.shape
    return np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-30)
