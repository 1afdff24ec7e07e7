"""Every backend gives the CPU's bytes."""

import json
import os
import re
import shutil

import library
import numpy as np
import pytest
import random_graphs
import transformer_blocks
from networks import Net, noise
from onnx.helper import make_node
from real_models import PREPROCESSING
from support import data, qcore, save_model

CLASSIFIERS = ["mobilenet_v2", "mobilenet_v1_025", "squeezenet_1_1"]


def kernels_in(report):
    lists = re.findall(r"kernels: (.*)", report)
    return set(" ".join(lists).replace("+", " ").split())


def with_endings(kernel, endings=("bytes", "residual", "gate")):
    return {kernel, *(f"{kernel}/{ending}" for ending in endings)}


def test_steps_statistics_and_a_network(gpu, network):
    report = gpu.conformance(network.int8, network.source)
    assert kernels_in(report) >= {
        *with_endings({"vulkan": "gemm-dot", "cuda": "gemm-mma-128x64"}[gpu.name]),
        *with_endings("depthwise-s1", ["bytes", "gate"]),
        *with_endings("depthwise-s2", ["bytes", "gate"]),
        *("widen", "gemm-f32", "depthwise", "depthwise-f32", "pool", "wide-pool", "resize", "map"),
        *("norm", "attention", "attention-f32", "quantize-rows"),
    }
    assert "SKIP" not in report


def test_the_other_tensor_core_tiles(cuda):
    kernels = set()
    for variant in "0", "2":
        changed = cuda.changed(QCORE_GPU_VARIANT=variant, QC_TEST_CASES="300")
        kernels |= kernels_in(changed.conformance("-p", "/steps/aligned-conv"))
    assert kernels >= with_endings("gemm-mma-64x64") | with_endings("gemm-mma-128x128")


def test_a_split_depth(gpu):
    assert "join" in kernels_in(gpu.changed(QCORE_GPU_VARIANT="3").conformance("-p", "/steps/conv"))


def test_timing_the_variants_changes_no_result(cuda, cpu, network):
    timed = cuda.changed(QCORE_GPU_VARIANT="").outputs(network.int8, network.data, "gpu")
    assert timed == cpu.outputs(network.int8, network.data, "cpu")


def test_batches_and_threads_change_nothing_on_the_cpu(cpu, network):
    assert " /models/float.onnx\n" in cpu.conformance(network.int8, network.source)


def test_random_networks(gpu, tmp_path):
    models = [f"{seed}.onnx" for seed in range(int(os.getenv("QCORE_SEEDS", 60)) // 5)]
    for seed, name in enumerate(models):
        library.save(library.quantize(*random_graphs.save(seed, tmp_path)), name)
    report = gpu.conformance("-p", "/models", *models)
    assert len(re.findall(r"^ok \d+ /models/", report, re.MULTILINE)) == len(models)


def test_transformers_stay_on_the_device(gpu, tmp_path):
    """With masks that are constant, that differ by window, and that the input gives."""
    samples, models = noise(4, transformer_blocks.TOKENS, transformer_blocks.WIDTH), []
    for name in "scaled-dot-product", "shifted-windows", "changing-masks":
        attention, opset = transformer_blocks.ATTENTIONS[name]
        net = Net(1, *samples.shape[1:], opset=opset)
        transformer_blocks.block(net, "x", attention=attention)
        source = net.save(tmp_path)
        models += [shutil.copy(source, f"{name}.float.onnx"), f"{name}.onnx"]
        library.save(library.quantize(source, samples), models[-1])
    report = gpu.conformance("-p", "/models", *models)
    assert len(re.findall(r"^ok \d+ /models/", report, re.MULTILINE)) == len(models)
    for model in models[:4]:
        assert json.loads(gpu.qcore("inspect", model, "--json").stdout)["cpu_steps"] == []


def test_plainer_products(gpu):
    plainer = gpu.changed(QCORE_VULKAN="plain", QCORE_CUDA="dp4a")
    report = plainer.conformance("-p", "/steps/conv", "-p", "/steps/aligned-conv")
    product = {"vulkan": "gemm-plain", "cuda": "gemm-dp4a"}[gpu.name]
    assert kernels_in(report) - {"widen", "join"} == with_endings(product)


@pytest.mark.parametrize("name", PREPROCESSING)
def test_real_model(gpu, cpu, name):
    settings = [f"--{key}={value}" for key, value in PREPROCESSING[name].items()]
    photos = data("images/calib")
    qcore("quantize", data(f"models/{name}.onnx"), photos, "--num-buffers=4", "-oq.onnx", *settings)
    gpu = gpu.changed(QCORE_GPU_VARIANT=str(list(PREPROCESSING).index(name)))
    photo = min(data("images/faces").iterdir())
    assert gpu.outputs("q.onnx", photo, "gpu") == cpu.outputs("q.onnx", photo, "cpu")

    if name in CLASSIFIERS:
        on_cpu = json.loads(gpu.qcore("inspect", "q.onnx", "--json").stdout)["cpu_steps"]
        assert {step["kind"] for step in on_cpu} <= {"quantize", "reference", "copy"}
        assert not {"Conv", "Gemm", "MatMul"} & {step["op"] for step in on_cpu}


def test_steps_on_the_cpu_are_reported(gpu, network):
    described = json.loads(gpu.qcore("inspect", network.int8, "--json").stdout)
    profile = json.loads(gpu.qcore("bench", network.int8, "--runs=1", "--profile", "--json").stdout)
    on_cpu = [(s["name"], s["kind"]) for s in profile["steps"] if s["runs_on"] == "cpu"]
    assert on_cpu == [(s["name"], s["kind"]) for s in described["cpu_steps"]]
    assert {("middle", "reference"), ("last", "reference")} <= set(on_cpu)
    assert {s["runs_on"] for s in profile["steps"] if s["macs"]} == {"gpu"}
    assert described["device"] == profile["device"] and profile["device"].startswith(gpu.name)

    text = gpu.qcore("inspect", network.int8).stdout
    assert "middle" in text[text.index("Steps on the CPU") : text.index("Inputs")]


def test_a_detectors_decoding_stays_on_the_cpu(gpu, cpu, detector):
    on_cpu = json.loads(gpu.qcore("inspect", detector.int8, "--json").stdout)["cpu_steps"]
    assert [step["name"] for step in on_cpu if step["kind"] == "conv"] == ["decode"]
    assert gpu.outputs(detector.int8, detector.data, "a") == cpu.outputs(
        detector.int8, detector.data, "b"
    )


def test_a_product_longer_than_lavapipes_loops(gpu, cpu):
    depth = 256_000
    weights = {"w": np.ones((depth, 2), "f")}
    save_model(
        "net.onnx", [make_node("MatMul", ["x", "w"], ["y"])], {"x": [1, depth]}, ["y"], weights
    )
    np.save("x.npy", np.ones((1, depth), "f"))
    assert gpu.outputs("net.onnx", "x.npy", "gpu") == cpu.outputs("net.onnx", "x.npy", "cpu")


@pytest.mark.parametrize(
    ("op", "size"), [("GlobalAveragePool", 300), ("GlobalMaxPool", 300), ("GlobalMaxPool", 1500)]
)
def test_pooling_a_large_image(gpu, cpu, op, size):
    nodes = [
        make_node("Conv", ["x", "w"], ["c"]),
        make_node(op, ["c"], ["pooled"]),
        make_node("Conv", ["pooled", "w"], ["y"]),
    ]
    save_model(
        "net.onnx", nodes, {"x": [1, 1, size, size]}, ["y"], {"w": np.ones((1, 1, 1, 1), "f")}
    )
    np.save("x.npy", np.arange(size**2, dtype="f").reshape(1, 1, size, size))
    qcore("quantize", "net.onnx", "x.npy", "-oq.onnx")
    for model in "net.onnx", "q.onnx":
        assert gpu.outputs(model, "x.npy", "gpu") == cpu.outputs(model, "x.npy", "cpu")


def test_statistics_of_exact_operators_are_the_cpus(gpu, cpu, tmp_path):
    nodes = [
        make_node("MaxPool", ["x"], ["pooled"], kernel_shape=[3, 3]),
        make_node("Softmax", ["pooled"], ["soft"], axis=1),
        make_node("Add", ["soft", "pooled"], ["sum"]),
        make_node("Relu", ["sum"], ["positive"]),
        make_node("AveragePool", ["positive"], ["y"], kernel_shape=[2, 2]),
    ]
    save_model("net.onnx", nodes, {"x": ["n", 5, 40, 30]}, ["y"])
    samples = np.random.default_rng(0).normal(-1, size=(6, 5, 40, 30))
    np.save("x.npy", (samples * np.array([0, 1, 100, 1e-3, 7, 1]).reshape(6, 1, 1, 1)).astype("f"))
    for backend in gpu, cpu:
        backend.qcore("calibrate", "net.onnx", "x.npy", "-o", f"{backend.name}.qcal")
    assert (tmp_path / f"{gpu.name}.qcal").read_bytes() == (tmp_path / "cpu.qcal").read_bytes()


def test_calibration_finds_the_cpus_scales(gpu, cpu, network):
    def scales(backend):
        backend.qcore("quantize", network.source, network.data, "--method=minmax", "-oq.onnx")
        tensors = json.loads(qcore("inspect", "q.onnx", "--json").stdout)["tensors"]
        return {tensor["name"]: tensor["scale"] for tensor in tensors if "scale" in tensor}

    expected = scales(cpu)
    assert len(expected) > 8
    assert scales(gpu) == pytest.approx(expected, rel=1e-4)


def test_calibration_names_the_first_tensor_that_overflows(gpu):
    nodes = [make_node("Mul", ["x", "x"], ["square"]), make_node("Add", ["square", "x"], ["y"])]
    save_model("net.onnx", nodes, {"x": ["n", 4]}, ["y"])
    np.save("x.npy", np.array([[1, 2, 3, 4], [1, 1e30, 3, 4]], "f"))
    error = gpu.qcore("calibrate", "net.onnx", "x.npy", "-ox.qcal", status=1).stderr
    assert "'square' holds NaN or infinity" in error and "x.npy[1]" in error
