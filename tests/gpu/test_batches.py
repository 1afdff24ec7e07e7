"""Batches and frames in flight change neither results nor their order."""

import json

import numpy as np
import pytest
import samples
from onnx.helper import make_node
from PIL import Image
from support import save_model


@pytest.mark.parametrize("size", [1, 4, 64])
def test_any_batch_size_gives_the_same_files(backend, cpu, network, size):
    actual = backend.outputs(network.int8, network.data, "batched", f"--batch-size={size}")
    assert actual == cpu.outputs(network.int8, network.data, "single")


def test_samples_do_run_together(cuda, network):
    broken = cuda.failing("cuGraphAddKernelNode", 1)
    error = broken.qcore("run", network.int8, network.data, "--batch-size=4", status=1).stderr
    assert "in a batch of 4" in error


def test_a_last_short_batch_takes_no_new_memory(cuda, cpu, network):
    """Eleven samples are 4, 4 and 3. Three allocations hold the weights and two batches."""
    limited = cuda.failing("cuMemAlloc_v2", 4)
    actual = limited.outputs(network.int8, network.data, "gpu", "--batch-size=4")
    assert actual == cpu.outputs(network.int8, network.data, "cpu")


def test_several_inputs_keep_their_order_in_a_batch(backend):
    nodes = [make_node("Conv", ["a", "w"], ["c"]), make_node("Sub", ["c", "b"], ["y"])]
    shapes = {"a": [1, 2, 5, 5], "b": [1, 3, 5, 5]}
    save_model("net.onnx", nodes, shapes, ["y"], {"w": np.ones((3, 2, 1, 1), "f")})
    a, b = (np.random.default_rng(0).integers(9, size=(7, c, 5, 5)).astype("f") for c in (2, 3))
    np.save("a.npy", a)
    np.save("b.npy", b)
    backend.qcore("run", "net.onnx", "a.npy", "b.npy", "-oout", "--batch-size=4")
    assert np.array_equal(np.load("out/output_0.npy"), a.sum(axis=1, keepdims=True) - b)


def test_a_new_shape_ends_a_batch(backend, tmp_path):
    nodes = [make_node("GlobalMaxPool", ["x"], ["peaks"]), make_node("Flatten", ["peaks"], ["y"])]
    save_model("net.onnx", nodes, {"x": ["n", 3, "h", "w"]}, ["y"])
    (tmp_path / "photos").mkdir()
    for i, side in enumerate([8, 8, 8, 8, 5, 8, 5, 5]):
        Image.new("RGB", (side, side), (i, 2 * i, 3 * i)).save(f"photos/{i}.png")
    backend.outputs(
        "net.onnx", "photos", "out", "--resize=none", "--mean=0", "--std=1", "--batch-size=3"
    )
    assert np.load("out/output_0.npy").tolist() == [[i, 2 * i, 3 * i] for i in range(8)]


def test_each_result_keeps_its_file(backend, cpu, tmp_path):
    samples.classifier("net.onnx")
    samples.photos(tmp_path / "photos")
    cpu.qcore("quantize", "net.onnx", "photos", "-oq.onnx")
    expected = cpu.qcore("run", "q.onnx", "photos").stdout
    assert backend.qcore("run", "q.onnx", "photos", "--batch-size=5").stdout == expected


def test_a_live_stream_gets_each_result_before_the_next_frame(gpu):
    samples.classifier("net.onnx")
    pipeline = (
        "videotestsrc is-live=true num-buffers=4 ! qpreprocess ! identity name=in silent=false"
        f" ! qexec model=net.onnx backend={gpu.name} ! identity name=out silent=false ! fakesink"
    )
    log = gpu.call("gst-launch-1.0", "-v", *pipeline.split()).stdout
    order = [
        "in" if "(in:sink)" in line else "out" for line in log.splitlines() if "chain " in line
    ]
    assert order == ["in", "out"] * 4


def test_bench_times_whole_batches(backend, network):
    one, four = (
        json.loads(backend.qcore("bench", network.int8, "--runs=1", "--json", option).stdout)
        for option in ["--batch-size=1", "--batch-size=4"]
    )
    assert (four["batch_size"], four["macs"]) == (4, 4 * one["macs"])


def test_a_batch_that_does_not_fit_is_split(vulkan, cpu):
    """Lavapipe's buffers end at 128 MiB, and each sample's broadcast takes 36."""
    nodes = [make_node("Add", ["x", "w"], ["wide"]), make_node("GlobalMaxPool", ["wide"], ["y"])]
    save_model("net.onnx", nodes, {"x": [1, 1, 96, 96]}, ["y"], {"w": np.ones((1024, 1, 1), "f")})
    np.save("x.npy", np.random.default_rng(0).normal(size=(5, 1, 96, 96)).astype("f"))
    assert "allows" in vulkan.qcore("bench", "net.onnx", "--batch-size=4", status=1).stderr
    actual = vulkan.outputs("net.onnx", "x.npy", "gpu", "--batch-size=4")
    assert actual == cpu.outputs("net.onnx", "x.npy", "cpu")


def test_a_batch_that_is_too_large_is_an_error(cpu):
    save_model("net.onnx", [make_node("Relu", ["x"], ["y"])], {"x": [1, 3, 1024, 1024]}, ["y"])
    error = cpu.qcore("bench", "net.onnx", "--batch-size=1024", status=1).stderr
    assert "at a batch size of 1024" in error
