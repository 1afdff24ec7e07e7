"""The bundle runs from anywhere, on its own libraries."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, call

SYSTEM_LIBRARIES = r"ld-linux|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|tinfo|cuda)\.so"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, network):
    folder = tmp_path_factory.mktemp("any place")
    pack, archive = ROOT / "tests/gpu/bundle/pack.py", folder / "bundle.tar.gz"
    call(sys.executable, pack, archive, network.source, env={"PYTHONPATH": str(ROOT / "tests")})
    call("tar", "-xf", archive, cwd=folder)
    return folder / "qcore-gpu"


def run(bundle, backend, *others, status=0, **env):
    """The environment has only the driver's settings, and a PATH with nothing but dirname."""
    Path("bin").mkdir()
    shutil.copy(shutil.which("dirname"), "bin")
    env |= backend.env | {"PATH": "bin", "QC_TEST_CASES": "3", "RUNS": "1", "BATCH_SIZES": "1 3"}
    env |= {"PROFILE_RUNS": "1", "VARIANTS": "3" if backend.name == "cuda" else ""}
    settings = [f"{name}={value}" for name, value in env.items()]
    return call("env", "-i", *settings, bundle / "run", backend.name, *others, status=status).stdout


def test_it_checks_and_times(bundle, gpu):
    report = run(bundle, gpu)
    assert f"{gpu.name} conformance: passed" in report
    assert re.search(rf"^{gpu.name} float.onnx batch 3: [\d.]+ ms", report, re.MULTILINE)
    assert gpu.name == "vulkan" or "cuda variant 3: passed" in report
    assert "gemm-" in Path("profiles.txt").read_text()


def test_it_loads_only_its_own_libraries(bundle, cuda):
    run(bundle, cuda, LD_DEBUG="files", LD_DEBUG_OUTPUT="loader")
    log = "".join(path.read_text() for path in Path().glob("loader.*"))
    loaded = set(re.findall(r"calling init: (.*)", log))
    assert str(bundle / "lib" / "libgstreamer-1.0.so.0") in loaded
    foreign = {path for path in loaded if bundle not in Path(path).parents}
    foreign -= {str(Path(cuda.env["QCORE_PLUGIN_PATH"], "libqcore-cuda.so"))}
    assert [path for path in foreign if not re.search(SYSTEM_LIBRARIES, path)] == []


def test_wrong_results_fail_it(bundle, cuda):
    assert "cuda conformance: FAILED" in run(bundle, cuda.failing("results", 1), status=1)


def test_finding_no_device_fails_it(bundle, cuda):
    assert "cuda not run: cuda:" in run(bundle, cuda.failing("cuInit", 1), status=1)


def test_a_second_backend_without_a_device_fails_it(bundle, cuda):
    report = run(bundle, cuda, "vulkan", status=1, VK_ICD_FILENAMES="none.json")
    assert "cuda conformance: passed" in report and "vulkan not run" in report
