"""Backends on drivers that need no GPU, and a small network that has every kind of step."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node
from support import BUILD, call, qcore, save_model

HERE = BUILD / "tests" / "gpu"
VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"


@dataclass
class Backend:
    name: str
    env: dict

    def changed(self, **env):
        return replace(self, env=self.env | env)

    def call(self, *words, **options):
        """The validation layers write to stdout, and each message names its rule."""
        result = call(*words, env=self.env, **options)
        assert "Validation " not in result.stdout + result.stderr, result.stdout + result.stderr
        return result

    def qcore(self, *words, **options):
        return self.call("qcore", *words, "--backend", self.name, **options)

    def conformance(self, *words):
        return self.call(HERE / "conformance", self.name, *words).stdout

    def outputs(self, model, data, folder, *options):
        """The bytes of each output file."""
        self.qcore("run", model, data, "-o", folder, *options)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

    def failing(self, function, call_number):
        preload = {"LD_PRELOAD": str(HERE / "libvulkan-faults.so")} if self.name == "vulkan" else {}
        return self.changed(QC_TEST_FAIL=f"{function}:{call_number}", **preload)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cpu():
    return Backend("cpu", {})


@pytest.fixture(scope="session")
def vulkan():
    """Lavapipe, under the validation layers with their checks of synchronization."""
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    if not (HERE / "libvulkan-faults.so").exists() or not drivers:
        pytest.skip("the Vulkan backend was not built, or lavapipe is not installed")
    env = {
        "VK_ICD_FILENAMES": ":".join(map(str, drivers)),
        "VK_INSTANCE_LAYERS": VALIDATION_LAYER,
        "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
        "NODEVICE_SELECT": "1",
    }
    backend = Backend("vulkan", env)
    log = backend.changed(VK_LOADER_DEBUG="layer").call(HERE / "conformance", "vulkan", "-l").stderr
    assert any("Insert" in line and VALIDATION_LAYER in line for line in log.splitlines()), log
    return backend


@pytest.fixture(scope="session")
def cuda():
    """The module, on the shim. Without nvcc, the module too is built only for the tests."""
    shim = HERE / "shim"
    if not (shim / "libcuda.so.1").exists():
        pytest.skip("the CUDA shim needs a C++ compiler")
    env = {
        "LD_LIBRARY_PATH": str(shim),
        "QCORE_PLUGIN_PATH": str(shim / "modules"),
        # Timing the variants would run each layer many times.
        "QCORE_GPU_VARIANT": "1",
    }
    return Backend("cuda", env)


@pytest.fixture(params=["vulkan", "cuda"])
def gpu(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["cpu", "vulkan", "cuda"])
def backend(request):
    return request.getfixturevalue(request.param)


@dataclass
class Network:
    source: Path
    int8: Path
    data: Path


def build_network(folder, nodes, shape, outputs, constants, n_samples):
    network = Network(folder / "float.onnx", folder / "int8.onnx", folder / "x.npy")
    save_model(network.source, nodes, {"x": shape}, outputs, constants)
    np.save(network.data, np.random.default_rng(1).normal(size=(n_samples, *shape[1:])).astype("f"))
    qcore("quantize", network.source, network.data, "-o", network.int8)
    return network


def weights(*shape):
    scale = np.prod(shape[1:]) ** -0.5
    return np.random.default_rng(shape).normal(scale=scale, size=shape).astype("f")


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    """Its batch size is fixed at 1. The CPU takes over in the middle, and for one output's tail.
    The slice of rows is an image that cannot simply be widened to a batch."""
    nodes = [
        make_node("Conv", ["x", "w1"], ["c1"], pads=[1, 1, 1, 1], name="first"),
        make_node("Relu", ["c1"], ["r1"]),
        make_node("Conv", ["r1", "w2"], ["c2"], group=16, pads=[1, 1, 1, 1]),
        make_node("Add", ["c2", "r1"], ["sum"]),
        make_node("GlobalAveragePool", ["sum"], ["mean"]),
        make_node("Sigmoid", ["mean"], ["gate"]),
        make_node("Mul", ["sum", "gate"], ["gated"]),
        make_node("MaxPool", ["gated"], ["small"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Resize", ["small", "", "scales"], ["large"], mode="linear"),
        make_node("Softmax", ["large"], ["soft"], axis=1, name="middle"),
        make_node("Concat", ["soft", "r1"], ["both"], axis=1),
        make_node("Slice", ["both", "starts", "ends", "axes"], ["rows"]),
        make_node("Conv", ["rows", "w3"], ["c3"]),
        make_node("Mul", ["c3", "anchors"], ["boxes"]),
        make_node("Flatten", ["c3"], ["flat"]),
        make_node("Softmax", ["flat"], ["scores"], name="last"),
    ]
    constants = {
        "w1": weights(16, 3, 3, 3),
        "w2": weights(16, 1, 3, 3),
        "w3": weights(5, 32, 1, 1),
        "anchors": weights(1, 5, 4, 10),
        "scales": np.array([1, 1, 2, 2], "f"),
        "starts": [2],
        "ends": [6],
        "axes": [2],
    }
    folder = tmp_path_factory.mktemp("network")
    return build_network(folder, nodes, [1, 3, 12, 10], ["boxes", "scores"], constants, 11)


@pytest.fixture(scope="session")
def heavy_network(tmp_path_factory):
    """Enough work for `auto` to consider a GPU."""
    nodes = [make_node("Conv", ["x", "w"], ["y"], pads=[3, 3, 3, 3])]
    folder = tmp_path_factory.mktemp("heavy")
    return build_network(folder, nodes, ["n", 256, 7, 7], ["y"], {"w": weights(256, 256, 7, 7)}, 1)


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    """Its boxes are the means of distributions, as in YOLOv8."""
    nodes = [
        make_node("Conv", ["x", "w"], ["logits"]),
        make_node("Softmax", ["logits"], ["shares"], axis=1),
        make_node("Conv", ["shares", "distances"], ["y"], name="decode"),
    ]
    constants = {
        "w": weights(16, 3, 3, 3),
        "distances": np.arange(16, dtype="f").reshape(1, 16, 1, 1),
    }
    return build_network(
        tmp_path_factory.mktemp("detector"), nodes, [1, 3, 9, 9], ["y"], constants, 3
    )
