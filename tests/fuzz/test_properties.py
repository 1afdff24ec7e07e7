"""What must hold for any network. QCORE_SEEDS sets how many random ones are tried."""

import os

import library
import numpy as np
import onnx
import pytest
import random_graphs
from support import ort_run, qcore, relative_error

SEEDS = range(int(os.getenv("QCORE_SEEDS", 60)))


def export_twice(model, path):
    again = library.save(library.load(library.save(model, path)), path.with_name("again.onnx"))
    assert again.read_bytes() == path.read_bytes()
    onnx.checker.check_model(path, full_check=True)
    return path


@pytest.mark.parametrize("seed", SEEDS)
def test_passes_keep_the_float_result(seed, tmp_path):
    source, x = random_graphs.save(seed, tmp_path)
    export = export_twice(library.load(source), tmp_path / "export.onnx")
    expected = ort_run(source, x)
    for outputs in library.run(source, x), ort_run(export, x):
        for actual, wanted in zip(outputs, expected, strict=True):
            assert relative_error(actual, wanted) < 1e-4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_quantized_export_runs_as_it_was_measured(seed, tmp_path):
    source, x = random_graphs.save(seed, tmp_path)
    model = library.quantize(source, x)
    export = export_twice(model, tmp_path / "int8.onnx")
    runs = library.run(model, x), library.run(export, x, threads=3), ort_run(export, x)
    for measured, reloaded, theirs in zip(*runs, strict=True):
        assert measured.tobytes() == reloaded.tobytes()
        # A rounding that falls the other way is one step of 255, and later layers spread it.
        assert np.linalg.norm(measured - theirs) <= 0.02 * np.linalg.norm(theirs)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 5])
def test_instruction_sets_agree(seed, tmp_path):
    """tests/gpu/test_conformance.py has the other backends."""
    source, x = random_graphs.save(seed, tmp_path)
    export = library.save(library.quantize(source, x), tmp_path / "int8.onnx")
    np.save(tmp_path / "x.npy", x)
    expected = library.run(export, x)
    for level in "reference", "avx2" if os.uname().machine == "x86_64" else "neon":
        qcore("run", export, "x.npy", "-o", level, cwd=tmp_path, env={"QCORE_CPU": level})
        for index, wanted in enumerate(expected):
            assert np.load(tmp_path / level / f"output_{index}.npy").tobytes() == wanted.tobytes()
