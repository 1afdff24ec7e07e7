"""The NEON kernels, under emulation."""

import platform
import shutil

import pytest
from support import BUILD, ROOT, call


def test_neon_kernels_equal_the_reference():
    if platform.machine() == "aarch64":
        pytest.skip("the test cpu-kernels runs them natively here")
    for tool in ("aarch64-linux-gnu-gcc", "qemu-aarch64"):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")

    report = call(ROOT / "tests" / "cpu" / "arm.sh", BUILD / "arm", timeout=900).stdout
    assert report.count("ok /neon/conv\n") == 3
    assert "not ok" not in report
