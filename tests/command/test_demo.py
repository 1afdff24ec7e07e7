import re
import sys
from pathlib import Path

import pytest
from support import ROOT, call


def test_the_demo():
    if not Path("/usr/share/datasets/fashion-mnist").exists():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    text = call(sys.executable, ROOT / "demo" / "demo.py", "my demo", "--images", 2000).stdout
    rows = re.findall(r"^(?:float|int8) +([\d.]+)% +([\d.]+) kB +([\d.]+) ms", text, re.MULTILINE)
    (float_top1, float_size, _), (int8_top1, int8_size, _) = [map(float, row) for row in rows]
    assert float_top1 >= 88
    assert int8_top1 >= float_top1 - 1
    assert int8_size < float_size / 2 < 500
