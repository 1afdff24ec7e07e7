"""Choosing a device, and what happens when it is absent or fails."""

import ctypes
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from support import BUILD, ROOT


def has_nvidia_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


HAS_GPU = any(Path("/dev").glob("dri/renderD*")) or Path("/dev/nvidiactl").exists()
without_driver = pytest.mark.skipif(has_nvidia_driver(), reason="an NVIDIA driver is installed")


def picked(backend, model, *data):
    command = ["run", model, *data, "-oout"] if data else ["inspect", model]
    return json.loads(backend.qcore(*command, "--json").stdout)["device"]


def automatic(backend):
    return replace(backend, name="auto")


def instant(cuda):
    """After the run that checks its results, the shim's kernels take no time."""
    return automatic(cuda.changed(QC_TEST_REAL_RUNS="1"))


def one_error(result):
    (line,) = result.stderr.splitlines()
    return line


def test_vulkan_without_a_driver_says_so(vulkan, network):
    absent = vulkan.changed(VK_ICD_FILENAMES="none.json")
    assert "no Vulkan driver" in one_error(
        absent.qcore("run", network.int8, network.data, status=1)
    )


@without_driver
def test_cuda_without_a_driver_says_so(cuda, network):
    absent = cuda.changed(LD_LIBRARY_PATH="")
    assert "no NVIDIA driver" in one_error(
        absent.qcore("run", network.int8, network.data, status=1)
    )


def test_an_old_cuda_driver_is_named(cuda, network):
    result = cuda.failing("cuModuleLoadData", 1).qcore("bench", network.int8, status=1)
    assert "a driver for CUDA 12.4 cannot load kernels from nvcc" in one_error(result)


def test_a_device_is_chosen_by_number(vulkan, cuda, network):
    assert picked(replace(vulkan, name="vulkan:0"), network.int8).startswith("vulkan (llvmpipe")
    assert picked(replace(cuda, name="cuda:1"), network.int8) == "cuda (host shim 1)"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("vulkan:7", "there is no device 7 among the 1"),
        ("cuda:2", "there is no device 2 among the 2"),
        ("cuda:", "must be a number"),
        ("cuda:-1", "must be a number"),
        ("cpu:0", "has no devices to choose from"),
    ],
)
def test_a_wrong_device_is_refused(request, network, name, cause):
    backend = replace(request.getfixturevalue(name.split(":")[0]), name=name)
    assert cause in one_error(backend.qcore("inspect", network.int8, status=2))


def test_inspect_places_steps_without_a_device(cuda, network):
    present, absent = (
        json.loads(backend.qcore("inspect", network.int8, "--json").stdout)
        for backend in [cuda, cuda.failing("cuInit", 1)]
    )
    assert absent["cpu_steps"] == present["cpu_steps"]
    assert absent["device"].startswith("none (cuda: ")


def test_vulkan_without_memory_that_the_host_caches(vulkan, cpu, network):
    uncached = vulkan.failing("caching", 1).outputs(network.int8, network.data, "gpu")
    assert uncached == cpu.outputs(network.int8, network.data, "cpu")


@pytest.mark.parametrize("shader", ["gemm_plain", "gemm_dot", "map_plain"])
def test_the_shaders_ask_for_ieee_arithmetic(vulkan, shader):
    text = (BUILD / f"plugins/vulkan/{shader}.inc").read_text()
    words = [int(word, 16) for word in re.findall(r"0x\w+", text)]
    execution_mode, rounding_to_even, nan_preserved = 0x40010, 4462, 4461
    modes = {tuple(words[i + 2 : i + 4]) for i, word in enumerate(words) if word == execution_mode}
    assert {(rounding_to_even, 32), (nan_preserved, 32)} <= modes


def test_a_misspelt_cap_is_refused(gpu, network):
    capped = gpu.changed(QCORE_VULKAN="fast", QCORE_CUDA="fast")
    assert "is 'fast'" in one_error(capped.qcore("bench", network.int8, status=2))
    forced = gpu.changed(QCORE_GPU_VARIANT="fast")
    assert "is 'fast'" in one_error(forced.qcore("bench", network.int8, status=2))


@without_driver
def test_auto_never_picks_software(vulkan, heavy_network):
    assert picked(automatic(vulkan), heavy_network.int8, heavy_network.data).startswith("cpu")


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU, so Vulkan is asked about it")
def test_auto_loads_no_vulkan_driver_without_a_gpu(vulkan, heavy_network):
    log = vulkan.changed(LD_DEBUG="files").call(
        "qcore", "run", heavy_network.int8, heavy_network.data
    )
    assert "libqcore-vulkan" in log.stderr
    assert "lvp" not in log.stderr and "LLVM" not in log.stderr


def test_auto_calibrates_without_loading_a_module(cuda, heavy_network):
    traced = cuda.changed(LD_DEBUG="files")
    log = traced.call(
        "qcore", "calibrate", heavy_network.source, heavy_network.data, "-ox.qcal"
    ).stderr
    assert "libqcore-1.0" in log
    assert "cuda" not in log.replace(str(Path.cwd()), "") and "libvulkan" not in log


def test_auto_picks_a_gpu_only_for_enough_integer_work(cuda, network, heavy_network):
    assert picked(instant(cuda), heavy_network.int8, heavy_network.data) == "cuda (host shim 0)"
    assert picked(instant(cuda), heavy_network.source).startswith("cpu")
    assert picked(instant(cuda), network.int8).startswith("cpu")


def test_auto_passes_over_a_slower_gpu(cuda, heavy_network):
    logged = automatic(cuda.changed(G_MESSAGES_DEBUG="QCore"))
    result = logged.qcore("inspect", heavy_network.int8)
    assert "auto passes over cuda: it takes" in result.stdout + result.stderr
    assert re.search(r"Device +cpu", result.stdout)


@pytest.mark.parametrize("fault", ["cuInit", "cuMemAlloc_v2", "cuGraphLaunch", "results"])
def test_auto_passes_over_a_gpu_that_does_not_work(cuda, heavy_network, fault):
    broken = cuda.failing(fault, 1).changed(VK_ICD_FILENAMES="none.json")
    assert picked(instant(broken), heavy_network.int8).startswith("cpu")


def check_failure(backend, network, function, call_number):
    result = backend.failing(function, call_number).qcore(
        "run", network.int8, network.data, "-oout", status=1
    )
    assert function in one_error(result)
    assert not list(Path().glob("out/*"))
    return result.stderr


@pytest.mark.parametrize(
    ("function", "call_number", "cause"),
    [
        ("vkAllocateMemory", 1, "the device is out of memory"),
        ("vkAllocateMemory", 4, "the device is out of memory"),
        ("vkCreateComputePipelines", 2, "the host is out of memory"),
        ("vkQueueSubmit", 1, "the device was lost"),
        ("vkQueueSubmit", 9, "the device was lost"),
        ("vkWaitForFences", 9, "the device was lost"),
    ],
)
def test_vulkan_failure(vulkan, network, function, call_number, cause):
    assert cause in check_failure(vulkan, network, function, call_number)


def cuda_functions():
    """Those that the backend calls, but for the ones that clean up or explain."""
    names = re.findall(r"X\((cu\w+)", (ROOT / "plugins/cuda/qc-cuda-api.h").read_text())
    return [n for n in names if not re.search("Destroy|Free|Unload|Release|Pop|Error", n)]


@pytest.mark.parametrize("function", cuda_functions())
def test_cuda_failure(cuda, network, function):
    """The shim aborts if the way out leaves anything allocated."""
    once = re.search("cuInit|cuDriver|cuDevice|cuModuleLoad", function)
    for call_number in [1] if once else [1, 2]:
        check_failure(cuda, network, function, call_number)


@pytest.mark.parametrize("function", ["cuMemAlloc_v2", "cuGraphCreate", "cuGraphLaunch"])
def test_cuda_failure_while_variants_are_timed(cuda, network, function):
    check_failure(cuda.changed(QCORE_GPU_VARIANT=""), network, function, 2)


def test_a_device_lost_in_mid_stream_is_an_element_error(gpu, network):
    function = {"vulkan": "vkWaitForFences", "cuda": "cuEventSynchronize"}[gpu.name]
    pipeline = f"qtensorsrc location={network.data} ! qexec model={network.int8} backend={gpu.name}"
    result = gpu.failing(function, 12).call(
        "gst-launch-1.0", *pipeline.split(), "!", "fakesink", status=1
    )
    assert "from element /GstPipeline:pipeline0/QcExec" in result.stderr
    assert function in result.stderr
